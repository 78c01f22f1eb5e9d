//! The steps that read a task's payload: a submit whose reply was lost, a call that is still queued,
//! and a result that waits to be judged.

use std::time::{Duration, SystemTime};

use mcp_transport::wire::Json;
use tokio::sync::SemaphorePermit;

use super::TaskRuntime;
use super::step::without_secrets;
use super::submit::Job;
use crate::machine::Phase;
use crate::{
    CallStep, DriverError, Snapshot, Submission, SubmitError, Task, TaskDriver, TaskError,
    TaskSpec, Transition,
};

pub(super) const MAX_JUDGED_BYTES: u32 = 128 << 20;
/// Of the large calls that a worker has taken over from others. The rest wait in the store.
pub(super) const MAX_INHERITED_BYTES: u32 = 128 << 20;
const SMALL_CALL_BYTES: usize = 16 << 10;
/// Servers commonly forget an idempotency key after a day, and a later submit would be a second job.
const RESUBMIT_SPAN: Duration = Duration::from_secs(23 * 3600);
/// A server may refuse a repeat while it is still busy with the first.
const TRIES_BEFORE_A_REFUSAL_COUNTS: u32 = 4;
const NOT_STORED: &str = "The call was not run: the gateway that queued it has stopped, and the call \
                          needs its request's secrets, which are never stored.";

/// The end of a task whose submit may have started a job, of which nothing is known.
pub(super) fn unknown_outcome(cause: &str) -> CallStep {
    let cause = cause.trim_end_matches('.');
    CallStep::Ended(Snapshot::unknown(&format!(
        "The outcome of the submit is unknown, and its job may be running: {cause}."
    )))
}

/// What follows when the submit of `task` was sent again, and failed with `error`.
pub(super) fn failed_submit(task: &Task, error: String, is_refusal: bool) -> CallStep {
    if is_refusal && task.state.poll_errors >= TRIES_BEFORE_A_REFUSAL_COUNTS {
        return unknown_outcome(&error);
    }
    CallStep::Unanswered(error)
}

impl TaskRuntime {
    pub(super) async fn resubmit(
        &self,
        driver: &dyn TaskDriver,
        task: &Task,
    ) -> Result<Transition, DriverError> {
        let now = SystemTime::now().max(task.updated_at);
        let age = now.duration_since(task.created_at).unwrap_or_default();
        let is_on_its_way = self.0.held.borrow().submitting.contains(&task.spec.id);
        Ok(Transition::Call(match task.state.payload_bytes {
            _ if is_on_its_way => CallStep::Awaited,
            None => {
                unknown_outcome("the gateway that sent it stopped before it had stored a reply")
            }
            Some(_) if age >= RESUBMIT_SPAN => unknown_outcome("it is too late to send it again"),
            Some(_) => {
                self.note_pinned(&task.spec);
                let submission = driver.resume(&task.spec, self.payload(task).await?).await?;
                self.step_of_resumed(driver, submission).await?
            }
        }))
    }

    async fn step_of_resumed(
        &self,
        driver: &dyn TaskDriver,
        Submission { spec, job }: Submission,
    ) -> Result<CallStep, DriverError> {
        let is_taken = self.is_tracked_by_another(&spec).await;
        Ok(match job {
            _ if is_taken.map_err(unreachable)? => {
                let error = SubmitError::<DriverError>::AlreadyTracked;
                CallStep::Ended(Snapshot::failed(&error.to_string()))
            }
            Job::Queued => CallStep::Queued,
            Job::Started(snapshot) => {
                let snapshot = without_secrets(driver, &spec, *snapshot).await;
                CallStep::Accepted(spec.into(), snapshot)
            }
            Job::Unusable(problem) => {
                self.call_off(&spec).await;
                unknown_outcome(&problem)
            }
        })
    }

    /// A worker that froze in its submit may have woken with a refusal, and deleted the task.
    pub(super) async fn call_off_if_withdrawn(&self, job: &TaskSpec) {
        if self.get(&job.id).await == Err(TaskError::NotFound) {
            self.call_off(job).await;
        }
    }

    pub(super) async fn follow_queued(
        &self,
        driver: &dyn TaskDriver,
        task: &Task,
    ) -> Result<Transition, DriverError> {
        let (spec, nudge) = (&task.spec, self.nudge(&task.spec.id));
        let is_stored = task.state.payload_bytes.is_some();
        let ended = |snapshot| Ok(Transition::Call(CallStep::Ended(snapshot)));
        let handed_over = |wait| Ok(Transition::Call(CallStep::HandedOver(wait)));
        if is_stored && self.is_draining() {
            return handed_over(Duration::ZERO);
        }
        let mut snapshot = driver.poll(spec, &nudge).await?;
        // The driver does not have the call.
        if snapshot.is_outcome_unknown {
            let setup = self.0.setup.load_full();
            if !is_stored {
                return ended(Snapshot::failed(NOT_STORED));
            } else if setup.is_short_lived {
                return handed_over(setup.rules.settings.poll_interval);
            } else if !self.make_room_to_inherit(task) {
                return Ok(Transition::Polled(Snapshot::working()));
            }
            snapshot = match driver.resume(spec, self.payload(task).await?).await?.job {
                Job::Queued => driver.poll(spec, &nudge).await?,
                Job::Started(snapshot) => *snapshot,
                Job::Unusable(problem) => Snapshot::failed(&problem),
            };
        }
        Ok(Transition::Polled(
            without_secrets(driver, spec, snapshot).await,
        ))
    }

    /// Counts the stored call of `task` until the task is released. False if there is no room.
    fn make_room_to_inherit(&self, task: &Task) -> bool {
        let Some(bytes) = task
            .state
            .payload_bytes
            .filter(|bytes| *bytes > SMALL_CALL_BYTES)
        else {
            return true;
        };
        let bytes = u32::try_from(bytes)
            .unwrap_or(u32::MAX)
            .min(MAX_INHERITED_BYTES);
        let mut has_room = false;
        self.0.held.send_if_modified(|held| {
            held.inherited.remove(&task.spec.id);
            has_room = held.inherited.values().sum::<u32>() + bytes <= MAX_INHERITED_BYTES;
            if has_room && held.pinned.contains_key(&task.spec.id) {
                held.inherited.insert(task.spec.id.clone(), bytes);
            }
            false
        });
        has_room
    }

    /// Waits until there is memory for the result that `task` withholds, if it does.
    pub(super) async fn room_to_judge(&self, task: &Task) -> Option<SemaphorePermit<'_>> {
        let bytes = (task.state.payload_bytes).filter(|_| task.state.phase == Phase::Judging)?;
        let bytes = u32::try_from(bytes)
            .unwrap_or(u32::MAX)
            .min(MAX_JUDGED_BYTES);
        self.0.judging.acquire_many(bytes).await.ok()
    }

    pub(super) async fn judge(
        &self,
        driver: &dyn TaskDriver,
        task: &Task,
    ) -> Result<Transition, DriverError> {
        let reply = self.payload(task).await?.object().map_err(unreachable)?;
        let snapshot = driver.judge(&task.spec, reply).await?;
        Ok(Transition::Polled(
            without_secrets(driver, &task.spec, snapshot).await,
        ))
    }

    async fn payload(&self, task: &Task) -> Result<Json, DriverError> {
        let payload = self
            .0
            .store
            .payload(&task.spec.id)
            .await
            .map_err(unreachable)?;
        payload.ok_or_else(|| unreachable("what was stored with the task is gone"))
    }
}

fn unreachable(problem: impl ToString) -> DriverError {
    DriverError::unreachable(problem.to_string())
}
