//! An ordinary call that this process makes while its client is away.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_config::Redactor;
use mcp_transport::wire::{Outcome, RpcError};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::live::{LiveCall, LiveCalls, Progress};
use super::{DriverError, TaskDriver, TaskTransport};
use crate::{Answer, Nudge, Snapshot, Submission, TaskSpec};

const NAME: &str = "background-call";
const INTERRUPTED: &str = "The call was interrupted: the gateway that ran it has stopped. It may \
                           have taken effect, and has not been run again.";
const PANICKED: &str = "The call failed inside the gateway. It may have taken effect.";

type Call = Box<dyn FnOnce(Arc<LiveCall>) -> BoxFuture<'static, Outcome> + Send>;

/// Runs a call as a task. The call and its arguments are never stored, so a worker that inherits
/// the task can only report it as interrupted.
pub struct BackgroundDriver {
    transport: Arc<dyn TaskTransport>,
    /// Each starts at its first poll, so that nothing runs for a task that could not be stored.
    unstarted: Mutex<HashMap<String, Call>>,
    running: LiveCalls<Snapshot>,
    /// The tasks in either, until their ends are stored.
    held: watch::Sender<HashSet<String>>,
}

impl BackgroundDriver {
    /// A driver that learns from `transport` what is secret.
    pub fn new(transport: Arc<dyn TaskTransport>) -> Self {
        Self {
            transport,
            unstarted: Mutex::default(),
            running: LiveCalls::default(),
            held: watch::Sender::default(),
        }
    }

    /// Waits until every call has ended and its outcome is stored. A worker that stops sooner
    /// interrupts them.
    pub async fn idle(&self) {
        let _ = self.held.subscribe().wait_for(HashSet::is_empty).await;
    }

    /// A job that consists in making `call`.
    pub fn submission<Calling: Future<Output = Outcome> + Send + 'static>(
        &self,
        mut spec: TaskSpec,
        call: impl FnOnce(Arc<LiveCall>) -> Calling + Send + 'static,
    ) -> Submission {
        spec.driver = NAME.into();
        spec.remote_id.clone_from(&spec.id);
        spec.is_pinned = true;
        self.held
            .send_if_modified(|ids| ids.insert(spec.id.clone()));
        self.unstarted
            .lock()
            .insert(spec.id.clone(), Box::new(|live| call(live).boxed()));
        Submission::new(spec, Snapshot::submitted())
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
            // The call runs an embedder's code, and the task must end even if that panics.
            let outcome = |ended: Result<_, _>| {
                Snapshot::of_call(ended.unwrap_or(Err(RpcError::internal(PANICKED))))
            };
            let call = |live| {
                AssertUnwindSafe(call(live))
                    .catch_unwind()
                    .map(outcome)
                    .boxed()
            };
            self.running.start(&task.id, nudge, call);
        }
        Ok(match self.running.progress(&task.id) {
            Some(Progress::Running(it) | Progress::Asking(it) | Progress::Ended(it)) => it,
            None => Snapshot::failed(INTERRUPTED),
        })
    }

    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        if let Some(Progress::Ended(snapshot)) = self.running.progress(&task.id) {
            return Ok(Some(snapshot));
        }
        self.release(&task.id);
        Ok(Some(Snapshot::cancelled()))
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        self.running.answer(&task.id, answer);
        Ok(())
    }

    fn release(&self, id: &str) {
        let mut unstarted = self.unstarted.lock();
        unstarted.remove(id);
        self.running.forget(id);
        self.held.send_if_modified(|ids| ids.remove(id));
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        self.transport.redactor(task).await
    }
}
