//! `tools`.

use std::process::ExitCode;

use mcp_auth::Caller;
use mcp_cache::search::SearchError;
use mcp_gateway::{Origin, ServerStatus, ToolSet};
use mcp_transport::Client;
use mcp_transport::wire::{Json, Version};

use super::exit::BadUsage;
use super::output::{columns, note, plain, print_json};
use super::setup::Places;

const SUMMARY_CHARS: usize = 160;

pub(super) async fn run(places: &Places, json: bool, query: &str) -> anyhow::Result<ExitCode> {
    let query = query.trim();
    let listing = places.with_gateway(places.load()?, async |gateway| {
        gateway.discover_tools().await;
        let origin = Origin::new(Caller::local(), Client::new(Version::MODERN));
        let found = match query {
            "" => Ok(gateway.tools(&origin).await),
            query => gateway.search_tools(&origin, query).await,
        };
        (found, gateway.status().iter().any(ServerStatus::is_down))
    });
    let (found, is_any_down) = listing.await?;
    let found = match found {
        Err(error @ SearchError::QueryTooLong) => Err(BadUsage(error.to_string()))?,
        found => found?,
    };
    let remark = remark(&found, query);
    // With a server down, an empty answer would pass for "there is none".
    let has_failed = found.tools.is_empty() && is_any_down;
    let tools = found.tools.into_iter();
    if json {
        print_json(Json::from_iter(tools.map(|tool| tool.definition)).as_str());
    } else {
        columns(tools.map(|tool| {
            let description = tool.definition.text("description");
            [tool.name, summary(&description.unwrap_or_default())]
        }));
    }
    remark.inspect(|remark| note(plain(remark)));
    Ok(ExitCode::from(u8::from(has_failed)))
}

/// Why there is less than was asked for.
fn remark(found: &ToolSet, query: &str) -> Option<String> {
    Some(if found.is_cut_short {
        "The search was cut short: name fewer tools, or simplify the regular expression.".into()
    } else if !found.unknown.is_empty() {
        format!("No tool is named {}.", found.unknown.join(", "))
    } else if !found.tools.is_empty() {
        return None;
    } else if query.is_empty() {
        "There are no tools; `mcp-gateway check --connect` shows each server's state.".into()
    } else {
        "No tool matches; try fewer or other words.".into()
    })
}

fn summary(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    if line.chars().count() > SUMMARY_CHARS {
        format!("{line:.SUMMARY_CHARS$}…")
    } else {
        line.to_owned()
    }
}
