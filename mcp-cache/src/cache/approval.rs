//! Keeping the trusted tool definitions, and approving those that have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_transport::wire::ListKind;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::CatalogCache;
use crate::{Catalog, Pins};

/// The pins of a cache and its overlays.
pub(super) struct PinBoard {
    pins: Mutex<Pins>,
    changes: watch::Sender<()>,
}

impl PinBoard {
    pub(super) fn new(pins: Pins) -> Self {
        let (pins, changes) = (Mutex::new(pins), watch::Sender::default());
        Self { pins, changes }
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Pins) -> T) -> T {
        let mut pins = self.pins.lock();
        let revision = pins.revision;
        let output = edit(&mut pins);
        if pins.revision != revision {
            self.changes.send_replace(());
        }
        output
    }
}

impl CatalogCache {
    /// The trusted definitions, to be kept for the next run.
    pub fn pins(&self) -> Pins {
        self.pins.pins.lock().clone()
    }

    /// Ticks when [`CatalogCache::pins`] has changed.
    pub fn watch_pins(&self) -> watch::Receiver<()> {
        self.pins.changes.subscribe()
    }

    /// Trusts `server`'s changed tools as they now are, in place of what they were. Returns the
    /// server's own names for them.
    pub fn approve(&self, server: &str) -> Vec<String> {
        self.approve_with(server, &[])
    }

    /// Like [`CatalogCache::approve`], and also as they are in the catalogs of `overlays`.
    #[doc(hidden)] // For the gateway alone.
    pub fn approve_with(&self, server: &str, overlays: &[Arc<Self>]) -> Vec<String> {
        let caches = || [self].into_iter().chain(overlays.iter().map(Arc::as_ref));
        let catalogs: Vec<Arc<Catalog>> = caches().map(Self::current).collect();
        let parts = || catalogs.iter().filter_map(|it| it.server(server));
        let names: BTreeSet<_> = parts().flat_map(|part| part.changed_tools()).collect();
        self.pins.edit(|pins| {
            for name in &names {
                let routes = parts().filter_map(|part| part.view().find(ListKind::Tools, name));
                let digests = routes.map(|route| route.item.digest().clone());
                pins.trust(server, name, digests.collect());
            }
        });
        caches().for_each(|cache| cache.publish(&mut cache.state.lock()));
        names.into_iter().map(Into::into).collect()
    }
}
