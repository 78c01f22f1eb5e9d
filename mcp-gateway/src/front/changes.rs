//! Telling a client that the lists it can see have changed.

use mcp_cache::Catalog;
use mcp_transport::wire::{ListKind, ListKinds, Notification, Object};
use parking_lot::Mutex;

use crate::{Gateway, Origin};

/// The lists as a client last had reason to believe them.
#[derive(Default)]
pub(super) struct SeenLists(Mutex<Option<[u64; 4]>>);

impl SeenLists {
    /// Notes the lists as they are now, and says which differ from before.
    pub(super) fn catch_up(&self, origin: &Origin, catalog: &Catalog) -> ListKinds {
        let view = origin.view(catalog).ok();
        let mut now = [0; 4];
        for kind in ListKinds::ALL.iter() {
            now[kind as usize] = view.map_or(0, |view| view.fingerprint(kind));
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
        let mut catalogs = gateway.0.cache.watch();
        loop {
            let changed = self.catch_up(origin, &catalogs.borrow_and_update());
            let changed = changed.iter().filter(|kind| wanted.contains(*kind));
            let mut methods: Vec<_> = changed.map(|kind| kind.words().changed).collect();
            methods.dedup();
            for method in methods {
                tell(Notification::new(method, Object::new()));
            }
            if catalogs.changed().await.is_err() {
                return;
            }
        }
    }
}
