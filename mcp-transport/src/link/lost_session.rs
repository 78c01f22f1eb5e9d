//! The words in which servers say that they have forgotten a session.

use crate::wire::RpcError;

const PHRASES: &[&str] = &[
    "no valid session",
    "invalid session",
    "unknown session",
    "missing session",
    "expired session",
    "session not found",
    "session expired",
    "session has expired",
    "session has been terminated",
    "session id not found",
    "server not initialized",
];

/// Whether `text` has one of the usual phrases.
pub(super) fn is_said_by(text: &str) -> bool {
    let text = text.to_lowercase();
    PHRASES.iter().any(|phrase| text.contains(phrase))
}

/// Whether `text` could be about that, though a tool's own error may use the same words.
pub(super) fn may_be_meant_by(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("session") || text.contains("initializ")
}

/// Whether `error` could be about that: by its words, or by a code that servers' transports use.
pub(super) fn may_be_cause_of(error: &RpcError) -> bool {
    matches!(error.code(), -32000 | -32001 | RpcError::INVALID_REQUEST)
        || may_be_meant_by(&error.message())
        || error.message().to_lowercase().contains("transport")
}
