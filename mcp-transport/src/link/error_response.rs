//! What an HTTP error means: an answer, a lost session, or a failure, and whether the request ran.

use http::StatusCode;
use http::header::LOCATION;

use super::events::Events;
use super::http::Response;
use crate::wire::{Frame, FrameBuffer, Message, RpcError};
use crate::{Error, ErrorKind, Target};

/// A response whose status is not success.
pub(super) struct ErrorResponse {
    pub(super) status: StatusCode,
    pub(super) body: Frame,
    redirect_origin: Option<String>,
}

impl ErrorResponse {
    pub(super) async fn read(response: Response, target: &Target) -> Self {
        let status = response.status();
        let location = response.headers().get(LOCATION);
        let location = location.and_then(|l| response.url().join(l.to_str().ok()?).ok());
        let limits = target.wire_limits();
        let body = if response.is_event_stream() {
            Events::new(response, limits)
                .next()
                .await
                .ok()
                .flatten()
                .map(|e| e.data)
        } else {
            response.read_body(limits).await.ok()
        };
        Self {
            status,
            body: body.unwrap_or_else(|| FrameBuffer::new(limits).take()),
            redirect_origin: location.map(|url| url.origin().ascii_serialization()),
        }
    }

    /// The specification says 404, but many servers say it in a 400.
    pub(super) fn means_session_lost(&self) -> bool {
        const SIGNS: &[&str] = &[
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
        let text = self.body.excerpt().to_lowercase();
        // An ordinary error under our own id shows that the request was handled, and may have run.
        if let Some(Ok(Message::Response(id, Err(error)))) =
            self.body.parse().into_messages().next()
            && id.is_number()
            && !error.message().to_lowercase().contains("session")
            && !text.contains("not initialized")
        {
            return false;
        }
        self.status == StatusCode::NOT_FOUND
            || (self.status == StatusCode::BAD_REQUEST && SIGNS.iter().any(|s| text.contains(s)))
    }

    /// The JSON-RPC error in the body, which is the server's answer whatever the status says. Such
    /// errors come from the layer that checks credentials, and may quote them.
    pub(super) fn rpc_error(&self, target: &Target) -> Option<RpcError> {
        match self.body.parse().into_messages().next()? {
            Ok(Message::Response(_, Err(error))) if self.status != StatusCode::UNAUTHORIZED => {
                let message = target.secrets.redact(&error.message()).into_owned();
                Some(error.with_message(&message))
            }
            _ => None,
        }
    }

    pub(super) fn into_error(self, target: &Target) -> Error {
        let mut message = format!("the server answered HTTP {}", self.status);
        let excerpt = self.body.excerpt();
        if let Some(origin) = self
            .redirect_origin
            .as_ref()
            .filter(|_| self.status.is_redirection())
        {
            message += &format!(
                " to {origin}; only a 307 or 308 redirect within one origin is followed, \
                 so put the final address in `url`"
            );
        } else if !excerpt.is_empty() && !excerpt.starts_with('<') {
            message += &format!(": {}", target.quote(&excerpt));
        }
        match self.status.as_u16() {
            401 => Error::not_sent(ErrorKind::Unauthorized, message),
            429 => Error::not_sent(ErrorKind::Throttled, message),
            // Only these say that the request was turned away unread.
            300..=302 | 307 | 308 | 400 | 403..=407 | 411 | 413..=415 | 431 => {
                Error::not_sent(ErrorKind::Rejected, message)
            }
            500.. => Error::maybe_sent(ErrorKind::Faulted, message),
            _ => Error::maybe_sent(ErrorKind::Rejected, message),
        }
    }
}

pub(super) fn session_lost() -> Error {
    Error::not_sent(
        ErrorKind::SessionLost,
        "the server has forgotten our session",
    )
}
