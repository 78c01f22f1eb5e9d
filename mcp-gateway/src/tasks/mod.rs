//! The gateway's durable tasks: when their store is opened and their worker runs, and who may see
//! them. What a task goes through is the business of `mcp-tasks`.

mod access;
mod drain;
mod habits;
mod health;
mod holdback;
mod identity;
mod storage;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use mcp_auth::Caller;
use mcp_config::{Limits, Webhook};
use mcp_tasks::{
    BackgroundDriver, ExtensionDriver, Filter, LegacyDriver, Notifier, Setup, StoreError,
    TaskDriver, TaskRuntime, TaskTransport, ToolsetDriver, WebhookNotifier,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

pub(crate) use self::access::{Viewer, thread_of};
use self::habits::ToolHabits;
use self::holdback::BusyUpstreams;
pub(crate) use self::holdback::Held;
pub(crate) use self::identity::{scope_of, upstream_id};
pub use self::storage::TaskStorage;
use crate::Options;
use crate::servers::{Servers, Snapshot};
use crate::shutdown::Shutdown;

/// How soon a server that was held back for its tasks is let go.
const BUSY_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const OPEN_RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Tasks {
    pub(crate) busy: BusyUpstreams,
    pub(crate) habits: ToolHabits,
    running: OnceCell<Running>,
    /// Why the store could not be opened. It is then tried until it can.
    open_failure: Mutex<Option<StoreError>>,
    /// The webhook's notifier, which keeps its connections across reloads. Whoever configures the
    /// runtime holds this lock, so that an older config never replaces a newer.
    webhook: Mutex<KeptWebhook>,
    worker: TaskTracker,
    transport: Arc<dyn TaskTransport>,
    servers: Arc<Servers>,
    options: Arc<Options>,
    shutdown: Shutdown,
}

type KeptWebhook = Option<(Webhook, Arc<dyn Notifier>)>;

struct Running {
    runtime: TaskRuntime,
    background: Arc<BackgroundDriver>,
}

impl Tasks {
    /// Nothing is opened or run yet. The drivers will reach servers through `transport`.
    pub(crate) fn new(
        transport: Arc<dyn TaskTransport>,
        servers: Arc<Servers>,
        options: Arc<Options>,
        shutdown: Shutdown,
    ) -> Arc<Self> {
        Arc::new(Self {
            busy: BusyUpstreams::default(),
            habits: ToolHabits::default(),
            running: OnceCell::new(),
            open_failure: Mutex::default(),
            webhook: Mutex::default(),
            worker: TaskTracker::new(),
            transport,
            servers,
            options,
            shutdown,
        })
    }

    pub(crate) fn have_storage(&self) -> bool {
        self.options.task_storage.is_some()
    }

    /// Whether a call may become a task.
    pub(crate) fn are_on(&self, snapshot: &Snapshot) -> bool {
        self.have_storage() && snapshot.settings().tasks.enabled
    }

    /// The runtime. Its first use opens the store and starts the worker.
    pub(crate) async fn runtime(self: &Arc<Self>) -> Result<&TaskRuntime, StoreError> {
        Ok(&self.running().await?.runtime)
    }

    /// The runtime, if the store has been needed.
    pub(crate) fn if_open(&self) -> Option<&TaskRuntime> {
        Some(&self.running.get()?.runtime)
    }

    pub(crate) async fn background_driver(
        self: &Arc<Self>,
    ) -> Result<&BackgroundDriver, StoreError> {
        Ok(&self.running().await?.background)
    }

    /// Fails unless `caller` has room for another task, in a store that can be reached.
    pub(crate) async fn check_room(
        self: &Arc<Self>,
        limits: &Limits,
        caller: &Caller,
    ) -> Result<(), String> {
        let unfinished = Filter::user(caller.user()).unfinished();
        let count = async { self.runtime().await?.store().count(&unfinished).await };
        let limit = limits.max_tasks_per_user;
        if count.await.map_err(|error| error.to_string())? < limit as u64 {
            return Ok(());
        }
        Err(format!(
            "you have the {limit} unfinished tasks that `limits.max_tasks_per_user` allows"
        ))
    }

    /// Takes up the stored tasks, if the storage is one that may have some.
    pub(crate) fn resume(self: &Arc<Self>) {
        let storage = self.options.task_storage.as_ref();
        if storage.is_some_and(|storage| storage.resumes) {
            self.start_in_background();
        }
    }

    /// Follows a reload.
    pub(crate) fn reconfigure(self: &Arc<Self>) {
        match self.running.get() {
            Some(running) => self.configure(&running.runtime),
            // As a start with this config would: other processes may have left it tasks.
            None if !self.servers.snapshot().with_task_bindings.is_empty() => {
                self.start_in_background()
            }
            None => {}
        }
    }

    /// Waits for the worker, which the shutdown has told to hand over its tasks.
    pub(crate) async fn stop(&self) {
        self.worker.close();
        self.worker.wait().await;
    }

    async fn running(self: &Arc<Self>) -> Result<&Running, StoreError> {
        if let Some(running) = self.running.get() {
            return Ok(running);
        }
        let started = self.running.get_or_try_init(|| self.start()).await;
        let running = started.inspect_err(|error| {
            if self.have_storage() && self.open_failure.lock().replace(error.clone()).is_none() {
                tracing::error!("no task can be followed for now: {error}");
                self.start_in_background();
            }
        })?;
        // A reload may have come while it was being made.
        self.configure(&running.runtime);
        Ok(running)
    }

    async fn start(self: &Arc<Self>) -> Result<Running, StoreError> {
        let storage = self.options.task_storage.as_ref();
        let storage = storage.ok_or_else(|| StoreError::new("this gateway has none"))?;
        let background = Arc::new(BackgroundDriver::new(self.transport.clone()));
        let drivers: Vec<Arc<dyn TaskDriver>> = vec![
            Arc::new(ToolsetDriver::new(self.transport.clone())),
            Arc::new(ExtensionDriver::new(self.transport.clone())),
            Arc::new(LegacyDriver::new(self.transport.clone())),
            background.clone(),
        ];
        let store = (storage.open)().await?;
        let runtime = TaskRuntime::new(store, drivers, self.setup(&mut self.webhook.lock()));
        let runtime = runtime.map_err(|error| StoreError::new(error.to_string()))?;
        let (worker, stopped) = (runtime.clone(), self.shutdown.0.clone());
        (self.worker).spawn(async move { worker.work(stopped.cancelled()).await });
        (self.shutdown).spawn(self.clone().follow_busy_upstreams(runtime.clone()));
        Ok(Running {
            runtime,
            background,
        })
    }

    fn start_in_background(self: &Arc<Self>) {
        let tasks = self.clone();
        self.shutdown.spawn(async move {
            let mut has_failed = false;
            while tasks.have_storage() && tasks.runtime().await.is_err() {
                has_failed = true;
                tokio::time::sleep(OPEN_RETRY).await;
            }
            if has_failed && tasks.open_failure.lock().take().is_some() {
                tracing::info!("the task store is open");
            }
        });
    }

    fn configure(&self, runtime: &TaskRuntime) {
        let mut webhook = self.webhook.lock();
        runtime.configure(self.setup(&mut webhook));
    }

    fn setup(&self, webhook: &mut KeptWebhook) -> Setup {
        let snapshot = self.servers.snapshot();
        let settings = &snapshot.settings().tasks;
        let served = snapshot.by_upstream_id.keys().filter(|_| settings.enabled);
        let mut setup = Setup::new(settings.clone()).serving(served);
        if (self.options.task_storage.as_ref()).is_some_and(|it| it.is_short_lived) {
            setup = setup.short_lived();
        }
        let own = self.options.notifier.clone();
        match own.or_else(|| notifier_for(settings.webhook.as_ref()?, webhook)) {
            Some(notifier) => setup.notifying(notifier),
            None => setup,
        }
    }

    async fn follow_busy_upstreams(self: Arc<Self>, runtime: TaskRuntime) {
        self.busy.refresh(runtime.store()).await;
        health::warn_of_stranded_tasks(&self.servers.snapshot(), runtime.store()).await;
        loop {
            tokio::time::sleep(BUSY_CHECK_INTERVAL).await;
            self.busy.refresh(runtime.store()).await;
        }
    }
}

fn notifier_for(wanted: &Webhook, kept: &mut KeptWebhook) -> Option<Arc<dyn Notifier>> {
    if kept.as_ref().is_none_or(|(webhook, _)| webhook != wanted) {
        let made = WebhookNotifier::new(wanted).inspect_err(|error| tracing::error!("{error}"));
        *kept = Some((wanted.clone(), Arc::new(made.ok()?)));
    }
    kept.as_ref().map(|(_, notifier)| notifier.clone())
}
