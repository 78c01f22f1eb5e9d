//! A config and the servers that run it, and moving from one to the next.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use mcp_auth::{Authenticator, Chain, CredentialSource, OAuthSource};
use mcp_cache::CatalogSource;
use mcp_config::{Config, Credentials, Endpoint, Server};
use mcp_transport::{MalwareCheck, Target, Upstream, sampling};

use super::Gateway;
use super::credentials::Headers;
use super::intercept::Interceptors;
use super::source::Source;
use super::tasks::{Held, upstream_id};
use crate::telemetry::check_audit_file;

/// Immutable, so that requests read it without a lock.
pub(crate) struct Roster {
    pub(crate) config: Arc<Config>,
    pub(crate) authenticator: Authenticator,
    /// The inbound headers that some server is to be sent.
    pub(crate) forwarded_headers: BTreeSet<String>,
    pub(super) sources: HashMap<String, Arc<Source>>,
    /// Those on which callers' credentials can differ.
    pub(super) personal_sources: Vec<Arc<Source>>,
    /// Handed on from roster to roster, with what it has learnt.
    malware_check: Arc<MalwareCheck>,
    /// By what tasks know them as, with those that are kept only for their tasks.
    pub(super) task_sources: HashMap<String, Arc<Source>>,
    /// The names of those with toolsets or background tools.
    pub(super) task_servers: Vec<String>,
    pub(super) held: Held,
    pub(super) interceptors: Interceptors,
}

impl Roster {
    /// What stands before the first config is adopted: no server, and already that config's `auth`.
    pub(super) fn empty(settings: &mcp_config::Settings) -> Self {
        Self {
            config: Arc::default(),
            authenticator: Authenticator::new(settings),
            forwarded_headers: BTreeSet::new(),
            sources: HashMap::new(),
            personal_sources: Vec::new(),
            malware_check: Arc::default(),
            task_sources: HashMap::new(),
            task_servers: Vec::new(),
            held: Held::default(),
            interceptors: Interceptors::default(),
        }
    }
}

/// A config that the gateway will not move to.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// Anyone who can reach the gateway could call every tool.
    #[error("`gateway.auth` cannot be removed while the gateway listens beyond loopback")]
    NeedsAuth,
    /// A job would be started that nothing follows.
    #[error("the server {server:?} has `task_toolsets` or `background_tools`, but {lack}")]
    #[non_exhaustive]
    NeedsTasks {
        /// Its name.
        server: String,
        #[doc(hidden)]
        lack: String,
    },
    /// A group that is granted that server would also get the [`LocalTool`](crate::LocalTool)s.
    #[error(
        "groups know the in-process tools as those of \"gateway\"; rename the server of that name"
    )]
    ReservedName,
    /// It may have been a guard.
    #[error(
        "`mcpInterceptors` lists {entry:?}, which is neither a registered name nor an http(s) URL; with \
         `gateway.auth` it cannot be skipped, so remove it or replace it with a hook"
    )]
    #[non_exhaustive]
    UnknownInterceptor {
        /// What is listed.
        entry: String,
    },
    /// Calls would go unrecorded.
    #[error("`gateway.audit.file` cannot be written: {}: {cause}", path.display())]
    #[non_exhaustive]
    AuditFile {
        /// The file.
        path: std::path::PathBuf,
        /// What stands in the way.
        cause: std::io::Error,
    },
}

impl Gateway {
    /// Moves to `config`. A server whose entry is the same, or differs only in how it is shown,
    /// keeps its processes; the others finish their calls and restart.
    pub fn apply(&self, config: Config) -> Result<(), ApplyError> {
        let _turn = self.0.applying.lock();
        if config.settings.auth.is_none() && self.0.is_exposed.load(Ordering::SeqCst) {
            return Err(ApplyError::NeedsAuth);
        }
        let warnings = self.0.options.check(&config)?;
        if config.settings.audit.file != self.config().settings.audit.file {
            open_audit_file(&config)?;
        }
        self.adopt(config, &warnings);
        Ok(())
    }

    pub(super) fn adopt(&self, config: Config, more_warnings: &[String]) {
        for warning in more_warnings {
            tracing::warn!("{warning}");
        }
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        for error in &config.errors {
            tracing::error!("{error}");
        }
        self.reconcile(Arc::new(config), None);
    }

    /// Restarts one server once its calls have finished. False if no such server is running.
    pub fn restart(&self, server: &str) -> bool {
        let _turn = self.0.applying.lock();
        let is_running = self.has_server(server);
        if is_running {
            let wanted = self.roster().held.wanted();
            self.reconcile(wanted.unwrap_or_else(|| self.config()), Some(server));
        }
        is_running
    }

    pub(super) fn reconcile(&self, wanted: Arc<Config>, restarting: Option<&str>) {
        let before = self.0.roster.load_full();
        let (config, held) = self.hold_back(&before, wanted);
        let settings = &config.settings;
        self.telemetry().configure(&config);
        self.0.pool.set_limits(settings.limits.clone());
        let mut osv = settings.osv.clone();
        osv.enabled &= self.0.options.may_ask_osv;
        before.malware_check.configure(&osv);
        let has_same_model = before.config.settings.llm == settings.llm;
        let source_for = |server: &Server| {
            let kept = before.sources.get(&server.name).filter(|source| {
                source.upstream.runs(server, &settings.limits)
                    && (has_same_model || server.sampling.is_none())
                    && restarting != Some(&server.name)
            });
            kept.cloned()
                .unwrap_or_else(|| self.launch(server, &config))
        };
        let sources: Vec<_> = config.servers().map(source_for).collect();
        let forwarded = config
            .servers()
            .filter_map(|server| match &server.endpoint {
                Endpoint::Remote(remote) => Some(&remote.credentials.forward_headers),
                _ => None,
            });
        let can_be_personal = |source: &&Arc<Source>| {
            source
                .chain
                .as_ref()
                .is_some_and(|chain| chain.can_be_personal())
        };
        let by_upstream = sources
            .iter()
            .map(|s| (upstream_id(s.upstream.server()), s.clone()));
        let task_servers = config.servers().filter(|server| server.has_task_bindings());
        let after = Arc::new(Roster {
            task_sources: by_upstream.chain(held.removed.clone()).collect(),
            task_servers: task_servers.map(|server| server.name.clone()).collect(),
            interceptors: Interceptors::of(&config, &self.0.options),
            held,
            authenticator: before.authenticator.updated(settings),
            forwarded_headers: forwarded.flatten().cloned().collect(),
            sources: sources
                .iter()
                .map(|s| (s.name().to_owned(), s.clone()))
                .collect(),
            personal_sources: sources.iter().filter(can_be_personal).cloned().collect(),
            malware_check: before.malware_check.clone(),
            config: config.clone(),
        });

        // The roster goes first, so that whatever a catalog names can be found in it.
        self.0.roster.store(after.clone());
        let followed = sources
            .into_iter()
            .map(|source| source as Arc<dyn CatalogSource>);
        self.0
            .cache
            .reconcile(config.servers().cloned().zip(followed), settings);
        self.reconfigure_tasks();
        for (upstream, source) in &before.task_sources {
            if !after
                .task_sources
                .get(upstream)
                .is_some_and(|kept| Arc::ptr_eq(kept, source))
            {
                source.upstream.retire();
            }
        }
        self.0.reloads.send_replace(());
    }

    fn launch(&self, server: &Server, config: &Config) -> Arc<Source> {
        let (options, llm) = (&self.0.options, config.settings.llm.as_ref());
        let sampler = options
            .sampler
            .clone()
            .or_else(|| llm.map(sampling::openai));
        let default_model = llm.and_then(|llm| llm.model.clone());
        let oauth = OAuthSource::new(server, options.token_store.clone());
        let mut token_sources = self.0.token_sources.lock();
        token_sources.retain(|source| source.strong_count() > 0);
        token_sources.extend(oauth.as_ref().map(Arc::downgrade));
        drop(token_sources);
        let chain = match &server.endpoint {
            Endpoint::Remote(remote) if *remote.credentials != Credentials::default() => {
                Some(Chain::new(
                    remote,
                    oauth
                        .clone()
                        .map(|oauth| oauth as Arc<dyn CredentialSource>),
                ))
            }
            _ => None,
        };

        let mut target = Target::new(server.clone());
        target.malware_check = Some(self.roster().malware_check.clone());
        target.sampler = sampler.and_then(|s| sampling::responder(server, s, default_model));
        if let Some(chain) = &chain {
            target.headers = Some(Arc::new(Headers(chain.own())));
        }
        let upstream = Upstream::start(&self.0.pool, target);
        Arc::new(Source {
            upstream,
            chain,
            oauth,
            meter: self.telemetry().meter(&server.name),
        })
    }
}

pub(super) fn open_audit_file(config: &Config) -> Result<(), ApplyError> {
    let Some(path) = &config.settings.audit.file else {
        return Ok(());
    };
    let unusable = |cause| ApplyError::AuditFile {
        path: path.clone(),
        cause,
    };
    check_audit_file(path).map_err(unusable)
}

#[cfg(test)]
mod tests {
    use mcp_config::{ApiKey, Auth};

    use super::*;
    use crate::Options;

    #[tokio::test]
    async fn auth_cannot_be_removed_from_a_gateway_that_listens_beyond_loopback() {
        let (mut auth, mut guarded) = (Auth::default(), Config::default());
        auth.keys.push(ApiKey::new("key", "ada"));
        guarded.settings.auth = Some(auth);
        let data_dir = tempfile::tempdir().unwrap();
        let gateway =
            Gateway::start(guarded.clone(), Options::new(data_dir.path()).unwrap()).unwrap();
        gateway.apply(Config::default()).unwrap();
        gateway.apply(guarded).unwrap();

        gateway.0.is_exposed.store(true, Ordering::SeqCst);
        assert!(matches!(
            gateway.apply(Config::default()),
            Err(ApplyError::NeedsAuth)
        ));
        assert!(
            gateway
                .roster()
                .authenticator
                .authenticate(None)
                .await
                .is_err()
        );
    }
}
