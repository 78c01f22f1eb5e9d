//! Telling a client that the lists it can see have changed.

use std::sync::Arc;

use mcp_cache::Catalog;
use mcp_transport::wire::{ListKind, ListKinds, Notification, Object};
use parking_lot::Mutex;

use crate::pipeline::{Context, lists};
use crate::{Gateway, Origin};

/// The lists as a client last had reason to believe them.
#[derive(Default)]
pub(super) struct SeenLists(Mutex<Option<[u64; ListKind::ALL.len()]>>);

impl SeenLists {
    /// Notes the lists as they are now, and says which differ from before.
    pub(super) fn catch_up(&self, context: &Context, catalog: &Catalog) -> ListKinds {
        let mut now = [0; ListKind::ALL.len()];
        for kind in ListKinds::ALL.iter() {
            now[kind as usize] = lists::fingerprint(context, catalog, kind);
        }
        let before = self.0.lock().replace(now).unwrap_or(now);
        let has_changed = |kind: &ListKind| before[*kind as usize] != now[*kind as usize];
        ListKinds::ALL.iter().filter(has_changed).collect()
    }

    /// Announces each change to the `wanted` lists, for as long as the future is polled.
    pub(super) async fn announce(
        &self,
        gateway: &Gateway,
        origin: &Origin,
        wanted: ListKinds,
        tell: impl Fn(Notification),
    ) {
        let (servers, shared) = (&gateway.pipeline.servers, &gateway.pipeline.catalogs.shared);
        let mut reloads = servers.changes.subscribe();
        let mut divergences = servers.pool.own_lists_changed();
        let mut app_lists = servers.app_lists_changed.subscribe();
        let mut promotions = gateway.pipeline.catalogs.promotions.watch(&origin.caller);
        // A reload or a divergence can give the caller another catalog.
        loop {
            let cache = gateway.context(origin).catalog_cache();
            if !Arc::ptr_eq(&cache, shared)
                && wanted.iter().any(|kind| cache.current().is_pending(kind))
            {
                for kind in wanted.iter() {
                    cache.for_list(kind, origin.server.as_deref()).await;
                }
            }
            let mut catalogs = cache.watch();
            loop {
                let catalog = catalogs.borrow_and_update().clone();
                let changed = self.catch_up(&gateway.context(origin), &catalog);
                let changed = changed.iter().filter(|kind| wanted.contains(*kind));
                let mut methods: Vec<_> = changed.map(|kind| kind.words().changed).collect();
                methods.dedup();
                methods
                    .into_iter()
                    .for_each(|method| tell(Notification::new(method, Object::new())));
                drop(catalog);
                tokio::select! {
                    biased;
                    _ = reloads.changed() => break,
                    _ = divergences.changed() => break,
                    _ = app_lists.changed() => break,
                    _ = catalogs.changed() => {}
                    _ = promotions.changed(), if !origin.client.version.is_modern() => {}
                }
            }
        }
    }
}
