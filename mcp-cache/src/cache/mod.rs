//! The set of followed servers, and the catalog that is published from it.

mod approval;
mod publish;
mod waiting;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use mcp_config::{Limits, Server, Settings};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::follower::{Context, Follower, Record};
use crate::guard::PinBoard;
use crate::{Catalog, CatalogSource, Claims, Pins, catalog};

/// How many overlays of one cache build a catalog at once. A shared change has them all do so.
const OVERLAY_BUILDS: usize = 2;

/// Follows a set of servers, all in parallel, until it is dropped.
///
/// ```
/// use std::sync::Arc;
///
/// use mcp_cache::{CatalogCache, CatalogSource, Claims, SourceError};
/// use mcp_config::{Limits, Server, Settings, Stdio};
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
    /// The cache that this one overlays, which is no overlay itself.
    base: Option<Arc<CatalogCache>>,
    /// An overlay's own sources, by name.
    personal: Vec<Followed>,
    /// What a cache shares with its overlays.
    family: Arc<Family>,
    /// Who holds each name; in an overlay, each that the base does not have. A build holds the lock.
    claims: Mutex<Claims>,
    /// Names can move until a client may have seen them.
    names_are_fixed: AtomicBool,
    this: Weak<Self>,
    _publisher: AbortOnDropHandle<()>,
}

struct Family {
    /// Requests take this lock, so no build holds it.
    state: Mutex<State>,
    pins: PinBoard,
    /// The turns to build, for the base and for its overlays.
    base_builds: Semaphore,
    overlay_builds: Semaphore,
    is_silent: AtomicBool,
}

#[derive(Default)]
struct State {
    members: Vec<Member>,
    settings: Arc<Settings>,
    /// Counts the reconciliations.
    generation: u64,
    /// Whether a client has asked for a list, and so may be waiting to hear of changes.
    has_listed: bool,
    /// Until this moment lists wait for slow servers. Set by the first reconciliation.
    warm_up_ends: Option<Instant>,
}

struct Member {
    config: Arc<Server>,
    followed: Followed,
}

struct Followed {
    follower: Arc<Follower>,
    _task: AbortOnDropHandle<()>,
}

impl CatalogCache {
    /// An empty cache that honours the `claims` of an earlier run. Needs a tokio runtime.
    pub fn new(claims: Claims) -> Arc<Self> {
        Self::with_pins(claims, Pins::default())
    }

    /// Like [`CatalogCache::new`], and it trusts the definitions that an earlier run did.
    pub fn with_pins(claims: Claims, pins: Pins) -> Arc<Self> {
        let family = Arc::new(Family {
            state: Mutex::default(),
            pins: PinBoard::new(pins),
            base_builds: Semaphore::new(1),
            overlay_builds: Semaphore::new(OVERLAY_BUILDS),
            is_silent: AtomicBool::new(false),
        });
        let (mut empty, _) = catalog::build(Vec::new(), Arc::default(), &claims, &family.pins);
        empty.contested = claims.clone();
        let context = Context::new(Arc::default());
        let cache = Self::start((family, context), None, Vec::new(), Arc::new(empty), claims);
        // It ends with the cache. Overlays are many, so each is indexed only when it is searched.
        tokio::spawn(catalog::keep_indexed(cache.watch()));
        cache
    }

    /// A cache in which `personal` sources stand in for the servers of those names, for a caller
    /// whose own credentials decide what is listed. Every other server is shared with `self`, and
    /// follows it. A personal source is not read until it is needed, and until then the shared lists
    /// stand in for it.
    ///
    /// Its catalogs are layers over the shared one, and hold only what differs. The shared names and
    /// URIs stand, so a personal entry that wants one of them gets another.
    pub fn overlay(
        self: &Arc<Self>,
        personal: impl IntoIterator<Item = (String, Arc<dyn CatalogSource>)>,
    ) -> Arc<Self> {
        let base = self.base.as_ref().unwrap_or(self);
        let inherited = self.personal.iter().map(|it| &it.follower);
        let inherited = inherited.map(|it| (it.name.clone(), it.source.clone()));
        let (shared, context) = (base.current(), Context::new(base.context.limits.clone()));
        let follow = |(name, source): (String, _)| {
            let seed = shared.server(&name).map(|server| server.0.record.clone());
            Followed::start(&name, source, &context, seed.unwrap_or_default())
        };
        let sources = BTreeMap::from_iter(inherited.chain(personal));
        let personal = sources.into_iter().map(follow).collect();
        let (parts, claims) = ((base.family.clone(), context), Claims::default());
        let overlay = Self::start(parts, Some(base.clone()), personal, shared, claims);
        // This layer has no entries yet, so it is quickly built.
        overlay.publish();
        overlay
    }

    fn start(
        (family, context): (Arc<Family>, Arc<Context>),
        base: Option<Arc<Self>>,
        personal: Vec<Followed>,
        first: Arc<Catalog>,
        claims: Claims,
    ) -> Arc<Self> {
        let (started, has_started) = oneshot::channel();
        let publisher = publish::keep_current(
            has_started,
            context.clone(),
            base.as_ref().map(|it| it.watch()),
        );
        let cache = Arc::new_cyclic(|this| Self {
            current: ArcSwap::new(first.clone()),
            published: watch::Sender::new(first),
            claims: Mutex::new(claims),
            names_are_fixed: AtomicBool::new(false),
            this: this.clone(),
            _publisher: AbortOnDropHandle::new(tokio::spawn(publisher)),
            context,
            base,
            personal,
            family,
        });
        let _ = started.send(Arc::downgrade(&cache));
        cache
    }

    /// Makes `servers` the followed set. One whose source is the same `Arc` as before is not read
    /// again, and a `lazy` one is not read until some client has needed a list.
    ///
    /// It builds the new catalog before it returns, which takes time in proportion to all the lists.
    pub fn reconcile(
        &self,
        servers: impl IntoIterator<Item = (Server, Arc<dyn CatalogSource>)>,
        settings: &Settings,
    ) {
        let this = self.base.as_deref().unwrap_or(self);
        this.context.limits.store(Arc::new(settings.limits.clone()));
        let mut state = self.family.state.lock();
        let mut former = std::mem::take(&mut state.members);
        for (config, source) in servers {
            let earlier = former.iter().position(|it| it.config.name == config.name);
            let followed = match earlier.map(|place| former.swap_remove(place).followed) {
                Some(kept) if Arc::ptr_eq(&kept.follower.source, &source) => kept,
                earlier => {
                    let record = earlier.map(|earlier| earlier.follower.record.lock().clone());
                    Followed::start(
                        &config.name,
                        source,
                        &this.context,
                        record.unwrap_or_default(),
                    )
                }
            };
            if !config.lazy || state.has_listed || followed.follower.source.is_a_copy() {
                followed.follower.start();
            }
            let config = Arc::new(config);
            state.members.push(Member { config, followed });
        }
        state.settings = Arc::new(settings.clone());
        state.generation += 1;
        (state.warm_up_ends)
            .get_or_insert_with(|| Instant::now() + settings.limits.first_list_wait);
        drop(state);
        this.publish();
    }

    /// The follower of each server that `concerns` picks, and whether it waits until it is needed.
    fn followers(&self, concerns: impl Fn(&Server) -> bool) -> Vec<(Arc<Follower>, bool)> {
        let state = self.family.state.lock();
        let members = state.members.iter().filter(|it| concerns(&it.config));
        let follower = |member: &Member| match self.personal_follower(&member.config.name) {
            Some(own) => (own.clone(), true),
            None => (member.followed.follower.clone(), member.config.lazy),
        };
        members.map(follower).collect()
    }

    fn personal_follower(&self, server: &str) -> Option<&Arc<Follower>> {
        let place = (self.personal).binary_search_by_key(&server, |it| &it.follower.name);
        Some(&self.personal[place.ok()?].follower)
    }

    pub(crate) fn limits(&self) -> Arc<Limits> {
        self.context.limits.load_full()
    }

    /// The latest catalog, at once and without a lock.
    pub fn current(&self) -> Arc<Catalog> {
        self.current.load_full()
    }

    /// Sees each new catalog. A slow reader skips to the latest.
    pub fn watch(&self) -> watch::Receiver<Arc<Catalog>> {
        self.published.subscribe()
    }

    /// Logs no more warnings. For a program that is about to stop its servers, which fails the reads
    /// that are under way.
    pub fn silence(&self) {
        self.family.is_silent.store(true, Ordering::SeqCst);
    }

    /// Has every list read again, and discards the reads that are under way. In an overlay, only the
    /// personal ones.
    pub fn reset(&self) {
        let followers =
            self.followers(|it| self.base.is_none() || self.personal_follower(&it.name).is_some());
        followers.iter().for_each(|(follower, _)| follower.reset());
    }
}

impl fmt::Debug for CatalogCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CatalogCache")
            .field("current", &self.current())
            .finish_non_exhaustive()
    }
}

impl Followed {
    fn start(
        name: &str,
        source: Arc<dyn CatalogSource>,
        context: &Arc<Context>,
        record: Record,
    ) -> Self {
        let follower = Arc::new(Follower::new(name, source, context.clone(), record));
        Self {
            _task: AbortOnDropHandle::new(tokio::spawn(follower.clone().follow())),
            follower,
        }
    }
}
