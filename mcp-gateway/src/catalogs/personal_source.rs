//! A server's lists, read on one caller's connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use mcp_cache::{CatalogSource, Change, Presence, SourceError};
use mcp_config::Endpoint;
use mcp_transport::Partition;
use mcp_transport::wire::{ListKinds, Outcome, Peer, Request};
use tokio::sync::Mutex;

use crate::servers::{PersonalServer, RunningServer};

pub(super) struct PersonalSource {
    shared: Arc<RunningServer>,
    partition: Partition,
    changes: Mutex<BoxStream<'static, ListKinds>>,
    /// While the caller cannot connect, the gateway's own lists stand in: with a tool to call, the
    /// caller can be told what is wrong, or be sent to sign in.
    is_borrowing: AtomicBool,
}

impl PersonalSource {
    pub(super) fn open(personal: &PersonalServer) -> Arc<dyn CatalogSource> {
        let (shared, partition) = (personal.server.clone(), personal.partition.clone());
        Arc::new(Self {
            changes: Mutex::new(shared.upstream.changes_for(&partition).boxed()),
            is_borrowing: AtomicBool::new(false),
            shared,
            partition,
        })
    }
}

#[async_trait]
impl CatalogSource for PersonalSource {
    async fn describe(&self) -> Result<Peer, SourceError> {
        let peer = self.shared.upstream.peer(&self.partition).await;
        self.is_borrowing.store(peer.is_err(), Ordering::Relaxed);
        match peer {
            Ok(peer) => Ok(peer),
            Err(error) if self.shared.presence() == Presence::Down => Err(SourceError::of(error)),
            Err(_) => self.shared.describe().await,
        }
    }

    async fn page(&self, request: &Request) -> Result<Outcome, SourceError> {
        let mut own_error = None;
        if !self.is_borrowing.load(Ordering::Relaxed) {
            match self.shared.page_on(&self.partition, request).await {
                Err(error) if self.shared.presence() != Presence::Down => own_error = Some(error),
                own => return own,
            }
        }
        // A borrowed list expires at once, so that the caller's own is soon tried again.
        let page = self.shared.page(request).await;
        let page = page.map_err(|error| own_error.unwrap_or(error))?;
        Ok(page.map(|page| page.with("ttlMs", 0)))
    }

    /// A thread's process that has ended is not started again just to be listed.
    fn presence(&self) -> Presence {
        let is_remote = matches!(self.shared.entry().endpoint, Endpoint::Remote(_));
        let is_cheap =
            self.shared.chain.is_some() || (is_remote && self.partition.key().lacks_apps);
        if is_cheap || self.shared.upstream.is_open(&self.partition) {
            Presence::Awake
        } else {
            Presence::Down
        }
    }

    async fn changed(&self) -> Change {
        match self.changes.lock().await.next().await {
            Some(kinds) => Change::Stale(kinds),
            None => std::future::pending().await,
        }
    }
}
