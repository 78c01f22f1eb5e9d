//! A tool call that becomes a task.

use futures_util::FutureExt;
use mcp_cache::{Route, ServerCatalog};
use mcp_config::{Server, TaskToolset};
use mcp_tasks::{Filter, SubmitError, Task, TaskRuntime};
use mcp_transport::wire::{Object, Outcome, Request};

use super::job::{Job, Started, Unstarted};
use crate::gateway::results::text_result;
use crate::gateway::{Gateway, Origin, own_result};

/// How a call is run, where that is not simply as a call.
pub(in crate::gateway) enum TaskKind {
    Toolset(TaskToolset),
    Background,
    /// The server decides whether to answer with a task.
    Extension,
    Legacy,
    /// A legacy task, for a client that can only wait.
    Waited,
}

impl Gateway {
    pub(in crate::gateway) fn task_kind(
        &self,
        origin: &Origin,
        server: &ServerCatalog,
        route: &Route,
    ) -> Option<TaskKind> {
        if let Some(toolset) = server.config().toolset_of(route.own_name()) {
            return Some(TaskKind::Toolset(toolset.clone()));
        }
        let is_background = server.config().runs_in_background(route.own_name());
        let takes_task = origin.client.has_tasks() && self.has_tasks();
        let wants_task = is_background || takes_task;
        let native = server
            .peer()
            .filter(|peer| (wants_task || route.must_be_task()) && peer.has_tasks());
        match native.map(|peer| peer.version.is_modern()) {
            Some(false) if wants_task && route.may_be_task() => Some(TaskKind::Legacy),
            Some(false) if route.must_be_task() => Some(TaskKind::Waited),
            _ if is_background => Some(TaskKind::Background),
            Some(true) if takes_task => Some(TaskKind::Extension),
            _ => None,
        }
    }

    pub(in crate::gateway) async fn call_as_task(
        &self,
        kind: TaskKind,
        origin: &Origin,
        (server, route): (&Server, &Route),
        request: Request,
    ) -> Outcome {
        let job = Job::new(self, origin, (server, route), request)?;
        let upstream = job.spec.upstream.clone();
        let start = match kind {
            TaskKind::Waited => {
                return self
                    .wait_for_task(origin, &server.name, route, job.request)
                    .await;
            }
            // It is an ordinary call until the server says otherwise, so leaving cancels it.
            TaskKind::Extension => {
                let mut submission = match job.start_extension().await {
                    Ok(submission) => submission,
                    Err(Unstarted(outcome)) => return outcome,
                };
                if let Err(problem) = self.admit_task(origin).await {
                    submission = submission.refused(&problem);
                }
                return self
                    .submit(origin, &upstream, std::future::ready(Ok(submission)))
                    .await;
            }
            TaskKind::Toolset(toolset) => job.start_toolset(toolset).boxed(),
            TaskKind::Legacy => job.start_legacy().boxed(),
            TaskKind::Background => job.start_background().boxed(),
        };
        match self.admit_task(origin).await {
            Ok(()) => self.submit(origin, &upstream, start).await,
            Err(problem) => Ok(text_result(
                &format!("The job was not started: {problem}."),
                true,
                origin,
            )),
        }
    }

    /// Whether the caller has room for another task, in a store that can be reached.
    async fn admit_task(&self, origin: &Origin) -> Result<(), String> {
        let unfinished = Filter::user(origin.caller.user()).unfinished();
        let count = async { self.tasks().await?.store().count(&unfinished).await };
        let limit = self.config().settings.limits.max_tasks_per_user;
        if count.await.map_err(|error| error.to_string())? < limit as u64 {
            return Ok(());
        }
        Err(format!(
            "you have the {limit} unfinished tasks that `limits.max_tasks_per_user` allows"
        ))
    }

    async fn submit(
        &self,
        origin: &Origin,
        upstream: &str,
        start: impl Future<Output = Started> + Send + 'static,
    ) -> Outcome {
        let _submitting = self.0.tasks.activity.submitting(upstream);
        let problem = match self.tasks().await {
            Ok(runtime) => match runtime.submit(start).await {
                Ok(task) => return Ok(handle_of(runtime, &task, origin)),
                Err(SubmitError::NotStarted(Unstarted(outcome))) => return outcome,
                Err(error) => error.to_string(),
            },
            Err(error) => error.to_string(),
        };
        Ok(text_result(
            &format!("No task was made: {problem}."),
            true,
            origin,
        ))
    }
}

fn handle_of(runtime: &TaskRuntime, task: &Task, origin: &Origin) -> Object {
    if origin.client.has_tasks() {
        let created = own_result(runtime.new_on_the_wire(task), origin.client.version);
        return created.with("resultType", "task");
    }
    let message = "The task runs in the background, and its result is kept. Do not submit it again; \
                   `get_background_task` shows how it stands.";
    let handle = Object::new()
        .with("task_id", task.spec.id.as_str())
        .with("task_name", task.spec.name.as_str())
        .with("status", task.state.status().as_str())
        .with("message", message);
    super::tools::structured(handle.into(), origin)
}
