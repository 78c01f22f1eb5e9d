//! The set of followed servers, and the catalog that is published from it.

mod approval;
mod waiting;

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use futures_util::future::OptionFuture;
use mcp_config::{Server, Settings};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::approval::PinBoard;
use crate::follower::{Context, Follower, Record};
use crate::{Catalog, CatalogSource, Claims, Pins, ServerCatalog, catalog};

/// Follows a set of servers, all in parallel, until it is dropped.
///
/// ```
/// use std::sync::Arc;
///
/// use mcp_cache::{CatalogCache, CatalogSource, Claims, SourceError};
/// use mcp_config::{Server, Settings, Stdio};
/// use mcp_transport::wire::{Json, ListKind, Object, Outcome, Peer, Request, Version};
///
/// /// A real source would send each request to its server.
/// struct Clock;
///
/// #[async_trait::async_trait]
/// impl CatalogSource for Clock {
///     async fn describe(&self) -> Result<Peer, SourceError> {
///         let capabilities = Object::new().with("tools", Object::new());
///         Ok(Peer::new(Version::LEGACY, &Object::new().with("capabilities", capabilities)))
///     }
///
///     async fn page(&self, _: &Request) -> Result<Outcome, SourceError> {
///         let now = Object::new().with("name", "now").with("description", "Tells the time");
///         Ok(Ok(Object::new().with("tools", Json::from_iter([now]))))
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), mcp_cache::search::SearchError> {
/// let cache = CatalogCache::new(Claims::default());
/// let source: Arc<dyn CatalogSource> = Arc::new(Clock);
/// cache.reconcile([(Server::new("clock", Stdio::default()), source)], &Settings::default());
///
/// let catalog = cache.complete(ListKind::Tools).await;
/// let found = catalog.search("what time is it?", |_, _| true).await?;
/// assert_eq!((found.tools[0].name(), found.tools[0].own_name()), ("clock_now", "now"));
/// # Ok(()) }
/// ```
pub struct CatalogCache {
    current: ArcSwap<Catalog>,
    published: watch::Sender<Arc<Catalog>>,
    context: Arc<Context>,
    /// The cache that this one overlays.
    base: Option<Arc<CatalogCache>>,
    state: Mutex<State>,
    /// An overlay shares those of its base.
    pins: Arc<PinBoard>,
    _publisher: AbortOnDropHandle<()>,
}

struct State {
    members: Vec<Member>,
    /// An overlay's own sources.
    personal: Vec<Followed>,
    settings: Settings,
    /// An overlay's are those of its base.
    claims: Arc<Claims>,
    /// An overlay's claims to the names that its base does not have.
    personal_claims: Claims,
    /// Whether a client has asked for a list, and so may be waiting to hear of changes.
    has_listed: bool,
    /// Until this moment lists wait for slow servers. Set by the first reconciliation.
    warm_up_ends: Option<Instant>,
    /// Names can move until a client may have seen them.
    names_are_fixed: bool,
}

#[derive(Clone)]
struct Member {
    config: Arc<Server>,
    followed: Followed,
}

#[derive(Clone)]
struct Followed {
    follower: Arc<Follower>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl CatalogCache {
    /// An empty cache that honours the `claims` of an earlier run. Needs a tokio runtime.
    pub fn new(claims: Claims) -> Arc<Self> {
        Self::with_pins(claims, Pins::default())
    }

    /// Like [`CatalogCache::new`], and it trusts the definitions that an earlier run did.
    pub fn with_pins(claims: Claims, pins: Pins) -> Arc<Self> {
        let cache = Self::build(claims, Arc::new(PinBoard::new(pins)), None);
        // It ends with the cache. Overlays are many, so each is indexed only when it is searched.
        tokio::spawn(catalog::keep_indexed(cache.watch()));
        cache
    }

    /// A cache in which `personal` sources stand in for the servers of those names, for a caller
    /// whose own credentials decide what is listed. Every other server is shared with `self`, and
    /// follows it. A personal source is not read until it is needed, and until then the shared lists
    /// stand in for it.
    #[doc(hidden)] // For the gateway alone.
    pub fn overlay(
        self: &Arc<Self>,
        personal: impl IntoIterator<Item = (String, Arc<dyn CatalogSource>)>,
    ) -> Arc<Self> {
        let (overlay, shared) = (
            Self::build(Claims::default(), self.pins.clone(), Some(self.clone())),
            self.current(),
        );
        let mut state = overlay.state.lock();
        let follow = |(name, source): (String, _)| {
            let seed = shared.server(&name).map(|server| server.record.clone());
            overlay.follow(&name, source, seed.unwrap_or_default())
        };
        let own: Vec<_> = personal.into_iter().map(follow).collect();
        state.personal = own;
        overlay.publish(&mut state);
        drop(state);
        overlay
    }

    fn build(claims: Claims, pins: Arc<PinBoard>, base: Option<Arc<Self>>) -> Arc<Self> {
        let settings = Settings::default();
        let (mut empty, _) =
            catalog::build(std::iter::empty(), &settings, &claims, &mut Pins::default());
        empty.contested = claims.clone();
        let empty = Arc::new(empty);
        let context = Arc::new(Context {
            limits: ArcSwap::default(),
            news: Notify::new(),
        });
        let base_news = base.as_ref().map(|base| base.watch());
        let (built, is_built) = oneshot::channel();
        let publisher = tokio::spawn(publish_news(is_built, context.clone(), base_news));
        let cache = Arc::new(Self {
            current: ArcSwap::new(empty.clone()),
            published: watch::Sender::new(empty),
            _publisher: AbortOnDropHandle::new(publisher),
            context,
            base,
            pins,
            state: Mutex::new(State {
                members: Vec::new(),
                personal: Vec::new(),
                settings,
                claims: Arc::new(claims),
                personal_claims: Claims::default(),
                has_listed: false,
                warm_up_ends: None,
                names_are_fixed: false,
            }),
        });
        let _ = built.send(Arc::downgrade(&cache));
        cache
    }

    /// Makes `servers` the followed set. One whose source is the same `Arc` as before is not read
    /// again, and a `lazy` one is not read until some client has needed a list.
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
            let followed = match earlier.map(|place| former.swap_remove(place).followed) {
                Some(kept) if Arc::ptr_eq(&kept.follower.source, &source) => kept,
                earlier => {
                    let record = earlier.map(|earlier| earlier.follower.record.lock().clone());
                    self.follow(&config.name, source, record.unwrap_or_default())
                }
            };
            if !config.lazy || state.has_listed {
                followed.follower.start();
            }
            let config = Arc::new(config);
            state.members.push(Member { config, followed });
        }
        state.settings = settings.clone();
        state
            .warm_up_ends
            .get_or_insert_with(|| Instant::now() + settings.limits.first_list_wait);
        self.publish(&mut state);
    }

    fn follow(&self, name: &str, source: Arc<dyn CatalogSource>, record: Record) -> Followed {
        let follower = Arc::new(Follower::new(name, source, self.context.clone(), record));
        let task = AbortOnDropHandle::new(tokio::spawn(follower.clone().follow()));
        Followed {
            follower,
            _task: Arc::new(task),
        }
    }

    /// Takes an overlay's servers and settings from its base, as they are now.
    fn inherit(&self, state: &mut State, base: &State) {
        let inherited = |member: &Member| {
            let own = state
                .personal
                .iter()
                .find(|own| own.follower.name == member.config.name);
            own.map_or(member.clone(), |own| {
                let mut config = Server::clone(&member.config);
                config.lazy = true;
                Member {
                    config: Arc::new(config),
                    followed: own.clone(),
                }
            })
        };
        state.members = base.members.iter().map(inherited).collect();
        state.settings = base.settings.clone();
        state.warm_up_ends = base.warm_up_ends;
        state.claims = base.claims.clone();
        self.context
            .limits
            .store(Arc::new(base.settings.limits.clone()));
    }

    fn publish(&self, state: &mut State) {
        let catalog = match &self.base {
            Some(base) => self.overlaid(state, base),
            None => self.own_catalog(state),
        };
        self.current.store(catalog.clone());
        self.published.send_replace(catalog);
    }

    fn own_catalog(&self, state: &mut State) -> Arc<Catalog> {
        let (before, (mut catalog, held)) =
            (self.current(), self.next_catalog(state, &state.claims));
        catalog.contested.keep(&before.contested, &held);
        state.names_are_fixed |= catalog.pending.is_empty() && !catalog.servers().is_empty();
        if state.names_are_fixed {
            state.claims = Arc::new(held);
        }
        log_new_warnings(&[&before], &catalog);
        Arc::new(catalog)
    }

    /// Most personal lists turn out to equal the shared ones, and then cost no catalog of their own.
    fn overlaid(&self, state: &mut State, base: &Self) -> Arc<Catalog> {
        self.inherit(state, &base.state.lock());
        let shared = base.current();
        let is_shared = |own: &Followed| {
            let server = shared.server(&own.follower.name);
            server.is_none_or(|server| server.record.lists_the_same_as(&own.follower.record.lock()))
        };
        if state.personal.iter().all(is_shared) {
            shared
        } else {
            let claims = state.personal_claims.under(&state.claims);
            let (catalog, held) = self.next_catalog(state, &claims);
            state.names_are_fixed |= catalog.pending.is_empty();
            if state.names_are_fixed {
                state.personal_claims = held.beyond(&state.claims);
            }
            log_new_warnings(&[&shared, &self.current()], &catalog);
            Arc::new(catalog)
        }
    }

    /// The catalog of the servers as they are now, and who holds each name in it.
    fn next_catalog(&self, state: &State, claims: &Claims) -> (Catalog, Claims) {
        let servers = state.members.iter().map(|member| {
            let record = member.followed.follower.record.lock().clone();
            (member.config.clone(), record)
        });
        let build = |pins: &mut Pins| catalog::build(servers, &state.settings, claims, pins);
        let (mut catalog, held) = self.pins.edit(build);
        catalog.inherit_index(&self.current());
        (catalog, held)
    }

    /// The latest catalog, at once and without a lock.
    pub fn current(&self) -> Arc<Catalog> {
        self.current.load_full()
    }

    /// Sees each new catalog. A slow reader skips to the latest.
    pub fn watch(&self) -> watch::Receiver<Arc<Catalog>> {
        self.published.subscribe()
    }

    /// Has every list read again, and discards the reads that are under way. In an overlay, only the
    /// personal ones.
    pub fn reset(&self) {
        let state = self.state.lock();
        let shared = state
            .members
            .iter()
            .filter(|_| self.base.is_none())
            .map(|member| &member.followed);
        shared
            .chain(&state.personal)
            .for_each(|followed| followed.follower.reset());
    }
}

/// One build serves however much news arrived during the last.
async fn publish_news(
    cache: oneshot::Receiver<Weak<CatalogCache>>,
    context: Arc<Context>,
    mut base: Option<watch::Receiver<Arc<Catalog>>>,
) {
    let cache = cache.await.unwrap_or_default();
    loop {
        tokio::select! {
            () = context.news.notified() => {}
            Some(Ok(())) = OptionFuture::from(base.as_mut().map(watch::Receiver::changed)) => {}
        }
        let Some(cache) = cache.upgrade() else { return };
        cache.publish(&mut cache.state.lock());
    }
}

fn log_new_warnings(known: &[&Catalog], after: &Catalog) {
    let servers = after.servers().iter();
    for server in servers.filter(|server| !server.warnings().is_empty()) {
        let known = known.iter().filter_map(|it| it.server(server.name()));
        let known: HashSet<_> = known.flat_map(ServerCatalog::warnings).collect();
        for warning in server.warnings().iter().filter(|it| !known.contains(it)) {
            tracing::warn!(server = server.name(), "{warning}");
        }
    }
}
