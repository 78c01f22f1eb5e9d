//! Durable tasks: the `gateway.tasks` block, and the tools that a server binds to them.

use std::time::Duration;

use crate::Secret;

/// The `gateway.tasks` block. A duration's key is its name here plus `_seconds`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tasks {
    /// Whether tasks are accepted and a worker runs.
    pub enabled: bool,
    /// The time between polls, where the server gives no hint, and the first retry's delay.
    pub poll_interval: Duration,
    /// The least time between polls of a task that waits for input.
    pub input_required_poll_interval: Duration,
    /// The longest delay before a retry.
    pub max_poll_backoff: Duration,
    /// How long a worker that has died keeps its tasks.
    pub lease: Duration,
    /// The most remote calls that a worker starts at once.
    pub max_concurrent_polls: usize,
    /// How many failed polls in a row make a task's tracking degraded.
    pub tracking_degraded_after_errors: u32,
    /// A view shows a preview in place of a result that is larger.
    pub max_result_bytes: usize,
    /// The length of that preview.
    pub result_preview_max_chars: usize,
    /// Deletes a task this long after it has finished.
    pub expire_after: Duration,
    /// How long a gateway that is stopping waits for its background jobs.
    pub drain: Duration,
    /// Where events are posted.
    pub webhook: Option<Webhook>,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            enabled: true,
            poll_interval: Duration::from_secs(5),
            input_required_poll_interval: Duration::from_secs(60),
            max_poll_backoff: Duration::from_secs(300),
            lease: Duration::from_secs(120),
            max_concurrent_polls: 8,
            tracking_degraded_after_errors: 3,
            max_result_bytes: 65_536,
            result_preview_max_chars: 2000,
            expire_after: Duration::from_secs(7 * 86_400),
            drain: Duration::from_secs(300),
            webhook: None,
        }
    }
}

/// A receiver of Standard Webhooks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Webhook {
    /// Its URL, which may carry a token.
    pub url: Secret,
    /// The signing key: `whsec_` and then base64.
    pub secret: Secret,
    /// How many failed tries give an event up. With `None`, only time does.
    pub max_attempts: Option<u32>,
}

impl Webhook {
    /// A receiver at `url` that knows `secret`.
    pub fn new(url: impl Into<Secret>, secret: impl Into<Secret>) -> Self {
        Self {
            url: url.into(),
            secret: secret.into(),
            max_attempts: None,
        }
    }
}

/// A server's ordinary tools that together run one kind of job, by the server's own names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskToolset {
    /// What its tasks are called.
    pub name: String,
    /// Starts a job.
    pub submit_tool: String,
    /// Reports on a job.
    pub status_tool: String,
    /// Stops a job.
    pub cancel_tool: String,
    /// Answers a job that waits for input.
    pub input_tool: Option<String>,
    /// The argument of the submit tool by which its server knows a repeat, and gives the same job.
    pub idempotency_argument: Option<String>,
}

impl TaskToolset {
    /// A toolset whose jobs cannot be answered.
    pub fn new(name: &str, submit_tool: &str, status_tool: &str, cancel_tool: &str) -> Self {
        Self {
            name: name.into(),
            submit_tool: submit_tool.into(),
            status_tool: status_tool.into(),
            cancel_tool: cancel_tool.into(),
            input_tool: None,
            idempotency_argument: None,
        }
    }

    /// The status, cancel and input tools. The gateway calls them, and hides them from clients.
    pub fn hidden_tools(&self) -> impl Iterator<Item = &str> {
        [self.status_tool.as_str(), &self.cancel_tool]
            .into_iter()
            .chain(self.input_tool.as_deref())
    }
}
