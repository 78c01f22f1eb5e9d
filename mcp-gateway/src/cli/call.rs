//! `call`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use mcp_auth::Caller;
use mcp_gateway::Origin;
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Notification, Object, Outcome, Request, RpcError, Version};
use mcp_transport::{Client, ClientChannel, Responder};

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
    let origin = Origin::new(Caller::local(), client);
    let calling = places.with_gateway(loaded, async |gateway| {
        gateway
            .handle(&origin, Request::new(method::CALL_TOOL, params))
            .await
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
