//! The runtime: the set of upstreams, their catalog, and the way of a request between them.

mod approval;
mod claims_file;
mod credentials;
mod data_file;
mod describe;
mod failure;
mod intercept;
mod listing;
mod local_tools;
mod lookup;
mod options;
mod origin;
mod own_tools;
mod partition;
mod personal;
mod personal_source;
mod pins_file;
mod pipeline;
mod readings;
mod resources;
mod results;
mod roots;
mod roster;
pub(crate) mod search;
pub(crate) mod sign_in;
mod source;
mod status;
mod subscribe;
pub(crate) mod tasks;
mod utility;

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use mcp_auth::sign_in::Flows;
use mcp_auth::{OAuthSource, Sealer};
use mcp_cache::CatalogCache;
use mcp_config::Config;
use mcp_transport::{Pool, Upstream};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use approval::ApproveError;
pub(crate) use failure::{RETRY_AFTER_KEY, is_shed};
pub use intercept::{Interceptor, Purpose, ToolCall, Verdict};
pub use local_tools::LocalTool;
pub use options::Options;
pub use origin::Origin;
pub(crate) use results::own_result;
pub use roster::ApplyError;
pub(crate) use roster::Roster;
pub use status::ServerStatus;
pub use tasks::TaskStorage;

use crate::telemetry::Telemetry;
use crate::workspace::Workspaces;
use source::Source;

/// Longer than a token request may take.
const LONGEST_RENEWAL: Duration = Duration::from_secs(20);
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A running gateway. Clones share it; it runs until [`Gateway::shutdown`].
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    /// Requests read this without a lock. Writers hold `applying`.
    roster: ArcSwap<Roster>,
    applying: Mutex<()>,
    /// Ticks after each new roster, and when a user's credentials change.
    pub(crate) reloads: watch::Sender<()>,
    /// Whether a front listens beyond loopback.
    pub(crate) is_exposed: AtomicBool,
    pub(crate) pool: Arc<Pool>,
    /// What the gateway's own credentials list. Requests go through [`Gateway::cache`].
    cache: Arc<CatalogCache>,
    personal: personal::PersonalCatalogs,
    /// Those of retired servers too, which may still be renewing a token.
    token_sources: Mutex<Vec<Weak<OAuthSource>>>,
    pub(crate) sealer: Sealer,
    pub(crate) sign_ins: Flows,
    /// Where the HTTP front listens, if there is one.
    pub(crate) address: OnceLock<SocketAddr>,
    pins_file: Option<Arc<pins_file::PinsFile>>,
    pub(crate) promotions: search::Promotions,
    own_tools: Vec<Arc<dyn own_tools::OwnTool>>,
    tasks: tasks::Tasks,
    telemetry: Arc<Telemetry>,
    database_check: readings::DatabaseCheck,
    workspaces: Workspaces,
    options: Options,
    /// Why the config file's latest content is not in use.
    pub(crate) config_error: Mutex<Option<String>>,
    pub(crate) stopped: CancellationToken,
}

impl Gateway {
    /// Starts every server of `config` in the background. Needs a tokio runtime.
    pub fn start(config: Config, options: Options) -> Result<Self, ApplyError> {
        let warnings = options.check(&config)?;
        roster::open_audit_file(&config)?;
        let claims_path = data_file::path(&options, "names");
        let claims = claims_path
            .as_deref()
            .map(claims_file::read)
            .unwrap_or_default();
        let (pins_file, pins) = pins_file::PinsFile::open(&options);
        let gateway = Self(Arc::new(Inner {
            roster: ArcSwap::from_pointee(Roster::empty(&config.settings)),
            applying: Mutex::new(()),
            reloads: watch::Sender::new(()),
            is_exposed: AtomicBool::new(false),
            pool: Pool::new(config.settings.limits.clone()),
            cache: CatalogCache::with_pins(claims.clone(), pins),
            personal: Default::default(),
            token_sources: Mutex::default(),
            sealer: Sealer::new(&options.secret_key),
            sign_ins: Flows::default(),
            address: OnceLock::new(),
            pins_file: pins_file.clone(),
            promotions: search::Promotions::default(),
            own_tools: own_tools::all(&options),
            tasks: Default::default(),
            telemetry: Arc::default(),
            database_check: Default::default(),
            workspaces: Workspaces::new(options.data_dir.join("workspaces")),
            options,
            config_error: Mutex::default(),
            stopped: CancellationToken::new(),
        }));
        if let Some(file) = pins_file {
            gateway.spawn(file.keep_current(gateway.0.cache.clone()));
        }
        gateway.adopt(config, &warnings);
        gateway.resume_tasks();
        if let Some(path) = claims_path {
            gateway.spawn(claims_file::keep_current(
                path,
                claims,
                gateway.0.cache.watch(),
            ));
        }
        gateway.spawn(gateway.clone().prune_personal_catalogs());
        gateway.spawn(gateway.clone().sweep());
        gateway.spawn(gateway.telemetry().clone().write_behind());
        Ok(gateway)
    }

    /// Reads every server's lists again, and closes every breaker.
    pub fn refresh(&self) {
        let roster = self.0.roster.load();
        roster
            .sources
            .values()
            .for_each(|source| source.upstream.reset_breaker());
        self.0.cache.reset();
        self.0.personal.reset();
    }

    /// Fails the calls in progress, and returns when every child process has ended and every token
    /// that was being renewed is stored.
    pub async fn shutdown(&self) {
        self.0.stopped.cancel();
        self.stop_tasks().await;
        self.0.pool.shutdown().await;
        let _logged = self.save_pins().await;
        let sources: Vec<_> = self
            .0
            .token_sources
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let renewals = join_all(sources.iter().map(|source| source.finish()));
        let _ = tokio::time::timeout(LONGEST_RENEWAL, renewals).await;
        self.telemetry().finish().await;
    }

    /// The config in use.
    pub fn config(&self) -> Arc<Config> {
        self.0.roster.load().config.clone()
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        self.0.roster.load_full()
    }

    pub(crate) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.0.telemetry
    }

    fn source(&self, server: &str) -> Option<Arc<Source>> {
        self.0.roster.load().sources.get(server).cloned()
    }

    fn upstream(&self, server: &str) -> Option<Arc<Upstream>> {
        Some(self.source(server)?.upstream.clone())
    }

    pub(crate) fn has_server(&self, server: &str) -> bool {
        self.upstream(server).is_some()
    }

    /// Runs `task` until it finishes or the gateway shuts down.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Ends the sign-ins and workspaces that have had their time.
    async fn sweep(self) {
        loop {
            self.0.sign_ins.expire();
            let unused_for = self.config().settings.workspaces.expire_after;
            if let Some(unused_for) = unused_for {
                let is_running = |directory: &std::path::Path| self.0.pool.works_in(directory);
                self.0.workspaces.expire(unused_for, &is_running).await;
            }
            let interval = unused_for.map_or(LONGEST_SWEEP_INTERVAL, |age| age / 4);
            tokio::time::sleep(interval.clamp(SHORTEST_SWEEP_INTERVAL, LONGEST_SWEEP_INTERVAL))
                .await;
        }
    }
}
