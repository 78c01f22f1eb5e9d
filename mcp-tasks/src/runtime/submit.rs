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
    spec: TaskSpec,
    snapshot: Result<Snapshot, String>,
}

impl Submission {
    /// The job that `spec` refers to, which now stands as `snapshot`.
    pub fn new(spec: TaskSpec, snapshot: Snapshot) -> Self {
        let id = &spec.remote_id;
        if id.chars().count() <= MAX_REMOTE_ID_CHARS && !id.contains('\0') {
            let snapshot = Ok(snapshot);
            return Self { spec, snapshot };
        }
        let problem =
            format!("the job's id is over {MAX_REMOTE_ID_CHARS} characters, or has a NUL");
        Self::invalid(spec, InvalidSnapshot(problem))
    }

    /// A job that cannot be tracked, but can still be cancelled.
    pub(crate) fn invalid(spec: TaskSpec, problem: InvalidSnapshot) -> Self {
        let snapshot = Err(format!("the server broke the task contract: {problem}"));
        Self { spec, snapshot }
    }

    /// Has the job cancelled in place of being stored, for this `reason`.
    pub fn refused(mut self, reason: &str) -> Self {
        self.snapshot = Err(reason.into());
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

impl TaskRuntime {
    /// Runs `start`, which submits a job, and returns once the task is stored.
    ///
    /// Dropping the future does not drop `start`, since only its end reveals the job. That job is
    /// then cancelled, as is one that cannot be stored, unless another task tracks it.
    pub async fn submit<E: Send + 'static>(
        &self,
        start: impl Future<Output = Result<Submission, E>> + Send + 'static,
    ) -> Result<Task, SubmitError<E>> {
        let (reply, replied) = oneshot::channel();
        let (receipt, received) = oneshot::channel();
        let runtime = self.clone();
        self.0.unfinished.spawn(async move {
            let stored = match start.await {
                Ok(submission) => runtime.store_or_cancel(submission).await,
                Err(error) => Err(SubmitError::NotStarted(error)),
            };
            let spec = stored.as_ref().ok().map(|task| task.spec.clone());
            let _ = reply.send(stored);
            // Stored first, so that this cancel is retried like any other.
            if let Some(spec) = spec
                && received.await.is_err()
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
        let Submission { spec, snapshot } = submission;
        let stored = match snapshot {
            Ok(snapshot) => self
                .insert(&spec, snapshot)
                .await
                .map_err(|e| e.to_string()),
            Err(problem) => Err(problem),
        };
        let error = match stored {
            Ok(Some(task)) => return Ok(task),
            Ok(None) => SubmitError::AlreadyTracked,
            Err(cause) => SubmitError::Untracked {
                was_cancelled: self.call_off(&spec).await,
                cause,
            },
        };
        self.driver(&spec.driver)
            .inspect(|driver| driver.release(&spec.id));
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
            self.note_pinned(spec, driver);
            self.note_written(&spec.id, &first);
        }
        Ok(stored)
    }

    /// One try, since there is nowhere to remember another.
    async fn call_off(&self, spec: &TaskSpec) -> bool {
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
