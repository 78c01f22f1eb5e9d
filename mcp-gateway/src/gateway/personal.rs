//! Catalogs for callers to whom a server lists other things than to the gateway: because of their
//! own credentials, or because their own session has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use mcp_cache::CatalogCache;
use mcp_config::Limits;
use mcp_transport::Partition;
use tokio::time::Instant;

use super::partition::for_discovery;
use super::personal_source::PersonalSource;
use super::source::Source;
use super::{Gateway, Origin, Roster};

/// One catalog for each set of connections that must be read apart.
#[derive(Default)]
pub(super) struct PersonalCatalogs(DashMap<Vec<Identity>, Entry>);

/// A source's address, which its entry keeps from being reused; a partition; and a divergence.
type Identity = (usize, (Arc<str>, Arc<str>), Option<u64>);

struct Entry {
    user: String,
    readings: Vec<Reading>,
    cache: Arc<CatalogCache>,
    last_used: Instant,
}

/// Where one server's lists are read for a caller.
struct Reading {
    source: Arc<Source>,
    partition: Partition,
    /// Set when it is the connection's own change that sets it apart, not a credential.
    divergence: Option<u64>,
}

impl Reading {
    fn identity(&self) -> Identity {
        (
            Arc::as_ptr(&self.source).addr(),
            self.partition.identity(),
            self.divergence,
        )
    }

    fn still_applies(&self, roster: &Roster) -> bool {
        let current = roster.sources.get(self.source.name());
        current.is_some_and(|current| Arc::ptr_eq(current, &self.source))
            && (self.divergence.is_none()
                || self.divergence == self.source.upstream.own_lists(&self.partition))
    }
}

impl Entry {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.cache) == 1
    }
}

impl PersonalCatalogs {
    /// Has every personal list read again.
    pub(super) fn reset(&self) {
        self.0.iter().for_each(|entry| entry.cache.reset());
    }

    pub(super) fn caches(&self) -> Vec<Arc<CatalogCache>> {
        self.0.iter().map(|entry| entry.cache.clone()).collect()
    }

    pub(super) fn forget(&self, user: &str) {
        self.0.retain(|_, entry| entry.user != user);
    }

    /// Forgets the catalogs whose server or connection is gone, and those long unused, which keep
    /// their callers' secrets in memory.
    pub(super) fn prune(&self, roster: &Roster) {
        let idle_limit = roster.config.settings.limits.idle_connection;
        self.0.retain(|_, entry| {
            (!entry.is_idle() || entry.last_used.elapsed() < idle_limit)
                && entry
                    .readings
                    .iter()
                    .all(|reading| reading.still_applies(roster))
        });
    }

    /// Those in use stay, and are bounded by the limits on requests and streams.
    fn make_room(&self, limits: &Limits) {
        while self.0.len() >= limits.max_personal_catalogs {
            let idle = self.0.iter().filter(|entry| entry.is_idle());
            let oldest = idle
                .map(|entry| (entry.last_used, entry.key().clone()))
                .min();
            let Some((_, key)) = oldest else { return };
            self.0.remove(&key);
        }
    }
}

impl Gateway {
    pub(crate) fn is_personal(&self, cache: &Arc<CatalogCache>) -> bool {
        !Arc::ptr_eq(cache, &self.0.cache)
    }

    /// The cache from which `origin`'s requests are answered.
    pub(crate) fn cache(&self, origin: &Origin) -> Arc<CatalogCache> {
        let (roster, personal) = (self.0.roster.load(), &self.0.personal);
        let readings = self.readings(origin, &roster);
        if readings.is_empty() {
            return self.0.cache.clone();
        }
        let key: Vec<_> = readings.iter().map(Reading::identity).collect();
        if let Some(mut entry) = personal.0.get_mut(&key) {
            entry.last_used = Instant::now();
            return entry.cache.clone();
        }

        personal.make_room(&roster.config.settings.limits);
        let open = |Reading {
                        source, partition, ..
                    }: &Reading| {
            (
                source.name().to_owned(),
                PersonalSource::open(source.clone(), partition.clone()),
            )
        };
        let entry = personal.0.entry(key).or_insert_with(|| Entry {
            user: origin.caller.user().to_owned(),
            cache: self.0.cache.overlay(readings.iter().map(open)),
            readings,
            last_used: Instant::now(),
        });
        entry.cache.clone()
    }

    /// The servers whose lists `origin` must not get from the home connection, and where instead.
    fn readings(&self, origin: &Origin, roster: &Roster) -> Vec<Reading> {
        let user = origin.caller.user();
        // A caller who is denied a credential sees the gateway's own list, and is told why on a call.
        let by_credential = roster.personal_sources.iter().filter_map(|source| {
            let credential = source
                .chain
                .as_ref()?
                .choose(&origin.caller, &origin.supplied)
                .ok()?;
            credential.fingerprint()?;
            Some((source, for_discovery(user, credential), None))
        });
        let diverged = self.0.pool.servers_with_own_lists(user);
        let by_connection = diverged.iter().filter_map(|name| {
            let source = roster.sources.get(name)?;
            let partition = self.partition(origin, source).ok()?;
            let serial = source.upstream.own_lists(&partition)?;
            Some((source, partition, Some(serial)))
        });

        let mut by_server = BTreeMap::new();
        for (source, partition, divergence) in by_credential.chain(by_connection) {
            if origin.grant.touches(source.name()) {
                by_server.insert(
                    source.name(),
                    Reading {
                        source: source.clone(),
                        partition,
                        divergence,
                    },
                );
            }
        }
        by_server.into_values().collect()
    }

    /// Prunes the personal catalogs whenever one may have lost its reason.
    pub(super) async fn prune_personal_catalogs(self) {
        let (mut reloads, mut divergences) =
            (self.0.reloads.subscribe(), self.0.pool.own_lists_changed());
        loop {
            tokio::select! {
                _ = reloads.changed() => {}
                _ = divergences.changed() => {}
                () = tokio::time::sleep(super::LONGEST_SWEEP_INTERVAL) => {}
            }
            self.0.personal.prune(&self.roster());
        }
    }
}
