//! A server's requests for elicitation, sampling and roots: what it may ask, and who answers.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use mcp_config::{Endpoint, Isolation};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{PendingCall, Router};
use crate::wire::names::{APPS_EXTENSION, META, TASKS_EXTENSION, meta, method};
use crate::wire::{Json, Message, Object, Outcome, Request, RpcError};
use crate::{Call, Client, Responder, Target};

/// The most requests of one server that wait for an answer on one connection or in one round.
pub(super) const MAX_QUESTIONS: usize = 1024;
const APP_MIME_TYPE: &str = "text/html;profile=mcp-app";

impl Target {
    /// Whether the entry lets the server use this client capability at all.
    fn permits(&self, capability: &str) -> bool {
        let server = &self.server;
        match capability {
            "elicitation" => server.elicitation.enabled,
            "sampling" => server.sampling.as_ref().is_none_or(|s| s.enabled),
            // File servers widen their access to a client's roots.
            "roots" => server.forward_roots || !matches!(server.endpoint, Endpoint::Stdio(_)),
            _ => true,
        }
    }

    /// A legacy session outlives any one client, so it declares all that some client might offer.
    pub(super) fn session_capabilities(&self) -> Object {
        if let Some(declared) = &self.capabilities {
            return self.permitted(declared.clone(), false);
        }
        let none = Object::new;
        let offers = [
            (
                "elicitation",
                none().with("form", none()).with("url", none()),
            ),
            ("sampling", none().with("tools", none())),
            ("roots", none().with("listChanged", true)),
        ];
        let mut declared = Object::new();
        for (capability, features) in offers {
            if self.permits_in_session(capability) {
                declared.set(capability, features);
            }
        }
        if self.offers_apps {
            let types = Json::from_iter([APP_MIME_TYPE]);
            let apps = none().with("mimeTypes", types);
            declared.set("extensions", none().with(APPS_EXTENSION, apps));
        }
        declared
    }

    /// What one user tells a shared session, another could be shown.
    pub(super) fn permits_in_session(&self, capability: &str) -> bool {
        let is_personal = matches!(capability, "elicitation" | "roots");
        self.permits(capability) && !(is_personal && self.server.isolation == Isolation::Shared)
    }

    /// Whether the server can put a question to `client`, or to the sampler in its place.
    pub(crate) fn can_ask(&self, client: &Client) -> bool {
        let is_offered = |it| client.capabilities.has(it) && self.permits_in_session(it);
        self.sampler.is_some()
            || ["elicitation", "sampling", "roots"]
                .into_iter()
                .any(is_offered)
    }

    /// A modern request declares what its own client offers.
    pub(super) fn request_capabilities(&self, call: &Call<'_>) -> Object {
        match call.client {
            Some(client) => self.permitted(client.capabilities.clone(), call.accepts_task),
            None => self.session_capabilities(),
        }
    }

    fn permitted(&self, mut declared: Object, accepts_task: bool) -> Object {
        if self.sampler.is_some() {
            declared.set("sampling", Object::new().with("tools", Object::new()));
        }
        for capability in ["elicitation", "sampling", "roots"] {
            if !self.permits(capability) {
                declared.remove(capability);
            }
        }
        // A question that became a task of the client's could not be followed from here.
        declared.remove("tasks");
        if !accepts_task {
            declared.edit("extensions", |all| all.remove(TASKS_EXTENSION));
        }
        declared
    }

    pub(super) fn samples(&self, request: &Request) -> Option<&dyn Responder> {
        let sampler = self.sampler.as_deref();
        sampler.filter(|_| request.method() == method::SAMPLE)
    }

    /// Whether `request` may be put to anyone, and to `client` if it is not ours to answer.
    pub(super) fn check_question(
        &self,
        request: &Request,
        client: Option<&Client>,
    ) -> Result<(), RpcError> {
        if !self.permits(capability_of(request)) {
            return Err(RpcError::method_not_found(request.method()));
        }
        match client {
            _ if self.samples(request).is_some() => Ok(()),
            Some(client) => client.check_capability(request),
            None => Err(RpcError::internal(
                "The gateway cannot tell which client this request is for: \
                 no call is in progress, or calls of several clients are. A client that names its thread \
                 (X-Mcp-Thread) gets a connection of its own.",
            )),
        }
    }

    /// Gets an answer to a request that passed [`Target::check_question`].
    pub(super) async fn answer(&self, request: Request, client: Option<&Client>) -> Outcome {
        if let Some(sampler) = self.samples(&request) {
            return sampler.ask(request).await;
        }
        let channel = client.and_then(|client| client.channel.as_ref());
        let channel = channel.ok_or_else(|| RpcError::internal("The client cannot be reached"))?;
        let limit = self.server.elicitation.timeout;
        let is_elicitation = request.method() == method::ELICIT;
        match timeout(limit, channel.ask(request)).await {
            Ok(outcome) => outcome,
            Err(_) if is_elicitation => Ok(Object::new().with("action", "cancel")),
            Err(_) => Err(RpcError::internal(format!(
                "The client did not answer within {limit:?} (`elicitation.timeout`)"
            ))),
        }
    }
}

fn capability_of(request: &Request) -> &str {
    request.method().split('/').next().unwrap_or_default()
}

/// The requests of a legacy server that are being answered.
#[derive(Default)]
pub(super) struct Questions {
    open: Mutex<HashMap<Json, CancellationToken>>,
    /// Signalled when the server has been given the connection's own roots.
    pub(super) roots_asked: Notify,
}

impl Questions {
    fn open(&self, id: &Json) -> Result<CancellationToken, RpcError> {
        let mut open = self.open.lock();
        if open.len() >= MAX_QUESTIONS || open.contains_key(id) {
            let problem = format!("The id is in use, or {MAX_QUESTIONS} requests are unanswered");
            return Err(RpcError::invalid_request(problem));
        }
        Ok(open.entry(id.clone()).or_default().clone())
    }

    pub(super) fn withdraw(&self, id: &Json) {
        self.open.lock().get(id).inspect(|token| token.cancel());
    }
}

impl Router {
    pub(super) fn on_request(
        self: &Arc<Self>,
        id: Json,
        request: Request,
        owner: Option<&Arc<PendingCall>>,
    ) {
        if request.method() == method::PING {
            return self.send_later(Message::Response(id, Ok(Object::new())));
        }
        if request.method() == method::LIST_ROOTS
            && let Some(roots) = self.target.roots.clone()
        {
            self.send_later(Message::Response(id, Ok(roots)));
            return self.questions.roots_asked.notify_one();
        }
        let related = request
            .params
            .object(META)
            .and_then(|m| m.object(meta::RELATED_TASK));
        let calls = match related.as_ref().and_then(|task| task.text("taskId")) {
            Some(task) if owner.is_none() => self.pending_calls.lock().awaiting_task(&task),
            _ => self.calls_behind(owner),
        };
        let client = calls.first().and_then(|pending| pending.client());
        let admitted = if self.target.permits_in_session(capability_of(&request)) {
            self.target.check_question(&request, client)
        } else {
            Err(RpcError::method_not_found(request.method()))
        };
        match admitted.and_then(|()| self.questions.open(&id)) {
            Ok(withdrawn) => {
                if let Some(client) = client {
                    self.audience
                        .lock()
                        .note_url_elicitation(request.params.get("elicitationId"), client);
                }

                calls.iter().for_each(|pending| pending.excuse_silence());
                self.spawn(self.clone().answer(id, request, calls, withdrawn));
            }
            // A legacy server knows no code for a missing capability.
            Err(error) if error.code() == RpcError::MISSING_CAPABILITY => {
                let error = error.with_code(RpcError::METHOD_NOT_FOUND);
                self.send_later(Message::Response(id, Err(error)));
            }
            Err(error) => self.send_later(Message::Response(id, Err(error))),
        }
    }

    /// The request may be about any of `calls`, so it stands until all of them have ended.
    async fn answer(
        self: Arc<Self>,
        id: Json,
        request: Request,
        calls: Vec<Arc<PendingCall>>,
        withdrawn: CancellationToken,
    ) {
        let client = calls.first().and_then(|pending| pending.client());

        let all_ended = join_all(calls.iter().map(|pending| pending.ended()));
        let outcome = tokio::select! {
            outcome = self.target.answer(request, client) => Some(outcome),
            _ = all_ended, if !calls.is_empty() => {
                Some(Err(RpcError::internal("The call ended before its client answered")))
            }
            () = withdrawn.cancelled() => None,
        };
        calls.iter().for_each(|pending| pending.end_excuse());
        self.questions.open.lock().remove(&id);
        if let Some(outcome) = outcome {
            self.send_later(Message::Response(id, outcome));
        }
    }
}
