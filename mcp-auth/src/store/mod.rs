//! Where OAuth tokens are kept between runs.

mod file;
mod memory;

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use mcp_config::Secret;
use sha2::{Digest, Sha256};

pub use self::file::FileTokenStore;
pub use self::memory::MemoryTokenStore;
use crate::parts::joined;

/// How long [`TokenStore::lock`] waits for another holder.
pub const LOCK_WAIT: Duration = Duration::from_secs(60);

/// Keeps each account's tokens. Several processes may share one store.
#[async_trait]
pub trait TokenStore: Send + Sync {
    /// What is stored now, by this process or any other.
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError>;

    /// Waits, for a bounded time, until no other task or process holds `key`. Every change is made
    /// under this lock, so two holders never spend the same refresh token.
    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError>;
}

/// The sole right to change one record, until it is dropped or its holder dies.
#[async_trait]
pub trait TokenLock: Send + Sync {
    /// Replaces the record, durably. It fails if the lock has been lost.
    async fn save(&self, record: &TokenRecord) -> Result<(), StoreError>;

    /// Removes the record.
    async fn delete(&self) -> Result<(), StoreError>;
}

/// Names one account's record. A token is bound to its server's URL as well as its name, so that
/// pointing the name elsewhere does not send the token there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenKey {
    /// The server's name.
    pub server: String,
    /// Its URL, which may itself hold a secret.
    pub url: Secret,
    /// The user, or `None` for the gateway's own account.
    pub account: Option<String>,
}

impl TokenKey {
    /// The record of `account` at the server `server`, whose URL is `url`.
    pub fn new(server: &str, url: &Secret, account: Option<&str>) -> Self {
        Self {
            server: server.to_owned(),
            url: url.clone(),
            account: account.map(str::to_owned),
        }
    }

    /// A hash of all three parts, which differs for any two keys and is the same in every version.
    pub fn digest(&self) -> [u8; 32] {
        let parts = [self.server.as_str(), self.url.expose()];
        Sha256::digest(joined(parts.into_iter().chain(self.account.as_deref()))).into()
    }
}

/// All that is kept for one account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenRecord {
    /// The latest tokens.
    pub tokens: Option<Tokens>,
    /// The client that they were issued to, as RFC 7591 JSON.
    pub client: Option<Secret>,
    /// Their issuer's metadata, as RFC 8414 JSON.
    pub issuer_metadata: Option<String>,
    /// A digest of the settings that they were obtained with, where an edit of those voids them.
    pub origin: Option<String>,
}

/// One token reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tokens {
    /// The access token.
    pub access_token: Secret,
    /// Its scheme, such as `Bearer`.
    pub token_type: String,
    /// When it expires, if the issuer said.
    pub expires_at: Option<SystemTime>,
    /// The token that gets the next one.
    pub refresh_token: Option<Secret>,
    /// The scopes granted, separated by spaces.
    pub scope: Option<String>,
}

/// A store's failure. Its text holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the token store failed: {0}")]
pub struct StoreError(String);

impl StoreError {
    /// A failure described by `problem`.
    pub fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }

    /// The failure of a wait for a lock.
    pub fn busy() -> Self {
        let seconds = LOCK_WAIT.as_secs();
        Self(format!(
            "another holder kept the record locked for {seconds} s"
        ))
    }
}
