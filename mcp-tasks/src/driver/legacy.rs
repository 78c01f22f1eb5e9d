//! Jobs of a server that has the tasks of revision 2025-11-25.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::Redactor;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Object, Outcome, RpcError};

use super::live::{LiveCalls, Progress};
use super::{DriverError, TaskCall, TaskDriver, TaskTransport, native};
use crate::{Answer, InvalidSnapshot, Nudge, Snapshot, Submission, TaskSpec};

const NAME: &str = "tasks-2025-11-25";

/// Drives a task through `tasks/get`, `tasks/result` and `tasks/cancel`. Such a server puts its
/// questions during a `tasks/result`, so one is kept open once the job needs input.
pub struct LegacyDriver {
    transport: Arc<dyn TaskTransport>,
    waiting: LiveCalls,
}

impl LegacyDriver {
    /// A driver that makes its requests through `transport`.
    pub fn new(transport: Arc<dyn TaskTransport>) -> Self {
        let waiting = LiveCalls::default();
        Self { transport, waiting }
    }

    /// The job in the `result` of a call with a `task` parameter. It may ask whatever a client with
    /// these `capabilities` can answer.
    pub fn submission(
        spec: TaskSpec,
        capabilities: &Object,
        result: &Object,
    ) -> Result<Submission, InvalidSnapshot> {
        let task = result.object("task").unwrap_or_default();
        native::submission(spec, NAME, capabilities, &task)
    }

    fn await_questions(&self, task: &TaskSpec, nudge: &Nudge) {
        let (transport, spec) = (self.transport.clone(), task.clone());
        self.waiting.start(&task.id, nudge, |live| {
            Box::pin(async move {
                let call = TaskCall {
                    capabilities: native::capabilities(&spec),
                    live: Some(live),
                    ..native::call(&spec, method::TASK_RESULT)
                };
                // Polls go on, and will open another if the job still needs one.
                transport.request(&spec, call).await.ok()
            })
        });
    }
}

#[async_trait]
impl TaskDriver for LegacyDriver {
    fn name(&self) -> &str {
        NAME
    }

    async fn poll(&self, task: &TaskSpec, nudge: &Nudge) -> Result<Snapshot, DriverError> {
        let mut may_wait = true;
        match self.waiting.progress(&task.id) {
            Some(Progress::Asking(snapshot)) => return Ok(snapshot),
            Some(Progress::Ended(Some(Ok(result)))) => return Ok(ended(Ok(result))),
            // The end of a call nudges, so opening another at once could spin.
            Some(Progress::Ended(_)) => may_wait = !self.waiting.forget(&task.id),
            _ => {}
        }
        let transport = &*self.transport;
        let state =
            match native::read(transport, task, native::call(task, method::GET_TASK)).await? {
                Ok(state) => state,
                Err(lost) => return Ok(lost),
            };
        let snapshot = match state.text("status").as_deref() {
            Some("working") => Snapshot::working(),
            Some("input_required") => {
                if may_wait {
                    self.await_questions(task, nudge);
                }
                Snapshot::working()
            }
            Some(status @ ("completed" | "failed")) => {
                let call = native::call(task, method::TASK_RESULT);
                match transport.request(task, call).await? {
                    // The job succeeded, so this error is about the fetch.
                    Err(e) if status == "completed" && e.code() != RpcError::INVALID_PARAMS => {
                        return Err(DriverError::refused(e.to_string()));
                    }
                    Ok(result) if status == "failed" => ended(Ok(result.with("isError", true))),
                    outcome => ended(outcome),
                }
            }
            Some("cancelled") => Snapshot::cancelled(),
            _ => return Ok(native::unknown_status(&state)),
        };
        Ok(native::annotated(snapshot, &state))
    }

    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        self.waiting.forget(&task.id);
        native::cancel(&*self.transport, task, None).await
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        self.waiting.answer(&task.id, answer);
        Ok(())
    }

    fn release(&self, id: &str) {
        self.waiting.forget(id);
        self.transport.release(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        self.transport.redactor(task).await
    }
}

/// The server's id for the job is of no use to our clients.
fn ended(outcome: Outcome) -> Snapshot {
    Snapshot::of_call(outcome.map(|mut result| {
        result.edit(META, |members| members.remove(meta::RELATED_TASK));
        result
    }))
}
