//! One claimed task: one exchange with its server, then one write under the lease.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::TaskRuntime;
use super::lanes::Turn;
use super::worker::{Lease, TICK};
use crate::{Change, DriverError, Guard, Next, Snapshot, Task, TaskDriver, TaskSpec, Transition};

const WRITE_RETRY: Duration = Duration::from_millis(500);

impl TaskRuntime {
    pub(super) async fn step(
        self,
        task: Task,
        lease: Lease,
        mut turn: Turn,
        stopping: CancellationToken,
    ) {
        let exchange = turn.take(timeout_at(lease.call_until, self.exchange(&task)));
        let Some(exchanged) = stopping.run_until_cancelled(exchange).await else {
            return;
        };
        let late = |_| DriverError::unreachable("no reply came within `tasks.lease_seconds`");
        let transition = match exchanged.map_err(late).and_then(|exchanged| exchanged) {
            Ok(transition) => transition,
            Err(error) => self.failure(&task, &error).await,
        };
        let Ok(change) = task.after(transition, &lease.setup.rules) else {
            return;
        };
        if !self.write(&task.spec.id, &lease, &change).await {
            return;
        }
        drop(turn);
        if change.state.is_degraded() && !task.state.is_degraded() {
            let (server, error) = (&task.spec.server, &change.state.last_poll_error);
            tracing::warn!(task = task.spec.id, server, error, "tracking is degraded");
        }
        self.note_written(&task.spec.id, &change);
        match change.next {
            Next::Expire(_) => self.release(&task.spec.id),
            Next::Due(wait) if !wait.is_zero() && wait <= 2 * TICK => {
                drop((task, change));
                stopping.run_until_cancelled(sleep(wait)).await;
                self.0.task_due.notify_one();
            }
            Next::Due(_) => {}
        }
    }

    async fn exchange(&self, task: &Task) -> Result<Transition, DriverError> {
        let (spec, state) = (&task.spec, &task.state);
        let unknown = || DriverError::unreachable(format!("no driver is named {:?}", spec.driver));
        let driver = self.driver(&spec.driver).ok_or_else(unknown)?;
        self.note_pinned(spec, driver);
        if state.must_cancel() {
            return Ok(Transition::CancelSent(match driver.cancel(spec).await? {
                Some(snapshot) => Some(without_secrets(&**driver, spec, snapshot).await),
                None => None,
            }));
        }
        let answer = state.unsent_answer();
        // An answer that may have arrived already must not be taken for that of the next question.
        if answer.is_none() || task.claims > 1 || state.is_answer_in_doubt() {
            let snapshot = match driver.poll(spec, &self.nudge(&spec.id)).await {
                Ok(snapshot) => snapshot,
                // It says nothing against the answer.
                Err(error) => return Err(DriverError::unreachable(error.to_string())),
            };
            if !state.is_answer_wanted(&snapshot) {
                let snapshot = without_secrets(&**driver, spec, snapshot).await;
                return Ok(Transition::Polled(snapshot));
            }
        }
        if let Some(answer) = &answer {
            driver.answer(spec, answer).await?;
        }
        Ok(Transition::AnswerSent)
    }

    async fn failure(&self, task: &Task, error: &DriverError) -> Transition {
        let redactor = match self.driver(&task.spec.driver) {
            Some(driver) => driver.redactor(&task.spec).await,
            None => Default::default(),
        };
        let text = redactor.redact(&error.to_string()).into_owned();
        match task.state.unsent_answer() {
            _ if task.state.must_cancel() => Transition::CancelFailed(text),
            Some(_) if error.is_refusal => Transition::AnswerRefused(text),
            Some(_) => Transition::AnswerFailed(text),
            None => Transition::PollFailed(text),
        }
    }

    /// A server may tell a result only once, so a store that fails is tried while the lease lasts.
    async fn write(&self, id: &str, lease: &Lease, change: &Change) -> bool {
        loop {
            let guard = Guard::Lease(&lease.token);
            match self.0.store.write(id, guard, change).await {
                Ok(was_written) => return was_written,
                Err(error) if Instant::now() + WRITE_RETRY >= lease.until => {
                    tracing::debug!(task = id, "the task waits for another claim: {error}");
                    return false;
                }
                Err(_) => sleep(WRITE_RETRY).await,
            }
        }
    }

    pub(super) fn note_pinned(&self, spec: &TaskSpec, driver: &Arc<dyn TaskDriver>) {
        if spec.is_pinned {
            self.0.pinned.lock().insert(spec.id.clone(), driver.clone());
        }
    }
}

pub(super) async fn without_secrets(
    driver: &dyn TaskDriver,
    spec: &TaskSpec,
    snapshot: Snapshot,
) -> Snapshot {
    if snapshot.has_words() {
        return snapshot.redacted(&driver.redactor(spec).await);
    }
    snapshot
}
