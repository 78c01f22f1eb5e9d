//! `call`.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use mcp_auth::Caller;
use mcp_gateway::{Gateway, Origin};
use mcp_tasks::{Status, TaskError};
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Notification, Object, Outcome, Request, RpcError, Version};
use mcp_transport::{Client, ClientChannel, Responder};
use tokio::time::timeout;

use super::output::{plain, print};
use super::setup::Places;

pub(super) async fn run(
    places: &Places,
    tool: &str,
    arguments: String,
) -> anyhow::Result<ExitCode> {
    let arguments = match arguments.as_str() {
        "-" => std::io::read_to_string(std::io::stdin()).context("cannot read stdin")?,
        _ => arguments,
    };
    let arguments = Json::parse(arguments).context("the arguments are not valid JSON")?;
    ensure!(
        arguments.is_object(),
        r#"the arguments must be a JSON object, such as '{{"path": "."}}'"#
    );
    let params = Object::new()
        .with("name", tool)
        .with("arguments", arguments)
        .with(META, Object::new().with(meta::PROGRESS_TOKEN, 1));

    // Only the servers that could have this tool are started.
    let mut loaded = places.load()?;
    let servers = loaded
        .config
        .entries
        .iter_mut()
        .filter_map(|entry| entry.server.as_mut());
    servers.for_each(|server| server.lazy = true);
    let mut client = Client::new(Version::LEGACY);
    client.channel = Some(Arc::new(Terminal));
    let mut origin = Origin::new(Caller::local(), client);
    origin.uses_tool_search = false;
    let calling = places.with_gateway(loaded, async |gateway| {
        let call = Request::new(method::CALL_TOOL, params);
        let result = gateway.handle(&origin, call).await?;
        match task_in(gateway, &result) {
            Some(id) => follow(gateway, &id).await,
            None => Ok(result),
        }
    });

    let result = calling
        .await?
        .map_err(|error| anyhow!(plain(&error.to_string())))?;
    print(result.to_json());
    let has_failed = result.get("isError").is_some_and(Json::is_true);
    Ok(if has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// The id in a result that is one of the gateway's own task handles.
fn task_in(gateway: &Gateway, result: &Object) -> Option<String> {
    let handle = result.object("structuredContent")?;
    let is_ours = gateway
        .config()
        .servers()
        .any(|server| server.has_task_bindings())
        && handle.has("task_name")
        && handle.text("status").as_deref() == Some("submitted")
        && !handle.has("created_at");
    handle.text("task_id").filter(|_| is_ours).map(Into::into)
}

/// The job may live in this process or its child, so leaving now could lose it.
async fn follow(gateway: &Gateway, id: &str) -> Outcome {
    let failed = |error: TaskError| RpcError::internal(error.to_string());
    let tasks = gateway
        .tasks()
        .await
        .map_err(|error| failed(error.into()))?;
    let (mut changes, mut shown) = (tasks.changes(), String::new());
    loop {
        let task = tasks.get(id).await.map_err(failed)?;
        let view = tasks
            .on_the_wire(&task)
            .await
            .map_err(|error| failed(error.into()))?;
        let words = view.text("statusMessage").unwrap_or_default();
        let news = match (task.state.status(), task.state.question()) {
            (Status::Cancelled, _) => return Err(RpcError::internal("The task was cancelled")),
            (status, _) if status.is_terminal() => {
                let error = view.get("error").and_then(RpcError::from_wire);
                return error.map_or_else(|| Ok(view.object("result").unwrap_or_default()), Err);
            }
            (_, Some(question)) => {
                format!("asks {question}; run `mcp-gateway tasks answer {id} JSON`")
            }
            _ => format!("is working {words}"),
        };
        if news != shown {
            eprintln!("{id} {}", plain(news.trim_end()));
            shown = news;
        }
        // Another process may have answered or abandoned it.
        let _ = timeout(Duration::from_secs(1), changes.recv()).await;
    }
}

/// Shows progress and log messages on stderr.
struct Terminal;

#[async_trait]
impl Responder for Terminal {
    async fn ask(&self, request: Request) -> Outcome {
        Err(RpcError::method_not_found(request.method()))
    }
}

impl ClientChannel for Terminal {
    fn notify(&self, notification: Notification) {
        let shown = |key| {
            let value = notification
                .params
                .get(key)
                .filter(|value| !value.is_null())?;
            Some(value.text().map_or_else(|| value.to_string(), Into::into))
        };
        let parts = match notification.method() {
            method::PROGRESS => {
                let total = shown("total")
                    .map(|total| format!("/{total}"))
                    .unwrap_or_default();
                let progress = shown("progress").map(|done| format!("progress {done}{total}"));
                [progress, shown("message")]
            }
            method::LOG => [shown("level"), shown("data")],
            _ => return,
        };
        eprintln!(
            "{}",
            plain(&parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
        );
    }
}
