//! News of a task: from a driver that hears it, and for a caller who waits for it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_transport::wire::Json;
use tokio::sync::broadcast;
use tokio::time::timeout;

use super::{Shared, TaskError, TaskRuntime};
use crate::{CallStep, Refusal, Task, Transition};

/// How soon a caller who waits sees what another process wrote.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Has one task polled now, rather than when it is due. The default does nothing, for a test that
/// calls a driver itself.
#[derive(Clone, Debug, Default)]
pub struct Nudge {
    runtime: Weak<Shared>,
    id: Arc<str>,
}

impl Nudge {
    /// Returns at once. If the store is out of reach, the poll comes when it is due.
    pub fn now(&self) {
        let handle = tokio::runtime::Handle::try_current().ok();
        if let Some((shared, handle)) = self.runtime.upgrade().zip(handle) {
            let (runtime, id) = (TaskRuntime(shared), self.id.clone());
            handle.spawn(async move { runtime.amend(&id, Transition::Nudged).await });
        }
    }

    /// See [`LiveCall::before_sending`](crate::LiveCall::before_sending).
    pub(crate) async fn note_sending(&self, sender: String) -> Result<(), TaskError> {
        let runtime = TaskRuntime(self.runtime.upgrade().ok_or(TaskError::NoWorker)?);
        // Decided after the task is read, so that it cannot follow a drain's handing it over.
        let decide = |task: &Task| {
            let is_for_another = runtime.is_draining() && task.state.payload_bytes.is_some();
            let sending = Transition::Call(CallStep::Sending(sender.clone()));
            (!is_for_another)
                .then_some(sending)
                .ok_or(TaskError::NoWorker)
        };
        let outcome = runtime.amend_as(&self.id, decide).await;
        if outcome == Err(Refusal::OutOfTurn.into()) {
            // Another worker has sent it.
            runtime.release(&self.id);
        }
        outcome.map(drop)
    }

    /// See [`LiveCall::requeue`](crate::LiveCall::requeue).
    pub(crate) async fn note_unsent(&self, sender: String, call: Option<Json>) {
        if let Some(runtime) = self.runtime.upgrade().map(TaskRuntime) {
            let unsent = Transition::Call(CallStep::Unsent(sender, call));
            let _ = runtime.amend(&self.id, unsent).await;
        }
    }
}

impl TaskRuntime {
    /// The ids of the tasks that this process writes from now on. Other processes' writes show only
    /// in the store.
    pub fn changes(&self) -> broadcast::Receiver<Arc<str>> {
        self.0.changes.subscribe()
    }

    /// The task once it has finished or needs input, whichever process follows it.
    pub async fn wait(&self, id: &str) -> Result<Task, TaskError> {
        loop {
            let mut changes = self.changes();
            let task = self.get(id).await?;
            if task.state.status().is_terminal() || task.state.question().is_some() {
                return Ok(task);
            }
            let changed = async { while changes.recv().await.is_ok_and(|other| *other != *id) {} };
            let _ = timeout(WATCH_INTERVAL, changed).await;
        }
    }

    pub(super) fn nudge(&self, id: &str) -> Nudge {
        Nudge {
            runtime: Arc::downgrade(&self.0),
            id: id.into(),
        }
    }
}
