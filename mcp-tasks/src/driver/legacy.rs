//! Jobs of a server that has the tasks of revision 2025-11-25.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::Redactor;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Object, Outcome, Request, RpcError};

use super::live::{LiveCalls, Progress};
use super::{
    DriverError, JobConnection, JobKind, NoJob, TaskCall, TaskDriver, TaskTransport, native, start,
};
use crate::{Answer, InvalidSnapshot, Nudge, Snapshot, Submission, TaskSpec};

pub(super) const NAME: &str = "tasks-2025-11-25";
/// Marks a withheld reply whose task had the status `failed`, which the reply itself need not say.
const HAS_FAILED: &str = "has_failed";

/// Drives a task through `tasks/get`, `tasks/result` and `tasks/cancel`. Such a server puts its
/// questions during a `tasks/result`, so one is kept open once the job needs input.
pub struct LegacyDriver {
    transport: Arc<dyn TaskTransport>,
    waiting: LiveCalls<Result<Outcome, DriverError>>,
}

impl LegacyDriver {
    /// A driver that makes its requests through `transport`.
    pub fn new(transport: Arc<dyn TaskTransport>) -> Self {
        let waiting = LiveCalls::default();
        Self { transport, waiting }
    }

    /// Makes `call` as a task, and returns the job. That may ask whatever a client with these
    /// `capabilities` can answer.
    pub async fn start<C: JobConnection>(
        mut connection: C,
        mut spec: TaskSpec,
        capabilities: Object,
        mut call: Request,
    ) -> Result<Submission, NoJob<C::Error>> {
        JobKind::Legacy.describe(&mut spec);
        call.params.set("task", Object::new());
        let result = start::submit(&mut connection, &call, false).await?;
        if !result.has("task") {
            return Err(NoJob::Answered(result));
        }
        start::accept(&mut connection, spec, |spec| {
            Self::submission(spec, &capabilities, &result)
        })
    }

    /// Makes `call` as a task, and waits for its result as for that of an ordinary call. Nothing is
    /// stored, and dropping the future cancels the job.
    pub async fn call_and_wait<C: JobConnection>(
        mut connection: C,
        mut call: Request,
    ) -> Result<Object, C::Error> {
        call.params.set("task", Object::new());
        let created = connection.submit(&call, false).await?;
        let task = created.object("task").unwrap_or_default();
        let Some(id) = task.get("taskId") else {
            return Ok(created);
        };
        let params = Object::new().with("taskId", id.clone());
        let mut job = AwaitedJob {
            connection,
            cancel: Some(Request::new(method::CANCEL_TASK, params.clone())),
        };
        let fetch = Request::new(method::TASK_RESULT, params);
        let outcome = job.connection.wait(&fetch).await?;
        job.cancel = None;
        outcome.map(without_job_id)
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
                transport.request(&spec, call).await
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
            Some(Progress::Ended(Ok(Ok(result)))) => return Ok(ended(Ok(result), false)),
            Some(Progress::Ended(Err(error))) if error.withheld.is_some() => return Err(error),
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
                let has_failed = status == "failed";
                let fetched = transport.request(task, call).await.map_err(|mut error| {
                    error.withheld = error.withheld.map(|it| it.with(HAS_FAILED, has_failed));
                    error
                });
                match fetched? {
                    // The job succeeded, so this error is about the fetch.
                    Err(e) if !has_failed && e.code() != RpcError::INVALID_PARAMS => {
                        return Err(DriverError::refused(e.to_string()));
                    }
                    outcome => ended(outcome, has_failed),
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

    async fn judge(&self, task: &TaskSpec, reply: Object) -> Result<Snapshot, DriverError> {
        let has_failed = reply.get(HAS_FAILED).is_some_and(Json::is_true);
        Ok(ended(self.transport.judge(task, reply).await?, has_failed))
    }

    fn release(&self, id: &str) {
        self.waiting.forget(id);
        self.transport.release(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        self.transport.redactor(task).await
    }
}

/// A job that is cancelled if this is dropped before the job has ended.
struct AwaitedJob<C: JobConnection> {
    connection: C,
    cancel: Option<Request>,
}

impl<C: JobConnection> Drop for AwaitedJob<C> {
    fn drop(&mut self) {
        if let Some(cancel) = self.cancel.take() {
            self.connection.send_later(cancel);
        }
    }
}

fn ended(mut outcome: Outcome, has_failed: bool) -> Snapshot {
    if let Some(result) = outcome.as_mut().ok().filter(|_| has_failed) {
        result.set("isError", true);
    }
    Snapshot::of_call(outcome.map(without_job_id))
}

/// The server's id for the job is of no use to our clients.
fn without_job_id(mut result: Object) -> Object {
    result.edit(META, |members| members.remove(meta::RELATED_TASK));
    result
}
