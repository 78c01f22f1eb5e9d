//! Failures to get an answer. A server's own JSON-RPC error is an answer, and is not one of these.

use std::time::Duration;

/// Why a request got no answer. Its text holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    delivery: Delivery,
    message: String,
    /// The code with which the server's process exited, if that is what happened.
    pub(crate) exit_code: Option<i32>,
    /// The status of the server's HTTP error, if that is what happened.
    pub(crate) http_status: Option<u16>,
    pub(crate) retry_after_seconds: Option<u32>,
}

/// What went wrong, for code to decide on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The entry cannot work as written: a missing command, an unreadable certificate.
    Setup,
    /// No connection could be made.
    Unreachable,
    /// The process exited or the connection broke.
    Closed,
    /// The server took too long.
    Timeout,
    /// The server wants credentials, or other ones.
    Unauthorized,
    /// The caller has no usable credential.
    Denied,
    /// A person must sign in before there can be a credential.
    NeedsLogin,
    /// A credential could not be had just now.
    NoCredential,
    /// The server no longer knows our session.
    SessionLost,
    /// The server refused the handshake, or answered with another HTTP error below 500.
    Rejected,
    /// A modern server wants other `Mcp-Param-*` headers than the tool's known schema names.
    HeaderMismatch,
    /// The server answered 429.
    Throttled,
    /// The server answered with an HTTP error of 500 or more.
    Faulted,
    /// The reply was malformed or over a limit.
    BadReply,
    /// A pool or queue of ours is full.
    Busy,
    /// There is more work than the limits allow, so the request was shed.
    Overloaded,
    /// The upstream was replaced or is shutting down.
    Stopped,
    /// The breaker is open, and lets a call through after this long.
    BreakerOpen(Duration),
}

/// Whether the server may have acted on the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It surely did not, so sending it again is safe.
    NotSent,
    /// It may have, so the request is never replayed.
    MaybeSent,
}

/// Which side failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    /// We refused, gave up, or lacked what it takes to ask.
    Local,
    /// The server, or the way to it.
    Upstream,
}

impl Error {
    /// A failure before the server could act on the request.
    pub fn not_sent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            delivery: Delivery::NotSent,
            message: message.into(),
            exit_code: None,
            http_status: None,
            retry_after_seconds: None,
        }
    }

    /// A failure after which the request's outcome is unknown.
    pub fn maybe_sent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::not_sent(kind, message).with_delivery(Delivery::MaybeSent)
    }

    pub(crate) fn with_delivery(mut self, delivery: Delivery) -> Self {
        self.delivery = delivery;
        self
    }

    pub(crate) fn stopped() -> Self {
        Self::not_sent(ErrorKind::Stopped, "the connection is being closed")
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the server may have acted on the request.
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// How long the server asked to be left alone, with `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after_seconds).map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// Which side failed.
    pub fn side(&self) -> Side {
        match self.kind {
            ErrorKind::Setup
            | ErrorKind::Denied
            | ErrorKind::NeedsLogin
            | ErrorKind::NoCredential
            | ErrorKind::Busy
            | ErrorKind::Overloaded
            | ErrorKind::Stopped
            | ErrorKind::BreakerOpen(_) => Side::Local,
            ErrorKind::Unreachable
            | ErrorKind::Closed
            | ErrorKind::Timeout
            | ErrorKind::Unauthorized
            | ErrorKind::SessionLost
            | ErrorKind::Rejected
            | ErrorKind::HeaderMismatch
            | ErrorKind::Throttled
            | ErrorKind::Faulted
            | ErrorKind::BadReply => Side::Upstream,
        }
    }

    /// Whether the same request is safe to send again and may then succeed.
    pub fn is_retryable(&self) -> bool {
        let needs_a_person = matches!(
            self.kind,
            ErrorKind::Setup
                | ErrorKind::Denied
                | ErrorKind::Unauthorized
                | ErrorKind::NeedsLogin
                | ErrorKind::Rejected
        );
        self.delivery == Delivery::NotSent && !needs_a_person
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_not_blamed_for_what_we_lack() {
        let side = |kind| Error::not_sent(kind, "").side();
        for kind in [ErrorKind::Setup, ErrorKind::Denied, ErrorKind::Busy] {
            assert_eq!(side(kind), Side::Local);
        }
        assert_eq!(side(ErrorKind::Unauthorized), Side::Upstream);
    }
}
