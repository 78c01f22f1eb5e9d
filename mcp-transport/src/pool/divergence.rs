//! Connections whose lists are no longer the home connection's.
//!
//! A legacy server can add a tool or a resource for one session alone. It says so on that session,
//! and from then on that connection's lists must be read from it.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::watch;

use super::Partition;

#[derive(Default)]
pub(super) struct Divergence {
    /// By owner: the server's name and the partition's key.
    marks: DashMap<Arc<str>, Vec<(String, Arc<str>)>>,
    pub(super) changed: watch::Sender<()>,
}

impl Divergence {
    pub(super) fn mark(&self, server: &str, partition: &Partition) {
        if !self.is_marked(server, partition) {
            let mark = (server.to_owned(), partition.key.clone());
            self.marks
                .entry(partition.owner.clone())
                .or_default()
                .push(mark);
            self.changed.send_replace(());
        }
    }

    pub(super) fn clear(&self, server: &str, partition: &Partition) {
        if self.is_marked(server, partition) {
            self.marks.remove_if_mut(&partition.owner, |_, marks| {
                marks.retain(|(name, key)| name != server || *key != partition.key);
                marks.is_empty()
            });
            self.changed.send_replace(());
        }
    }

    pub(super) fn is_marked(&self, server: &str, partition: &Partition) -> bool {
        let marks = self.marks.get(&partition.owner);
        marks.is_some_and(|marks| {
            marks
                .iter()
                .any(|(name, key)| name == server && *key == partition.key)
        })
    }

    pub(super) fn servers_of(&self, owner: &str) -> Vec<String> {
        let marks = self.marks.get(owner);
        let mut servers: Vec<_> = marks
            .iter()
            .flat_map(|marks| marks.iter())
            .map(|(name, _)| name.clone())
            .collect();
        servers.sort_unstable();
        servers.dedup();
        servers
    }
}
