//! Text for a model's system prompt, in DeerFlow's formats.

use std::cmp::Reverse;

use mcp_cache::search::SEARCH_TOOL;
use mcp_cache::{Catalog, Route, ServerCatalog};
use mcp_config::Routing;
use schemars::JsonSchema;
use serde::Serialize;

use super::find::{catalog_of_tools, promote_names};
use super::{catalog_hash, is_deferred, usable};
use crate::pipeline::Context;

/// A server's `routing` covers each of its tools, and the section must not grow with them for ever.
const MAX_HINTS: usize = 100;

/// What a host that builds its own prompt puts into it. A section with nothing to say is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HostPrompt {
    /// `<available-deferred-tools>`: the names of the tools that a search can load.
    pub deferred_tools: String,
    /// `<mcp_routing_hints>`: which tool to prefer for which words.
    pub routing_hints: String,
    /// `<mcp_background_tasks>`: how the thread's newest tasks stand.
    pub background_tasks: String,
    /// The deferred tools that the user's message calls for, which are now promoted.
    pub promoted: Vec<String>,
}

/// The caller's prompt sections. It promotes the tools that the user's `message` calls for.
pub(crate) async fn host_prompt(context: &Context, message: Option<&str>) -> HostPrompt {
    let tasks = context.pipeline.tasks.summary_lines(&context.origin).await;
    let tasks: Vec<_> = tasks.iter().map(|line| escape(line)).collect();
    let catalog = catalog_of_tools(context).await;
    let is_deferred = |route: &Route| is_deferred(context, &catalog, route);
    let deferred = usable(context, &catalog).filter(|it| is_deferred(it));
    let mut names: Vec<_> = deferred.map(|route| escape(route.name())).collect();
    names.sort_unstable();

    let message = message.unwrap_or_default().to_lowercase();
    let is_said = |keyword: &String| {
        let keyword = keyword.trim().to_lowercase();
        !keyword.is_empty() && message.contains(&keyword)
    };
    let hinted = hinted(context, &catalog).into_iter();
    let promoted: Vec<_> = hinted
        .filter(|(route, hint)| is_deferred(route) && hint.keywords.iter().any(is_said))
        .map(|(route, _)| route.name())
        .take(context.snapshot.settings().tool_search.auto_promote_top_k)
        .collect();
    promote_names(context, catalog_hash(context, &catalog), &promoted);
    HostPrompt {
        deferred_tools: section("available-deferred-tools", &names),
        routing_hints: routing_hints(context, &catalog),
        background_tasks: section("mcp_background_tasks", &tasks),
        promoted: promoted.into_iter().map(Into::into).collect(),
    }
}

pub(in crate::pipeline) fn routing_hints(context: &Context, catalog: &Catalog) -> String {
    let paragraph = |(route, hint): (&Route, &Routing)| {
        let name = escape(route.name());
        let advice = if is_deferred(context, catalog, route) {
            format!("use `{SEARCH_TOOL}` to fetch `{name}`, then prefer that MCP tool.")
        } else {
            format!("prefer the `{name}` tool.")
        };
        let subjects = escape(&any_of(&hint.keywords));
        format!("When the user's request involves {subjects}:\n  {advice}")
    };
    let hinted = hinted(context, catalog).into_iter().take(MAX_HINTS);
    section("mcp_routing_hints", &Vec::from_iter(hinted.map(paragraph)))
}

/// The tools that have a hint, by priority and then by name.
fn hinted<'a>(context: &'a Context, catalog: &'a Catalog) -> Vec<(&'a Route, &'a Routing)> {
    let with_hint = |route: &'a Route| {
        let server = catalog.server_of(route).config();
        Some((route, server.hint_for(route.own_name())?))
    };
    // Every handshake comes this way, and most configs have no hints.
    let has_hints = |server: &ServerCatalog| {
        let server = server.config();
        server.routing.is_preferred || !server.tool_routing.is_empty()
    };
    if !catalog.servers().iter().any(has_hints) {
        return Vec::new();
    }
    let mut hinted: Vec<_> = usable(context, catalog).filter_map(with_hint).collect();
    hinted.sort_unstable_by_key(|(route, hint)| (Reverse(hint.priority), route.name()));
    hinted
}

fn section(tag: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    format!("<{tag}>\n{}\n</{tag}>", lines.join("\n"))
}

fn any_of(keywords: &[String]) -> String {
    match keywords {
        [earlier @ .., last] if !earlier.is_empty() => format!("{}, or {last}", earlier.join(", ")),
        _ => keywords.concat(),
    }
}

/// So that no text can close its section, or begin a line of its own.
fn escape(text: &str) -> String {
    crate::markup::escaped(text).replace(char::is_control, " ")
}
