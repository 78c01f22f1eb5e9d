//! What an HTTP error means: an answer, a lost session, or a failure, and whether the request ran.

use std::time::SystemTime;

use http::header::{LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

use super::events::Events;
use super::http::Response;
use super::lost_session;
use crate::wire::{Frame, FrameBuffer, Json, Message, Object, RpcError};
use crate::{Error, ErrorKind, Target};

/// A response whose status is not success.
pub(super) struct ErrorResponse {
    pub(super) status: StatusCode,
    pub(super) body: Frame,
    redirect_origin: Option<String>,
    has_challenge: bool,
    retry_after_seconds: Option<u32>,
}

impl ErrorResponse {
    pub(super) async fn read(response: Response, target: &Target) -> Self {
        let status = response.status();
        let location = response.headers().get(LOCATION);
        let location = location.and_then(|l| response.url().join(l.to_str().ok()?).ok());
        let has_challenge = response.headers().contains_key(WWW_AUTHENTICATE);
        let retry_after_seconds = response.headers().get(RETRY_AFTER).and_then(seconds_until);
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
            has_challenge,
            retry_after_seconds,
            body: target.without_secrets(body.unwrap_or_else(|| FrameBuffer::new(limits).take())),
            redirect_origin: location.map(|url| url.origin().ascii_serialization()),
        }
    }

    /// The specification says 404, but many servers say it in the text of another refusal.
    pub(super) fn means_session_lost(&self) -> bool {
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
        let is_refusal = matches!(self.status.as_u16(), 400 | 401 | 403 | 410 | 422);
        self.status == StatusCode::NOT_FOUND
            || (is_refusal && !self.has_challenge && lost_session::is_said_by(&text))
    }

    /// Whether it could be about the session, and not about credentials, load or a proxy's way to
    /// the server.
    pub(super) fn may_mean_session_lost(&self, has_renewable_credential: bool) -> bool {
        let is_about_load = matches!(self.status.as_u16(), 408 | 413 | 429 | 502..=504);
        let is_about_credentials = (self.has_challenge
            || (self.status == StatusCode::UNAUTHORIZED && has_renewable_credential))
            && !lost_session::may_be_meant_by(&self.body.excerpt());
        !is_about_credentials && !is_about_load && !self.status.is_redirection()
    }

    /// The JSON-RPC error in the body, which is the server's answer whatever the status says. Such
    /// errors come from the layer that checks credentials, and may quote them.
    pub(super) fn rpc_error(&self, target: &Target) -> Option<RpcError> {
        match self.body.parse().into_messages().next()? {
            Ok(Message::Response(_, Err(error))) if self.status != StatusCode::UNAUTHORIZED => {
                let message = target.secrets.redact(&error.message()).into_owned();
                Some(self.with_delay(error.with_message(&message)))
            }
            _ => None,
        }
    }

    /// Headers do not reach our caller, so the delay goes into the error's `data`.
    fn with_delay(&self, error: RpcError) -> RpcError {
        let data = error.data().filter(|data| !data.is_null());
        let data = data.map_or(Ok(Object::new()), Json::object);
        match (self.retry_after_seconds, data) {
            (Some(seconds), Ok(data)) => {
                error.with_data(data.with("retry_after_seconds", u64::from(seconds)))
            }
            _ => error,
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
        if let Some(seconds) = self.retry_after_seconds {
            message += &format!("; try again in {seconds} seconds");
        }
        let mut error = match self.status.as_u16() {
            401 => Error::not_sent(ErrorKind::Unauthorized, message),
            429 => Error::not_sent(ErrorKind::Throttled, message),
            // Only these say that the request was turned away unread.
            300..=302 | 307 | 308 | 400 | 403..=407 | 411 | 413..=415 | 431 => {
                Error::not_sent(ErrorKind::Rejected, message)
            }
            500.. => Error::maybe_sent(ErrorKind::Faulted, message),
            _ => Error::maybe_sent(ErrorKind::Rejected, message),
        };
        error.http_status = Some(self.status.as_u16());
        error.retry_after_seconds = self.retry_after_seconds;
        error
    }
}

/// The delay of a `Retry-After`, which is a number of seconds or a date.
fn seconds_until(retry_after: &HeaderValue) -> Option<u32> {
    let text = retry_after.to_str().ok()?.trim();
    let seconds = text.parse().ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        let left = date.duration_since(SystemTime::now()).unwrap_or_default();
        Some(left.as_secs_f64())
    });
    // The cast saturates.
    Some(seconds?.ceil() as u32)
}

pub(super) fn session_lost() -> Error {
    Error::not_sent(
        ErrorKind::SessionLost,
        "the server has forgotten our session",
    )
}
