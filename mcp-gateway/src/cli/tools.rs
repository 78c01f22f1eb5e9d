//! `tools`.

use std::process::ExitCode;

use mcp_auth::Caller;
use mcp_gateway::Origin;
use mcp_transport::Client;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, Request, Version};

use super::output::{print, table};
use super::setup::Places;

const SUMMARY_CHARS: usize = 100;

pub(super) async fn run(places: &Places, json: bool, query: &str) -> anyhow::Result<ExitCode> {
    let listing = places.with_gateway(places.load()?, async |gateway| {
        gateway.discover_all().await;
        let origin = Origin::new(Caller::local(), Client::new(Version::MODERN));
        gateway
            .handle(&origin, Request::new(method::LIST_TOOLS, Object::new()))
            .await
    });
    let tools = listing
        .await??
        .get("tools")
        .and_then(Json::array)
        .unwrap_or_default();
    let text = |tool: &Object, key| tool.text(key).unwrap_or_default().into_owned();
    let query = query.to_lowercase();
    let matching = tools
        .iter()
        .filter_map(|tool| tool.object().ok())
        .filter(|tool| {
            let words =
                format!("{} {}", text(tool, "name"), text(tool, "description")).to_lowercase();
            query.split_whitespace().all(|word| words.contains(word))
        });

    if json {
        print(matching.collect::<Json>());
    } else {
        table(matching.map(|tool| [text(&tool, "name"), summary(&text(&tool, "description"))]));
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    if line.chars().count() > SUMMARY_CHARS {
        format!("{line:.SUMMARY_CHARS$}…")
    } else {
        line.to_owned()
    }
}
