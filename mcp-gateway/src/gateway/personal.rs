//! Catalogs for callers whose own credentials decide what a server lists.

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

use super::source::Source;
use super::{Gateway, Origin};

/// One catalog for each set of credentials in use. A reload starts a new table.
#[derive(Default)]
pub(super) struct PersonalCatalogs {
    /// The servers on which callers can differ, in the order of the config.
    sources: Vec<Arc<Source>>,
    /// By the fingerprint of the caller's credential for each of those.
    by_credentials: DashMap<Vec<Option<Arc<str>>>, Entry>,
}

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
            by_credentials: DashMap::new(),
        }
    }

    pub(super) fn can_exist(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Has the personal lists of `user`, or of everyone, read again.
    pub(super) fn reset(&self, user: Option<&str>) {
        let entries = self.by_credentials.iter();
        let affected = entries.filter(|entry| user.is_none_or(|user| user == entry.user));
        affected.for_each(|entry| entry.cache.reset());
    }

    /// A catalog keeps its caller's secrets in memory, so it is not kept for long unused.
    pub(super) fn expire(&self, limits: &Limits) {
        let is_wanted =
            |entry: &Entry| !entry.is_idle() || entry.last_used.elapsed() < limits.idle_connection;
        self.by_credentials.retain(|_, entry| is_wanted(entry));
    }

    /// Those in use stay, and are bounded by the limits on requests and streams.
    fn make_room(&self, limits: &Limits) {
        while self.by_credentials.len() >= limits.max_personal_catalogs {
            let idle = self.by_credentials.iter().filter(|entry| entry.is_idle());
            let oldest = idle
                .map(|entry| (entry.last_used, entry.key().clone()))
                .min();
            let Some((_, key)) = oldest else { return };
            self.by_credentials.remove(&key);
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
        // A caller who is denied a credential sees the gateway's own list, and is told why on a call.
        let credential_for = |source: &Arc<Source>| {
            let chain = source
                .chain
                .as_ref()
                .filter(|_| origin.grant.touches(source.name()))?;
            chain.choose(&origin.caller, &origin.supplied).ok()
        };
        let credentials: Vec<_> = personal.sources.iter().map(credential_for).collect();
        let key: Vec<_> = credentials
            .iter()
            .map(|c| c.as_ref()?.fingerprint().cloned())
            .collect();
        if key.iter().all(Option::is_none) {
            return self.0.cache.clone();
        }
        if let Some(mut entry) = personal.by_credentials.get_mut(&key) {
            entry.last_used = Instant::now();
            return entry.cache.clone();
        }

        personal.make_room(&roster.config.settings.limits);
        let user = origin.caller.user();
        let own_sources =
            personal
                .sources
                .iter()
                .zip(credentials)
                .filter_map(|(shared, credential)| {
                    let credential = credential?;
                    let changes = shared
                        .upstream
                        .changes_for(credential.fingerprint()?.clone());
                    let source: Arc<dyn CatalogSource> = Arc::new(PersonalSource {
                        shared: shared.clone(),
                        partition: super::partition::under(credential, Partition::new(user, "\n")),
                        changes: Mutex::new(changes.boxed()),
                        is_borrowing: AtomicBool::new(false),
                    });
                    Some((shared.name().to_owned(), source))
                });
        let entry = personal.by_credentials.entry(key).or_insert_with(|| Entry {
            user: user.to_owned(),
            cache: self.0.cache.overlay(own_sources),
            last_used: Instant::now(),
        });
        entry.cache.clone()
    }
}

/// A server's lists, read under one caller's credential.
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

    async fn changed(&self) -> Change {
        match self.changes.lock().await.next().await {
            Some(kinds) => Change::Stale(kinds),
            None => std::future::pending().await,
        }
    }
}
