//! What a probe or a scrape reads off a running gateway.

use std::time::Duration;

use mcp_auth::TokenKey;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::{Gateway, ServerStatus};
use crate::telemetry::{Readings, ServerReadings};

/// Anyone may probe, so the database is asked at most this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const TOKEN_STORE_PATIENCE: Duration = Duration::from_secs(2);

/// When the database was last asked, and whether it answered.
#[derive(Default)]
pub(super) struct DatabaseCheck(Mutex<Option<(Instant, bool)>>);

impl Gateway {
    /// Whether the stores that are in use answer a read.
    pub(crate) async fn is_database_up(&self) -> bool {
        let mut last = self.0.database_check.0.lock().await;
        if let Some((_, is_up)) = last.filter(|(at, _)| at.elapsed() < CHECK_INTERVAL) {
            return is_up;
        }
        let (tasks, tokens) = tokio::join!(self.ping_task_store(), self.ping_token_store());
        let answer = tasks.map_err(|error| error.to_string()).and(tokens);
        let was_up = last.is_none_or(|(_, was_up)| was_up);
        match &answer {
            Err(error) if was_up => tracing::error!("the database does not answer: {error}"),
            Ok(()) if !was_up => tracing::info!("the database answers again"),
            _ => {}
        }
        last.insert((Instant::now(), answer.is_ok())).1
    }

    /// With tasks switched off, tokens may be the database's only use.
    async fn ping_token_store(&self) -> Result<(), String> {
        if !self.roster().sources.values().any(|it| it.oauth.is_some()) {
            return Ok(());
        }
        let nobodys = TokenKey::new("mcp-gateway-readiness", &Default::default(), None);
        let load = self.0.options.token_store.load(&nobodys);
        match timeout(TOKEN_STORE_PATIENCE, load).await {
            Ok(loaded) => loaded.map(drop).map_err(|error| error.to_string()),
            Err(_) => Err(format!("no answer in {TOKEN_STORE_PATIENCE:?}")),
        }
    }

    pub(crate) async fn take_readings(&self) -> Readings {
        let (is_database_up, backlog) = tokio::join!(self.is_database_up(), self.task_backlog());
        let read = |status: ServerStatus| {
            let source = self.source(&status.name);
            let oauth = source.as_ref().and_then(|it| it.oauth.as_ref());
            ServerReadings {
                token_requests: oauth.map(|oauth| oauth.renewal_counts()),
                open_breakers: source.map_or(0, |it| it.upstream.open_breaker_count()),
                name: status.name,
                state: status.state,
                tools: status.tools,
                connections: status.connections,
            }
        };
        Readings {
            servers: self.status().into_iter().map(read).collect(),
            processes: self.0.pool.process_count(),
            is_config_stale: self.0.config_error.lock().is_some(),
            is_database_up,
            backlog: backlog.ok().flatten(),
        }
    }
}
