//! Storing a job that a server has accepted, or else calling it off.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::TaskRuntime;
use crate::{Filter, Handle, InvalidSnapshot, Snapshot, StoreError, Task, TaskSpec, Transition};

const MAX_REMOTE_ID_CHARS: usize = 255;
const COMPENSATION_LIMIT: Duration = Duration::from_secs(10);

/// A job that a server has accepted.
#[derive(Debug)]
pub struct Submission {
    pub(super) spec: TaskSpec,
    pub(super) job: Job,
}

#[derive(Debug)]
pub(super) enum Job {
    Started(Box<Snapshot>),
    /// It is a call that its driver holds, and has yet to send.
    Queued,
    /// It cannot be tracked for this reason, but can still be cancelled.
    Unusable(String),
}

impl Submission {
    /// The job that `spec` refers to, which now stands as `snapshot`.
    pub fn new(spec: TaskSpec, snapshot: Snapshot) -> Self {
        let id = &spec.remote_id;
        if id.chars().count() <= MAX_REMOTE_ID_CHARS && !id.contains('\0') {
            let job = Job::Started(snapshot.into());
            return Self { spec, job };
        }
        let problem =
            format!("the job's id is over {MAX_REMOTE_ID_CHARS} characters, or has a NUL");
        Self::invalid(spec, InvalidSnapshot(problem))
    }

    pub(crate) fn queued(spec: TaskSpec) -> Self {
        let job = Job::Queued;
        Self { spec, job }
    }

    /// A job that cannot be tracked, but can still be cancelled.
    pub(crate) fn invalid(spec: TaskSpec, problem: InvalidSnapshot) -> Self {
        let job = Job::Unusable(format!("the server broke the task contract: {problem}"));
        Self { spec, job }
    }

    /// Has the job cancelled in place of being stored, for this `reason`.
    pub fn refused(mut self, reason: &str) -> Self {
        self.job = Job::Unusable(reason.into());
        self
    }
}

/// Why a submit gave no task.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SubmitError<E> {
    /// No job was started: the submit's own error.
    #[error(transparent)]
    NotStarted(E),
    /// The server gave the id of a job that is tracked already, and which was left alone.
    #[error("the server returned a job that another task already tracks")]
    AlreadyTracked,
    /// The submit could not be stored, and so was not sent.
    #[error(transparent)]
    NotRecorded(StoreError),
    /// An earlier call had the same idempotency key, and was another call.
    #[error("the idempotency key was used for a call with another tool or other arguments")]
    KeyReused,
    /// The job was not stored.
    #[error("{cause}; {}", if *.was_cancelled { "the job was cancelled" } else { "the job may still be running" })]
    #[non_exhaustive]
    Untracked {
        /// Why not.
        cause: String,
        /// Whether its server reported the job as cancelled.
        was_cancelled: bool,
    },
}

/// The caller of a submit, who may have left.
pub(super) struct Waiter<E> {
    reply: Option<oneshot::Sender<Result<Task, SubmitError<E>>>>,
    /// Closed without a value if the caller left before it heard.
    received: oneshot::Receiver<()>,
}

impl<E> Waiter<E> {
    pub(super) fn tell(&mut self, outcome: Result<Task, SubmitError<E>>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(outcome);
        }
    }

    pub(super) fn has_left(&self) -> bool {
        self.reply.as_ref().is_some_and(oneshot::Sender::is_closed)
    }
}

impl TaskRuntime {
    /// Runs `start`, which submits a job, and returns once the task is stored. A crash in between
    /// leaves the job untracked, which [`TaskRuntime::record`] prevents.
    ///
    /// Dropping the future does not drop `start`, since only its end reveals the job. That job is
    /// then cancelled, as is one that cannot be stored, unless another task tracks it.
    pub async fn submit<E: Send + 'static>(
        &self,
        start: impl Future<Output = Result<Submission, E>> + Send + 'static,
    ) -> Result<Task, SubmitError<E>> {
        self.outliving(|runtime, mut waiter| async move {
            let stored = match start.await {
                Ok(submission) => runtime.store_or_cancel(submission).await,
                Err(error) => Err(SubmitError::NotStarted(error)),
            };
            let spec = stored.as_ref().ok().map(|task| task.spec.clone());
            waiter.tell(stored);
            Some((waiter, spec?))
        })
        .await
    }

    /// Runs `work` to its end even if the future is dropped. It gives the task that it made, which is
    /// cancelled if nobody heard of it and nobody can ask again.
    pub(super) async fn outliving<E: Send + 'static, Work>(
        &self,
        work: impl FnOnce(Self, Waiter<E>) -> Work,
    ) -> Result<Task, SubmitError<E>>
    where
        Work: Future<Output = Option<(Waiter<E>, TaskSpec)>> + Send + 'static,
    {
        let ((reply, replied), (receipt, received)) = (oneshot::channel(), oneshot::channel());
        let (runtime, reply) = (self.clone(), Some(reply));
        let work = work(self.clone(), Waiter { reply, received });
        self.0.unfinished.spawn(async move {
            // Stored first, so that this cancel is retried like any other.
            if let Some((waiter, spec)) = work.await
                && spec.idempotency.is_none()
                && waiter.received.await.is_err()
                && runtime.trackers(&spec).await.unwrap_or(1) <= 1
                && let Err(error) = runtime.amend(&spec.id, Transition::CancelRequested).await
            {
                tracing::warn!(task = spec.id, "its caller left, yet it goes on: {error}");
            }
        });
        let stored = replied.await.unwrap_or_else(|_| {
            Err(SubmitError::Untracked {
                cause: "the submit was interrupted".into(),
                was_cancelled: false,
            })
        });
        let _ = receipt.send(());
        stored
    }

    async fn store_or_cancel<E>(&self, submission: Submission) -> Result<Task, SubmitError<E>> {
        let Submission { spec, job } = submission;
        let stored = match job {
            Job::Started(snapshot) => self
                .insert(&spec, *snapshot)
                .await
                .map_err(|e| e.to_string()),
            Job::Queued => Err("a queued call must be recorded before it is submitted".into()),
            Job::Unusable(problem) => Err(problem),
        };
        let error = match stored {
            Ok(Some(task)) => return Ok(task),
            Ok(None) => SubmitError::AlreadyTracked,
            Err(cause) => SubmitError::Untracked {
                was_cancelled: self.call_off(&spec).await,
                cause,
            },
        };
        self.release_unpinned(&spec);
        Err(error)
    }

    async fn insert(
        &self,
        spec: &TaskSpec,
        snapshot: Snapshot,
    ) -> Result<Option<Task>, StoreError> {
        let unknown = || StoreError::new(format!("no driver is named {:?}", spec.driver));
        let driver = self.driver(&spec.driver).ok_or_else(unknown)?;
        // Or another worker could take this one for dead, and the task for an orphan.
        self.announce_if_needed().await?;
        let snapshot = super::step::without_secrets(&**driver, spec, snapshot).await;
        let first = spec.first_change(snapshot, &self.0.setup.load().rules);
        let home = spec.is_pinned.then_some(self.0.worker.as_str());
        let stored = self.0.store.insert(spec, home, &first).await?;
        if stored.is_some() {
            self.note_pinned(spec);
            self.note_written(&spec.id, &first);
        }
        Ok(stored)
    }

    /// One try, since there is nowhere to remember another.
    pub(super) async fn call_off(&self, spec: &TaskSpec) -> bool {
        let driver = self.driver(&spec.driver);
        // A store that is down cannot say, and then an orphan is the likelier harm.
        let found = self
            .0
            .store
            .find(&handle_of(spec), 2)
            .await
            .unwrap_or_default();
        let Some(driver) = driver.filter(|_| found.iter().all(|task| task.spec.id == spec.id))
        else {
            return false;
        };
        let outcome = timeout(COMPENSATION_LIMIT, driver.cancel(spec)).await;
        // A bare acknowledgement is also what a server that cannot cancel gives.
        let was_cancelled =
            matches!(outcome, Ok(Ok(Some(job))) if job.status() == crate::Status::Cancelled);
        if !was_cancelled {
            let job = format!("{:.255}", spec.remote_id);
            tracing::warn!(
                server = spec.server,
                job,
                "a job is not stored, and may still be running"
            );
        }
        was_cancelled
    }

    /// Whether another unfinished task of the same user has the job of `spec`.
    pub(super) async fn is_tracked_by_another(&self, spec: &TaskSpec) -> Result<bool, StoreError> {
        let mut rivals = handle_of(spec);
        rivals.user = Some(spec.user.clone());
        let found = self.0.store.find(&rivals, 2).await?;
        Ok(found.iter().any(|task| task.spec.id != spec.id))
    }

    async fn trackers(&self, spec: &TaskSpec) -> Result<u64, StoreError> {
        self.0.store.count(&handle_of(spec)).await
    }
}

/// The unfinished tasks, of any user, that track the job of `spec`.
fn handle_of(spec: &TaskSpec) -> Filter {
    Filter {
        handle: Some(Handle::of(spec)),
        is_unfinished: true,
        ..Filter::default()
    }
}
