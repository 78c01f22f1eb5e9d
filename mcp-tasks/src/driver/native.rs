//! What the two forms of MCP's own tasks have in common.

use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, RpcError};

use super::{DriverError, TaskCall, TaskTransport};
use crate::{InvalidSnapshot, Snapshot, Submission, TaskSpec};

/// The job that a server's new `task` describes.
pub(super) fn submission(
    mut spec: TaskSpec,
    driver: &str,
    capabilities: &Object,
    task: &Object,
) -> Result<Submission, InvalidSnapshot> {
    let id = task.text("taskId").filter(|id| !id.is_empty());
    let id = id.ok_or_else(|| InvalidSnapshot("the new task has no `taskId`".into()))?;
    spec.remote_id = id.into();
    spec.driver = driver.into();
    spec.driver_data = capabilities.to_json().to_string();
    // Whatever its status, the first poll brings what goes with it.
    Ok(Submission::new(
        spec,
        annotated(Snapshot::submitted(), task),
    ))
}

pub(super) fn call(task: &TaskSpec, method: &str) -> TaskCall {
    let params = Object::new().with("taskId", task.remote_id.as_str());
    TaskCall::new(method, params)
}

pub(super) fn capabilities(task: &TaskSpec) -> Option<Object> {
    Json::parse(task.driver_data.as_str()).ok()?.object().ok()
}

/// The result of `call`, or the last snapshot of a task that the server does not know.
pub(super) async fn read(
    transport: &dyn TaskTransport,
    task: &TaskSpec,
    call: TaskCall,
) -> Result<Result<Object, Snapshot>, DriverError> {
    match transport.request(task, call).await? {
        Ok(result) => Ok(Ok(result)),
        Err(error) if error.code() == RpcError::INVALID_PARAMS => {
            let problem = format!("The server no longer knows the job: {}", error.message());
            Ok(Err(Snapshot::failed(&problem)))
        }
        Err(error) => Err(DriverError::refused(error.to_string())),
    }
}

/// A job that has ended or is unknown, or a server that cannot cancel, is left to the next poll.
pub(super) async fn cancel(
    transport: &dyn TaskTransport,
    task: &TaskSpec,
    capabilities: Option<Object>,
) -> Result<Option<Snapshot>, DriverError> {
    let call = TaskCall {
        capabilities,
        ..call(task, method::CANCEL_TASK)
    };
    let is_settled = |code| matches!(code, RpcError::INVALID_PARAMS | RpcError::METHOD_NOT_FOUND);
    match transport.request(task, call).await? {
        // A server may delete a task as soon as it is cancelled.
        Ok(reply) if reply.text("status").as_deref() == Some("cancelled") => {
            Ok(Some(annotated(Snapshot::cancelled(), &reply)))
        }
        Err(error) if !is_settled(error.code()) => Err(DriverError::refused(error.to_string())),
        _ => Ok(None),
    }
}

/// With the words and the pace of `task`. Both are only advice, so a bad one is left out.
pub(super) fn annotated(mut snapshot: Snapshot, task: &Object) -> Snapshot {
    if let Some(message) = task.lossy_text("statusMessage") {
        snapshot = snapshot.with_message(&message);
    }
    let hint = task.get("pollIntervalMs").or(task.get("pollInterval"));
    let paced = hint
        .and_then(Json::decode::<f64>)
        .and_then(|ms| snapshot.clone().poll_after(ms / 1000.0).ok());
    paced.unwrap_or(snapshot)
}

pub(super) fn unknown_status(task: &Object) -> Snapshot {
    let status = task.get("status").unwrap_or(&Json::NULL).to_string();
    InvalidSnapshot(format!("`status` is the unknown {status}")).into()
}
