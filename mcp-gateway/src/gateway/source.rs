//! One running server: its upstream and credential chain, and how the catalog reads it.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_auth::{Chain, OAuthSource};
use mcp_cache::{CatalogSource, Change, Presence, SourceError};
use mcp_config::Redactor;
use mcp_transport::wire::{Outcome, Peer, Request};
use mcp_transport::{Call, Partition, State, Upstream};

use crate::telemetry::Meter;

pub(super) struct Source {
    pub(super) upstream: Arc<Upstream>,
    /// Only a remote server with more than static headers has one.
    pub(super) chain: Option<Arc<Chain>>,
    pub(super) oauth: Option<Arc<OAuthSource>>,
    pub(super) meter: Arc<Meter>,
}

impl Source {
    pub(super) fn name(&self) -> &str {
        &self.upstream.server().name
    }

    pub(super) async fn page_on(
        &self,
        partition: &Partition,
        request: &Request,
    ) -> Result<Outcome, SourceError> {
        let reply = self
            .upstream
            .housekeeping(partition, Call::new(request))
            .await;
        let outcome = reply.map_err(SourceError::new)?;
        Ok(outcome.map_err(|error| {
            let message = Redactor::default().redact(&error.message()).into_owned();
            error.with_message(&message)
        }))
    }
}

#[async_trait]
impl CatalogSource for Source {
    async fn describe(&self) -> Result<Peer, SourceError> {
        let peer = self.upstream.peer(&Partition::home()).await;
        peer.map_err(SourceError::new)
    }

    async fn page(&self, request: &Request) -> Result<Outcome, SourceError> {
        self.page_on(&Partition::home(), request).await
    }

    async fn changed(&self) -> Change {
        match self.upstream.changes().await {
            changes if changes.is_unreachable => Change::Unreachable,
            changes => Change::Stale(changes.stale),
        }
    }

    fn presence(&self) -> Presence {
        match self.upstream.status().state {
            State::Idle => Presence::Asleep,
            state if state.is_down() => Presence::Down,
            _ => Presence::Awake,
        }
    }
}
