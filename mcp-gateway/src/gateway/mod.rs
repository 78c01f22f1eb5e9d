//! The runtime: the set of upstreams, their catalog, and the way of a request between them.

mod claims_file;
mod describe;
mod failure;
mod options;
mod origin;
mod pipeline;
mod resources;
mod source;
mod status;
mod subscribe;
mod utility;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_auth::Sealer;
use mcp_cache::{CatalogCache, CatalogSource};
use mcp_config::{Config, Server};
use mcp_transport::{Pool, Target, Upstream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use describe::own_result;
pub use options::Options;
pub use origin::Origin;
pub use status::ServerStatus;

use crate::sampling;
use crate::workspace::Workspaces;
use source::Source;

const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A running gateway. Clones share it; it runs until [`Gateway::shutdown`].
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    /// Requests read this without a lock. Writers hold `applying`.
    roster: ArcSwap<Roster>,
    applying: Mutex<()>,
    pool: Arc<Pool>,
    pub(crate) cache: Arc<CatalogCache>,
    pub(crate) sealer: Sealer,
    workspaces: Workspaces,
    options: Options,
    /// Why the config file's latest content is not in use.
    pub(crate) config_error: Mutex<Option<String>>,
    pub(crate) stopped: CancellationToken,
}

/// A config and the upstreams that run it.
#[derive(Default)]
struct Roster {
    config: Arc<Config>,
    sources: HashMap<String, Arc<Source>>,
}

impl Gateway {
    /// Starts every server of `config` in the background. Needs a tokio runtime.
    pub fn start(config: Config, options: Options) -> Self {
        let claims_path = claims_file::path(&options);
        let claims = claims_path
            .as_deref()
            .map(claims_file::read)
            .unwrap_or_default();
        let gateway = Self(Arc::new(Inner {
            roster: ArcSwap::default(),
            applying: Mutex::new(()),
            pool: Pool::new(config.settings.limits.clone()),
            cache: CatalogCache::new(claims.clone()),
            sealer: Sealer::new(&options.secret_key),
            workspaces: Workspaces::new(options.data_dir.join("workspaces")),
            options,
            config_error: Mutex::default(),
            stopped: CancellationToken::new(),
        }));
        gateway.apply(config);
        if let Some(path) = claims_path {
            gateway.spawn(claims_file::keep_current(
                path,
                claims,
                gateway.0.cache.watch(),
            ));
        }
        gateway.spawn(gateway.clone().expire_workspaces());
        gateway
    }

    /// Moves to `config`. A server whose entry is the same, or differs only in how it is shown,
    /// keeps its processes; the others finish their calls and restart.
    pub fn apply(&self, config: Config) {
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        for error in &config.errors {
            tracing::error!("{error}");
        }
        let _turn = self.0.applying.lock();
        self.reconcile(Arc::new(config), None);
    }

    /// Restarts one server once its calls have finished. False if no such server is running.
    pub fn restart(&self, server: &str) -> bool {
        let _turn = self.0.applying.lock();
        let is_running = self.upstream(server).is_some();
        if is_running {
            self.reconcile(self.config(), Some(server));
        }
        is_running
    }

    /// Reads every server's lists again, and closes every breaker.
    pub fn refresh(&self) {
        let roster = self.0.roster.load();
        roster
            .sources
            .values()
            .for_each(|source| source.0.reset_breaker());
        self.0.cache.reset();
    }

    /// Fails the calls in progress, and returns when every child process has ended.
    pub async fn shutdown(&self) {
        self.0.stopped.cancel();
        self.0.pool.shutdown().await;
    }

    /// The config in use.
    pub fn config(&self) -> Arc<Config> {
        self.0.roster.load().config.clone()
    }

    fn reconcile(&self, config: Arc<Config>, restarting: Option<&str>) {
        let before = self.0.roster.load_full();
        let settings = &config.settings;
        self.0.pool.set_limits(settings.limits.clone());
        let has_same_model = before.config.settings.llm == settings.llm;
        let source_for = |server: &Server| {
            let kept = before.sources.get(&server.name).filter(|source| {
                source.0.runs(server, &settings.limits)
                    && (has_same_model || server.sampling.is_none())
                    && restarting != Some(&server.name)
            });
            let source = kept
                .cloned()
                .unwrap_or_else(|| self.launch(server, &config));
            (server.name.clone(), source)
        };
        let sources: HashMap<_, _> = config.servers().map(source_for).collect();

        // The roster goes first, so that whatever a catalog names can be found in it.
        let followed: Vec<_> = (config.servers())
            .filter_map(|server| {
                let source: Arc<dyn CatalogSource> = sources.get(&server.name)?.clone();
                Some((server.clone(), source))
            })
            .collect();
        let after = Arc::new(Roster { config, sources });
        self.0.roster.store(after.clone());
        self.0.cache.reconcile(followed, &after.config.settings);
        for (name, source) in &before.sources {
            if !after
                .sources
                .get(name)
                .is_some_and(|kept| Arc::ptr_eq(kept, source))
            {
                source.0.retire();
            }
        }
    }

    fn launch(&self, server: &Server, config: &Config) -> Arc<Source> {
        let llm = config.settings.llm.as_ref();
        let sampler = (self.0.options.sampler.clone()).or_else(|| llm.map(sampling::openai));
        let default_model = llm.and_then(|llm| llm.model.clone());
        let mut target = Target::new(server.clone());
        target.sampler = sampler.and_then(|s| sampling::responder(server, s, default_model));
        Arc::new(Source(Upstream::start(&self.0.pool, target)))
    }

    fn upstream(&self, server: &str) -> Option<Arc<Upstream>> {
        Some(self.0.roster.load().sources.get(server)?.0.clone())
    }

    pub(crate) fn has_server(&self, server: &str) -> bool {
        self.upstream(server).is_some()
    }

    /// Runs `task` until it finishes or the gateway shuts down.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.stopped.clone().run_until_cancelled_owned(task));
    }

    async fn expire_workspaces(self) {
        loop {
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
