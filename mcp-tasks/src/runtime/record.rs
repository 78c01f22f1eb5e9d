//! A submit that is stored before it is sent, so that no crash leaves a job without a task.

use std::fmt::Display;

use mcp_transport::wire::Json;
use tokio::time::sleep;

use super::resume::unknown_outcome;
use super::step::{WRITE_RETRY, without_secrets};
use super::submit::{Job, Waiter};
use super::{MAX_RACES, TaskRuntime, too_many_races};
use crate::machine::Phase;
use crate::{
    CallStep, Filter, Idempotency, NoJob, Snapshot, StoreError, Submission, SubmitError, Task,
    TaskError, TaskSpec, Transition,
};

/// Only the writes that were under way when a store failed can have landed, and those fail first.
pub(super) const MAX_CLEANUPS: usize = 256;
const ANSWERED_PLAINLY: &str = "The call has run, and made no job. Its result went to its first caller, and \
                                is not kept.";

/// A job that is about to be submitted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Intent {
    /// Its task, with the driver's name and without the job's id.
    pub spec: TaskSpec,
    /// What [`TaskDriver::resume`](crate::TaskDriver::resume) needs to make the call in another
    /// process. Give it only if that is safe. It is stored encrypted, until the job has started.
    pub call: Option<Json>,
}

impl Intent {
    /// A submit that is never sent again.
    pub fn new(spec: TaskSpec) -> Self {
        Self { spec, call: None }
    }
}

/// What is to become of a task whose submit is over.
enum End {
    Step(CallStep),
    /// No job was started. The task is deleted, or ends as this if someone has its id.
    Withdrawn(Snapshot),
}

impl End {
    fn not_started(reason: impl Display) -> Self {
        Self::Withdrawn(Snapshot::failed(&format!(
            "The job was not started: {reason}"
        )))
    }
}

impl TaskRuntime {
    /// Stores a task, then runs `start`, which submits its job, and stores what came of that.
    ///
    /// | If | The task |
    /// |---|---|
    /// | One has the same [idempotency key](TaskSpec::idempotency) | Is that one, and `start` is not run |
    /// | No job was started | Is deleted, or fails if a repeat has been given its id |
    /// | The reply is lost, or this process dies | Is [resumed](Intent::call), or fails with its outcome unknown |
    /// | The store fails after the reply | Is returned, and written once the store is back |
    /// | The future is dropped | Is cancelled, unless it has an idempotency key |
    pub async fn record<E: Display + Send + 'static>(
        &self,
        intent: Intent,
        start: impl Future<Output = Result<Submission, NoJob<E>>> + Send + 'static,
    ) -> Result<Task, SubmitError<NoJob<E>>> {
        self.outliving(|runtime, mut waiter| async move {
            let id = intent.spec.id.clone();
            let _submitting = runtime.note_submitting(&id);
            let job = runtime.see_through(intent, start, &mut waiter).await?;
            Some((waiter, job))
        })
        .await
    }

    /// The task that an earlier call with the same key made, even if its submit is still on its way.
    pub async fn repeated<E>(&self, key: &Idempotency) -> Result<Option<Task>, SubmitError<E>> {
        let found = self.0.store.find(&Filter::made_under(key), 1).await;
        let Some(task) = found.map_err(SubmitError::NotRecorded)?.pop() else {
            return Ok(None);
        };
        if task.spec.idempotency.as_ref() != Some(key) {
            return Err(SubmitError::KeyReused);
        }
        if task.state.phase != Phase::Submitting || task.state.is_promised {
            return Ok(Some(task));
        }
        match self
            .amend(&task.spec.id, Transition::Call(CallStep::Promised))
            .await
        {
            Err(TaskError::NotFound) => Ok(None),
            Err(TaskError::Store(error)) => Err(SubmitError::NotRecorded(error)),
            promised => Ok(Some(promised.unwrap_or(task))),
        }
    }

    /// Gives the spec of the task that it made, if that goes on.
    async fn see_through<E: Display>(
        &self,
        intent: Intent,
        start: impl Future<Output = Result<Submission, NoJob<E>>>,
        waiter: &mut Waiter<NoJob<E>>,
    ) -> Option<TaskSpec> {
        let (has_key, is_resumable) = (intent.spec.idempotency.is_some(), intent.call.is_some());
        let id = intent.spec.id.clone();
        let task = match self.insert_intent(intent).await {
            Ok(task) if task.spec.id == id => task,
            // The write may have landed. A client with a key will ask again, and finds it resumed.
            Err(error @ SubmitError::NotRecorded(_)) if !(has_key && is_resumable) => {
                let end = End::not_started(&error);
                waiter.tell(Err(error));
                let _cleanup = self.0.cleanups.try_acquire().ok()?;
                self.conclude_when_possible(&id, &end, false).await;
                return None;
            }
            outcome => {
                waiter.tell(outcome);
                return None;
            }
        };
        let (end, error) = if waiter.has_left() && !has_key {
            (End::not_started("its caller left"), None)
        } else {
            self.end_of(&task.spec, start.await, is_resumable).await
        };
        let concluded = match self.conclude(Some(task.clone()), &id, &end, false).await {
            Err(TaskError::Store(_)) => {
                let is_promised = error.is_none();
                waiter.tell(error.map_or(Ok(task.clone()), Err));
                self.conclude_when_possible(&id, &end, is_promised).await
            }
            concluded => {
                let concluded = concluded.ok().flatten();
                let told = concluded.clone().ok_or(SubmitError::AlreadyTracked);
                waiter.tell(error.map_or(told, Err));
                concluded
            }
        };
        let going_on = concluded.filter(|task| !task.state.status().is_terminal());
        match &going_on {
            Some(task) if task.state.phase != Phase::Submitting => self.note_pinned(&task.spec),
            _ => self.release_unpinned(&task.spec),
        }
        going_on.map(|task| task.spec)
    }

    /// The new task, or the one that has its key.
    async fn insert_intent<E>(
        &self,
        Intent { spec, call }: Intent,
    ) -> Result<Task, SubmitError<E>> {
        // Or another worker could take this one for dead, and the submit for lost.
        (self.announce_if_needed().await).map_err(SubmitError::NotRecorded)?;
        let first = spec.change_before_submit(call, &self.0.setup.load().rules);
        for _ in 0..MAX_RACES {
            let stored = self
                .0
                .store
                .insert(&spec, Some(&self.0.worker), &first)
                .await;
            if let Some(task) = stored.map_err(SubmitError::NotRecorded)? {
                return Ok(task);
            }
            let key = spec
                .idempotency
                .as_ref()
                .ok_or(SubmitError::AlreadyTracked)?;
            if let Some(task) = self.repeated(key).await? {
                return Ok(task);
            }
        }
        let error = StoreError::new("another task has the key, and cannot be read");
        Err(SubmitError::NotRecorded(error))
    }

    /// What is to be stored, and the error that the caller gets in place of the task.
    async fn end_of<E: Display>(
        &self,
        recorded: &TaskSpec,
        started: Result<Submission, NoJob<E>>,
        is_resumable: bool,
    ) -> (End, Option<SubmitError<NoJob<E>>>) {
        let no_job = match started {
            Ok(submission) => return self.end_of_job(submission).await,
            Err(no_job) => no_job,
        };
        let reason = self.redacted(recorded, &no_job.to_string()).await;
        // What a server answered is not stored, since it may yet be withheld from its caller.
        let end = match &no_job {
            NoJob::Unanswered(_) if is_resumable => {
                return (End::Step(CallStep::Unanswered(reason)), None);
            }
            NoJob::Unanswered(_) | NoJob::Invalid(_) => End::Step(unknown_outcome(&reason)),
            _ if no_job.has_run() => End::Withdrawn(Snapshot::unknown(ANSWERED_PLAINLY)),
            NoJob::Failed(_) | NoJob::Answered(_) => {
                End::not_started("its first caller was told why")
            }
        };
        (end, Some(SubmitError::NotStarted(no_job)))
    }

    async fn end_of_job<E>(
        &self,
        Submission { spec, job }: Submission,
    ) -> (End, Option<SubmitError<E>>) {
        let cause = match (job, self.driver(&spec.driver)) {
            (Job::Queued, _) => return (End::Step(CallStep::Queued), None),
            (Job::Started(snapshot), Some(driver)) => {
                let snapshot = without_secrets(&**driver, &spec, *snapshot).await;
                return (End::Step(CallStep::Accepted(spec.into(), snapshot)), None);
            }
            (Job::Started(_), None) => format!("no driver is named {:?}", spec.driver),
            (Job::Unusable(cause), _) => cause,
        };
        let was_cancelled = self.call_off(&spec).await;
        let end = if was_cancelled {
            End::not_started(&cause)
        } else {
            End::Step(unknown_outcome(&cause))
        };
        (
            end,
            Some(SubmitError::Untracked {
                cause,
                was_cancelled,
            }),
        )
    }

    /// Tries for as long as the worker runs: only this process knows what the server said.
    async fn conclude_when_possible(&self, id: &str, end: &End, is_promised: bool) -> Option<Task> {
        loop {
            self.0
                .stopped
                .run_until_cancelled(sleep(WRITE_RETRY))
                .await?;
            match self.conclude(None, id, end, is_promised).await {
                Err(TaskError::Store(_)) => {}
                concluded => return concluded.ok().flatten(),
            }
        }
    }

    /// Stores `end`, and gives the task as it then stands, unless that is deleted. It is not deleted
    /// if its id `is_promised` to someone.
    async fn conclude(
        &self,
        mut known: Option<Task>,
        id: &str,
        end: &End,
        is_promised: bool,
    ) -> Result<Option<Task>, TaskError> {
        let already_tracked = End::not_started(SubmitError::<StoreError>::AlreadyTracked);
        let mut end = end;
        for _ in 0..MAX_RACES {
            let task = match known.take() {
                Some(task) => task,
                None => self.get(id).await?,
            };
            let job = match end {
                End::Step(CallStep::Accepted(job, _)) => Some(job),
                _ => None,
            };
            // A worker that took this one for dead has settled it, or an admin has.
            if task.state.phase != Phase::Submitting {
                if let Some(job) = job.filter(|job| job.remote_id != task.spec.remote_id) {
                    self.call_off(job).await;
                }
                return Ok(Some(task));
            }
            let step = match end {
                End::Step(step) => step.clone(),
                End::Withdrawn(snapshot) if is_promised || task.state.is_promised => {
                    CallStep::Ended(snapshot.clone())
                }
                End::Withdrawn(_) if self.0.store.remove(id, task.revision).await? => {
                    return Ok(None);
                }
                End::Withdrawn(_) => continue,
            };
            if let Some(task) = self.try_amend(task, Transition::Call(step)).await? {
                return Ok(Some(task));
            }
            if let Some(job) = job
                && self.is_tracked_by_another(job).await?
            {
                end = &already_tracked;
            }
        }
        Err(too_many_races())
    }
}
