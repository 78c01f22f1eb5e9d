//! Sending a caller to sign in to a server.

use super::{Gateway, Origin};

/// What a caller whose call needs a sign-in should do about it.
pub(super) fn advice(_gateway: &Gateway, _origin: &Origin, server: &str) -> String {
    format!("Run `mcp-gateway login {server}`.")
}
