//! Letting background jobs finish before a stop.

use mcp_tasks::{TaskDriver, TaskSpec};
use tokio::time::{Instant, timeout_at};

use super::{Running, Tasks};

impl Tasks {
    /// Takes no more work, and leaves the queued jobs to another gateway or the next. The future waits
    /// for those that run, until `tasks.drain_seconds` from now or a shutdown.
    pub(crate) fn drain(&self) -> impl Future<Output = ()> {
        let limit = self.servers.snapshot().settings().tasks.drain;
        let (deadline, jobs) = (Instant::now() + limit, self.begin_drain());
        if jobs > 0 {
            tracing::info!(
                jobs,
                "stopping: queued jobs are handed over, and running jobs get up to {} s to finish \
                 (`tasks.drain_seconds`); a second signal ends the wait",
                limit.as_secs()
            );
        }
        async move {
            // A last request may have started the worker.
            self.begin_drain();
            let Some(running) = self.running.get() else {
                return;
            };
            let is_awaited = |task: &TaskSpec| self.is_background_job(running, task);
            let drained = timeout_at(deadline, running.runtime.drained(is_awaited));
            if let Some(Err(_)) = self.shutdown.0.run_until_cancelled(drained).await {
                let jobs = running.runtime.held_count(is_awaited);
                tracing::warn!(
                    jobs,
                    "`tasks.drain_seconds` is over, so running jobs are interrupted"
                );
            }
        }
    }

    /// Says how many jobs there are to wait for.
    fn begin_drain(&self) -> usize {
        self.running.get().map_or(0, |running| {
            running.runtime.begin_drain();
            (running.runtime).held_count(|task| self.is_background_job(running, task))
        })
    }

    /// A background tool's call, also where its server runs it as a task in this gateway's session.
    fn is_background_job(&self, running: &Running, task: &TaskSpec) -> bool {
        let snapshot = self.servers.snapshot();
        let server = snapshot.by_upstream_id.get(&task.upstream);
        task.driver == running.background.name()
            || server.is_some_and(|it| it.entry().runs_in_background(&task.tool))
    }
}
