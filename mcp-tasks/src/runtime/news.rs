//! News of a task: from a driver that hears it, and for a caller who waits for it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::timeout;

use super::{Shared, TaskError, TaskRuntime};
use crate::{Task, Transition};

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
