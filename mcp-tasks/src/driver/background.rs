//! An ordinary call that this process makes while its client is away.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_config::Redactor;
use mcp_transport::wire::{Json, Object, Outcome};
use parking_lot::Mutex;

use super::live::{LiveCall, LiveCalls, Progress};
use super::{DriverError, JobKind, TaskDriver, TaskTransport};
use crate::{Answer, Nudge, Snapshot, Submission, TaskSpec};

pub(super) const NAME: &str = "background-call";
const INTERRUPTED: &str = "The call was interrupted: the gateway that ran it has stopped. It may \
                           have taken effect, and has not been run again.";
const PANICKED: &str = "The call failed inside the gateway. It may have taken effect.";

/// How a call ended, unless that is [withheld](DriverError::withheld).
type End = Result<Snapshot, DriverError>;
type Call = Box<dyn FnOnce(Arc<LiveCall>) -> BoxFuture<'static, End> + Send>;

/// Runs a call as a task. A worker that inherits the task can make the call only if that is stored and
/// still queued. Otherwise it reports the task as interrupted.
pub struct BackgroundDriver {
    transport: Arc<dyn TaskTransport>,
    /// Each starts at its first poll, so that nothing runs for a task that could not be stored.
    unstarted: Mutex<HashMap<String, Call>>,
    running: LiveCalls<End>,
}

impl BackgroundDriver {
    /// A driver that has `transport` resume calls and judge results, and learns from it what is secret.
    pub fn new(transport: Arc<dyn TaskTransport>) -> Self {
        Self {
            transport,
            unstarted: Mutex::default(),
            running: LiveCalls::default(),
        }
    }

    /// A job that consists in making `call`, for [`TaskRuntime::submit`](crate::TaskRuntime::submit).
    pub fn submission<Calling: Future<Output = Outcome> + Send + 'static>(
        &self,
        spec: TaskSpec,
        call: impl FnOnce(Arc<LiveCall>) -> Calling + Send + 'static,
    ) -> Submission {
        Submission::new(
            self.hold(spec, |live| call(live).map(Snapshot::of_call).map(Ok)),
            Snapshot::submitted(),
        )
    }

    /// The same for [`TaskRuntime::record`](crate::TaskRuntime::record), as a job that another worker
    /// can take over until `call` has passed [`LiveCall::before_sending`].
    pub fn queue<Calling: Future<Output = Result<Snapshot, DriverError>> + Send + 'static>(
        &self,
        spec: TaskSpec,
        call: impl FnOnce(Arc<LiveCall>) -> Calling + Send + 'static,
    ) -> Submission {
        Submission::queued(self.hold(spec, call))
    }

    fn hold<Calling: Future<Output = Result<Snapshot, DriverError>> + Send + 'static>(
        &self,
        mut spec: TaskSpec,
        call: impl FnOnce(Arc<LiveCall>) -> Calling + Send + 'static,
    ) -> TaskSpec {
        JobKind::Background.describe(&mut spec);
        spec.remote_id.clone_from(&spec.id);
        // The call runs an embedder's code, and the task must end even if that panics.
        let call = |live| {
            let ended = AssertUnwindSafe(call(live)).catch_unwind();
            let end = ended.map(|ended| ended.unwrap_or_else(|_| Ok(Snapshot::unknown(PANICKED))));
            end.boxed()
        };
        (self.unstarted.lock()).insert(spec.id.clone(), Box::new(call));
        spec
    }
}

#[async_trait]
impl TaskDriver for BackgroundDriver {
    fn name(&self) -> &str {
        NAME
    }

    async fn poll(&self, task: &TaskSpec, nudge: &Nudge) -> Result<Snapshot, DriverError> {
        // Held throughout, so that a poll that overlaps a fenced one finds the call in one place.
        let mut unstarted = self.unstarted.lock();
        if let Some(call) = unstarted.remove(&task.id) {
            self.running.start(&task.id, nudge, call);
        }
        match self.running.progress(&task.id) {
            Some(Progress::Running(snapshot) | Progress::Asking(snapshot)) => Ok(snapshot),
            Some(Progress::Ended(end)) => end,
            None => Ok(Snapshot::unknown(INTERRUPTED)),
        }
    }

    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        if let Some(Progress::Ended(end)) = self.running.progress(&task.id) {
            return end.map(Some);
        }
        self.release(&task.id);
        Ok(Some(Snapshot::cancelled()))
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        self.running.answer(&task.id, answer);
        Ok(())
    }

    async fn resume(&self, task: &TaskSpec, call: Json) -> Result<Submission, DriverError> {
        self.transport.resume(task, call).await
    }

    async fn judge(&self, task: &TaskSpec, reply: Object) -> Result<Snapshot, DriverError> {
        let outcome = self.transport.judge(task, reply).await;
        outcome.map(Snapshot::of_call)
    }

    fn release(&self, id: &str) {
        let mut unstarted = self.unstarted.lock();
        unstarted.remove(id);
        self.running.forget(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        self.transport.redactor(task).await
    }
}
