//! Calls that stay open in this process for a task, and the questions that come up in them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use mcp_transport::wire::names::{META, meta};
use mcp_transport::wire::{Json, Object, Outcome, Request, RpcError};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::text::nonce;
use crate::{Answer, Nudge, Snapshot, StoreError, TaskError};

/// The task's end of a call that is in progress.
pub struct LiveCall {
    heard: Mutex<Heard>,
    nudge: Nudge,
}

#[derive(Default)]
struct Heard {
    /// The transport bounds how many a server can have open.
    questions: Vec<Question>,
    message: Option<String>,
    kept: Option<Box<dyn Send>>,
    /// The name under which it is stored as sent, once it has first been about to be.
    sender: Option<String>,
}

struct Question {
    key: String,
    request: Object,
    answer: oneshot::Sender<Object>,
}

impl LiveCall {
    /// Has the task wait for input until its owner answers `request`. Dropping the future withdraws
    /// the question.
    pub async fn ask(&self, mut request: Request) -> Outcome {
        let key = nonce().map_err(|_| RpcError::internal("No randomness is available"))?;
        request.params.edit(META, |m| m.remove(meta::RELATED_TASK));
        let request = Object::new()
            .with("method", request.method())
            .with("params", request.params);
        let (answer, answered) = oneshot::channel();
        self.heard.lock().questions.push(Question {
            key: format!("ask-{key:.12}"),
            request,
            answer,
        });
        self.nudge.now();
        let mut waiting = Waiting(answered, Some(&self.nudge));
        let answer = (&mut waiting.0).await;
        waiting.1 = None;
        answer.map_err(|_| RpcError::internal("The task ended before it was answered"))
    }

    /// Stores that this [queued](crate::BackgroundDriver::queue) call is being sent, so that no other
    /// worker will send it. After an error it must not be sent, but may ask again.
    pub async fn before_sending(&self) -> Result<(), TaskError> {
        let sender = match self.heard.lock().sender.clone() {
            Some(sender) => sender,
            None => nonce().map_err(|error| StoreError::new(error.to_string()))?,
        };
        self.heard.lock().sender = Some(sender.clone());
        self.nudge.note_sending(sender).await?;
        // Whatever was said of its wait is over.
        self.heard.lock().message = None;
        Ok(())
    }

    /// Undoes [`LiveCall::before_sending`] for a call that surely was not sent. `call` is what was
    /// [recorded](crate::Intent::call). If that cannot be stored, only this worker can still send it.
    pub async fn requeue(&self, call: Option<Json>) {
        let sender = self.heard.lock().sender.clone();
        if let Some(sender) = sender {
            self.nudge.note_unsent(sender, call).await;
        }
    }

    /// Keeps `guard` for as long as the call's outcome is in memory, which is until it is stored.
    pub fn keep(&self, guard: impl Send + 'static) {
        self.heard.lock().kept = Some(Box::new(guard));
    }

    /// Says how the call is doing, for the next poll to show.
    pub fn report(&self, message: &str) {
        self.heard.lock().message = Some(message.into());
    }
}

/// A question that is withdrawn should leave the task now, not at its next slow poll.
struct Waiting<'a>(oneshot::Receiver<Object>, Option<&'a Nudge>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.close();
        self.1.inspect(|nudge| nudge.now());
    }
}

pub(super) enum Progress<End> {
    Running(Snapshot),
    Asking(Snapshot),
    Ended(End),
}

/// By task id. An outcome stays until it is forgotten, since the write of it may have to be repeated.
pub(super) struct LiveCalls<End>(Mutex<HashMap<String, Running<End>>>);

struct Running<End> {
    live: Arc<LiveCall>,
    end: Arc<OnceLock<End>>,
    _call: AbortOnDropHandle<()>,
}

impl<End> Default for LiveCalls<End> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<End: Clone + Send + Sync + 'static> LiveCalls<End> {
    /// Starts `call`, unless the task has one.
    pub(super) fn start(
        &self,
        id: &str,
        nudge: &Nudge,
        call: impl FnOnce(Arc<LiveCall>) -> BoxFuture<'static, End>,
    ) {
        let mut calls = self.0.lock();
        let Entry::Vacant(place) = calls.entry(id.into()) else {
            return;
        };
        let live = Arc::new(LiveCall {
            heard: Mutex::default(),
            nudge: nudge.clone(),
        });
        let (call, end) = (call(live.clone()), Arc::<OnceLock<End>>::default());
        let (ending, nudge) = (end.clone(), nudge.clone());
        let _call = AbortOnDropHandle::new(tokio::spawn(async move {
            let _ = ending.set(call.await);
            nudge.now();
        }));
        place.insert(Running { live, end, _call });
    }

    fn get(&self, id: &str) -> Option<Arc<LiveCall>> {
        Some(self.0.lock().get(id)?.live.clone())
    }

    pub(super) fn progress(&self, id: &str) -> Option<Progress<End>> {
        if let Some(end) = self.0.lock().get(id)?.end.get() {
            return Some(Progress::Ended(end.clone()));
        }
        let live = self.get(id)?;
        let mut heard = live.heard.lock();
        heard.questions.retain(|open| !open.answer.is_closed());
        let questions = heard.questions.iter();
        let requests = questions.fold(Object::new(), |all, q| all.with(&q.key, q.request.clone()));
        let mut snapshot = Snapshot::requesting(&requests).unwrap_or_else(Into::into);
        if let Some(message) = &heard.message {
            snapshot = snapshot.with_message(message);
        }
        Some(if requests.is_empty() {
            Progress::Running(snapshot)
        } else {
            Progress::Asking(snapshot)
        })
    }

    /// An answer to a question that has gone is dropped.
    pub(super) fn answer(&self, id: &str, answer: &Answer) {
        let (Some(live), Answer::Responses(responses)) = (self.get(id), answer) else {
            return;
        };
        let questions = &mut live.heard.lock().questions;
        for question in questions.extract_if(.., |question| responses.has(&question.key)) {
            let response = responses.object(&question.key).unwrap_or_default();
            let _ = question.answer.send(response);
        }
    }

    /// Drops the call, which cancels it upstream. False if there was none.
    pub(super) fn forget(&self, id: &str) -> bool {
        let running = self.0.lock().remove(id);
        running.is_some()
    }
}
