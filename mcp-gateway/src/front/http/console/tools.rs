//! The catalog a page at a time, so that a browser never holds every schema.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use http::StatusCode;
use mcp_cache::search::SearchError;
use mcp_cache::{Catalog, Route};
use mcp_transport::wire::{self, ListKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::operator::Operator;
use crate::Origin;
use crate::front::http::App;
use crate::front::http::openapi::{Access, Operation};
use crate::front::http::problem::Problem;

const PAGE: usize = 100;
const MAX_SUMMARY_CHARS: usize = 200;
/// A person would rather see most tools now than wait for a slow server's.
const LONGEST_WAIT: Duration = Duration::from_millis(300);

pub(super) fn operations() -> Vec<Operation> {
    let admin = |route, id, summary| {
        Operation::new(route, id, Access::Admin, summary)
            .fails(422, "The query string is malformed or too long")
    };
    vec![
        admin(
            "GET /api/mcp/console/tools",
            "console_tools",
            "For the console: a hundred tools, without their schemas",
        )
        .query::<ListQuery>()
        .returns::<ConsoleTools>(),
        admin(
            "GET /api/mcp/console/tool",
            "console_tool",
            "For the console: one tool's definition",
        )
        .query::<ToolQuery>()
        .returns::<ConsoleTool>()
        .fails(404, "No such tool"),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListQuery {
    /// Gives what `tool_search` would, then every other tool whose name or description has each word.
    #[serde(default)]
    query: String,
    /// Only this server's tools.
    server: Option<String>,
    /// How many to pass over.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolQuery {
    /// The name by which clients call it, or with `server` that server's own.
    name: String,
    server: Option<String>,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct ConsoleTools {
    tools: Vec<ConsoleToolSummary>,
    /// How many there are on all pages.
    total: usize,
    /// How many servers' tools have yet to arrive.
    loading: usize,
}

#[derive(JsonSchema, Serialize)]
struct ConsoleToolSummary {
    name: String,
    server: String,
    /// The beginning of its description.
    summary: String,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct ConsoleTool {
    server: String,
    /// Its entry in `tools/list`.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    definition: wire::Json,
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    operator: Operator,
    sent: Result<Query<ListQuery>, QueryRejection>,
) -> Result<Json<ConsoleTools>, Problem> {
    let Query(sent) = sent?;
    let mut origin = operator.origin;
    let catalog = catalog(&app, &origin).await;
    origin.server = sent.server.map(Arc::from);
    let mut best = Vec::new();
    if !sent.query.trim().is_empty() {
        let origin = origin.clone();
        let found = catalog.search(&sent.query, move |all, route| shows(&origin, all, route));
        best.extend((found.await?.tools.into_iter()).cloned());
    }
    let page = spawn_blocking(move || page(&catalog, &origin, &best, &sent.query, sent.offset));
    let interrupted = |_| SearchError::Interrupted;
    Ok(Json(page.await.map_err(interrupted)?))
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    operator: Operator,
    sent: Result<Query<ToolQuery>, QueryRejection>,
) -> Result<Json<ConsoleTool>, Problem> {
    let (Query(sent), mut origin) = (sent?, operator.origin);
    let catalog = catalog(&app, &origin).await;
    origin.server = sent.server.map(Arc::from);
    let view = catalog.merged();
    let is_shown = |route: &&Route| shows(&origin, &catalog, route);
    let route = match origin.server {
        Some(_) => {
            (view.entries(ListKind::Tools).filter(is_shown)).find(|it| it.own_name() == sent.name)
        }
        None => view.route(ListKind::Tools, &sent.name).filter(is_shown),
    };
    let route =
        route.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "No server has this tool"))?;
    let definition = view.render(ListKind::Tools, route, origin.client.version);
    Ok(Json(ConsoleTool {
        server: catalog.server_of(route).name().into(),
        definition: definition.to_json(),
    }))
}

async fn catalog(app: &App, origin: &Origin) -> Arc<Catalog> {
    let cache = app.front.gateway.context(origin).catalog_cache();
    let listed = timeout(LONGEST_WAIT, cache.for_list(ListKind::Tools, None)).await;
    listed.unwrap_or_else(|_| cache.current())
}

/// Whether `route`, of the merged view, is granted and of a server that the query asks for.
fn shows(origin: &Origin, catalog: &Catalog, route: &Route) -> bool {
    origin.addresses(catalog.server_of(route).name()) && origin.admits(catalog, route)
}

fn page(
    catalog: &Catalog,
    origin: &Origin,
    best: &[Route],
    query: &str,
    offset: usize,
) -> ConsoleTools {
    let query = query.to_lowercase();
    let words: Vec<_> = query.split_whitespace().collect();
    let has_words = |route: &&Route| {
        words.is_empty() || {
            let text = format!("{} {}", route.name(), description(route)).to_lowercase();
            words.iter().all(|word| text.contains(word))
        }
    };
    let others = (catalog.merged().entries(ListKind::Tools))
        .filter(|route| shows(origin, catalog, route))
        .filter(|route| best.iter().all(|it| it.name() != route.name()))
        .filter(has_words);
    let found: Vec<_> = best.iter().chain(others).collect();

    let summary = |route: &&Route| ConsoleToolSummary {
        name: route.name().into(),
        server: catalog.server_of(route).name().into(),
        summary: format!("{:.MAX_SUMMARY_CHARS$}", description(route).trim()),
    };
    let servers = catalog.servers().iter();
    let loading =
        servers.filter(|it| it.is_pending(ListKind::Tools) && origin.addresses(it.name()));
    ConsoleTools {
        tools: found.iter().skip(offset).take(PAGE).map(summary).collect(),
        total: found.len(),
        loading: loading.count(),
    }
}

fn description(route: &Route) -> std::borrow::Cow<'_, str> {
    route.definition().text("description").unwrap_or_default()
}
