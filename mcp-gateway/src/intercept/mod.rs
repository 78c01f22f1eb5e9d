//! Code that sees each tool call before and after it runs.

mod hook;
mod list;

use async_trait::async_trait;
use mcp_auth::Caller;
use mcp_transport::wire::{Object, Outcome};

pub(crate) use self::list::Interceptors;

/// Sees tool calls, and may change, answer or deny them. It runs only if `mcpInterceptors` lists the
/// name under which it was given to [`Options::with_interceptor`](crate::Options::with_interceptor).
#[async_trait]
pub trait Interceptor: Send + Sync {
    /// Runs once the caller is known to be granted the tool, in the order of the list.
    async fn before(&self, _call: &mut ToolCall) -> Verdict {
        Verdict::Continue
    }

    /// Runs in reverse order, on each interceptor that let the call continue, and gives the outcome
    /// that the next one out sees. For [`Purpose::TaskResult`] it runs on all, with no `before`.
    async fn after(&self, _call: &ToolCall, outcome: Outcome) -> Outcome {
        outcome
    }

    /// Runs in place of [`Interceptor::after`] for a task's last result. An error says why there is no
    /// verdict just now: the result is then kept, unseen, and shown to all the interceptors again later.
    async fn try_after(&self, call: &ToolCall, outcome: Outcome) -> Result<Outcome, String> {
        Ok(self.after(call, outcome).await)
    }
}

/// A tool call, in the server's own words.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolCall {
    /// Who it is made for.
    pub caller: Caller,
    /// `None` for a tool that the embedder registered.
    pub server: Option<String>,
    /// The server's own name for the tool.
    pub tool: String,
    /// The one field whose changes take effect. It is empty for [`Purpose::TaskResult`], since
    /// arguments are deleted once they are sent.
    pub arguments: Object,
    /// Why it is made.
    pub purpose: Purpose,
    /// The task that it belongs to, unless the purpose is [`Purpose::Call`].
    pub task_id: Option<String>,
}

/// Why a [`ToolCall`] is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// A client made it. If it becomes a task, its outcome is the task's handle.
    Call,
    /// The worker calls a toolset's status, cancel or input tool.
    TaskUpkeep,
    /// A background tool or a server's own task has ended, and its outcome is about to be shown.
    TaskResult,
}

/// What an [`Interceptor`] decides about a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes on, with its arguments as they now are.
    Continue,
    /// It is not made, and this is its result.
    Answer(Object),
    /// It is not made, and the caller gets a tool error with this reason.
    Deny(String),
}

/// What a caller is told of a call that an interceptor denied for `reason`.
pub(crate) fn denial_text(reason: &str) -> String {
    format!("The call was denied: {reason:.2000}")
}
