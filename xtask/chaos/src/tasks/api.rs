//! What a task's owner asks of a gateway. Any request may fail, since gateways are being killed.

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::{Value, json};
use testkit::{Client, Method, Request};

use super::jobs::{Order, SERVER};

/// Longer than a gateway is frozen or its database is away.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Owner {
    pub(super) user: String,
    pub(super) thread: String,
}

impl Owner {
    /// One of eight users, in one of four threads.
    pub(super) fn of_task(number: usize) -> Self {
        Self {
            user: format!("user-{}", number % 8),
            thread: format!("thread-{}", number / 8 % 4),
        }
    }

    /// Returns the task's id. After an error there may be a task, which the same call then gives.
    pub(super) async fn start(
        &self,
        client: &Client,
        tool: &str,
        order: &Order,
    ) -> anyhow::Result<String> {
        let request = Request::call(&format!("{SERVER}_{tool}"), json!(order))
            .header("idempotency-key", &order.key)
            .header("x-mcp-user", &self.user)
            .header("x-mcp-thread", &self.thread);
        let response = client.http_request(&request).timeout(REQUEST_LIMIT).send();
        let body = response.await?.text().await?;
        // A slow reply comes as an event stream.
        let event = body.lines().rev().find_map(|it| it.strip_prefix("data:"));
        let reply: Value = serde_json::from_str(event.unwrap_or(&body))?;
        let id = reply["result"]["structuredContent"]["task_id"].as_str();
        Ok(id.with_context(|| format!("no task in {reply}"))?.into())
    }

    pub(super) async fn show(&self, client: &Client, id: &str) -> anyhow::Result<Value> {
        self.rest(client, Method::GET, id, None).await
    }

    pub(super) async fn cancel(&self, client: &Client, id: &str) -> anyhow::Result<Value> {
        let path = format!("{id}/cancel");
        self.rest(client, Method::POST, &path, None).await
    }

    pub(super) async fn answer(
        &self,
        client: &Client,
        id: &str,
        input: Value,
    ) -> anyhow::Result<Value> {
        let (path, body) = (format!("{id}/input"), json!({"input": input}));
        self.rest(client, Method::POST, &path, Some(body)).await
    }

    async fn rest(
        &self,
        client: &Client,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> anyhow::Result<Value> {
        let mut builder = client.http(method).header("x-mcp-user", &self.user);
        if let Some(body) = body {
            builder = builder.json(&body);
        }
        // The client's own connections, at another path.
        let (connections, request) = builder.timeout(REQUEST_LIMIT).build_split();
        let mut request = request?;
        let path = format!("/api/threads/{}/mcp-tasks/{path}", self.thread);
        request.url_mut().set_path(&path);
        let response = connections.execute(request).await?;
        match response.status() {
            status if status.is_success() => Ok(response.json().await?),
            status => bail!("{status} {}", response.text().await?),
        }
    }
}
