//! An upstream, as the catalog sees it.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_cache::{CatalogSource, Change, Presence};
use mcp_config::Redactor;
use mcp_transport::wire::{Outcome, Peer, Request};
use mcp_transport::{Call, State, Upstream};

pub(super) struct Source(pub(super) Arc<Upstream>);

#[async_trait]
impl CatalogSource for Source {
    async fn describe(&self) -> Result<Peer, String> {
        self.0.peer().await.map_err(|error| error.to_string())
    }

    async fn page(&self, request: &Request) -> Result<Outcome, String> {
        let reply = self.0.housekeeping(Call::new(request)).await;
        let outcome = reply.map_err(|error| error.to_string())?;
        Ok(outcome.map_err(|error| {
            let redactor = Redactor::for_server(self.0.server());
            let message = redactor.redact(&error.message()).into_owned();
            error.with_message(&message)
        }))
    }

    async fn changed(&self) -> Change {
        match self.0.changes().await {
            changes if changes.is_unreachable => Change::Unreachable,
            changes => Change::Stale(changes.stale),
        }
    }

    fn presence(&self) -> Presence {
        match self.0.status().state {
            State::Idle => Presence::Asleep,
            state if state.is_down() => Presence::Down,
            _ => Presence::Awake,
        }
    }
}
