//! What a grant was worked out from.

use std::fmt;
use std::sync::Arc;

/// What an [`Identity`](super::Identity) got its grant from, so that
/// [a later config](super::Authenticator::renewed) can give its own.
#[derive(Clone, PartialEq, Eq)]
pub struct GrantBasis {
    /// The version of the authenticator that gave the grant.
    pub(super) version: u64,
    pub(super) proof: Proof,
    /// The one group that the grant was narrowed to.
    pub(super) group: Option<Arc<str>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Proof {
    /// None was needed.
    Open,
    /// The SHA-256 of an API key.
    Key([u8; 32]),
    /// The groups that a JWT claimed.
    Groups(Arc<[String]>),
}

impl fmt::Debug for GrantBasis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrantBasis").finish_non_exhaustive()
    }
}
