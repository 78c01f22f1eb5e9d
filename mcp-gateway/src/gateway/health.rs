//! What a probe or a scrape reads off a running gateway.

use std::time::Duration;

use mcp_auth::TokenKey;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::{Gateway, ServerStatus};
use crate::telemetry::{Gauges, ServerGauges};

/// Anyone may probe, so the database is asked at most this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const TOKEN_STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// When the database was last asked, and whether it answered.
#[derive(Default)]
pub(super) struct DatabaseCheck(Mutex<Option<(Instant, bool)>>);

/// Whether the stores that are in use work.
pub(crate) async fn is_database_up(gateway: &Gateway) -> bool {
    let mut last = gateway.database_check.0.lock().await;
    if let Some((_, is_up)) = last.filter(|(at, _)| at.elapsed() < CHECK_INTERVAL) {
        return is_up;
    }
    let (tasks, tokens) = tokio::join!(gateway.ping_task_store(), ping_token_store(gateway));
    let answer = tasks.map_err(|error| error.to_string()).and(tokens);
    let was_up = last.is_none_or(|(_, was_up)| was_up);
    match &answer {
        Err(error) if was_up => tracing::error!("the database cannot be used: {error}"),
        Ok(()) if !was_up => tracing::info!("the database works again"),
        _ => {}
    }
    last.insert((Instant::now(), answer.is_ok())).1
}

/// With tasks switched off, tokens may be the database's only use.
async fn ping_token_store(gateway: &Gateway) -> Result<(), String> {
    if !gateway.snapshot().servers().any(|it| it.oauth.is_some()) {
        return Ok(());
    }
    let nobodys = TokenKey::new("mcp-gateway-readiness", &Default::default(), None);
    let load = gateway.options.token_store.load(&nobodys);
    match timeout(TOKEN_STORE_TIMEOUT, load).await {
        Ok(loaded) => loaded.map(drop).map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer in {TOKEN_STORE_TIMEOUT:?}")),
    }
}

pub(crate) async fn read_gauges(gateway: &Gateway) -> Gauges {
    let snapshot = gateway.snapshot();
    let (is_database_up, backlog) = tokio::join!(is_database_up(gateway), gateway.task_backlog());
    let read = |status: ServerStatus| {
        let server = snapshot.server(&status.name);
        let oauth = server.and_then(|it| it.oauth.as_ref());
        ServerGauges {
            token_requests: oauth.map(|oauth| oauth.renewal_counts()),
            open_breakers: server.map_or(0, |it| it.upstream.open_breaker_count()),
            name: status.name,
            state: status.state,
            tools: status.tools,
            connections: status.connections,
        }
    };
    Gauges {
        servers: gateway.status().into_iter().map(read).collect(),
        processes: gateway.pipeline.servers.pool.process_count(),
        is_config_stale: gateway.reloader.config_error.lock().is_some(),
        is_database_up,
        backlog: backlog.ok().flatten(),
    }
}
