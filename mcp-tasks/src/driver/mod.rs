//! How a kind of job is started, asked about, stopped and answered.

mod background;
mod extension;
mod legacy;
mod live;
mod native;
mod start;
mod toolset;

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::Redactor;
use mcp_transport::wire::{Json, Object, Outcome, Request};

pub use background::BackgroundDriver;
pub use extension::ExtensionDriver;
pub use legacy::LegacyDriver;
pub use live::LiveCall;
pub use start::{JobConnection, JobKind, NoJob};
pub use toolset::ToolsetDriver;

use crate::{Answer, Nudge, Snapshot, Submission, TaskSpec};

/// Speaks for one kind of job. A call may be dropped at any point, and made again after a crash.
#[async_trait]
pub trait TaskDriver: Send + Sync {
    /// The name under which tasks refer to it. It is stored, so it must not change.
    fn name(&self) -> &str;

    /// How the job stands. An error is retried without limit; a job that is lost for good is a
    /// [`Snapshot::failed`]. A driver that hears of news by itself keeps `nudge`.
    async fn poll(&self, task: &TaskSpec, nudge: &Nudge) -> Result<Snapshot, DriverError>;

    /// Asks for the job to be stopped. Unless that gives a terminal snapshot, polls go on until one
    /// does. An error is retried without limit.
    async fn cancel(&self, task: &TaskSpec) -> Result<Option<Snapshot>, DriverError>;

    /// Passes an answer to the job.
    async fn answer(&self, _task: &TaskSpec, _answer: &Answer) -> Result<(), DriverError> {
        Err(DriverError::refused("this kind of job takes no input"))
    }

    /// Makes the `call` that was [recorded](crate::Intent::call) with a task, in place of a worker
    /// that did not get to it or whose reply was lost. A submit is tried for 23 hours, or until
    /// the fifth or a later try is refused.
    async fn resume(&self, _task: &TaskSpec, _call: Json) -> Result<Submission, DriverError> {
        Err(DriverError::refused("this kind of job cannot be resumed"))
    }

    /// How the job ended, given the `reply` that was [withheld](DriverError::withheld). An error is
    /// retried without limit, and the reply is kept meanwhile.
    async fn judge(&self, _task: &TaskSpec, _reply: Object) -> Result<Snapshot, DriverError> {
        Err(DriverError::refused("this kind of job withholds nothing"))
    }

    /// This worker is done with a pinned task, and can let go of what it held for it.
    fn release(&self, _id: &str) {}

    /// Knows the secrets that must not be stored with the task's errors.
    async fn redactor(&self, _task: &TaskSpec) -> Redactor {
        Redactor::default()
    }
}

/// A driver got no usable reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DriverError {
    message: String,
    pub(crate) is_refusal: bool,
    pub(crate) withheld: Option<Object>,
}

impl DriverError {
    /// The server could not be asked, or did not answer.
    pub fn unreachable(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            is_refusal: false,
            withheld: None,
        }
    }

    /// The server answered with an error.
    pub fn refused(message: impl Into<String>) -> Self {
        Self {
            is_refusal: true,
            ..Self::unreachable(message)
        }
    }

    /// The job has ended, but its `reply` may not be shown until [`TaskDriver::judge`] has seen it.
    /// It is first stored, encrypted, since a server may tell it only once.
    pub fn withheld(reply: Object) -> Self {
        Self {
            withheld: Some(reply),
            ..Self::unreachable("the result is yet to be judged")
        }
    }

    pub(crate) fn without_refusal(mut self) -> Self {
        self.is_refusal = false;
        self
    }
}

/// Carries the built-in drivers' requests to a task's server, in its owner's name.
#[async_trait]
pub trait TaskTransport: Send + Sync {
    /// Makes one request, on the connection that the task is pinned to if it has one.
    async fn request(&self, task: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError>;

    /// See [`TaskDriver::resume`].
    async fn resume(&self, _task: &TaskSpec, _call: Json) -> Result<Submission, DriverError> {
        Err(DriverError::refused("this transport resumes no call"))
    }

    /// The outcome that may be shown in place of the `reply` that this transport
    /// [withheld](DriverError::withheld). The driver may have added members to that.
    async fn judge(&self, _task: &TaskSpec, _reply: Object) -> Result<Outcome, DriverError> {
        Err(DriverError::refused("this transport withholds nothing"))
    }

    /// See [`TaskDriver::release`].
    fn release(&self, _id: &str) {}

    /// See [`TaskDriver::redactor`].
    async fn redactor(&self, _task: &TaskSpec) -> Redactor {
        Redactor::default()
    }
}

/// A request about a task.
#[non_exhaustive]
pub struct TaskCall {
    /// The request.
    pub request: Request,
    /// The capabilities that the client declared at the submit, where the server needs them again.
    pub capabilities: Option<Object>,
    /// Takes the server's questions. Such a call may last as long as the job does.
    pub live: Option<Arc<LiveCall>>,
    /// Whether the result of a tool call is the job's last, and so may be
    /// [withheld](DriverError::withheld).
    pub is_final: fn(&TaskSpec, &Object) -> bool,
}

impl TaskCall {
    fn new(method: &str, params: Object) -> Self {
        Self {
            request: Request::new(method, params),
            capabilities: None,
            live: None,
            is_final: |_, _| false,
        }
    }
}
