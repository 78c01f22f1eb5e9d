//! Lets a modern client answer a server that asks in the middle of a call.
//!
//! A modern client cannot be sent a request. So the live call is parked, and the client gets an
//! `input_required` result whose `requestState` is a handle to it; the retry resumes the same call.
//! A handle is sealed to its user and tool, works once, and expires with its questions. One that is
//! lost is an error, never a second execution.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, FutureExt, join_all};
use mcp_auth::Grant;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Notification, Object, Outcome, Request, RpcError};
use mcp_transport::{ClientChannel, Responder};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::outbox::Outbox;
use super::{Front, nonce};
use crate::Origin;
use crate::gateway::own_result;
use crate::gateway::search::wrapped_name;

/// Tells our handles from the `requestState` of a modern server, which passes through.
const HANDLE_PREFIX: &str = "mcp-gateway.";

/// Each parked call holds a place under its server's cap on calls, which bounds their number.
/// The guard beside it ends the task that waits for it to expire.
#[derive(Default)]
pub(super) struct Parking(Mutex<HashMap<String, (LiveCall, DropGuard)>>);

impl Parking {
    fn take(&self, key: &str, grant: &Grant) -> Option<LiveCall> {
        let mut parked = self.0.lock();
        let is_allowed = parked.get(key)?.0.grant == *grant;
        is_allowed.then(|| Some(parked.remove(key)?.0))?
    }
}

struct LiveCall {
    work: BoxFuture<'static, Outcome>,
    /// What allowed the call. A narrower key of the same user must not finish it.
    grant: Grant,
    is_spawned: bool,
    channel: Arc<RetryChannel>,
    /// The transport bounds the questions that one server can have open.
    new_questions: mpsc::UnboundedReceiver<Question>,
    unanswered: Vec<(String, Question)>,
    questions_seen: usize,
}

struct Question {
    request: Request,
    answer: oneshot::Sender<Outcome>,
    /// Cancelled when the server no longer waits for the answer.
    closed: CancellationToken,
}

/// The way back to whichever request of the client is waiting for the call just now.
struct RetryChannel {
    listener: Mutex<Option<Listener>>,
    /// `None` where the protocol has no `input_required` result.
    questions: Option<mpsc::UnboundedSender<Question>>,
}

struct Listener {
    outbox: Arc<Outbox>,
    progress_token: Option<Json>,
}

impl Front {
    pub(super) async fn call_or_resume(
        self: &Arc<Self>,
        mut origin: Origin,
        request: Request,
        outbox: Arc<Outbox>,
    ) -> Outcome {
        let progress_token = request
            .params
            .object(META)
            .and_then(|m| m.get(meta::PROGRESS_TOKEN).cloned());
        let listener = Mutex::new(Some(Listener {
            outbox,
            progress_token,
        }));
        let can_wait = matches!(
            request.method(),
            method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE
        );
        let state = request.params.text("requestState").filter(|_| can_wait);
        let handle = state
            .as_deref()
            .and_then(|state| state.strip_prefix(HANDLE_PREFIX));
        if handle.is_none() && (!can_wait || origin.client.capabilities.is_empty()) {
            origin.client.channel = Some(Arc::new(RetryChannel {
                listener,
                questions: None,
            }));
            return self.gateway.handle(&origin, request).await;
        }

        let (binding, version) = (binding(&origin, &request), origin.client.version);
        let binding = binding.each_ref().map(String::as_str);
        let mut call = match handle {
            Some(handle) => {
                let call = self.resume(handle, &binding, &origin.grant, &request.params)?;
                *call.channel.listener.lock() = listener.into_inner();
                call
            }
            None => self.begin(origin, request, listener),
        };
        if call.unanswered.is_empty() {
            tokio::select! {
                biased;
                Some(question) = call.new_questions.recv() => call.add(question),
                outcome = &mut call.work => return outcome,
            }
        }
        Ok(own_result(Object::new(), version)
            .with("resultType", "input_required")
            .with("inputRequests", call.input_requests())
            .with("requestState", self.park(call, &binding)?.as_str()))
    }

    fn begin(
        &self,
        mut origin: Origin,
        request: Request,
        listener: Mutex<Option<Listener>>,
    ) -> LiveCall {
        let (questions, new_questions) = mpsc::unbounded_channel();
        let questions = Some(questions);
        let channel = Arc::new(RetryChannel {
            listener,
            questions,
        });
        origin.client.channel = Some(channel.clone());
        let gateway = self.gateway.clone();
        LiveCall {
            grant: origin.grant.clone(),
            work: async move { gateway.handle(&origin, request).await }.boxed(),
            is_spawned: false,
            channel,
            new_questions,
            unanswered: Vec::new(),
            questions_seen: 0,
        }
    }

    fn park(self: &Arc<Self>, mut call: LiveCall, binding: &[&str]) -> Result<String, RpcError> {
        let key = nonce()?;
        let handle = self.gateway.0.sealer.seal(key.as_bytes(), binding);
        call.channel.listener.lock().take();
        // Nobody polls a parked call, but it must go on reading its server.
        if !std::mem::replace(&mut call.is_spawned, true) {
            let task = AbortOnDropHandle::new(tokio::spawn(call.work));
            call.work = task
                .map(|ended| ended.unwrap_or_else(|_| Err(lost_handle())))
                .boxed();
        }
        let closing = call
            .unanswered
            .iter()
            .map(|(_, question)| question.closed.clone().cancelled_owned());
        let all_closed = join_all(closing);
        let taken = CancellationToken::new();
        let parked = (call, taken.clone().drop_guard());
        self.parking.0.lock().insert(key.clone(), parked);
        let front = self.clone();
        self.gateway.spawn(async move {
            taken.run_until_cancelled(all_closed).await;
            front.parking.0.lock().remove(&key);
        });
        Ok(format!("{HANDLE_PREFIX}{handle}"))
    }

    /// Takes the call out of the table, and hands it the answers that `params` holds.
    fn resume(
        &self,
        handle: &str,
        binding: &[&str],
        grant: &Grant,
        params: &Object,
    ) -> Result<LiveCall, RpcError> {
        let malformed =
            |_| RpcError::invalid_params("`inputResponses` must be an object of objects");
        let answers = params
            .get("inputResponses")
            .filter(|answers| !answers.is_null());
        let answers = answers
            .map(Json::object)
            .transpose()
            .map_err(malformed)?
            .unwrap_or_default();
        answers
            .iter()
            .try_for_each(|(_, answer)| answer.object().map(drop))
            .map_err(malformed)?;

        let key = self
            .gateway
            .0
            .sealer
            .open(handle, binding)
            .and_then(|key| String::from_utf8(key).ok());
        let mut call = key
            .and_then(|key| self.parking.take(&key, grant))
            .ok_or_else(lost_handle)?;
        for (key, question) in std::mem::take(&mut call.unanswered) {
            match answers.object(&key) {
                Some(answer) => drop(question.answer.send(Ok(answer))),
                None if question.closed.is_cancelled() => {}
                None => call.unanswered.push((key, question)),
            }
        }
        Ok(call)
    }
}

impl LiveCall {
    fn add(&mut self, question: Question) {
        self.questions_seen += 1;
        self.unanswered
            .push((format!("input-{}", self.questions_seen), question));
    }

    fn input_requests(&mut self) -> Object {
        while let Ok(question) = self.new_questions.try_recv() {
            self.add(question);
        }
        let mut requests = Object::new();
        for (key, Question { request, .. }) in &self.unanswered {
            let mut params = request.params.clone();
            // Neither has a meaning in the modern era.
            params.remove("elicitationId");
            params.edit(META, |members| members.remove(meta::PROGRESS_TOKEN));
            requests.set(
                key,
                Object::new()
                    .with("method", request.method())
                    .with("params", params),
            );
        }
        requests
    }
}

fn binding(origin: &Origin, request: &Request) -> [String; 6] {
    let key = if request.method() == method::READ_RESOURCE {
        "uri"
    } else {
        "name"
    };
    let subject = request.params.text(key).unwrap_or_default();
    let server = origin.server.as_deref().unwrap_or_default();
    [
        "input",
        origin.caller.user(),
        server,
        request.method(),
        &subject,
        &wrapped_name(&request.params).unwrap_or_default(),
    ]
    .map(str::to_owned)
}

fn lost_handle() -> RpcError {
    RpcError::invalid_params(
        "This `requestState` has expired, has been used, or was not issued for this request. \
         The call was not run again; its first attempt may have taken effect.",
    )
}

#[async_trait]
impl Responder for RetryChannel {
    async fn ask(&self, request: Request) -> Outcome {
        let gone = || RpcError::internal("The client cannot be asked during this request");
        let (answer, answered) = oneshot::channel();
        let closed = CancellationToken::new();
        let _open = closed.clone().drop_guard();
        let question = Question {
            request,
            answer,
            closed,
        };
        self.questions
            .as_ref()
            .ok_or_else(gone)?
            .send(question)
            .map_err(|_| gone())?;
        answered.await.map_err(|_| gone())?
    }
}

impl ClientChannel for RetryChannel {
    fn notify(&self, mut notification: Notification) {
        let Some(listener) = &*self.listener.lock() else {
            return;
        };
        if notification.method() == method::PROGRESS {
            let Some(token) = &listener.progress_token else {
                return;
            };
            notification.params.set(meta::PROGRESS_TOKEN, token.clone());
        }
        listener.outbox.offer(notification);
    }
}
