//! Connections whose lists are no longer the home connection's.
//!
//! A legacy server can add a tool or a resource for one session alone. It says so on that session,
//! and from then on that connection's lists must be read from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use tokio::sync::watch;

use super::Partition;

/// A serial number for each server's name and partition's key.
type Marks = BTreeMap<(String, Arc<str>), u64>;

#[derive(Default)]
pub(super) struct Divergence {
    by_owner: DashMap<Arc<str>, Marks>,
    next_serial: AtomicU64,
    pub(super) changed: watch::Sender<()>,
}

impl Divergence {
    pub(super) fn mark(&self, server: &str, partition: &Partition) {
        if self.serial(server, partition).is_none() {
            let serial = self.next_serial.fetch_add(1, Ordering::Relaxed);
            self.by_owner
                .entry(partition.owner.clone())
                .or_default()
                .insert(key(server, partition), serial);
            self.changed.send_replace(());
        }
    }

    pub(super) fn clear(&self, server: &str, partition: &Partition) {
        if self.serial(server, partition).is_some() {
            self.by_owner.remove_if_mut(&partition.owner, |_, marks| {
                marks.remove(&key(server, partition));
                marks.is_empty()
            });
            self.changed.send_replace(());
        }
    }

    pub(super) fn serial(&self, server: &str, partition: &Partition) -> Option<u64> {
        self.by_owner
            .get(&partition.owner)?
            .get(&key(server, partition))
            .copied()
    }

    pub(super) fn servers_of(&self, owner: &str) -> Vec<String> {
        let marks = self.by_owner.get(owner);
        let names = marks
            .iter()
            .flat_map(|marks| marks.keys())
            .map(|(name, _)| name.clone());
        let mut servers: Vec<_> = names.collect();
        servers.dedup();
        servers
    }
}

fn key(server: &str, partition: &Partition) -> (String, Arc<str>) {
    (server.to_owned(), partition.key.clone())
}
