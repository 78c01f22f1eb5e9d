//! Calls to a legacy server, whose session holds what a modern request would carry.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::Session;
use super::pending::{Deadline, Reply};
use crate::link::Link;
use crate::wire::names::method;
use crate::wire::{Object, Request, RpcError};
use crate::{Call, Client, LogLevel};

/// How long a server that may ignore a preparatory message can hold up the call.
const PREPARATION: Deadline = Deadline::Fixed(Duration::from_secs(2), "preparation");
const ROOTS_REQUEST_WAIT: Duration = Duration::from_millis(500);
const ROOTS_SETTLE: Duration = Duration::from_millis(100);

/// The log level that the server was last asked for, on behalf of the session's clients.
#[derive(Default)]
pub(super) struct SessionLogLevel(Mutex<Option<LogLevel>>);

impl Session {
    pub(super) async fn call_legacy(&self, call: Call<'_>) -> Reply {
        let is_modern_client = call.client.is_some_and(|client| client.version.is_modern());
        if is_modern_client && call.request.params.has("requestState") {
            // No legacy server issued it, and ignoring it would run the call a second time.
            let problem = "This `requestState` was not issued for this request";
            return Ok(Err(RpcError::invalid_params(problem)));
        }
        let stripped = without_answers(call.request).filter(|_| is_modern_client);
        let request = stripped.as_ref().unwrap_or(call.request);
        if let Some(client) = call.client {
            self.router().audience.lock().note_caller(client);
            self.lower_log_level(client).await;
        }
        let (version, deadline) = (self.peer.version, self.deadline(&call));
        let outcome = self
            .channel
            .request(Call { request, ..call }, version, deadline)
            .await?;
        if let (Err(error), Link::Streamable(link)) = (&outcome, &*self.channel.link) {
            Box::pin(link.check_session_after(error)).await;
        }
        if let (Err(error), Some(client)) = (&outcome, call.client) {
            for visit in super::bridge::url_elicitations(error).unwrap_or_default() {
                self.router()
                    .audience
                    .lock()
                    .note_url_elicitation(visit.get("elicitationId"), client);
            }
        }
        Ok(outcome)
    }

    /// The session gets the lowest level that any client wants; each client's own is applied here.
    async fn lower_log_level(&self, client: &Client) {
        let Some(level) = client.log_level.filter(|_| self.peer.has("logging")) else {
            return;
        };
        if self.log_level.0.lock().is_some_and(|set| set <= level) {
            return;
        }
        let params = Object::new().with("level", level.as_str());
        let _ = Box::pin(self.ask(method::SET_LOG_LEVEL, params, PREPARATION)).await;
        *self.log_level.0.lock() = Some(level);
    }

    /// A server asks for roots right after its handshake, and the first call should find them applied.
    pub(super) async fn await_roots(&self) {
        let asked = self.router().questions.roots_asked.notified();
        if self.channel.target().roots.is_some() && timeout(ROOTS_REQUEST_WAIT, asked).await.is_ok()
        {
            // Nothing says when it has applied them. A round trip and a pause make it likely.
            let _ = self.ask(method::PING, Object::new(), PREPARATION).await;
            sleep(ROOTS_SETTLE).await;
        }
    }
}

/// A modern client's retry carries answers, which a legacy server has no place for.
fn without_answers(request: &Request) -> Option<Request> {
    request.params.get("inputResponses")?;
    let mut request = request.clone();
    request.params.remove("inputResponses");
    Some(request)
}
