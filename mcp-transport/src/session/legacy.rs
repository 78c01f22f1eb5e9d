//! Calls to a legacy server, whose session holds what a modern request would carry.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use super::Session;
use super::flight::{Patience, Reply};
use crate::wire::names::method;
use crate::wire::{Object, Request, RpcError};
use crate::{Call, Client, LogLevel};

/// How long a server that may ignore a preparatory message can hold up the call.
const PREPARATION: Patience = Patience::Fixed(Duration::from_secs(2), "preparation");
const ROOTS_REQUEST_WAIT: Duration = Duration::from_millis(250);

/// What the session has been told on behalf of its clients.
#[derive(Default)]
pub(super) struct Told {
    log_level: Mutex<Option<LogLevel>>,
    roots_revision: Mutex<Option<u64>>,
}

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
        // Beginning first makes this call the one that a request for roots is put to.
        let exchange = self
            .channel
            .begin(Call { request, ..call }, self.peer.version)?;
        if let Some(client) = call.client {
            self.tell_log_level(client).await;
            self.tell_roots(client).await;
            exchange.flight.renew();
        }
        exchange.run(self.patience(request)).await
    }

    /// The session gets the lowest level that any client wants; each client's own is applied here.
    async fn tell_log_level(&self, client: &Client) {
        let Some(level) = client.log_level.filter(|_| self.peer.has("logging")) else {
            return;
        };
        if self.told.log_level.lock().is_some_and(|told| told <= level) {
            return;
        }
        let params = Object::new().with("level", level.as_str());
        let _ = self.ask(method::SET_LOG_LEVEL, params, PREPARATION).await;
        *self.told.log_level.lock() = Some(level);
    }

    /// Servers ask for roots right after the handshake, when no client is there to answer. Saying
    /// that they changed makes the server ask again, now that one is.
    async fn tell_roots(&self, client: &Client) {
        let target = self.channel.target();
        let revision = Some(client.roots_revision);
        let is_due = target.server.forward_roots
            && target.permits_in_session("roots")
            && client.capabilities.has("roots")
            && std::mem::replace(&mut *self.told.roots_revision.lock(), revision) != revision;
        if !is_due {
            return;
        }
        let questions = &self.router().questions;
        let mut answered = questions.roots_answered.subscribe();
        let notified = timeout(
            target.server.call_timeout,
            self.channel.notify(method::ROOTS_CHANGED),
        );
        if !matches!(notified.await, Ok(Ok(()))) {
            return;
        }
        if timeout(ROOTS_REQUEST_WAIT, answered.changed())
            .await
            .is_err()
        {
            if !questions.are_open() {
                return;
            }
            let _ = timeout(target.server.elicitation.timeout, answered.changed()).await;
        }
        // A round trip lets the answer arrive ahead of the call.
        let _ = self.ask(method::PING, Object::new(), PREPARATION).await;
    }
}

/// A modern client's retry carries answers, which a legacy server has no place for.
fn without_answers(request: &Request) -> Option<Request> {
    request.params.get("inputResponses")?;
    let mut request = request.clone();
    request.params.remove("inputResponses");
    Some(request)
}
