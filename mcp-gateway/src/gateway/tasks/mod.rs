//! Durable tasks in the gateway: which calls become tasks, and how tasks reach their servers and
//! their owners. What a task goes through is the business of `mcp-tasks`.

mod access;
mod carrier;
mod extension;
mod health;
mod holdback;
mod job;
mod storage;
mod submit;
mod summary;
mod tools;
mod waited;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mcp_config::{Config, Endpoint, Server, Webhook};
use mcp_tasks::{
    BackgroundDriver, ExtensionDriver, LegacyDriver, Notifier, Setup, StoreError, TaskDriver,
    TaskRuntime, ToolsetDriver, WebhookNotifier,
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

pub(crate) use access::Viewer;
pub(super) use holdback::Held;
pub use storage::TaskStorage;
pub(super) use tools::TaskTool;

use super::Gateway;
use carrier::Carrier;

/// How soon a server that was held back for its tasks is let go.
const ACTIVITY_CHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Tasks {
    running: OnceCell<Running>,
    /// Whether the gateway's first config is in place, so that any other is a reload.
    has_started: AtomicBool,
    activity: holdback::Activity,
    /// Kept across reloads, with its connections.
    webhook: Mutex<Option<(Webhook, Arc<dyn Notifier>)>>,
    worker: TaskTracker,
}

struct Running {
    runtime: TaskRuntime,
    carrier: Arc<Carrier>,
    background: Arc<BackgroundDriver>,
}

impl Gateway {
    /// The runtime that holds this gateway's tasks, whoever owns them. The first use opens the store
    /// and starts the worker.
    pub async fn tasks(&self) -> Result<&TaskRuntime, StoreError> {
        Ok(&self.running_tasks().await?.runtime)
    }

    async fn running_tasks(&self) -> Result<&Running, StoreError> {
        if let Some(running) = self.0.tasks.running.get() {
            return Ok(running);
        }
        let start = async || {
            let storage = self.0.options.task_storage.as_ref();
            let storage = storage.ok_or_else(|| StoreError::new("this gateway has none"))?;
            let carrier = Arc::new(Carrier::new(self));
            let background = Arc::new(BackgroundDriver::new(carrier.clone()));
            let drivers: Vec<Arc<dyn TaskDriver>> = vec![
                Arc::new(ToolsetDriver::new(carrier.clone())),
                Arc::new(ExtensionDriver::new(carrier.clone())),
                Arc::new(LegacyDriver::new(carrier.clone())),
                background.clone(),
            ];
            let runtime = TaskRuntime::new((storage.open)().await?, drivers, self.task_setup())
                .map_err(|error| StoreError::new(error.to_string()))?;
            let (worker, stopped) = (runtime.clone(), self.0.stopped.clone());
            let work = async move { worker.work(stopped.cancelled()).await };
            self.0.tasks.worker.spawn(work);
            self.spawn(self.clone().follow_task_activity(runtime.clone()));
            Ok(Running {
                runtime,
                carrier,
                background,
            })
        };
        let running = self.0.tasks.running.get_or_try_init(start).await?;
        // A reload may have come while it was being made.
        let _turn = self.0.applying.lock();
        self.reconfigure_tasks();
        Ok(running)
    }

    /// Whether a call may become a task.
    pub(super) fn has_tasks(&self) -> bool {
        self.0.options.task_storage.is_some() && self.0.roster.load().config.settings.tasks.enabled
    }

    /// Takes up the stored tasks, if the storage is one that may have some.
    pub(super) fn resume_tasks(&self) {
        self.0.tasks.has_started.store(true, Ordering::Relaxed);
        let storage = self.0.options.task_storage.as_ref();
        if storage.is_some_and(|storage| storage.resumes) {
            self.start_worker();
        }
    }

    pub(super) fn reconfigure_tasks(&self) {
        let is_reload = self.0.tasks.has_started.load(Ordering::Relaxed);
        match self.0.tasks.running.get() {
            Some(running) => running.runtime.configure(self.task_setup()),
            // As a start with this config would: other processes may have left it tasks.
            None if is_reload && !self.roster().task_servers.is_empty() => self.start_worker(),
            None => {}
        }
    }

    fn start_worker(&self) {
        let gateway = self.clone();
        self.spawn(async move {
            if let Err(error) = gateway.tasks().await {
                tracing::error!("no task can be followed: {error}");
            }
        });
    }

    /// Waits for the worker, which the gateway's stop has told to hand over its tasks.
    pub(super) async fn stop_tasks(&self) {
        self.0.tasks.worker.close();
        self.0.tasks.worker.wait().await;
    }

    /// Waits for the calls of background tools, which a shutdown would interrupt.
    pub(crate) async fn background_calls_ended(&self) {
        if let Some(running) = self.0.tasks.running.get() {
            running.background.idle().await;
        }
    }

    fn task_setup(&self) -> Setup {
        let roster = self.roster();
        let settings = &roster.config.settings.tasks;
        let served = roster.task_sources.keys().filter(|_| settings.enabled);
        let setup = Setup::new(settings.clone()).serving(served);
        match self.notifier(&roster.config) {
            Some(notifier) => setup.notifying(notifier),
            None => setup,
        }
    }

    fn notifier(&self, config: &Config) -> Option<Arc<dyn Notifier>> {
        if let Some(own) = &self.0.options.notifier {
            return Some(own.clone());
        }
        let wanted = config.settings.tasks.webhook.as_ref()?;
        let mut kept = self.0.tasks.webhook.lock();
        if kept.as_ref().is_none_or(|(webhook, _)| webhook != wanted) {
            let made = WebhookNotifier::new(wanted).inspect_err(|error| tracing::error!("{error}"));
            *kept = Some((wanted.clone(), Arc::new(made.ok()?)));
        }
        kept.as_ref().map(|(_, notifier)| notifier.clone())
    }

    async fn follow_task_activity(self, runtime: TaskRuntime) {
        self.0.tasks.activity.refresh(runtime.store()).await;
        self.warn_of_stranded_tasks(runtime.store()).await;
        loop {
            tokio::time::sleep(ACTIVITY_CHECK).await;
            self.0.tasks.activity.refresh(runtime.store()).await;
            self.apply_what_was_held();
        }
    }
}

/// What a task is bound to: the server's name, and its URL or command. It is stored.
pub(super) fn upstream_id(server: &Server) -> String {
    let mut parts = vec![server.name.as_bytes()];
    match &server.endpoint {
        Endpoint::Remote(remote) => parts.push(remote.url.expose().as_bytes()),
        Endpoint::Stdio(stdio) => {
            parts.push(stdio.command.as_bytes());
            parts.push(
                stdio
                    .cwd
                    .as_ref()
                    .map_or(&[], |cwd| cwd.as_os_str().as_encoded_bytes()),
            );
            parts.extend(
                stdio
                    .args
                    .iter()
                    .map(|argument| argument.expose().as_bytes()),
            );
        }
        _ => {}
    }
    hex::encode(&Sha256::digest(parts.join(&0))[..16])
}
