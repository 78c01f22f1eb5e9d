//! Who is calling an MCP gateway, and tokens sealed to that caller.
//!
//! This crate knows nothing of transports, HTTP servers or SQL.

mod caller;
mod chain;
mod credential;
mod inbound;
mod key;
mod oauth;
mod seal;
mod store;

pub use caller::{Caller, InvalidCaller};
pub use chain::{Chain, Credential, Supplied};
pub use credential::{CredentialError, CredentialSource, Rejection};
pub use inbound::{AuthError, Authenticator, Grant, Identity, RateLimiter};
pub use key::{Key, KeyError};
pub use oauth::{Approval, Login, OAuthSource};
pub use seal::Sealer;
pub use store::{
    FileTokenStore, LOCK_WAIT, MemoryTokenStore, StoreError, TokenKey, TokenLock, TokenRecord,
    TokenStore, Tokens,
};
