//! The table of personal catalogs: one overlay for each caller to whom some servers list other
//! things than they list to the shared cache.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Catalog, CatalogCache, CatalogSource};

/// How many overlays that are in use one insertion passes over before it stops looking for room.
const MAX_SKIPPED: usize = 32;

/// The [overlays](CatalogCache::overlay) of one shared cache, each under a key that says whose it is.
///
/// An overlay is *in use* while an `Arc` of it is held outside the table. One that is not in use is
/// dropped to make room at `limits.max_personal_catalogs`, least recently used first, and by
/// [`PersonalCatalogs::prune`] after `limits.idle_connection`. The limits are the shared cache's.
pub struct PersonalCatalogs<K> {
    shared: Arc<CatalogCache>,
    entries: DashMap<K, Entry>,
    /// Held for every insertion and removal, so it always has the same keys as `entries`.
    queue: Mutex<EvictionQueue<K>>,
    /// Times are in nanoseconds since this moment.
    epoch: Instant,
}

struct Entry {
    overlay: Arc<CatalogCache>,
    last_used: AtomicU64,
}

/// The keys by when each was last used, as far as was known when it was queued. A lookup does not
/// touch the queue: a key that turns out to have been used since is queued again.
struct EvictionQueue<K> {
    keys: BTreeMap<(u64, u64), K>,
    /// Counts the pushes, to tell equal times apart.
    pushes: u64,
}

impl<K: Hash + Eq + Clone> PersonalCatalogs<K> {
    /// An empty table of overlays on `shared`.
    pub fn new(shared: Arc<CatalogCache>) -> Self {
        Self {
            shared,
            entries: DashMap::new(),
            queue: Mutex::new(EvictionQueue {
                keys: BTreeMap::new(),
                pushes: 0,
            }),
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

    /// The overlay of `key`. If there is none, one is made from `sources`, each with the name of the
    /// server that it stands in for. `sources` must not use this table.
    pub fn get_or_insert(
        &self,
        key: K,
        sources: impl FnOnce(&K) -> Vec<(String, Arc<dyn CatalogSource>)>,
    ) -> Arc<CatalogCache> {
        let mut queue = self.queue.lock();
        if let Some(overlay) = self.get(&key) {
            return overlay;
        }
        self.make_room(&mut queue);
        let (overlay, now) = (self.shared.overlay(sources(&key)), self.now());
        let entry = Entry {
            overlay: overlay.clone(),
            last_used: now.into(),
        };
        queue.push(now, key.clone());
        self.entries.insert(key, entry);
        overlay
    }

    /// Drops the overlays, in use or not, whose keys `keep` refuses. `keep` must not use this table.
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) {
        self.retain_entries(|key, _| keep(key));
    }

    /// Like [`PersonalCatalogs::retain`], and also drops the overlays that have been idle too long.
    /// Call it now and then, since their sources keep callers' secrets in memory.
    pub fn prune(&self, mut keep: impl FnMut(&K) -> bool) {
        let (now, idle_limit) = (self.now(), self.shared.limits().idle_connection);
        self.retain_entries(|key, entry| {
            let idle = Duration::from_nanos(now.saturating_sub(entry.last_used.load(Relaxed)));
            (entry.is_in_use() || idle < idle_limit) && keep(key)
        });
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

    fn retain_entries(&self, mut keep: impl FnMut(&K, &Entry) -> bool) {
        self.queue.lock().keys.retain(|_, key| {
            let is_kept = self.entries.get(key).is_some_and(|it| keep(key, &it));
            if !is_kept {
                self.entries.remove(key);
            }
            is_kept
        });
    }

    /// Overlays in use stay even past the cap. The limits on requests and streams bound them.
    fn make_room(&self, queue: &mut EvictionQueue<K>) {
        let (cap, now) = (self.shared.limits().max_personal_catalogs, self.now());
        let mut in_use = Vec::new();
        while queue.keys.len() + in_use.len() >= cap
            && in_use.len() < MAX_SKIPPED
            && let Some(((queued, _), key)) = queue.keys.pop_first()
            && let Some(entry) = self.entries.get(&key)
        {
            let last_used = entry.last_used.load(Relaxed);
            if entry.is_in_use() || last_used > now {
                in_use.push(key);
            } else if last_used > queued {
                queue.push(last_used, key);
            } else {
                drop(entry);
                self.entries.remove(&key);
            }
        }
        in_use.into_iter().for_each(|key| queue.push(now, key));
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
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.overlay) > 1
    }
}

impl<K> EvictionQueue<K> {
    fn push(&mut self, last_used: u64, key: K) {
        self.pushes += 1;
        self.keys.insert((last_used, self.pushes), key);
    }
}
