//! Connections whose lists are no longer the home connection's.
//!
//! A legacy server can add a tool or a resource for one session alone. It says so on that session,
//! and from then on that connection's lists must be read from it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use tokio::sync::watch;

use super::PartitionKey;

/// One owner's diverged connections: a serial number for each, by server and key.
type Serials = BTreeMap<String, HashMap<PartitionKey, u64>>;

#[derive(Default)]
pub(super) struct Divergence {
    by_owner: DashMap<Arc<str>, Serials>,
    next_serial: AtomicU64,
    pub(super) changed: watch::Sender<()>,
}

impl Divergence {
    pub(super) fn mark(&self, server: &str, key: &PartitionKey) {
        if self.serial(server, key).is_none() {
            let serial = self.next_serial.fetch_add(1, Ordering::Relaxed);
            (self.by_owner.entry(key.owner.clone()).or_default())
                .entry(server.to_owned())
                .or_default()
                .insert(key.clone(), serial);
            self.changed.send_replace(());
        }
    }

    pub(super) fn clear(&self, server: &str, key: &PartitionKey) {
        if self.serial(server, key).is_some() {
            self.by_owner.remove_if_mut(&key.owner, |_, servers| {
                servers.get_mut(server).map(|serials| serials.remove(key));
                servers.retain(|_, serials| !serials.is_empty());
                servers.is_empty()
            });
            self.changed.send_replace(());
        }
    }

    pub(super) fn serial(&self, server: &str, key: &PartitionKey) -> Option<u64> {
        let servers = self.by_owner.get(&key.owner)?;
        servers.get(server)?.get(key).copied()
    }

    pub(super) fn servers_of(&self, owner: &str) -> Vec<String> {
        // Most pools never see a connection diverge.
        if self.next_serial.load(Ordering::Relaxed) == 0 {
            return Vec::new();
        }
        let servers = self.by_owner.get(owner);
        servers.map_or(Vec::new(), |servers| servers.keys().cloned().collect())
    }
}
