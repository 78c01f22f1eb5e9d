//! Jobs behind a server's ordinary submit, status and cancel tools.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::{Redactor, TaskToolset};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, Outcome, Request};
use sha2::{Digest, Sha256};

use super::{DriverError, JobConnection, NoJob, TaskCall, TaskDriver, TaskTransport, start};
use crate::text::{cut, first_text, or_null};
use crate::{Answer, InvalidSnapshot, Nudge, Snapshot, Submission, TaskSpec};

const NAME: &str = "ordinary-tools";
const MAX_DIAGNOSTIC_CHARS: usize = 500;

/// Drives a `task_toolsets` entry. Of a reply it reads only `structuredContent`.
pub struct ToolsetDriver(Arc<dyn TaskTransport>);

impl ToolsetDriver {
    /// A driver that calls tools through `transport`.
    pub fn new(transport: Arc<dyn TaskTransport>) -> Self {
        Self(transport)
    }

    /// Makes `call`, of a toolset's submit tool, and returns the job that it started. `spec` has been
    /// [described](crate::JobKind::describe). If the call `is_repeat`, the job may be at any point.
    pub async fn start<C: JobConnection>(
        mut connection: C,
        spec: TaskSpec,
        call: Request,
        is_repeat: bool,
    ) -> Result<Submission, NoJob<C::Error>> {
        let result = start::submit(&mut connection, &call, false).await?;
        if start::stops_short(&result) {
            return Err(NoJob::Answered(result));
        }
        start::accept(&mut connection, spec, |spec| {
            accepted(spec, &result, is_repeat)
        })
    }

    /// The job that the submit tool's `result` names.
    pub fn submission(
        mut spec: TaskSpec,
        toolset: &TaskToolset,
        result: &Object,
    ) -> Result<Submission, InvalidSnapshot> {
        describe(&mut spec, toolset);
        accepted(spec, result, false)
    }

    /// Puts the key of `task` into `call`, if `toolset` has an argument for that. It is then safe to
    /// send again, and this is true.
    pub fn make_repeatable(call: &mut Request, task: &TaskSpec, toolset: &TaskToolset) -> bool {
        let Some(argument) = &toolset.idempotency_argument else {
            return false;
        };
        let given = call.params.get("arguments").filter(|it| !it.is_null());
        let Ok(arguments) = given.map_or(Ok(Object::new()), Json::object) else {
            return false;
        };
        // Some servers take only a UUID.
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&Sha256::digest(&task.id)[..16]);
        let key = uuid::Builder::from_random_bytes(bytes)
            .into_uuid()
            .to_string();
        (call.params).set("arguments", arguments.with(argument, key.as_str()));
        true
    }

    /// The result of the tool in this `role`, unless it is an error.
    async fn call(
        &self,
        task: &TaskSpec,
        role: &str,
        input: Option<&Json>,
    ) -> Result<Object, DriverError> {
        let tools = Json::parse(task.driver_data.as_str()).ok();
        let tool = tools.and_then(|tools| Some(tools.object().ok()?.text(role)?.into_owned()));
        let tool = tool.ok_or_else(|| DriverError::refused(format!("the task has no `{role}`")))?;
        let mut arguments = Object::new().with("task_id", task.remote_id.as_str());
        if let Some(input) = input {
            arguments.set("input", input.clone());
        }
        let params = Object::new()
            .with("name", tool.as_str())
            .with("arguments", arguments);
        let mut call = TaskCall::new(method::CALL_TOOL, params);
        if input.is_none() {
            call.is_final = is_final;
        }
        self.unless_error(task, self.0.request(task, call).await?)
            .await
    }

    async fn unless_error(&self, task: &TaskSpec, outcome: Outcome) -> Result<Object, DriverError> {
        let problem = match outcome {
            Ok(result) if start::is_error(&result) => first_text(&result),
            Ok(result) => return Ok(result),
            Err(error) => error.to_string(),
        };
        // Before the cut, which could leave half a secret that nothing recognises.
        let problem = self.0.redactor(task).await.redact(&problem).into_owned();
        Err(DriverError::refused(cut(&problem, MAX_DIAGNOSTIC_CHARS)))
    }
}

#[async_trait]
impl TaskDriver for ToolsetDriver {
    fn name(&self) -> &str {
        NAME
    }

    async fn poll(&self, task: &TaskSpec, _: &Nudge) -> Result<Snapshot, DriverError> {
        let result = self.call(task, "status_tool", None).await?;
        Ok(snapshot(task, &result).unwrap_or_else(Into::into))
    }

    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError> {
        let result = self.call(task, "cancel_tool", None).await?;
        match snapshot(task, &result) {
            Ok(snapshot) if snapshot.status().is_terminal() => Ok(Some(snapshot)),
            Ok(_) => Err(DriverError::refused("the job has not stopped yet")),
            Err(problem) => Err(DriverError::refused(problem.to_string())),
        }
    }

    async fn answer(&self, task: &TaskSpec, answer: &Answer) -> Result<(), DriverError> {
        let Answer::Input(input) = answer else {
            return Err(DriverError::refused("a toolset takes free-form input"));
        };
        self.call(task, "input_tool", Some(input)).await.map(drop)
    }

    async fn resume(&self, task: &TaskSpec, call: Json) -> Result<Submission, DriverError> {
        self.0.resume(task, call).await
    }

    async fn judge(&self, task: &TaskSpec, reply: Object) -> Result<Snapshot, DriverError> {
        let verdict = self.0.judge(task, reply).await?;
        Ok(match self.unless_error(task, verdict).await {
            Ok(result) => snapshot(task, &result).unwrap_or_else(Into::into),
            // The reply was no error, so this is a verdict on it.
            Err(denial) => Snapshot::failed(&denial.to_string()),
        })
    }

    fn release(&self, id: &str) {
        self.0.release(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        self.0.redactor(task).await
    }
}

pub(super) fn describe(spec: &mut TaskSpec, toolset: &TaskToolset) {
    spec.name.clone_from(&toolset.name);
    spec.driver = NAME.into();
    spec.takes_input = toolset.input_tool.is_some();
    let tools = Object::new()
        .with("status_tool", toolset.status_tool.as_str())
        .with("cancel_tool", toolset.cancel_tool.as_str())
        .with("input_tool", or_null(toolset.input_tool.as_deref()));
    spec.driver_data = tools.to_json().to_string();
}

fn accepted(
    mut spec: TaskSpec,
    result: &Object,
    is_repeat: bool,
) -> Result<Submission, InvalidSnapshot> {
    let reply = structure(result)?;
    spec.remote_id = required_text(&reply, "task_id")?;
    Ok(
        if is_repeat || reply.text("status").as_deref() == Some("running") {
            Submission::new(spec, Snapshot::submitted())
        } else {
            Submission::invalid(spec, invalid("`status` of a new job must be `running`"))
        },
    )
}

fn is_final(task: &TaskSpec, result: &Object) -> bool {
    !start::is_error(result) && snapshot(task, result).is_ok_and(|job| job.status().is_terminal())
}

fn snapshot(task: &TaskSpec, result: &Object) -> Result<Snapshot, InvalidSnapshot> {
    let reply = structure(result)?;
    let error = reply.lossy_text("error");
    if error.is_none() && reply.has("error") {
        return Err(invalid("`error` is no string"));
    }
    if reply.text("error_code").as_deref() == Some("task_not_found") {
        let fallback = "The server no longer knows the job";
        return Ok(Snapshot::failed(error.as_deref().unwrap_or(fallback)));
    }
    if required_text(&reply, "task_id")? != task.remote_id {
        return Err(invalid("`task_id` is not the one that was asked about"));
    }
    let mut snapshot = match required_text(&reply, "status")?.as_str() {
        "running" => Snapshot::working(),
        "input_required" => {
            let question = reply.object("input_required");
            Snapshot::asking(&question.ok_or_else(|| invalid("`input_required` is no object"))?)?
        }
        "completed" => Snapshot::completed(),
        "failed" => Snapshot::failed("The job failed"),
        "cancelled" => Snapshot::cancelled(),
        other => return Err(invalid(&format!("`status` is the unknown {other:?}"))),
    };
    if let Some(error) = error {
        snapshot = snapshot.with_error(&error);
    }
    if let Some(result) = reply.get("result") {
        snapshot = snapshot.with_result(result.clone());
    }
    if reply.has("result_artifact") {
        let artifact = reply.object("result_artifact").unwrap_or_default();
        let [uri, mime_type] = ["uri", "mime_type"].map(|key| required_text(&artifact, key));
        snapshot = snapshot.with_artifact(&uri?, &mime_type?)?;
    }
    match reply
        .get("poll_after_seconds")
        .filter(|hint| !hint.is_null())
    {
        Some(hint) => snapshot.poll_after(hint.decode().unwrap_or(f64::NAN)),
        None => Ok(snapshot),
    }
}

fn structure(result: &Object) -> Result<Object, InvalidSnapshot> {
    let structure = result.object("structuredContent");
    structure.ok_or_else(|| invalid("the reply has no `structuredContent` object"))
}

fn required_text(reply: &Object, key: &str) -> Result<String, InvalidSnapshot> {
    match reply.text(key) {
        Some(text) if !text.is_empty() => Ok(text.into()),
        None if reply.has(key) => Err(invalid(&format!("`{key}` is no string"))),
        _ => Err(invalid(&format!("`{key}` is missing"))),
    }
}

fn invalid(problem: &str) -> InvalidSnapshot {
    InvalidSnapshot(problem.into())
}
