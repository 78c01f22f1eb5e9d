//! A tool call that becomes a task. The drivers of `mcp-tasks` start the job; this gives them the
//! caller's connection, and the client its handle.

mod background;
mod connection;
mod stored_call;

use futures_util::FutureExt;
use mcp_config::Endpoint;
use mcp_tasks::{
    ExtensionDriver, Idempotency, Intent, JobKind, LegacyDriver, NoJob, Submission, SubmitError,
    Task, TaskRuntime, TaskSpec, ToolsetDriver,
};
use mcp_transport::wire::{Object, Request, RpcError};
use tokio_util::sync::CancellationToken;

use self::connection::CallerConnection;
pub(super) use self::stored_call::resume;
use super::Context;
use super::resolve::{ServerTool, Tool};
use super::results::{own_result, structured_result, text_result};
use crate::Failure;
use crate::failure::Reply;
use crate::tasks::{thread_of, upstream_id};

const MAX_KEY_CHARS: usize = 255;

type Started = Result<Submission, NoJob<Failure>>;
type Submitted = Result<Task, SubmitError<NoJob<Failure>>>;

/// How a call of `tool` is run, if not as a plain call.
pub(super) fn kind_of(context: &Context, tool: &ServerTool) -> Option<JobKind> {
    let (listed, route) = (tool.listed_by(), &tool.route);
    let takes_task =
        context.origin.client.has_tasks() && context.pipeline.tasks.are_on(&context.snapshot);
    let tool = (route.own_name(), route.definition());
    JobKind::of(listed.config(), listed.peer(), tool, takes_task)
}

/// The handle of the task that an earlier call with the same idempotency key made. A repeat starts
/// nothing, so it needs neither an approval nor room.
pub(super) async fn repeated(context: &Context, tool: &Tool) -> Result<Option<Object>, Failure> {
    let (Tool::Server(tool), Some(_)) = (tool, &context.origin.idempotency_key) else {
        return Ok(None);
    };
    if kind_of(context, tool).is_none_or(|kind| kind == JobKind::Awaited) {
        return Ok(None);
    }
    let spec = new_spec(context, tool)?;
    let found = async {
        match &spec.idempotency {
            Some(key) => runtime(context).await?.repeated(key).await,
            None => Ok(None),
        }
    };
    match Box::pin(found).await.transpose() {
        Some(found) => Box::pin(reply_to(context, spec.id, found)).await.map(Some),
        None => Ok(None),
    }
}

/// Starts the job, and answers with its task's handle, or with whatever the server said instead.
pub(super) async fn start(
    context: &Context,
    tool: &ServerTool,
    kind: JobKind,
    call: Request,
) -> Reply {
    let connection = CallerConnection::to(context, tool);
    if kind == JobKind::Awaited {
        return LegacyDriver::call_and_wait(connection, call).await;
    }
    let mut spec = new_spec(context, tool)?;
    kind.describe(&mut spec);
    let (tasks, id) = (&context.pipeline.tasks, spec.id.clone());
    let _submitting = tasks.busy.submitting(&spec.upstream);
    let submitted = if kind == JobKind::Extension && spec.idempotency.is_none() {
        offer_task(context, tool, spec, call).await
    } else {
        record(context, connection, kind, spec, call).await
    };
    reply_to(context, id, submitted).await
}

/// Stores the task, and then submits its job.
async fn record(
    context: &Context,
    to: CallerConnection,
    kind: JobKind,
    spec: TaskSpec,
    mut call: Request,
) -> Submitted {
    let runtime = runtime(context).await?;
    if let Err(problem) = check_room(context).await {
        return Err(SubmitError::NotStarted(NoJob::Answered(not_started(
            problem,
        ))));
    }
    let (mut intent, askable) = (Intent::new(spec.clone()), askable(context));
    let starting = match &kind {
        JobKind::Toolset(toolset) => {
            if ToolsetDriver::make_repeatable(&mut call, &spec, toolset) {
                intent.call = stored_call::encode(&to, &kind, &call).await;
            }
            ToolsetDriver::start(to, spec, call, false).boxed()
        }
        JobKind::Background => {
            intent.call = stored_call::encode(&to, &kind, &call).await;
            background::queue(to, spec, call, intent.call.clone()).boxed()
        }
        JobKind::Extension => ExtensionDriver::start(to, spec, askable, call).boxed(),
        JobKind::Legacy | JobKind::Awaited => LegacyDriver::start(to, spec, askable, call).boxed(),
    };
    runtime.record(intent, starting).await
}

/// Makes a call that its server may answer with a task. Until then it is an ordinary one: leaving
/// cancels it, and it needs no database.
async fn offer_task(
    context: &Context,
    tool: &ServerTool,
    spec: TaskSpec,
    call: Request,
) -> Submitted {
    let (habits, name) = (
        &context.pipeline.tasks.habits,
        (spec.upstream.clone(), spec.tool.clone()),
    );
    let starting = || {
        let to = CallerConnection::to(context, tool);
        ExtensionDriver::start(to, spec.clone(), askable(context), call.clone())
    };
    let recorded = async {
        check_room(context).await.ok()?;
        let left = CancellationToken::new();
        let _cancels_on_drop = left.clone().drop_guard();
        let starting = left.run_until_cancelled_owned(starting());
        let starting = starting.map(|started| {
            started.unwrap_or(Err(NoJob::Failed(
                RpcError::internal("The caller has left").into(),
            )))
        });
        let runtime = runtime(context).await.ok()?;
        let submitted = runtime.record(Intent::new(spec.clone()), starting).await;
        (!matches!(submitted, Err(SubmitError::NotRecorded(_)))).then_some(submitted)
    };
    let unrecorded = async {
        let mut job = starting().await.map_err(SubmitError::NotStarted)?;
        if let Err(problem) = check_room(context).await {
            job = job.refused(&problem);
        }
        let runtime = context.pipeline.tasks.runtime().await;
        let runtime = runtime.map_err(|error| NoJob::Answered(untracked(error)));
        runtime
            .map_err(SubmitError::NotStarted)?
            .submit(async { Ok(job) })
            .await
    };
    let recorded = if habits.answers_plainly(&name) {
        None
    } else {
        recorded.await
    };
    let submitted = match recorded {
        Some(submitted) => submitted,
        None => unrecorded.await,
    };
    match &submitted {
        Err(SubmitError::NotStarted(no_job)) if no_job.has_run() => {
            habits.note_plain_answer(name);
        }
        Ok(_) => habits.note_task(name),
        Err(_) => {}
    }
    submitted
}

async fn runtime(context: &Context) -> Result<&TaskRuntime, SubmitError<NoJob<Failure>>> {
    (context.pipeline.tasks.runtime().await).map_err(SubmitError::NotRecorded)
}

async fn check_room(context: &Context) -> Result<(), String> {
    let (limits, caller) = (context.snapshot.limits(), &context.origin.caller);
    context.pipeline.tasks.check_room(limits, caller).await
}

fn new_spec(context: &Context, tool: &ServerTool) -> Result<TaskSpec, RpcError> {
    let (caller, entry) = (&context.origin.caller, tool.server.entry());
    let spec = TaskSpec::new(caller.user(), &upstream_id(entry), "");
    let mut spec = spec.map_err(|error| RpcError::internal(error.to_string()))?;
    spec.thread = thread_of(caller).into();
    spec.server.clone_from(&entry.name);
    spec.tool = tool.route.own_name().into();
    spec.name = format!("{:.255}", spec.tool);
    spec.is_pinned = matches!(entry.endpoint, Endpoint::Stdio(_));
    spec.idempotency = idempotency(context, &spec)?;
    Ok(spec)
}

/// Goes by the arguments that the client gave, since interceptors and replicas may each make others
/// of them.
fn idempotency(context: &Context, spec: &TaskSpec) -> Result<Option<Idempotency>, RpcError> {
    let Some(key) = &context.origin.idempotency_key else {
        return Ok(None);
    };
    if !(1..=MAX_KEY_CHARS).contains(&key.chars().count()) {
        let problem = format!("An idempotency key has 1 to {MAX_KEY_CHARS} characters");
        return Err(RpcError::invalid_params(problem));
    }
    let arguments = context.given_arguments.clone().filter(|it| !it.is_null());
    let call = Object::new()
        .with("server", spec.server.as_str())
        .with("tool", spec.tool.as_str())
        .with("arguments", arguments.unwrap_or(Object::new().into()));
    Ok(Some(Idempotency::new(&spec.user, key, &call.into())))
}

/// The capabilities that the job may use. Any client can answer a form, through
/// `answer_background_task`.
fn askable(context: &Context) -> Object {
    let client = &context.origin.client;
    if client.has_tasks() {
        return client.capabilities.clone();
    }
    let modes = Object::new().with("form", Object::new());
    Object::new().with("elicitation", modes.with("url", Object::new()))
}

/// What the client is told. `id` is that of the task that its call was to make.
async fn reply_to(context: &Context, id: String, submitted: Submitted) -> Reply {
    let no_job = match submitted {
        Ok(task) => {
            context.task_id.get_or_init(|| task.spec.id.clone());
            let runtime = context.pipeline.tasks.runtime().await;
            let runtime = runtime.map_err(|error| RpcError::internal(error.to_string()))?;
            return Ok(handle_of(context, runtime, &task));
        }
        Err(SubmitError::NotStarted(no_job)) => no_job,
        Err(error @ SubmitError::KeyReused) => {
            return Err(
                RpcError::invalid_params(format!("The job was not started: {error}")).into(),
            );
        }
        Err(error @ SubmitError::NotRecorded(_)) => return Ok(not_started(error)),
        Err(error) => return Ok(text_result(&format!("No task was made: {error}."), true)),
    };
    let reply = match no_job {
        NoJob::Failed(failure) => return Err(failure),
        NoJob::Answered(result) => return Ok(result),
        NoJob::Unanswered(failure) => Err(failure),
        NoJob::Invalid(problem) => Ok(text_result(
            &format!("A job may be running, but cannot be followed: {problem}."),
            true,
        )),
    };
    // An offer of a task that was not recorded has left nothing.
    let recorded = async { context.pipeline.tasks.if_open()?.get(&id).await.ok() };
    if recorded.await.is_some() {
        context.task_id.get_or_init(|| id);
    }
    reply
}

fn untracked(problem: impl std::fmt::Display) -> Object {
    text_result(
        &format!("No task was made, and the job may still be running: {problem}."),
        true,
    )
}

fn not_started(problem: impl std::fmt::Display) -> Object {
    text_result(&format!("The job was not started: {problem}."), true)
}

fn handle_of(context: &Context, runtime: &TaskRuntime, task: &Task) -> Object {
    let client = &context.origin.client;
    if client.has_tasks() {
        let created = own_result(runtime.new_on_the_wire(task), client.version);
        return created.with("resultType", "task");
    }
    let message = if task.state.status().is_terminal() {
        "The task has ended; `get_background_task` shows how."
    } else {
        "The task runs in the background, and its result is kept. Do not submit it again; \
         `get_background_task` shows how it stands."
    };
    let handle = Object::new()
        .with("task_id", task.spec.id.as_str())
        .with("task_name", task.spec.name.as_str())
        .with("status", task.state.status().as_str())
        .with("message", message);
    structured_result(handle.into())
}
