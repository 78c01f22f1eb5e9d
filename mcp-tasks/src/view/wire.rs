//! A task in the words of the extension `io.modelcontextprotocol/tasks`.

use std::time::Duration;

use mcp_transport::wire::{Json, Object};

use crate::text::{or_null, timestamp};
use crate::{State, Status, Task};

pub(crate) fn basic(task: &Task, pace: Duration) -> Object {
    let state = &task.state;
    let status = match state.status() {
        Status::Submitted => Status::Working,
        // There, `failed` means a JSON-RPC error and nothing else.
        Status::Failed if state.rpc_error.is_none() => Status::Completed,
        status => status,
    };
    let mut view = Object::new()
        .with("taskId", task.spec.id.as_str())
        .with("status", status.as_str());
    let trouble = state
        .last_poll_error
        .as_ref()
        .filter(|_| state.is_degraded());
    let trouble = trouble.map(|error| format!("The status may be out of date: {error}"));
    if let Some(message) = trouble
        .as_ref()
        .or(state.message.as_ref())
        .or(state.error.as_ref())
    {
        view.set("statusMessage", message.as_str());
    }
    let lifetime = task
        .expires_at
        .and_then(|end| end.duration_since(task.created_at).ok());
    view.with("createdAt", timestamp(task.created_at).as_str())
        .with("lastUpdatedAt", timestamp(task.updated_at).as_str())
        .with("ttlMs", or_null(lifetime.map(|ttl| ttl.as_millis() as u64)))
        .with("pollIntervalMs", pace.as_millis() as u64)
}

pub(crate) fn detailed(task: &Task, result: Option<Json>, pace: Duration) -> Object {
    let (view, state) = (basic(task, pace), &task.state);
    match (state.status(), &state.rpc_error) {
        (Status::InputRequired, _) => view.with("inputRequests", state.open_requests()),
        (Status::Failed, Some(error)) => view.with("error", error.clone()),
        (Status::Completed | Status::Failed, _) => view.with("result", tool_result(state, result)),
        _ => view,
    }
}

/// What the call would have returned, had it waited for the job.
fn tool_result(state: &State, result: Option<Json>) -> Object {
    let as_it_is = result.as_ref().filter(|_| state.is_tool_result);
    let mut call = as_it_is
        .and_then(|result| result.object().ok())
        .unwrap_or_else(|| made_of(state, result));
    call.set("resultType", "complete");
    call
}

fn made_of(state: &State, result: Option<Json>) -> Object {
    let text = |text: &str| Object::new().with("type", "text").with("text", text);
    let is_error = state.status() == Status::Failed;
    let mut content = Vec::from_iter(state.error().filter(|_| is_error).map(text));
    if let Some(result) = &result {
        content.push(text(&result.lossy_text().unwrap_or(result.as_str().into())));
    }
    if let Some(artifact) = state.artifact.as_ref().and_then(|a| a.object().ok()) {
        let link = Object::new()
            .with("type", "resource_link")
            .with("name", "result")
            .with("uri", or_null(artifact.get("uri").cloned()))
            .with("mimeType", or_null(artifact.get("mime_type").cloned()));
        content.push(link);
    }
    let mut call = Object::new().with("content", Json::from_iter(content));
    if let Some(result) = result.filter(|result| !result.is_string()) {
        call.set("structuredContent", result);
    }
    call.with("isError", is_error)
}
