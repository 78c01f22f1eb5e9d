//! Connections that differ only in what their clients speak: the era, and MCP Apps.
//!
//! The SDKs' servers speak both eras, but a tool that simply asks its client a question works only in
//! a legacy session. So a legacy client gets such a session, beside the modern connection on which
//! the lists are read. A variant is opened when it is first needed, and one that is not used goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use mcp_config::{Endpoint, Era, RemoteTransport, Server};

use super::Upstream;
use crate::pool::slot::{Lease, Slot};
use crate::wire::Peer;
use crate::{Client, Error, ErrorKind, Partition, PartitionKey};

/// No modern connection has been made, so every client gets the same one.
const NOT_MODERN: u8 = 0;
/// It is modern, and only trying tells whether it is legacy too.
const UNTRIED: u8 = 1;
/// One try has failed, in a way that may not happen again.
const FAILED_ONCE: u8 = 2;
const MODERN_ONLY: u8 = 3;
/// A legacy session has worked.
const FOUND_BOTH: u8 = 4;
/// It says that it speaks both.
const NAMES_BOTH: u8 = 5;

/// Which eras a server is known to speak.
#[derive(Default)]
pub(super) struct KnownEras(AtomicU8);

impl KnownEras {
    fn get(&self) -> u8 {
        self.0.load(Ordering::Relaxed)
    }

    fn change(&self, next: impl Fn(u8) -> u8) {
        let _ = (self.0).fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| Some(next(it)));
    }

    /// Learns from the connection of `key`, which has opened.
    pub(super) fn note_open(&self, key: &PartitionKey, peer: &Peer) {
        self.change(|known| match known {
            UNTRIED | FAILED_ONCE if key.is_legacy => FOUND_BOTH,
            _ if key.is_legacy => known,
            _ if !peer.version.is_modern() => NOT_MODERN,
            NOT_MODERN if peer.names_both_eras => NAMES_BOTH,
            NOT_MODERN => UNTRIED,
            _ => known,
        });
    }

    /// Learns from a legacy session that failed where a modern connection worked.
    fn note_failure(&self, error: &Error) {
        self.change(|known| match (known, error.kind()) {
            (NOT_MODERN, _) | (_, ErrorKind::Busy | ErrorKind::Overloaded) => known,
            (_, ErrorKind::Rejected | ErrorKind::BadReply) | (FAILED_ONCE, _) => MODERN_ONLY,
            (UNTRIED, _) => FAILED_ONCE,
            _ => known,
        });
    }
}

impl Upstream {
    /// `partition`, or its variant in the era of `client`.
    pub fn in_era_of(&self, client: &Client, mut partition: Partition) -> Partition {
        partition.key.is_legacy = self.needs_legacy_variant(client);
        partition
    }

    /// Whether the calls of `client` go over a legacy session, as far as is known.
    pub fn is_legacy_for(&self, client: &Client) -> bool {
        self.eras.get() == NOT_MODERN || self.needs_legacy_variant(client)
    }

    /// Makes [`Upstream::is_legacy_for`] certain for `client`, by trying a legacy session if need be.
    pub async fn try_era_of(self: &Arc<Self>, client: &Client) {
        if self.eras.get() == UNTRIED && self.needs_legacy_variant(client) {
            let _ = self
                .connect(&self.in_era_of(client, Partition::home()))
                .await;
        }
    }

    /// Finding out can cost a process, which is spent only on a client that can be asked questions.
    fn needs_legacy_variant(&self, client: &Client) -> bool {
        if client.version.is_modern() || self.server().protocol.is_some() {
            return false;
        }
        match self.eras.get() {
            NAMES_BOTH => true,
            UNTRIED | FAILED_ONCE | FOUND_BOTH => self.target.can_ask(client),
            _ => false,
        }
    }

    /// Whether `partition` has a connection, or is getting one.
    pub fn is_open(&self, partition: &Partition) -> bool {
        self.slots.contains_key(&partition.key)
    }

    /// A lease on `partition`'s connection, once that has opened or failed to. A legacy variant that
    /// cannot be had gives way to the modern connection, over which the eras are bridged.
    pub(super) async fn connect(self: &Arc<Self>, partition: &Partition) -> Result<Lease, Error> {
        let lease = self.lease(partition)?;
        let Err(error) = lease.connection().await else {
            return Ok(lease);
        };
        if !partition.key.is_legacy {
            return Ok(lease);
        }
        let mut modern = partition.clone();
        modern.key.is_legacy = false;
        let fallback = self.lease(&modern)?;
        if fallback.connection().await.is_ok() && lease.slot.take_blame() {
            self.eras.note_failure(&error);
        }
        Ok(fallback)
    }

    /// The other connections whose key differs from `key` only in the era or in MCP Apps.
    pub(super) fn variants_of(&self, key: &PartitionKey) -> Vec<Arc<Slot>> {
        let kinds = [(false, false), (false, true), (true, false), (true, true)];
        let keys = kinds.map(|(is_legacy, lacks_apps)| PartitionKey {
            is_legacy,
            lacks_apps,
            ..key.clone()
        });
        let others = keys.iter().filter(|other| *other != key);
        let slots = others.filter_map(|key| Some(self.slots.get(key)?.clone()));
        let is_live = |slot: &Arc<Slot>| slot.opened.initialized() && !slot.has_failed();
        slots.filter(is_live).collect()
    }

    /// Ends the variants of `slot` that have served no client, and says if there were any. A server
    /// that binds a port or locks a file cannot run twice.
    pub(super) async fn end_unused_variants(&self, slot: &Slot) -> bool {
        let mut unused = self.variants_of(&slot.partition.key);
        unused.retain(|it| !it.has_served.load(Ordering::Relaxed) && it.retire_if_idle());
        for variant in &unused {
            self.forget(variant);
            if let Some(Ok(connection)) = variant.opened.get() {
                connection.close().await;
            }
        }
        !unused.is_empty()
    }
}

/// The entry of a server that has been reached in the modern era, for a legacy session with it.
pub(super) fn as_legacy(server: &Server) -> Server {
    let mut server = server.clone();
    server.protocol = Some(Era::Legacy);
    if let Endpoint::Remote(remote) = &mut server.endpoint
        && remote.transport == RemoteTransport::Auto
    {
        remote.transport = RemoteTransport::Http;
    }
    server
}
