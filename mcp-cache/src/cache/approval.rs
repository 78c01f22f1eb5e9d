//! Keeping the trusted tool definitions, and approving those that have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_transport::wire::{Json, ListKind};
use tokio::sync::watch;

use super::CatalogCache;
use crate::discovery::MAX_WARNINGS;
use crate::guard::{Caught, Inspector};
use crate::item::Item;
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

    /// Passes a skill's `entry`, which `server` has given for `skills/get`, through the guards. It may be
    /// newer than the list, or in none. Says why it is to be withheld, if it is.
    pub fn inspect_skill(&self, server: &str, entry: &Json) -> Option<&'static str> {
        let Some(skill) = Item::read(ListKind::Skills, entry, &mut Vec::new()) else {
            return Some("its entry has no `uri`");
        };
        let (catalog, board, mut caught) = (self.current(), &self.family.pins, Caught::default());
        let withheld = board.edit(|pins| {
            let mut inspector = Inspector {
                guards: &catalog.settings.guards,
                pins,
                is_text_only: false,
            };
            inspector.inspect(server, (ListKind::Skills, &skill), &mut caught)
        });
        for warning in caught.warnings {
            tracing::warn!(server, "{warning}");
        }
        if !caught.changed.is_empty() {
            let mut changed = board.changed_skills.lock();
            let changed = changed.entry(server.into()).or_default();
            if changed.len() < MAX_WARNINGS || changed.contains_key(&skill.identity) {
                changed.insert(skill.identity.clone(), skill.digest().clone());
            }
        }
        withheld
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
        let fetched = self
            .family
            .pins
            .changed_skills
            .lock()
            .remove(server)
            .unwrap_or_default();
        self.family.pins.edit(|pins| {
            for name in &names {
                let views = parts().map(|part| part.view());
                let routes = views.filter_map(|it| {
                    it.find(ListKind::Tools, name)
                        .or(it.find(ListKind::Skills, name))
                });
                let digests = routes.flat_map(|route| route.item.digests().cloned());
                pins.trust(server, name, digests.collect());
            }
            for (uri, digest) in fetched
                .iter()
                .filter(|(uri, _)| !names.contains(uri.as_str()))
            {
                pins.trust(server, uri, [digest.clone()].into());
            }
        });
        caches().for_each(|cache| cache.context.mark_stale());
        let all = names
            .into_iter()
            .map(String::from)
            .chain(fetched.into_keys());
        Vec::from_iter(BTreeSet::from_iter(all))
    }
}
