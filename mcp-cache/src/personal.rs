//! The table of personal catalogs: one overlay for each caller to whom some servers list other
//! things than they list to the shared cache.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dashmap::DashMap;
use mcp_config::fairness::eviction_order;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Catalog, CatalogCache, CatalogSource};

/// A full table drops one overlay in this many, so that finding them is seldom needed.
const EVICTED_SHARE: usize = 64;

/// The [overlays](CatalogCache::overlay) of one shared cache, each under a key that says whose it is.
///
/// An overlay is *in use* while an `Arc` of it is held outside the table. One that is not in use is
/// dropped to make room at `limits.max_personal_catalogs`, by the [fairness rule](eviction_order), and by
/// [`PersonalCatalogs::prune`] after `limits.idle_connection`. The limits are the shared cache's.
pub struct PersonalCatalogs<K> {
    shared: Arc<CatalogCache>,
    entries: DashMap<K, Entry>,
    inserting: Mutex<()>,
    /// Times are in nanoseconds since this moment.
    epoch: Instant,
}

struct Entry {
    overlay: Arc<CatalogCache>,
    user: Arc<str>,
    last_used: AtomicU64,
}

impl<K: Hash + Eq + Clone> PersonalCatalogs<K> {
    /// An empty table of overlays on `shared`.
    pub fn new(shared: Arc<CatalogCache>) -> Self {
        Self {
            shared,
            entries: DashMap::new(),
            inserting: Mutex::default(),
            epoch: Instant::now(),
        }
    }

    /// The cache that the overlays are laid over.
    pub fn shared(&self) -> &Arc<CatalogCache> {
        &self.shared
    }

    /// The overlay of `key`, which counts as used now. It allocates nothing and takes no write lock.
    pub fn get<Q>(&self, key: &Q) -> Option<Arc<CatalogCache>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let entry = self.entries.get(key)?;
        entry.last_used.fetch_max(self.now(), Relaxed);
        Some(entry.overlay.clone())
    }

    /// The overlay of `key`. If there is none, one is made for `user` from `sources`, each with the name
    /// of the server that it stands in for. `sources` must not use this table.
    pub fn get_or_insert(
        &self,
        key: K,
        user: &str,
        sources: impl FnOnce(&K) -> Vec<(String, Arc<dyn CatalogSource>)>,
    ) -> Arc<CatalogCache> {
        let _turn = self.inserting.lock();
        if let Some(overlay) = self.get(&key) {
            return overlay;
        }
        self.make_room(user);
        let (overlay, now) = (self.shared.overlay(sources(&key)), self.now());
        let entry = Entry {
            overlay: overlay.clone(),
            user: user.into(),
            last_used: now.into(),
        };
        self.entries.insert(key, entry);
        overlay
    }

    /// Drops the overlays, in use or not, whose keys `keep` refuses. `keep` must not use this table.
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) {
        self.entries.retain(|key, _| keep(key));
    }

    /// Like [`PersonalCatalogs::retain`], and also drops the overlays that have been idle too long.
    /// Call it now and then, since their sources keep callers' secrets in memory.
    pub fn prune(&self, mut keep: impl FnMut(&K) -> bool) {
        let (now, idle_limit) = (self.now(), self.shared.limits().idle_connection);
        self.entries
            .retain(|key, entry| entry.idle(now).is_none_or(|idle| idle < idle_limit) && keep(key));
    }

    /// Has every personal list read again.
    pub fn reset(&self) {
        self.overlays().iter().for_each(|overlay| overlay.reset());
    }

    /// The current catalog of every overlay.
    pub fn catalogs(&self) -> Vec<Arc<Catalog>> {
        let entries = self.entries.iter();
        entries.map(|entry| entry.overlay.current()).collect()
    }

    /// Like [`CatalogCache::approve`] on the shared cache, and also trusts `server`'s changed tools
    /// as they are in each overlay. Every catalog shows the approval when this returns.
    pub async fn approve(&self, server: &str) -> Vec<String> {
        self.shared.approve_with(server, self.overlays()).await
    }

    fn overlays(&self) -> Vec<Arc<CatalogCache>> {
        self.entries.iter().map(|it| it.overlay.clone()).collect()
    }

    fn now(&self) -> u64 {
        u64::try_from(self.epoch.elapsed().as_nanos()).unwrap_or(u64::MAX)
    }

    /// Overlays in use stay even past the cap. The limits on requests and streams bound them.
    fn make_room(&self, newcomer: &str) {
        let (cap, now) = (self.shared.limits().max_personal_catalogs, self.now());
        let Some(excess) = self.entries.len().checked_sub(cap) else {
            return;
        };
        let entries = self.entries.iter();
        let entries = entries.map(|it| (it.user.clone(), it.idle(now), it.key().clone()));
        let order = eviction_order(entries, &newcomer.into());
        for key in order.iter().take(excess + cap.div_ceil(EVICTED_SHARE)) {
            self.entries.remove(key);
        }
    }
}

impl<K: Hash + Eq> fmt::Debug for PersonalCatalogs<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PersonalCatalogs")
            .field("overlays", &self.entries.len())
            .finish_non_exhaustive()
    }
}

impl Entry {
    /// `None` while it is in use.
    fn idle(&self, now: u64) -> Option<Duration> {
        let idle = Duration::from_nanos(now.saturating_sub(self.last_used.load(Relaxed)));
        (Arc::strong_count(&self.overlay) == 1).then_some(idle)
    }
}
