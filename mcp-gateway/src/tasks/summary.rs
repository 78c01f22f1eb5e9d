//! A thread's tasks, for a model's prompt.

use std::sync::Arc;

use mcp_tasks::{Filter, Task};

use super::{Tasks, Viewer};
use crate::Origin;

const MAX_TASKS: usize = 20;
const MAX_NAME_CHARS: usize = 80;

impl Tasks {
    /// A line for each of the thread's newest tasks, the unfinished ones first. It holds nothing
    /// that a job said, and is empty if the store cannot be read.
    pub(crate) async fn summary_lines(self: &Arc<Self>, origin: &Origin) -> Vec<String> {
        // A store that was never needed is not made for this.
        if self.open_store().is_none() {
            return Vec::new();
        }
        let viewer = Viewer::in_thread_of(origin);
        let newest = |filter| self.find(&viewer, filter, MAX_TASKS);
        let both = tokio::try_join!(
            newest(Filter::default().unfinished()),
            newest(Filter::default())
        );
        let (unfinished, mut finished) = both.unwrap_or_default();
        finished.retain(|task| unfinished.iter().all(|other| other.spec.id != task.spec.id));
        let tasks = unfinished.iter().chain(&finished);
        tasks.take(MAX_TASKS).map(line).collect()
    }
}

fn line(task: &Task) -> String {
    let name: String = task.spec.name.chars().take(MAX_NAME_CHARS).collect();
    let remark = match &task.state {
        state if state.is_outcome_unknown() => " (its outcome is unknown)",
        state if state.status().is_terminal() => "",
        state if state.is_cancel_requested() => " (being cancelled)",
        state if state.is_degraded() => " (its server does not answer)",
        _ => "",
    };
    format!(
        "{} {name:?}: {}{remark}",
        task.spec.id,
        task.state.status().as_str()
    )
}
