//! Who is calling an MCP gateway, and tokens sealed to that caller.
//!
//! This crate knows nothing of transports, HTTP servers or SQL.

mod caller;
mod key;
mod seal;

pub use caller::{Caller, InvalidCaller};
pub use key::{Key, KeyError};
pub use seal::Sealer;
