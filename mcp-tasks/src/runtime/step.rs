//! One claimed task: one exchange with its server, then one write under the lease.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::TaskRuntime;
use super::lanes::Turn;
use super::resume::failed_submit;
use super::worker::{Lease, TICK};
use crate::machine::Phase;
use crate::{
    CallStep, Change, DriverError, Guard, Next, Snapshot, Task, TaskDriver, TaskSpec, Transition,
};

pub(super) const WRITE_RETRY: Duration = Duration::from_millis(500);

impl TaskRuntime {
    pub(super) async fn step(
        self,
        task: Task,
        lease: Lease,
        mut turn: Turn,
        stopping: CancellationToken,
    ) {
        let mut room = None;
        let exchange = async {
            room = self.room_to_judge(&task).await;
            self.exchange(&task).await
        };
        let exchange = turn.take(timeout_at(lease.call_until, exchange));
        let Some(exchanged) = stopping.run_until_cancelled(exchange).await else {
            return;
        };
        let late = |_| DriverError::unreachable("no reply came within `tasks.lease_seconds`");
        let transition = match exchanged.map_err(late).and_then(|exchanged| exchanged) {
            Ok(transition) => transition,
            Err(error) => self.failure(&task, error).await,
        };
        let leaves_here = matches!(
            transition,
            Transition::Call(CallStep::HandedOver(_) | CallStep::Withheld(_))
        );
        let Ok(change) = task.after(transition, &lease.setup.rules) else {
            return;
        };
        if !self.write(&task.spec.id, &lease, &change).await {
            if let Some(job) = &change.spec {
                self.call_off_if_withdrawn(job).await;
            }
            return;
        }
        drop((turn, room));
        if change.state.is_degraded() && !task.state.is_degraded() {
            let (server, error) = (&task.spec.server, &change.state.last_poll_error);
            tracing::warn!(task = task.spec.id, server, error, "tracking is degraded");
        }
        if leaves_here || matches!(change.next, Next::Expire(_)) {
            self.release(&task.spec.id);
        }
        self.note_written(&task.spec.id, &change);
        if let Next::Due(wait) = change.next
            && !wait.is_zero()
            && wait <= 2 * TICK
        {
            let due = self.due(change.state.is_urgent());
            drop((task, change));
            stopping.run_until_cancelled(sleep(wait)).await;
            due.notify_one();
        }
    }

    async fn exchange(&self, task: &Task) -> Result<Transition, DriverError> {
        let (spec, state) = (&task.spec, &task.state);
        let unknown = || DriverError::unreachable(format!("no driver is named {:?}", spec.driver));
        let driver = &**self.driver(&spec.driver).ok_or_else(unknown)?;
        match state.phase {
            Phase::Submitting => return Box::pin(self.resubmit(driver, task)).await,
            Phase::Judging => return Box::pin(self.judge(driver, task)).await,
            _ => self.note_pinned(spec),
        }
        if state.must_cancel() {
            return Ok(Transition::CancelSent(match driver.cancel(spec).await? {
                Some(snapshot) => Some(without_secrets(driver, spec, snapshot).await),
                None => None,
            }));
        }
        if state.phase == Phase::Queued {
            return Box::pin(self.follow_queued(driver, task)).await;
        }
        let answer = state.unsent_answer();
        // An answer that may have arrived already must not be taken for that of the next question.
        if answer.is_none() || task.claims > 1 || state.is_answer_in_doubt() {
            let polled = driver.poll(spec, &self.nudge(&spec.id)).await;
            // It says nothing against the answer.
            let snapshot = polled.map_err(DriverError::without_refusal)?;
            if !state.is_answer_wanted(&snapshot) {
                let snapshot = without_secrets(driver, spec, snapshot).await;
                return Ok(Transition::Polled(snapshot));
            }
        }
        if let Some(answer) = &answer {
            driver.answer(spec, answer).await?;
        }
        Ok(Transition::AnswerSent)
    }

    async fn failure(&self, task: &Task, error: DriverError) -> Transition {
        if let Some(reply) = error.withheld {
            return Transition::Call(CallStep::Withheld(reply.into()));
        }
        let text = self.redacted(&task.spec, &error.to_string()).await;
        match task.state.unsent_answer() {
            _ if task.state.phase == Phase::Submitting => {
                Transition::Call(failed_submit(task, text, error.is_refusal))
            }
            _ if task.state.must_cancel() => Transition::CancelFailed(text),
            Some(_) if error.is_refusal => Transition::AnswerRefused(text),
            Some(_) => Transition::AnswerFailed(text),
            None => Transition::PollFailed(text),
        }
    }

    pub(super) async fn redacted(&self, spec: &TaskSpec, text: &str) -> String {
        let redactor = match self.driver(&spec.driver) {
            Some(driver) => driver.redactor(spec).await,
            None => Default::default(),
        };
        redactor.redact(text).into_owned()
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
