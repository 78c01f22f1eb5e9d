//! `tools`.

use std::process::ExitCode;

use mcp_auth::Caller;
use mcp_gateway::Origin;
use mcp_transport::Client;
use mcp_transport::wire::{Json, Version};

use super::output::{print, table};
use super::setup::Places;

const SUMMARY_CHARS: usize = 100;

pub(super) async fn run(places: &Places, json: bool, query: &str) -> anyhow::Result<ExitCode> {
    let listing = places.with_gateway(places.load()?, async |gateway| {
        gateway.discover_all().await;
        let origin = Origin::new(Caller::local(), Client::new(Version::MODERN));
        match query.trim() {
            "" => Ok(gateway.tools(&origin).await),
            query => gateway.search_tools(&origin, query).await,
        }
    });
    let tools = listing.await??.tools.into_iter();
    if json {
        print(tools.map(|tool| tool.definition).collect::<Json>());
    } else {
        table(tools.map(|tool| {
            let description = tool.definition.text("description");
            [tool.name, summary(&description.unwrap_or_default())]
        }));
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
