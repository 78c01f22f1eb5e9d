//! Starting a job: which calls become one, and the connection on which they are made.

use std::fmt::Display;

use async_trait::async_trait;
use mcp_config::{Server, TaskToolset};
use mcp_transport::wire::{Json, Object, Peer, Request};

use super::{background, extension, legacy, toolset};
use crate::text::first_text;
use crate::{InvalidSnapshot, Submission, TaskSpec};

/// How a tool call is run, where that is not simply as a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// By [`ToolsetDriver::start`](crate::ToolsetDriver::start).
    Toolset(TaskToolset),
    /// By [`BackgroundDriver::queue`](crate::BackgroundDriver::queue).
    Background,
    /// By [`ExtensionDriver::start`](crate::ExtensionDriver::start). The server decides whether
    /// there is a job.
    Extension,
    /// By [`LegacyDriver::start`](crate::LegacyDriver::start).
    Legacy,
    /// By [`LegacyDriver::call_and_wait`](crate::LegacyDriver::call_and_wait), for a client that
    /// cannot follow a task.
    Awaited,
}

impl JobKind {
    /// The kind of a call of the tool with this `definition`. `peer` is what its `server` has said
    /// of itself, and `takes_task` is whether the client can be answered with a task.
    pub fn of(
        server: &Server,
        peer: Option<&Peer>,
        (tool, definition): (&str, &Object),
        takes_task: bool,
    ) -> Option<Self> {
        if let Some(toolset) = server.toolset_of(tool) {
            return Some(Self::Toolset(toolset.clone()));
        }
        let is_background = server.runs_in_background(tool);
        let wants_task = is_background || takes_task;
        let execution = definition.object("execution").unwrap_or_default();
        let support = execution.text("taskSupport").unwrap_or_default();
        let (is_optional, is_required) = (support == "optional", support == "required");
        let native = peer.filter(|peer| (wants_task || is_required) && peer.has_tasks());
        match native.map(|peer| peer.version.is_modern()) {
            Some(false) if wants_task && (is_optional || is_required) => Some(Self::Legacy),
            Some(false) if is_required => Some(Self::Awaited),
            _ if is_background => Some(Self::Background),
            Some(true) if takes_task => Some(Self::Extension),
            _ => None,
        }
    }

    /// Puts into `spec` what is known of such a job before it starts.
    pub fn describe(&self, spec: &mut TaskSpec) {
        let driver = match self {
            Self::Toolset(toolset) => return toolset::describe(spec, toolset),
            Self::Background => background::NAME,
            Self::Extension => extension::NAME,
            Self::Legacy | Self::Awaited => legacy::NAME,
        };
        spec.driver = driver.into();
        // A background call lives in this process, and a legacy server may keep a task in its session.
        spec.is_pinned |= *self != Self::Extension;
    }
}

/// Carries the call that may start a job to its server, on behalf of a client that waits.
#[async_trait]
pub trait JobConnection: Send + Sync {
    /// Why there is no result, which may be the server's own error.
    type Error: Send;

    /// Makes the call, and holds on to the connection that answers. With `accepts_task`, a modern
    /// server is told that it may answer with a task.
    async fn submit(
        &mut self,
        request: &Request,
        accepts_task: bool,
    ) -> Result<Object, Self::Error>;

    /// Whether a submit that failed with `error` may have started a job all the same.
    fn may_have_started(error: &Self::Error) -> bool;

    /// The [`TaskSpec::scope`] of a job that lives in that connection.
    fn scope(&self) -> String;

    /// Keeps that connection for the task `id`, until its driver releases it.
    fn pin(&mut self, id: &str);

    /// Makes a request on that connection, which may last as long as the job does.
    /// The inner error is the server's own.
    async fn wait(&self, request: &Request) -> Result<Result<Object, Self::Error>, Self::Error>;

    /// Sends a request on that connection, with nobody to wait for its reply.
    fn send_later(&mut self, request: Request);
}

/// Why a call that might have started a job gave none to follow.
#[derive(Debug, thiserror::Error)]
pub enum NoJob<E> {
    /// The call failed, and surely started none.
    #[error(transparent)]
    Failed(E),
    /// The call got no answer, and may have started one.
    #[error(transparent)]
    Unanswered(E),
    /// The server answered with this result in place of a job.
    #[error("the server started no job")]
    Answered(Object),
    /// A job may be running, but the server's reply does not say which.
    #[error(transparent)]
    Invalid(InvalidSnapshot),
}

impl<E: Display> NoJob<E> {
    /// Whether the call ran to its end as an ordinary one. An error or a question may come before a job.
    pub fn has_run(&self) -> bool {
        matches!(self, Self::Answered(result) if !stops_short(result))
    }

    /// What went wrong, in the server's words if it gave an error result.
    pub fn reason(&self) -> String {
        match self {
            Self::Answered(result) if is_error(result) => first_text(result),
            _ => self.to_string(),
        }
    }
}

/// The result of the call that may start a job.
pub(super) async fn submit<C: JobConnection>(
    connection: &mut C,
    call: &Request,
    accepts_task: bool,
) -> Result<Object, NoJob<C::Error>> {
    let result = connection.submit(call, accepts_task).await;
    result.map_err(|error| {
        if C::may_have_started(&error) {
            NoJob::Unanswered(error)
        } else {
            NoJob::Failed(error)
        }
    })
}

/// The job that `read` finds in a reply. Each process or session may count its jobs from 1, so a
/// pinned one is scoped to its connection, and keeps it.
pub(super) fn accept<C: JobConnection>(
    connection: &mut C,
    mut spec: TaskSpec,
    read: impl FnOnce(TaskSpec) -> Result<Submission, InvalidSnapshot>,
) -> Result<Submission, NoJob<C::Error>> {
    let pinned_id = spec.is_pinned.then(|| spec.id.clone());
    if spec.is_pinned {
        spec.scope = connection.scope();
    }
    let submission = read(spec).map_err(NoJob::Invalid)?;
    pinned_id.inspect(|id| connection.pin(id));
    Ok(submission)
}

/// Whether `result` is an error, or a question that comes before the job.
pub(super) fn stops_short(result: &Object) -> bool {
    is_error(result) || result.text("resultType").as_deref() == Some("input_required")
}

pub(super) fn is_error(result: &Object) -> bool {
    result.get("isError").is_some_and(Json::is_true)
}
