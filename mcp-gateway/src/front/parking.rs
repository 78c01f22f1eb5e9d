//! Lets a modern client answer a server that asks in the middle of a call.
//!
//! A modern client cannot be sent a request. So the live call is parked, and the client gets an
//! `input_required` result whose `requestState` is a handle to it; the retry resumes the same call.
//! A handle is sealed to its user and tool, works once, and expires with its questions. One that is
//! lost is an error, never a second execution.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, FutureExt, join_all};
use futures_util::task::AtomicWaker;
use mcp_auth::{Caller, Grant, GrantBasis};
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Notification, Object, Outcome, Request, RpcError};
use mcp_transport::{ClientChannel, Responder};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::outbox::Outbox;
use super::{Front, nonce};
use crate::failure::Reply;
use crate::pipeline::Admitted;
use crate::pipeline::own_tools::wrapper::wrapped_name;
use crate::pipeline::results::own_result;

/// The methods that can have an `input_required` result, each with the parameter that says what it
/// is about.
const CAN_WAIT: [(&str, &str); 3] = [
    (method::CALL_TOOL, "name"),
    (method::GET_PROMPT, "name"),
    (method::READ_RESOURCE, "uri"),
];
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
    work: BoxFuture<'static, Reply>,
    /// What allowed the call. A narrower key of the same user must not finish it.
    grant: Grant,
    grant_basis: Option<GrantBasis>,
    is_spawned: bool,
    channel: Arc<RetryChannel>,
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
    /// The questions that the call has yet to take; `None` if the client cannot be asked. The
    /// transport bounds how many one server can have open.
    questions: Mutex<Option<Vec<Question>>>,
    /// Woken for each new question.
    asked: AtomicWaker,
}

/// Where the notifications of one request go.
pub(super) struct Listener {
    pub(super) outbox: Arc<Outbox>,
    pub(super) progress_token: Option<Json>,
}

/// What a handle is good for.
struct Binding {
    caller: Caller,
    server: Option<Arc<str>>,
    method: &'static str,
    subject: Option<Json>,
    wrapped_name: Option<String>,
}

impl Front {
    pub(super) async fn call_or_resume(
        self: &Arc<Self>,
        admitted: Admitted,
        listener: Listener,
    ) -> Reply {
        let Some(binding) = Binding::of(&admitted) else {
            return LiveCall::begin(admitted, listener, false)
                .work
                .as_mut()
                .await;
        };
        let (origin, params) = (&admitted.context.origin, &admitted.request.params);
        let (version, state) = (origin.client.version, params.text("requestState"));
        let mut call = match (state.as_deref()).and_then(|it| it.strip_prefix(HANDLE_PREFIX)) {
            Some(handle) => {
                let call = self.resume(handle, &binding, &origin.grant, params)?;
                *call.channel.listener.lock() = Some(listener);
                drop(admitted);
                call
            }
            None => {
                let can_be_asked = !origin.client.capabilities.is_empty();
                LiveCall::begin(admitted, listener, can_be_asked)
            }
        };
        if let Some(reply) = call.run().await {
            return reply;
        }
        Ok(own_result(Object::new(), version)
            .with("resultType", "input_required")
            .with("inputRequests", call.input_requests())
            .with("requestState", self.park(call, &binding)?.as_str()))
    }

    fn park(self: &Arc<Self>, mut call: LiveCall, binding: &Binding) -> Result<String, RpcError> {
        let key = nonce()?;
        let handle = binding.with_parts(|parts| self.sealer.seal(key.as_bytes(), parts));
        call.channel.listener.lock().take();
        // Nobody polls a parked call, but it must go on reading its server.
        if !std::mem::replace(&mut call.is_spawned, true) {
            let work = std::mem::replace(&mut call.work, std::future::pending().boxed());
            let task = AbortOnDropHandle::new(tokio::spawn(work));
            let lost = |_| Err(lost_handle().into());
            call.work = task.map(move |ended| ended.unwrap_or_else(lost)).boxed();
        }
        let closing = call
            .unanswered
            .iter()
            .map(|(_, question)| question.closed.clone().cancelled_owned());
        let all_closed = join_all(closing);
        let taken = CancellationToken::new();
        let regranted = self
            .clone()
            .regranted(call.grant.clone(), call.grant_basis.clone());
        let parked = (call, taken.clone().drop_guard());
        self.parking.0.lock().insert(key.clone(), parked);
        let front = self.clone();
        self.gateway.pipeline.shutdown.spawn(async move {
            tokio::select! {
                () = taken.cancelled() => {}
                _ = all_closed => {}
                () = regranted => {}
            }
            front.parking.0.lock().remove(&key);
        });
        Ok(format!("{HANDLE_PREFIX}{handle}"))
    }

    /// Waits until a reload takes `grant` away, after which nobody can resume its call.
    async fn regranted(self: Arc<Self>, grant: Grant, mut basis: Option<GrantBasis>) {
        let mut reloads = self.gateway.pipeline.servers.changes.subscribe();
        let mut renewed = || {
            self.gateway
                .snapshot()
                .authenticator
                .renewed(basis.as_mut()?)
        };
        while renewed().is_none_or(|now| now == grant) && reloads.changed().await.is_ok() {}
    }

    /// Takes the call out of the table, and hands it the answers that `params` holds.
    fn resume(
        &self,
        handle: &str,
        binding: &Binding,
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

        let key = binding.with_parts(|parts| self.sealer.open(handle, parts));
        let key = key.and_then(|key| String::from_utf8(key).ok());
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
    fn begin(mut admitted: Admitted, listener: Listener, can_be_asked: bool) -> Self {
        let channel = Arc::new(RetryChannel {
            listener: Mutex::new(Some(listener)),
            questions: Mutex::new(can_be_asked.then(Vec::new)),
            asked: AtomicWaker::new(),
        });
        let origin = &mut admitted.context.origin;
        origin.client.channel = Some(channel.clone());
        Self {
            grant: origin.grant.clone(),
            grant_basis: origin.grant_basis.clone(),
            work: Box::pin(admitted.answer()),
            is_spawned: false,
            channel,
            unanswered: Vec::new(),
            questions_seen: 0,
        }
    }

    /// Runs the call until it has a reply, or else a question for the client.
    fn run(&mut self) -> impl Future<Output = Option<Reply>> {
        poll_fn(|context| {
            self.channel.asked.register(context.waker());
            let new = self.channel.questions.lock().as_mut().map(std::mem::take);
            for question in new.into_iter().flatten() {
                self.questions_seen += 1;
                let key = format!("input-{}", self.questions_seen);
                self.unanswered.push((key, question));
            }
            if self.unanswered.is_empty() {
                self.work.poll_unpin(context).map(Some)
            } else {
                Poll::Ready(None)
            }
        })
    }

    fn input_requests(&self) -> Object {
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

impl Drop for LiveCall {
    fn drop(&mut self) {
        self.channel.questions.lock().take();
    }
}

impl Binding {
    /// `None` where the protocol has no `input_required` result.
    fn of(Admitted { context, request }: &Admitted) -> Option<Self> {
        let mut methods = CAN_WAIT.into_iter();
        let (method, subject) = methods.find(|(method, _)| *method == request.method())?;
        Some(Self {
            caller: context.origin.caller.clone(),
            server: context.origin.server.clone(),
            subject: request.params.get(subject).cloned(),
            wrapped_name: wrapped_name(&request.params),
            method,
        })
    }

    fn with_parts<T>(&self, work: impl FnOnce(&[&str]) -> T) -> T {
        let subject = self.subject.as_ref().and_then(Json::text);
        work(&[
            "input",
            self.caller.user(),
            self.server.as_deref().unwrap_or_default(),
            self.method,
            &subject.unwrap_or_default(),
            self.wrapped_name.as_deref().unwrap_or_default(),
        ])
    }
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
        (self.questions.lock().as_mut().ok_or_else(gone)?).push(question);
        self.asked.wake();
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
