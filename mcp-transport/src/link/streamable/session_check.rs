//! Finding out whether a refusal that does not say so means that the server has forgotten our session.

use http::{HeaderMap, HeaderValue};
use tokio::time::timeout;

use super::StreamableLink;
use crate::link::error_response::session_lost;
use crate::link::events::Events;
use crate::link::http::CLEANUP_TIMEOUT;
use crate::link::lost_session;
use crate::session::initialize_request;
use crate::wire::names::method;
use crate::wire::{Message, Object, Request, RpcError, headers};

impl StreamableLink {
    /// Ends the connection if `error`, a reply in the session, turns out to mean that it is forgotten.
    pub(crate) async fn check_session_after(&self, error: &RpcError) {
        if lost_session::may_be_cause_of(error) {
            self.end_if_forgotten().await;
        }
    }

    /// Ends the connection, and says so, if the server refuses a ping in our session and yet opens
    /// another. A server that refuses both may still have the session, which holds its user's state.
    pub(super) async fn end_if_forgotten(&self) -> bool {
        let Some(&version) = self.version.get().filter(|_| self.has_session()) else {
            return false;
        };
        let check = async {
            let ping = Request::new(method::PING, Object::new());
            let in_session = |headers: &mut HeaderMap| self.add_session_headers(headers);
            if self.try_out(ping, &in_session).await?.0 {
                return None;
            }
            let hello = initialize_request(version, Object::new());
            let (is_taken, other) = self.try_out(hello, &|_| {}).await?;
            is_taken.then_some(other)
        };
        let Ok(Some(other)) = timeout(CLEANUP_TIMEOUT, check).await else {
            return false;
        };
        self.router.end(session_lost());
        // Closing the connection then deletes the session that exists.
        self.session_id.store(other.map(Into::into));
        true
    }

    /// Whether the server takes `request`, and the session that it names. `None` with no answer.
    async fn try_out(
        &self,
        request: Request,
        add_headers: &(dyn Fn(&mut HeaderMap) + Sync),
    ) -> Option<(bool, Option<HeaderValue>)> {
        let id = format!("check-{:x}", fastrand::u64(..));
        let message = Message::Request(id.as_str().into(), request);
        let response = self.endpoint.post(&message, add_headers).await.ok()?;
        let session = response.headers().get(headers::SESSION_ID).cloned();
        let (is_success, limits) = (
            response.status().is_success(),
            self.router.target.wire_limits(),
        );
        let body = if response.is_event_stream() {
            Events::new(response, limits).next().await.ok()??.data
        } else {
            response.read_body(limits).await.ok()?
        };
        let is_taken = match body.parse().into_messages().next() {
            Some(Ok(Message::Response(_, Err(error)))) => {
                let is_unknown = error.code() == RpcError::METHOD_NOT_FOUND;
                matches!(&message, Message::Request(_, it) if it.method() == method::PING)
                    && (is_unknown || (is_success && !lost_session::may_be_cause_of(&error)))
            }
            _ => is_success,
        };
        Some((is_taken, session))
    }
}
