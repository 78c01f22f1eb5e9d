//! The running whole: what callers do with tasks, and the worker that sees them through.

mod held;
mod lanes;
mod news;
mod outbox;
mod presence;
mod receiver;
mod record;
mod resume;
mod step;
mod submit;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_config::Tasks;
use mcp_transport::wire::{Json, Object};
use tokio::sync::{Notify, Semaphore, broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use news::Nudge;
pub use record::Intent;
pub use submit::{Submission, SubmitError};

use crate::text::nonce;
use crate::view::{self, Detail, ResultView};
use crate::{
    Answer, Filter, Guard, Notifier, Refusal, Rules, StoreError, Task, TaskDriver, TaskStore,
    Transition,
};

/// A caller's write loses only to another write of the same task, which is rare twice in a row.
const MAX_RACES: usize = 16;
const CHANGES_KEPT: usize = 1024;

/// Tasks in one store. Clones share it. Nothing is polled until [`TaskRuntime::work`] runs.
#[derive(Clone)]
pub struct TaskRuntime(Arc<Shared>);

struct Shared {
    store: Arc<dyn TaskStore>,
    drivers: Vec<Arc<dyn TaskDriver>>,
    setup: ArcSwap<Setup>,
    /// This worker's id, and the count that makes each of its claims' tokens unique.
    worker: String,
    claims: AtomicU64,
    /// The setup that the store was last told of.
    announced: tokio::sync::Mutex<Option<Arc<Setup>>>,
    held: watch::Sender<held::Held>,
    is_draining: AtomicBool,
    /// Cancelled once the worker has stopped, which ends what waits for the store.
    stopped: CancellationToken,
    /// Bounds the bytes of withheld results that are in memory to be judged.
    judging: Semaphore,
    /// Bounds the submits that look for a record whose write may have landed.
    cleanups: Semaphore,
    /// What a stop gives a moment to finish: submissions, and the writes that end steps.
    unfinished: TaskTracker,
    task_due: Notify,
    urgent_task_due: Notify,
    event_due: Notify,
    reconfigured: Notify,
    changes: broadcast::Sender<Arc<str>>,
}

/// How a [`TaskRuntime`] runs, and for which servers.
#[derive(Clone, Default)]
pub struct Setup {
    rules: Rules,
    notifier: Option<Arc<dyn Notifier>>,
    upstreams: Vec<String>,
    is_short_lived: bool,
}

impl Setup {
    /// A setup that serves no upstream and raises no events.
    pub fn new(settings: Tasks) -> Self {
        let mut setup = Self::default();
        setup.rules.settings = settings;
        setup
    }

    /// Has the worker claim the tasks of these `upstreams`, and no others.
    pub fn serving(mut self, upstreams: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.upstreams = upstreams.into_iter().map(Into::into).collect();
        self
    }

    /// For a process that will soon end. Its worker starts no call that another one queued.
    pub fn short_lived(mut self) -> Self {
        self.is_short_lived = true;
        self
    }

    /// Raises events, and has the worker deliver them through `notifier`.
    pub fn notifying(mut self, notifier: Arc<dyn Notifier>) -> Self {
        self.rules.audience = Some(notifier.audience().into());
        self.notifier = Some(notifier);
        self
    }
}

/// Why a task was not changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// It does not exist, or has expired.
    #[error("no such task")]
    NotFound,
    /// Nothing would act on the request, so it is not acknowledged.
    #[error("no worker is running for the task's server")]
    NoWorker,
    /// Its state does not allow it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl fmt::Debug for TaskRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskRuntime").field(&self.0.worker).finish()
    }
}

impl TaskRuntime {
    /// A runtime for the tasks in `store` that these `drivers` know.
    pub fn new(
        store: Arc<dyn TaskStore>,
        drivers: Vec<Arc<dyn TaskDriver>>,
        mut setup: Setup,
    ) -> std::io::Result<Self> {
        let worker = nonce()?;
        setup.rules.worker.clone_from(&worker);
        Ok(Self(Arc::new(Shared {
            store,
            drivers,
            setup: ArcSwap::from_pointee(setup),
            worker,
            claims: AtomicU64::new(0),
            announced: Default::default(),
            held: watch::Sender::default(),
            is_draining: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            judging: Semaphore::new(resume::MAX_JUDGED_BYTES as usize),
            cleanups: Semaphore::new(record::MAX_CLEANUPS),
            unfinished: TaskTracker::new(),
            task_due: Notify::new(),
            urgent_task_due: Notify::new(),
            event_due: Notify::new(),
            reconfigured: Notify::new(),
            changes: broadcast::Sender::new(CHANGES_KEPT),
        })))
    }

    /// Moves to another setup. Steps in progress finish under the old one.
    pub fn configure(&self, mut setup: Setup) {
        setup.rules.worker.clone_from(&self.0.worker);
        self.0.setup.store(Arc::new(setup));
        self.0.reconfigured.notify_one();
    }

    /// The store, for lists and counts.
    pub fn store(&self) -> &dyn TaskStore {
        &*self.0.store
    }

    /// The task of this id, whoever owns it.
    pub async fn get(&self, id: &str) -> Result<Task, TaskError> {
        // Some stores cannot even be asked about a NUL.
        if id.contains(char::is_control) {
            return Err(TaskError::NotFound);
        }
        let mut found = self.0.store.find(&Filter::id(id), 1).await?;
        found.pop().ok_or(TaskError::NotFound)
    }

    /// The whole result of `task`.
    pub async fn result(&self, task: &Task) -> Result<Option<Json>, StoreError> {
        if task.state.result_bytes.is_none() {
            return Ok(None);
        }
        let text = self.0.store.result(&task.spec.id, None).await?;
        let result = text.map(Json::parse).transpose();
        result.map_err(|_| StoreError::new("a stored result is unreadable"))
    }

    /// All about `task`, with a preview in place of a large result.
    pub async fn detail(&self, task: &Task) -> Result<Detail, StoreError> {
        let setup = self.0.setup.load_full();
        let settings = &setup.rules.settings;
        let result = if task.state.result_bytes > Some(settings.max_result_bytes) {
            let chars = Some(settings.result_preview_max_chars);
            let preview = self.0.store.result(&task.spec.id, chars).await?;
            ResultView::Preview(preview.unwrap_or_default())
        } else {
            ResultView::of(self.result(task).await?.as_ref(), settings)
        };
        Ok(Detail::new(task, result))
    }

    /// `task` as the tasks extension's `tasks/get` gives it, with its whole result.
    pub async fn on_the_wire(&self, task: &Task) -> Result<Object, StoreError> {
        let result = if task.state.status().is_terminal() {
            self.result(task).await?
        } else {
            None
        };
        Ok(view::wire::detailed(task, result, self.pace(task)))
    }

    /// `task` as the extension gives it when it is new.
    pub fn new_on_the_wire(&self, task: &Task) -> Object {
        view::wire::basic(task, self.pace(task))
    }

    /// Asking us more often than we ask the server would be in vain.
    fn pace(&self, task: &Task) -> Duration {
        let rules = &self.0.setup.load().rules;
        rules.pace(&task.state).min(rules.settings.poll_interval)
    }

    /// Records the wish to cancel, and returns before the server is told. A repeat, or a cancel of a
    /// task that has finished, changes nothing.
    pub async fn cancel(&self, id: &str) -> Result<Task, TaskError> {
        let task = self.get(id).await?;
        if task.state.status().is_terminal() {
            return Ok(task);
        }
        self.announce_if_needed().await?;
        if !self.0.store.is_served(&task.spec.upstream).await? {
            return Err(TaskError::NoWorker);
        }
        match self.amend(id, Transition::CancelRequested).await {
            Err(TaskError::Refused(_)) => self.get(id).await,
            outcome => outcome,
        }
    }

    /// Stores an answer, which a worker then takes to the server.
    pub async fn answer(&self, id: &str, answer: Answer) -> Result<Task, TaskError> {
        self.amend(id, Transition::Answered(answer)).await
    }

    /// Fails a task without telling its server.
    pub async fn abandon(&self, id: &str) -> Result<Task, TaskError> {
        let task = self.amend(id, Transition::Abandoned).await?;
        self.release(id);
        Ok(task)
    }

    /// Has a task's dead letter tried again. False if it has none, or nobody is to be notified.
    pub async fn redeliver(&self, id: &str) -> Result<bool, StoreError> {
        let Some(audience) = self.0.setup.load().rules.audience.clone() else {
            return Ok(false);
        };
        let was_dead = self.0.store.redeliver(id, &audience).await?;
        self.0.event_due.notify_one();
        Ok(was_dead)
    }

    /// A write by someone who holds no lease, which fences whoever does.
    async fn amend(&self, id: &str, transition: Transition) -> Result<Task, TaskError> {
        self.amend_as(id, |_| Ok(transition.clone())).await
    }

    /// The same, with a transition that depends on how the task stands.
    async fn amend_as(
        &self,
        id: &str,
        decide: impl Fn(&Task) -> Result<Transition, TaskError>,
    ) -> Result<Task, TaskError> {
        for _ in 0..MAX_RACES {
            let task = self.get(id).await?;
            let transition = decide(&task)?;
            if let Some(task) = self.try_amend(task, transition).await? {
                return Ok(self.get(id).await.unwrap_or(task));
            }
        }
        Err(too_many_races())
    }

    /// The task after `transition`, with its old times. `None` if another write came first.
    async fn try_amend(
        &self,
        mut task: Task,
        transition: Transition,
    ) -> Result<Option<Task>, TaskError> {
        let change = task.after(transition, &self.0.setup.load().rules)?;
        let (id, guard) = (&task.spec.id, Guard::Revision(task.revision));
        if !self.0.store.write(id, guard, &change).await? {
            return Ok(None);
        }
        self.note_written(id, &change);
        (task.state, task.spec) = (change.state, change.spec.unwrap_or(task.spec));
        task.revision += 1;
        Ok(Some(task))
    }

    fn note_written(&self, id: &str, change: &crate::Change) {
        let _ = self.0.changes.send(id.into());
        if change.next == crate::Next::Due(Duration::ZERO) {
            self.due(change.state.is_urgent()).notify_one();
        }
        if change.event.is_some() {
            self.0.event_due.notify_one();
        }
    }

    /// Wakes the claims of urgent tasks, or those of the others.
    fn due(&self, is_urgent: bool) -> &Notify {
        if is_urgent {
            &self.0.urgent_task_due
        } else {
            &self.0.task_due
        }
    }

    fn driver(&self, name: &str) -> Option<&Arc<dyn TaskDriver>> {
        self.0.drivers.iter().find(|driver| driver.name() == name)
    }
}

fn too_many_races() -> TaskError {
    StoreError::new("the task keeps changing; try again").into()
}
