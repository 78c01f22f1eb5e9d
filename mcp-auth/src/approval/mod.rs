//! Calls that wait for a person.
//!
//! An approval is for one [`CallKey`], and is spent by the call that uses it. A store keeps two kinds
//! of record under such keys:
//!
//! - A [`Request`] waits for an admin. Once decided, it answers one call.
//! - A *ticket* says that a call may come back once: with its user's answer, or for its next round.

mod memory;
mod text;

use std::fmt;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::memory::MemoryApprovalStore;
pub use self::text::{Arguments, visible};
use crate::parts::joined;

/// The most tickets of one user. One more takes the place of their oldest.
pub const MAX_TICKETS_PER_USER: usize = 1024;

/// A digest of all that an approval is bound to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey([u8; 32]);

impl CallKey {
    /// The key of `user`'s call with `arguments`. `tool` holds whatever tells that tool, as it is now
    /// defined, from every other.
    pub fn new(user: &str, tool: &[&str], arguments: &Arguments) -> Self {
        let parts = [user, arguments.as_str()]
            .into_iter()
            .chain(tool.iter().copied());
        Self(Sha256::digest(joined(parts)).into())
    }

    /// The key of a ticket for one `step` of this call.
    #[must_use]
    pub fn at(&self, step: &[&str]) -> Self {
        let hasher = Sha256::new_with_prefix(self.0);
        Self(
            hasher
                .chain_update(joined(step.iter().copied()))
                .finalize()
                .into(),
        )
    }

    /// The digest. Whoever has it can test a guess at the arguments.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallKey").finish_non_exhaustive()
    }
}

/// What a person is asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// Who makes the call.
    pub user: String,
    /// The server's name.
    pub server: String,
    /// The server's own name for the tool.
    pub tool: String,
    /// The whole arguments.
    pub arguments: Arguments,
    /// Why the call needs approval.
    pub reason: Option<String>,
}

impl Question {
    /// A question that gives no reason.
    pub fn new(user: &str, server: &str, tool: &str, arguments: Arguments) -> Self {
        Self {
            user: user.into(),
            server: server.into(),
            tool: tool.into(),
            arguments,
            reason: None,
        }
    }
}

/// A stored question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its id, which cannot be guessed.
    pub id: String,
    /// What is asked.
    pub question: Question,
    /// When it was stored, by the store's clock.
    pub created_at: SystemTime,
    /// When it is forgotten.
    pub expires_at: SystemTime,
}

/// How a question is stored.
#[derive(Clone, Copy, Debug)]
pub struct Terms<'a> {
    /// How long it waits for a decision.
    pub lifetime: Duration,
    /// The most requests of one user that may wait.
    pub limit: usize,
    /// Who is to be told of it. Gateways with different receivers can share a store. It holds no secret.
    pub audience: Option<&'a str>,
}

/// An admin's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The call may be made.
    Approved,
    /// It may not.
    Denied,
}

/// How the request for a call stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The request's id.
    pub id: String,
    /// `None` while it waits.
    pub decision: Option<Decision>,
}

/// Keeps requests and tickets. What has expired is treated as gone, and each method is atomic among all
/// the processes that share the store.
#[async_trait]
pub trait ApprovalStore: Send + Sync {
    /// Stores `question`, unless `key` has a request already or too many of its user's are waiting.
    async fn file(
        &self,
        key: &CallKey,
        question: &Question,
        terms: Terms<'_>,
    ) -> Result<(), ApprovalError>;

    /// How the request under `key` stands, if there is one.
    async fn standing(&self, key: &CallKey) -> Result<Option<Standing>, ApprovalError>;

    /// Removes the request `id` if it is decided, and gives the decision. Only one caller gets it.
    async fn spend(&self, id: &str) -> Result<Option<Decision>, ApprovalError>;

    /// Decides the request `id`, which then lasts for its lifetime again. A denial can also replace an
    /// approval that is not yet spent. False if there is no such request.
    async fn decide(&self, id: &str, decision: Decision) -> Result<bool, ApprovalError>;

    /// The request `id`, decided or not.
    async fn get(&self, id: &str) -> Result<Option<Request>, ApprovalError>;

    /// Up to `limit` of the requests that wait, oldest first, after the first `offset`.
    async fn waiting(&self, offset: usize, limit: usize) -> Result<Vec<Request>, ApprovalError>;

    /// Up to `limit` waiting requests that are yet to be announced to `audience`. Nobody gets them
    /// again for `lease`.
    async fn claim_unannounced(
        &self,
        audience: &str,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<Request>, ApprovalError>;

    /// Notes that the request `id` has been announced.
    async fn mark_announced(&self, id: &str) -> Result<(), ApprovalError>;

    /// Stores one more ticket of `user` under `key`, for `lifetime`.
    async fn issue_ticket(
        &self,
        key: &CallKey,
        user: &str,
        lifetime: Duration,
    ) -> Result<(), ApprovalError>;

    /// Removes one ticket under `key`. False if there is none.
    async fn redeem_ticket(&self, key: &CallKey) -> Result<bool, ApprovalError>;

    /// Frees the room of what has expired.
    async fn purge(&self) -> Result<(), ApprovalError>;
}

/// A store's failure. Its text holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store of approvals failed: {0}")]
pub struct ApprovalError(String);

impl ApprovalError {
    /// A failure described by `problem`.
    pub fn new(problem: impl fmt::Display) -> Self {
        Self(problem.to_string())
    }
}
