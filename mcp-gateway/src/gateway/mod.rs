//! [`Gateway`], the facade over the components: starting and stopping here, then [`requests`] and
//! [`operations`].

mod exchange;
pub(crate) mod health;
mod operations;
mod options;
pub(crate) mod requests;
mod status;

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcp_auth::sign_in::SignInStore;
use mcp_config::{Config, Diagnostic, Environment};
use mcp_tasks::kept::Keeper;

use self::health::DatabaseCheck;
pub use self::operations::ApproveError;
pub use self::options::Options;
pub use self::status::ServerStatus;
use crate::ApplyError;
use crate::admission::Admission;
use crate::approvals::Approvals;
use crate::catalogs::Catalogs;
use crate::pipeline::{Pipeline, PipelineTransport, own_tools};
use crate::reloader::{Reloader, open_audit_file};
use crate::servers::{Attachments, Servers, Snapshot};
use crate::shutdown::Shutdown;
use crate::sign_in::SignIns;
use crate::tasks::Tasks;
use crate::telemetry::Telemetry;

const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A running gateway. Clones share it; it runs until [`Gateway::shutdown`].
#[derive(Clone)]
pub struct Gateway {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) reloader: Arc<Reloader>,
    pub(crate) options: Arc<Options>,
    pub(crate) attachments: Arc<Attachments>,
    database_check: Arc<DatabaseCheck>,
}

/// Why [`Gateway::open`] started no gateway.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The config file cannot be read or parsed.
    #[error(transparent)]
    Load(#[from] Diagnostic),
    /// The data directory has no absolute path, or the system has no randomness.
    #[error("cannot make the gateway's options: {0}")]
    Options(#[from] io::Error),
    /// The config needs more than the default options.
    #[error(transparent)]
    Config(#[from] ApplyError),
}

impl Gateway {
    /// [`Gateway::start`] for the config file at `path`, with [`Options::new`].
    pub fn open(path: impl AsRef<Path>, data_dir: impl AsRef<Path>) -> Result<Self, OpenError> {
        let config = Config::load(path.as_ref(), &Environment::current())?;
        Ok(Self::start(config, Options::new(data_dir)?)?)
    }

    /// Starts every server of `config` in the background. Needs a tokio runtime.
    pub fn start(config: Config, options: Options) -> Result<Self, ApplyError> {
        let warnings = options.check(&config)?;
        open_audit_file(&config)?;

        let (options, shutdown) = (Arc::new(options), Shutdown::default());
        let (telemetry, task_transport) = (
            Arc::new(Telemetry::new(options.audit_store.clone())),
            Arc::<PipelineTransport>::default(),
        );
        let servers = Arc::new(Servers::new(
            &config.settings,
            options.clone(),
            telemetry.clone(),
        ));
        let catalogs = Catalogs::start(servers.clone(), &options, &shutdown);
        let tasks = Tasks::new(
            task_transport.clone(),
            servers.clone(),
            options.clone(),
            shutdown.clone(),
        );
        let reloader = Reloader::new(
            servers.clone(),
            catalogs.clone(),
            tasks.clone(),
            telemetry.clone(),
            options.clone(),
        );
        let pipeline = Arc::new(Pipeline {
            admission: Admission::new(telemetry.clone()),
            sign_ins: SignIns::new(servers.clone(), reloader.clone(), &options),
            approvals: Approvals::start(
                options.approval_storage.clone(),
                servers.clone(),
                &shutdown,
            ),
            keeper: Keeper::new(options.result_store.clone()),
            own_tools: own_tools::all(&options),
            servers,
            catalogs,
            tasks,
            task_transport,
            telemetry,
            shutdown,
        });
        pipeline.task_transport.attach(&pipeline);

        reloader.start(config, &warnings);
        pipeline.tasks.resume();
        pipeline
            .shutdown
            .spawn(reloader.clone().apply_what_was_held());
        pipeline
            .shutdown
            .spawn(pipeline.telemetry.clone().write_behind());
        pipeline
            .shutdown
            .spawn(sweep(pipeline.clone(), options.sign_in_store.clone()));
        pipeline.shutdown.spawn(purge_results(pipeline.clone()));
        Ok(Self {
            pipeline,
            reloader,
            options,
            attachments: Arc::default(),
            database_check: Arc::default(),
        })
    }

    /// Fails the calls in progress, and returns when every child process has ended and every token
    /// that was being renewed is stored.
    pub async fn shutdown(&self) {
        let pipeline = &self.pipeline;
        pipeline.shutdown.0.cancel();
        pipeline.catalogs.embeddings.stop();
        pipeline.catalogs.shared.silence();
        pipeline.tasks.stop().await;
        pipeline.servers.stop().await;
        let _logged = pipeline.catalogs.save_pins().await;
        pipeline.telemetry.finish().await;
    }

    /// Gives background jobs `tasks.drain` to finish, and then shuts down.
    pub async fn stop(&self) {
        self.pipeline.tasks.drain().await;
        self.shutdown().await;
    }

    /// The config in use.
    pub fn config(&self) -> Arc<Config> {
        self.snapshot().config.clone()
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.pipeline.servers.snapshot()
    }

    pub(crate) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.pipeline.telemetry
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.config();
        let servers = Vec::from_iter(config.servers().map(|server| &server.name));
        f.debug_struct("Gateway")
            .field("servers", &servers)
            .finish_non_exhaustive()
    }
}

/// Ends the sign-ins and workspaces that have had their time, for ever.
async fn sweep(pipeline: Arc<Pipeline>, sign_ins: Arc<dyn SignInStore>) {
    loop {
        if let Err(error) = sign_ins.purge().await {
            tracing::debug!("cannot delete the expired sign-ins: {error}");
        }
        let unused_for = pipeline
            .servers
            .snapshot()
            .settings()
            .workspaces
            .expire_after;
        if let Some(unused_for) = unused_for {
            pipeline.servers.expire_workspaces(unused_for).await;
        }
        let interval = unused_for.map_or(LONGEST_SWEEP_INTERVAL, |age| age / 4);
        tokio::time::sleep(interval.clamp(SHORTEST_SWEEP_INTERVAL, LONGEST_SWEEP_INTERVAL)).await;
    }
}

/// Deletes the kept results that have expired, for ever, even if the config keeps no new ones.
async fn purge_results(pipeline: Arc<Pipeline>) {
    loop {
        let lifetime = pipeline.servers.snapshot().settings().results.expire_after;
        tokio::time::sleep(lifetime.clamp(SHORTEST_SWEEP_INTERVAL, LONGEST_SWEEP_INTERVAL)).await;
        if let Err(error) = pipeline.keeper.purge().await {
            tracing::debug!("expired results stay for now: {error}");
        }
    }
}
