//! The set of followed servers, and the catalog that is published from it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_config::{Server, Settings};
use mcp_transport::wire::{ListKind, ListKinds};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::follower::{Context, Follower};
use crate::{Catalog, CatalogSource, Claims, ServerCatalog, catalog, naming};

/// Follows a set of servers, all in parallel, until it is dropped.
pub struct CatalogCache {
    current: ArcSwap<Catalog>,
    published: watch::Sender<Arc<Catalog>>,
    context: Arc<Context>,
    state: Mutex<State>,
    _publisher: AbortOnDropHandle<()>,
}

struct State {
    members: Vec<Member>,
    settings: Settings,
    claims: Claims,
    /// Until this moment lists wait for slow servers. Set by the first reconciliation.
    warm_up_ends: Option<Instant>,
    /// Names can move until a client may have seen them.
    names_are_fixed: bool,
}

struct Member {
    config: Arc<Server>,
    follower: Arc<Follower>,
    _task: AbortOnDropHandle<()>,
}

impl CatalogCache {
    /// An empty cache that honours the `claims` of an earlier run. Needs a tokio runtime.
    pub fn new(claims: Claims) -> Arc<Self> {
        let settings = Settings::default();
        let (mut empty, _) = catalog::build(std::iter::empty(), &settings.naming, &claims);
        empty.contested = claims.clone();
        let empty = Arc::new(empty);
        let context = Arc::new(Context {
            limits: ArcSwap::default(),
            news: Notify::new(),
        });
        // The publisher waits for news before it first upgrades, and there is none until we return.
        Arc::new_cyclic(|cache| Self {
            current: ArcSwap::new(empty.clone()),
            published: watch::Sender::new(empty),
            _publisher: AbortOnDropHandle::new(tokio::spawn(publish_news(
                cache.clone(),
                context.clone(),
            ))),
            context,
            state: Mutex::new(State {
                members: Vec::new(),
                settings,
                claims,
                warm_up_ends: None,
                names_are_fixed: false,
            }),
        })
    }

    /// Makes `servers` the followed set. One whose source is the same `Arc` as before is not read
    /// again, and a `lazy` one is not read until a client needs it.
    pub fn reconcile(
        &self,
        servers: impl IntoIterator<Item = (Server, Arc<dyn CatalogSource>)>,
        settings: &Settings,
    ) {
        self.context.limits.store(Arc::new(settings.limits.clone()));
        let mut state = self.state.lock();
        let mut former = std::mem::take(&mut state.members);
        for (config, source) in servers {
            let earlier = former
                .iter()
                .position(|member| member.config.name == config.name);
            let member = match earlier.map(|place| former.swap_remove(place)) {
                Some(member) if Arc::ptr_eq(&member.follower.source, &source) => Member {
                    config: Arc::new(config),
                    ..member
                },
                earlier => self.follow(config, source, earlier),
            };
            state.members.push(member);
        }
        state.settings = settings.clone();
        (state.warm_up_ends)
            .get_or_insert_with(|| Instant::now() + settings.limits.first_list_wait);
        self.publish(&mut state);
    }

    fn follow(
        &self,
        config: Server,
        source: Arc<dyn CatalogSource>,
        earlier: Option<Member>,
    ) -> Member {
        let record = earlier.map(|member| member.follower.record.lock().clone());
        let follower = Follower::new(
            &config.name,
            source,
            self.context.clone(),
            record.unwrap_or_default(),
        );
        let follower = Arc::new(follower);
        if !config.lazy {
            follower.start();
        }
        Member {
            config: Arc::new(config),
            _task: AbortOnDropHandle::new(tokio::spawn(follower.clone().follow())),
            follower,
        }
    }

    fn publish(&self, state: &mut State) {
        let records =
            (state.members.iter()).map(|m| (m.config.clone(), m.follower.record.lock().clone()));
        let (mut catalog, held) = catalog::build(records, &state.settings.naming, &state.claims);
        catalog
            .contested
            .keep(&self.current.load().contested, &held);
        state.names_are_fixed |= catalog.pending.is_empty() && !catalog.servers().is_empty();
        if state.names_are_fixed {
            state.claims = held;
        }
        let catalog = Arc::new(catalog);
        log_new_warnings(&self.current.swap(catalog.clone()), &catalog);
        self.published.send_replace(catalog);
    }

    /// The latest catalog, at once and without a lock.
    pub fn current(&self) -> Arc<Catalog> {
        self.current.load_full()
    }

    /// Sees each new catalog. A slow reader skips to the latest.
    pub fn watch(&self) -> watch::Receiver<Arc<Catalog>> {
        self.published.subscribe()
    }

    /// Has every list read again, and discards the reads that are under way.
    pub fn reset(&self) {
        let state = self.state.lock();
        state
            .members
            .iter()
            .for_each(|member| member.follower.reset());
    }

    /// The catalog from which to answer a request for the list `kind` of `server`, or of all servers.
    /// It waits up to `limits.first_list_wait` after the start for slow servers, wakes lazy ones that
    /// were never read, and has expired lists read again in the background.
    pub async fn for_list(&self, kind: ListKind, server: Option<&str>) -> Arc<Catalog> {
        let concerns = |config: &Server| server.is_none_or(|name| name == config.name);
        for member in self
            .state
            .lock()
            .members
            .iter()
            .filter(|m| concerns(&m.config))
        {
            member.follower.refresh_if_expired(kind);
        }
        let deadline = self.wake(&concerns);
        let catalog = self.settled(kind, &concerns, Some(deadline)).await;
        if server.is_some() || catalog.pending.is_empty() {
            return catalog;
        }
        let mut state = self.state.lock();
        if catalog.pending.contains(kind) && !std::mem::replace(&mut state.names_are_fixed, true) {
            self.publish(&mut state);
        }
        self.current()
    }

    /// The catalog in which to look up `name`, exposed by all servers or the own name of `server`.
    /// It waits only for servers that are still starting and might have the name.
    pub async fn for_name(&self, kind: ListKind, server: Option<&str>, name: &str) -> Arc<Catalog> {
        let catalog = self.current();
        if !catalog.pending.contains(kind) {
            return catalog;
        }
        let concerns = |config: &Server| match server {
            Some(server) => server == config.name,
            None => naming::could_produce(config, &catalog.naming, name),
        };
        let deadline = self.wake(&concerns);
        let settled = self.settled(kind, &concerns, Some(deadline)).await;
        let view = server
            .and_then(|name| settled.server(name))
            .map_or(settled.merged(), ServerCatalog::view);
        match view.route(kind, name) {
            Some(_) => settled,
            None => self.settled(kind, &concerns, None).await,
        }
    }

    /// The catalog from which to tell a client what `server`, or all servers, can do. Clients give a
    /// handshake less time than a list, so it waits at most `patience`.
    pub async fn for_handshake(&self, server: Option<&str>, patience: Duration) -> Arc<Catalog> {
        let concerns = |config: &Server| server.map_or(!config.lazy, |name| name == config.name);
        if !self.current.load().pending.is_empty() {
            let deadline = self.wake(&concerns).min(Instant::now() + patience);
            for kind in ListKinds::ALL.iter() {
                self.settled(kind, &concerns, Some(deadline)).await;
            }
        }
        self.current()
    }

    /// The catalog once every server, lazy or not, has delivered its list of `kind` or failed to.
    pub async fn complete(&self, kind: ListKind) -> Arc<Catalog> {
        self.wake(&|_| true);
        self.settled(kind, &|_| true, None).await
    }

    /// Starts reading the servers concerned, and says until when they are worth waiting for.
    fn wake(&self, concerns: &impl Fn(&Server) -> bool) -> Instant {
        let state = self.state.lock();
        let lazy = state
            .members
            .iter()
            .filter(|m| m.config.lazy && concerns(&m.config));
        let deadlines =
            lazy.map(|member| member.follower.start() + state.settings.limits.first_list_wait);
        deadlines
            .chain(state.warm_up_ends)
            .max()
            .unwrap_or_else(Instant::now)
    }

    async fn settled(
        &self,
        kind: ListKind,
        concerns: &impl Fn(&Server) -> bool,
        deadline: Option<Instant>,
    ) -> Arc<Catalog> {
        let is_awaited =
            |server: &ServerCatalog| server.is_pending(kind) && concerns(&server.config);
        let mut catalogs = self.watch();
        let arrived = async {
            let _ = catalogs
                .wait_for(|catalog| !catalog.servers().iter().any(is_awaited))
                .await;
        };
        match deadline {
            Some(deadline) => drop(timeout_at(deadline, arrived).await),
            None => arrived.await,
        }
        self.current()
    }
}

/// One build serves however much news arrived during the last.
async fn publish_news(cache: Weak<CatalogCache>, context: Arc<Context>) {
    loop {
        context.news.notified().await;
        let Some(cache) = cache.upgrade() else { return };
        cache.publish(&mut cache.state.lock());
    }
}

fn log_new_warnings(before: &Catalog, after: &Catalog) {
    for server in after
        .servers()
        .iter()
        .filter(|server| !server.warnings().is_empty())
    {
        let known = before
            .server(server.name())
            .map_or(&[][..], ServerCatalog::warnings);
        for warning in server
            .warnings()
            .iter()
            .filter(|warning| !known.contains(warning))
        {
            tracing::warn!(server = server.name(), "{warning}");
        }
    }
}
