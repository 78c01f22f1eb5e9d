//! Catalogs for callers to whom a server lists other things than to the gateway: because of their
//! own credentials, or because their own session has changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use dashmap::DashMap;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use mcp_cache::{CatalogCache, CatalogSource, Change, Presence};
use mcp_config::Limits;
use mcp_transport::Partition;
use mcp_transport::wire::{ListKinds, Outcome, Peer, Request};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::partition::under;
use super::source::Source;
use super::{Gateway, Origin, Roster};

/// One catalog for each such set of connections. A reload starts a new table.
#[derive(Default)]
pub(super) struct PersonalCatalogs {
    /// The servers on which callers can differ, in the order of the config.
    sources: Vec<Arc<Source>>,

    by_partitions: DashMap<Key, Entry>,
}

/// Each server that is read apart, and the identity of the partition that it is read on.
type Key = Vec<(String, (Arc<str>, Arc<str>))>;

struct Entry {
    user: String,
    cache: Arc<CatalogCache>,
    last_used: Instant,
}

impl Entry {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.cache) == 1
    }
}

impl PersonalCatalogs {
    pub(super) fn new(sources: impl Iterator<Item = Arc<Source>>) -> Self {
        let can_differ =
            |source: &Arc<Source>| source.chain.as_ref().is_some_and(|c| c.can_be_personal());
        Self {
            sources: sources.filter(can_differ).collect(),
            by_partitions: DashMap::new(),
        }
    }

    pub(super) fn can_exist(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Has the personal lists of `user`, or of everyone, read again.
    pub(super) fn reset(&self, user: Option<&str>) {
        let entries = self.by_partitions.iter();
        let affected = entries.filter(|entry| user.is_none_or(|user| user == entry.user));
        affected.for_each(|entry| entry.cache.reset());
    }

    /// A catalog keeps its caller's secrets in memory, so it is not kept for long unused.
    pub(super) fn expire(&self, limits: &Limits) {
        let is_wanted =
            |entry: &Entry| !entry.is_idle() || entry.last_used.elapsed() < limits.idle_connection;
        self.by_partitions.retain(|_, entry| is_wanted(entry));
    }

    /// Those in use stay, and are bounded by the limits on requests and streams.
    fn make_room(&self, limits: &Limits) {
        while self.by_partitions.len() >= limits.max_personal_catalogs {
            let idle = self.by_partitions.iter().filter(|entry| entry.is_idle());
            let oldest = idle
                .map(|entry| (entry.last_used, entry.key().clone()))
                .min();
            let Some((_, key)) = oldest else { return };
            self.by_partitions.remove(&key);
        }
    }
}

impl Gateway {
    pub(crate) fn is_personal(&self, cache: &Arc<CatalogCache>) -> bool {
        !Arc::ptr_eq(cache, &self.0.cache)
    }

    /// The cache from which `origin`'s requests are answered.
    pub(crate) fn cache(&self, origin: &Origin) -> Arc<CatalogCache> {
        let roster = self.0.roster.load();
        let personal = &roster.personal;
        let own = self.own_lists(origin, &roster);
        if own.is_empty() {
            return self.0.cache.clone();
        }
        let key: Key = own
            .iter()
            .map(|(name, (_, partition))| (name.clone(), partition.identity()))
            .collect();
        if let Some(mut entry) = personal.by_partitions.get_mut(&key) {
            entry.last_used = Instant::now();
            return entry.cache.clone();
        }

        personal.make_room(&roster.config.settings.limits);
        let sources = own.into_iter().map(|(name, (shared, partition))| {
            let source: Arc<dyn CatalogSource> = Arc::new(PersonalSource {
                changes: Mutex::new(shared.upstream.changes_for(&partition).boxed()),
                is_borrowing: AtomicBool::new(false),
                shared,
                partition,
            });
            (name, source)
        });
        let entry = personal.by_partitions.entry(key).or_insert_with(|| Entry {
            user: origin.caller.user().to_owned(),
            cache: self.0.cache.overlay(sources),
            last_used: Instant::now(),
        });
        entry.cache.clone()
    }

    /// The servers whose lists `origin` must not get from the home connection, and where instead.
    fn own_lists(
        &self,
        origin: &Origin,
        roster: &Roster,
    ) -> BTreeMap<String, (Arc<Source>, Partition)> {
        let user = origin.caller.user();
        // A caller who is denied a credential sees the gateway's own list, and is told why on a call.
        let by_credential = roster.personal.sources.iter().filter_map(|source| {
            let credential = source
                .chain
                .as_ref()?
                .choose(&origin.caller, &origin.supplied)
                .ok()?;
            credential.fingerprint()?;
            Some((source, under(credential, Partition::new(user, "\n"))))
        });
        let diverged = self.0.pool.servers_with_own_lists(user);
        let by_connection = diverged.iter().filter_map(|name| {
            let source = roster.sources.get(name)?;
            let partition = self.partition(origin, source).ok()?;
            source
                .upstream
                .has_own_lists(&partition)
                .then_some((source, partition))
        });
        let granted = by_credential
            .chain(by_connection)
            .filter(|(source, _)| origin.grant.touches(source.name()));
        granted
            .map(|(source, partition)| (source.name().to_owned(), (source.clone(), partition)))
            .collect()
    }
}

/// A server's lists, read on one caller's connection.
struct PersonalSource {
    shared: Arc<Source>,
    partition: Partition,
    changes: Mutex<BoxStream<'static, ListKinds>>,
    /// While the caller cannot connect, the gateway's own lists stand in: with a tool to call, the
    /// caller can be told what is wrong, or be sent to sign in.
    is_borrowing: AtomicBool,
}

#[async_trait]
impl CatalogSource for PersonalSource {
    async fn describe(&self) -> Result<Peer, String> {
        let peer = self.shared.upstream.peer(&self.partition).await;
        self.is_borrowing.store(peer.is_err(), Ordering::Relaxed);
        match peer {
            Ok(peer) => Ok(peer),
            Err(error) if self.shared.presence() == Presence::Down => Err(error.to_string()),
            Err(_) => self.shared.describe().await,
        }
    }

    async fn page(&self, request: &Request) -> Result<Outcome, String> {
        if !self.is_borrowing.load(Ordering::Relaxed) {
            let own = self.shared.page_on(&self.partition, request).await;
            if own.is_ok() || self.shared.presence() == Presence::Down {
                return own;
            }
        }
        // A borrowed list expires at once, so that the caller's own is soon tried again.
        let page = self.shared.page(request).await?;
        Ok(page.map(|page| page.with("ttlMs", 0)))
    }

    /// A thread's process that has ended is not started again just to be listed.
    fn presence(&self) -> Presence {
        match self.shared.chain.is_some() || self.shared.upstream.has_own_lists(&self.partition) {
            true => Presence::Awake,
            false => Presence::Down,
        }
    }

    async fn changed(&self) -> Change {
        match self.changes.lock().await.next().await {
            Some(kinds) => Change::Stale(kinds),
            None => std::future::pending().await,
        }
    }
}
