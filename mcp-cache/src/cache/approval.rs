//! Keeping the trusted tool definitions, and approving those that have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_transport::wire::ListKind;
use tokio::sync::watch;

use super::CatalogCache;
use crate::{Catalog, Pins};

impl CatalogCache {
    /// The trusted definitions, to be kept for the next run.
    pub fn pins(&self) -> Pins {
        self.family.pins.pins.lock().clone()
    }

    /// Ticks when [`CatalogCache::pins`] has changed.
    pub fn watch_pins(&self) -> watch::Receiver<()> {
        self.family.pins.changes.subscribe()
    }

    /// Trusts `server`'s changed tools as they now are, in place of what they were. Returns the
    /// server's own names for them.
    pub fn approve(&self, server: &str) -> Vec<String> {
        let approved = self.trust_changes(server, &[]);
        self.publish();
        approved
    }

    /// Like [`CatalogCache::approve`], and also as they are in the catalogs of `overlays`.
    pub(crate) async fn approve_with(&self, server: &str, overlays: Vec<Arc<Self>>) -> Vec<String> {
        let approved = self.trust_changes(server, &overlays);
        self.publish_news().await;
        for overlay in overlays {
            overlay.publish_news().await;
        }
        approved
    }

    fn trust_changes(&self, server: &str, overlays: &[Arc<Self>]) -> Vec<String> {
        let caches = || [self].into_iter().chain(overlays.iter().map(Arc::as_ref));
        let catalogs: Vec<Arc<Catalog>> = caches().map(Self::current).collect();
        let parts = || catalogs.iter().filter_map(|it| it.server(server));
        let names: BTreeSet<_> = parts().flat_map(|part| part.changed_tools()).collect();
        self.family.pins.edit(|pins| {
            for name in &names {
                let routes = parts().filter_map(|part| part.view().find(ListKind::Tools, name));
                let digests = routes.map(|route| route.item.digest().clone());
                pins.trust(server, name, digests.collect());
            }
        });
        caches().for_each(|cache| cache.context.mark_stale());
        names.into_iter().map(Into::into).collect()
    }
}
