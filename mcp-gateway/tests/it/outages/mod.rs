//! An outage reaches only what needs the part that is down, shows, and ends unaided.

mod files;
mod postgres;
mod subscriptions;

use crate::callers::echo;
use crate::support::*;

/// A gateway with a plain tool `echo`, and `job`, which needs the database.
fn with_jobs(mock: &Mock) -> Setup {
    mock.script().add_tool("job");
    setup().server_with(mock, json!({"background_tools": ["job", "hold"]}))
}

async fn submit(client: &Client) -> Reply {
    client.call("mock_job", json!({})).await
}

/// Waits until the probe and the metrics both say that the database `is_up`.
async fn until_database(gateway: &Gateway, is_up: bool) {
    let shows = async || {
        let ready = http_client()
            .get(gateway.url("/readyz"))
            .send()
            .await
            .unwrap();
        let metrics = gateway.admin(Method::GET, "/metrics").send().await.unwrap();
        let line = format!("database_up {}", u8::from(is_up));
        (ready.status().is_success() == is_up && metrics.text().await.unwrap().contains(&line))
            .then_some(())
    };
    eventually("the state of the database to show", shows).await;
}

async fn assert_only_jobs_fail(client: &Client, reason: &str) {
    assert_eq!(client.send(echo()).await.text(), "echo");
    assert_contains(submit(client).await.text(), reason);
    until_database(client.gateway(), false).await;
}

async fn assert_recovers(client: &Client) {
    until_database(client.gateway(), true).await;
    let id = crate::tasks::start(client, "mock_job", json!({})).await;
    crate::tasks::until(client.gateway(), &id, "status", "completed").await;
}
