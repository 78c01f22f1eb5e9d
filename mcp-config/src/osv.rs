//! The malware check on packages that servers start from.

use crate::Secret;

/// The `gateway.osv` block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Osv {
    /// Whether a package is looked up before it first starts.
    pub enabled: bool,
    /// The URL of OSV's query route.
    pub endpoint: Secret,
}

impl Default for Osv {
    fn default() -> Self {
        Self {
            enabled: true,
            endpoint: "https://api.osv.dev/v1/query".into(),
        }
    }
}
