//! A tool call that becomes a task. The drivers of `mcp-tasks` start the job; this gives them the
//! caller's connection, and the client its handle.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use mcp_config::Endpoint;
use mcp_tasks::{
    ExtensionDriver, JobConnection, JobKind, LegacyDriver, LiveCall, NoJob, Submission,
    SubmitError, Task, TaskRuntime, TaskSpec, ToolsetDriver,
};
use mcp_transport::wire::names::{META, meta};
use mcp_transport::wire::{Object, Outcome, Request, RpcError};
use mcp_transport::{Call, ErrorKind, Pinned};

use super::resolve::ServerTool;
use super::results::{own_result, structured_result, text_result};
use super::task_transport::absent_client;
use super::translate::Translation;
use super::upstream::{self, Via};
use super::{Context, finish};
use crate::failure::{Reply, outcome_of};
use crate::servers::roots;
use crate::tasks::{scope_of, thread_of, upstream_id};
use crate::{Failure, Purpose};

/// How long a background call that found no room waits before it asks again.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

type Started = Result<Submission, NoJob<Failure>>;

/// How a call of `tool` is run, if not as a plain call.
pub(super) fn kind_of(context: &Context, tool: &ServerTool) -> Option<JobKind> {
    let (listed, route) = (tool.listed_by(), &tool.route);
    let takes_task =
        context.origin.client.has_tasks() && context.pipeline.tasks.are_on(&context.snapshot);
    let tool = (route.own_name(), route.definition());
    JobKind::of(listed.config(), listed.peer(), tool, takes_task)
}

/// Starts the job, and answers with its task's handle, or with whatever the server said instead.
pub(super) async fn start(
    context: &Context,
    tool: &ServerTool,
    kind: JobKind,
    call: Request,
) -> Reply {
    let (spec, askable) = (new_spec(context, tool)?, askable(context));
    let upstream = spec.upstream.clone();
    let connection = CallerConnection {
        context: context.detached(),
        tool: tool.clone(),
        pinned: None,
    };
    let (tasks, caller) = (&context.pipeline.tasks, &context.origin.caller);
    let check_room = || tasks.check_room(context.snapshot.limits(), caller);
    let starting = match kind {
        JobKind::Awaited => return LegacyDriver::call_and_wait(connection, call).await,
        // It is an ordinary call until the server says otherwise, so leaving cancels it.
        JobKind::Extension => {
            let mut job = match ExtensionDriver::start(connection, spec, askable, call).await {
                Ok(job) => job,
                Err(no_job) => return reply_without_job(no_job),
            };
            if let Err(problem) = check_room().await {
                job = job.refused(&problem);
            }
            return store(context, &upstream, std::future::ready(Ok(job))).await;
        }
        JobKind::Toolset(toolset) => ToolsetDriver::start(connection, spec, toolset, call).boxed(),
        JobKind::Legacy => LegacyDriver::start(connection, spec, askable, call).boxed(),
        JobKind::Background => start_in_background(connection, spec, call).boxed(),
    };
    match check_room().await {
        Ok(()) => store(context, &upstream, starting).await,
        Err(problem) => Ok(text_result(
            &format!("The job was not started: {problem}."),
            true,
        )),
    }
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
    Ok(spec)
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

/// Runs `starting` to its end even if the client leaves, and stores the job as a task.
async fn store(
    context: &Context,
    upstream: &str,
    starting: impl Future<Output = Started> + Send + 'static,
) -> Reply {
    let tasks = &context.pipeline.tasks;
    let _submitting = tasks.busy.submitting(upstream);
    let problem = match tasks.runtime().await {
        Ok(runtime) => match runtime.submit(starting).await {
            Ok(task) => return Ok(handle_of(context, runtime, &task)),
            Err(SubmitError::NotStarted(no_job)) => return reply_without_job(no_job),
            Err(error) => error.to_string(),
        },
        Err(error) => error.to_string(),
    };
    Ok(text_result(&format!("No task was made: {problem}."), true))
}

fn reply_without_job(no_job: NoJob<Failure>) -> Reply {
    match no_job {
        NoJob::Failed(failure) => Err(failure),
        NoJob::Answered(result) => Ok(result),
        NoJob::Invalid(problem) => Ok(text_result(
            &format!("No task was made, and a job may be running: {problem}."),
            true,
        )),
    }
}

fn handle_of(context: &Context, runtime: &TaskRuntime, task: &Task) -> Object {
    let client = &context.origin.client;
    if client.has_tasks() {
        let created = own_result(runtime.new_on_the_wire(task), client.version);
        return created.with("resultType", "task");
    }
    let message = "The task runs in the background, and its result is kept. Do not submit it again; \
                   `get_background_task` shows how it stands.";
    let handle = Object::new()
        .with("task_id", task.spec.id.as_str())
        .with("task_name", task.spec.name.as_str())
        .with("status", task.state.status().as_str())
        .with("message", message);
    structured_result(handle.into())
}

/// A caller's way to one tool, for a driver that may go on after the caller has left.
struct CallerConnection {
    context: Box<Context>,
    tool: ServerTool,
    /// The connection that answered the submit.
    pinned: Option<Pinned>,
}

#[async_trait]
impl JobConnection for CallerConnection {
    type Error = Failure;

    async fn submit(&mut self, request: &Request, accepts_task: bool) -> Reply {
        let (context, tool) = (&self.context, &self.tool);
        let mut call = Call::new(request).for_client(&context.origin.client);
        call.accepts_task = accepts_task;
        let via = Via::QueueAndPin(&mut self.pinned);
        upstream::send_tool_call(context, tool, call, via).await
    }

    fn scope(&self) -> String {
        let partition = self.context.partition(&self.tool.server);
        partition.map_or(String::new(), |partition| scope_of(partition.key()))
    }

    fn pin(&mut self, id: &str) {
        if let Some(pinned) = self.pinned.take() {
            self.context.pipeline.task_transport.pin(id, pinned);
        }
    }

    async fn wait(&self, request: &Request) -> Result<Reply, Failure> {
        // The job's progress names the call that is over, so none would renew a timeout.
        let call = Call::new(request).for_client(&self.context.origin.client);
        let via = self.pinned.as_ref().map_or(Via::Queue, Via::Pinned);
        match upstream::send(&self.context, &self.tool.server, call.patient(), via).await {
            Err(failure) if failure.upstream_error().is_some() => Err(failure),
            answer => Ok(answer),
        }
    }

    fn send_later(&mut self, request: Request) {
        let (mut context, server) = (self.context.detached(), self.tool.server.clone());
        context.purpose = Purpose::TaskUpkeep;
        let pinned = self.pinned.take();
        self.context.pipeline.shutdown.spawn(async move {
            let via = pinned.as_ref().map_or(Via::Housekeeping, Via::Pinned);
            let _ = upstream::send(&context, &server, Call::new(&request), via).await;
        });
    }
}

async fn start_in_background(to: CallerConnection, spec: TaskSpec, call: Request) -> Started {
    let tasks = to.context.pipeline.tasks.clone();
    let unavailable = |problem: String| NoJob::Failed(RpcError::internal(problem).into());
    let driver = tasks.background_driver().await;
    let driver = driver.map_err(|error| unavailable(error.to_string()))?;
    // Only now is the client there to be asked.
    roots::gather(&to.context.origin, &to.tool.server).await;
    Ok(driver.submission(spec.clone(), |live| run_in_background(to, spec, call, live)))
}

/// Makes the call of a background tool, with its task in the client's place.
async fn run_in_background(
    CallerConnection {
        mut context, tool, ..
    }: CallerConnection,
    task: TaskSpec,
    mut request: Request,
    live: Arc<LiveCall>,
) -> Outcome {
    // The caller's own capabilities still choose the connection.
    let client = absent_client(askable(&context), live.clone());
    (context.purpose, context.origin.client.channel) = (Purpose::TaskResult, None);
    live.keep(context.room().clone());
    (request.params).edit(META, |members| members.set(meta::PROGRESS_TOKEN, 1));
    let call = Call::new(&request).for_client(&client);
    let call = call.mirroring(tool.route.param_headers()).patient();
    loop {
        context.renew_snapshot();
        let server = context.snapshot.by_upstream_id.get(&task.upstream).cloned();
        let server = server.ok_or_else(|| RpcError::internal("The server was removed"))?;
        if !may_still_run(&context, &task) {
            let problem = "The call was not run: its tool was withdrawn while it was queued";
            return Err(RpcError::internal(problem));
        }
        let catalog = context.catalog_cache().current();
        let translation = Translation::of_task(&context, &catalog, &server);
        match upstream::send(&context, &server, call, Via::Queue).await {
            // Nobody is waiting, so it can queue for as long as it takes.
            Err(failure) if was_turned_away(&failure) => tokio::time::sleep(BUSY_PAUSE).await,
            Err(failure) if failure.upstream_error().is_some() => return failure.into_outcome(),
            reply => {
                let reply = finish::task_result(&mut context, translation, &task, reply).await;
                return outcome_of(reply);
            }
        }
    }
}

/// Whether the grant and the filters of the current config admit the tool of `task`.
fn may_still_run(context: &Context, task: &TaskSpec) -> bool {
    let mut entries = context.snapshot.config.servers();
    let entry = entries.find(|entry| entry.name == task.server);
    context.origin.grant.admits(&task.server, &task.tool)
        && entry.is_none_or(|entry| entry.tools.admits(&task.tool))
}

/// Whether we had no room for the call, or were replacing its server.
fn was_turned_away(failure: &Failure) -> bool {
    use ErrorKind::{Busy, Overloaded, Stopped};
    let error = failure.upstream_error();
    error.is_some_and(|it| matches!(it.kind(), Busy | Overloaded | Stopped) && it.is_retryable())
}
