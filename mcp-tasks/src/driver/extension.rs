//! Jobs of a server that has the extension `io.modelcontextprotocol/tasks`.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::Redactor;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Object, Request, RpcError};

use super::{
    DriverError, JobConnection, NoJob, TaskCall, TaskDriver, TaskTransport, native, start,
};
use crate::{Answer, InvalidSnapshot, Nudge, Snapshot, Submission, TaskSpec};

pub(super) const NAME: &str = "tasks-extension";

/// Drives a task through `tasks/get`, `tasks/update` and `tasks/cancel`.
pub struct ExtensionDriver(Arc<dyn TaskTransport>);

impl ExtensionDriver {
    /// A driver that makes its requests through `transport`.
    pub fn new(transport: Arc<dyn TaskTransport>) -> Self {
        Self(transport)
    }

    /// Makes `call`, and returns the job if the server answers with one. That may ask whatever a
    /// client with these `capabilities` can answer.
    pub async fn start<C: JobConnection>(
        mut connection: C,
        spec: TaskSpec,
        capabilities: Object,
        call: Request,
    ) -> Result<Submission, NoJob<C::Error>> {
        let result = start::submit(&mut connection, &call, true).await?;
        if result.text("resultType").as_deref() != Some("task") {
            return Err(NoJob::Answered(result));
        }
        start::accept(&mut connection, spec, |spec| {
            Self::submission(spec, &capabilities, &result)
        })
    }

    /// The job in a `result` of type `task`, which a client with these `capabilities` got.
    pub fn submission(
        spec: TaskSpec,
        capabilities: &Object,
        result: &Object,
    ) -> Result<Submission, InvalidSnapshot> {
        native::submission(spec, NAME, capabilities, result)
    }
}

#[async_trait]
impl TaskDriver for ExtensionDriver {
    fn name(&self) -> &str {
        NAME
    }

    async fn poll(&self, task: &TaskSpec, _: &Nudge) -> Result<Snapshot, DriverError> {
        let reply = native::read(&*self.0, task, call(task, method::GET_TASK)).await?;
        Ok(reply.map_or_else(|lost| lost, |r| snapshot(&r).unwrap_or_else(Into::into)))
    }

    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        native::cancel(&*self.0, task, native::capabilities(task)).await
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        let Answer::Responses(responses) = answer else {
            return Err(DriverError::refused("the job takes responses by key"));
        };
        let mut call = call(task, method::UPDATE_TASK);
        call.request.params.set("inputResponses", responses.clone());
        let outcome = self.0.request(task, call).await?;
        outcome.map_err(|error| DriverError::refused(error.to_string()))?;
        Ok(())
    }

    async fn judge(&self, task: &TaskSpec, reply: Object) -> Result<Snapshot, DriverError> {
        self.0.judge(task, reply).await.map(Snapshot::of_call)
    }

    fn release(&self, id: &str) {
        self.0.release(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        self.0.redactor(task).await
    }
}

fn call(task: &TaskSpec, method: &str) -> TaskCall {
    TaskCall {
        capabilities: native::capabilities(task),
        ..native::call(task, method)
    }
}

fn snapshot(task: &Object) -> Result<Snapshot, InvalidSnapshot> {
    let lacks = |key: &str| InvalidSnapshot(format!("the task's `{key}` is missing or malformed"));
    let snapshot = match task.text("status").as_deref() {
        Some("working") => Snapshot::working(),
        Some("input_required") => {
            let requests = task.object("inputRequests");
            Snapshot::requesting(&requests.ok_or_else(|| lacks("inputRequests"))?)?
        }
        Some("completed") => {
            Snapshot::of_call(Ok(task.object("result").ok_or_else(|| lacks("result"))?))
        }
        Some("failed") => {
            let error = task.get("error").and_then(RpcError::from_wire);
            Snapshot::of_call(Err(error.ok_or_else(|| lacks("error"))?))
        }
        Some("cancelled") => Snapshot::cancelled(),
        _ => return Ok(native::unknown_status(task)),
    };
    Ok(native::annotated(snapshot, task))
}
