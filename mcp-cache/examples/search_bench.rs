//! Measures tool search and the description scan. `cargo xtask bench search DIR` runs it.
//!
//! Each folder of DIR holds `tools.jsonl`, with `{"server", "name", "description", "inputSchema"}` on
//! each line, and `dev.jsonl`, with `{"query", "relevant": [{"server", "name"}]}`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use mcp_cache::search::{self, Document, SearchIndex};
use mcp_cache::{Catalog, CatalogCache, CatalogSource, Claims, Route, SourceError};
use mcp_config::{Server, Settings, Stdio};
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Peer, Request, Version};
use serde::Deserialize;

const LARGE_CATALOG: usize = 30_000;
const ROUNDS: usize = 5;
const PATTERNS: [&str; 4] = ["^get_.*file", "issue|ticket", r"\w+_zq\d", "zq.*xj"];

#[derive(Deserialize, PartialEq)]
struct ToolId {
    server: String,
    name: String,
}

#[derive(Deserialize)]
struct Question {
    query: String,
    relevant: Vec<ToolId>,
}

struct DataSet {
    name: String,
    catalog: Arc<Catalog>,
    questions: Vec<Question>,
}

/// A server that lists these tools.
struct Listed(Vec<Object>);

#[async_trait]
impl CatalogSource for Listed {
    async fn describe(&self) -> Result<Peer, SourceError> {
        let capabilities = Object::new().with("tools", Object::new());
        let greeting = Object::new().with("capabilities", capabilities);
        Ok(Peer::new(Version::LEGACY, &greeting))
    }

    async fn page(&self, _: &Request) -> Result<Outcome, SourceError> {
        let tools: Json = self.0.iter().cloned().collect();
        Ok(Ok(Object::new().with("tools", tools)))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let directory = std::env::args_os()
        .nth(1)
        .context("give the data's directory")?;
    let entries = std::fs::read_dir(&directory).with_context(|| format!("{directory:?}"))?;
    let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| folder.join("tools.jsonl").is_file());
    folders.sort();
    ensure!(
        !folders.is_empty(),
        "no folder of {directory:?} has a tools.jsonl"
    );

    println!(
        "| Data | Tools | Queries | hit@5 | recall@5 | Full list | List with search | Flagged |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let (mut sets, mut hits) = (Vec::new(), BTreeMap::new());
    for folder in &folders {
        let set = load(folder)
            .await
            .with_context(|| folder.display().to_string())?;
        hits.insert(set.name.clone(), report(&set).await?);
        sets.push(set);
    }
    // A larger catalog with the same queries stands for its smaller self.
    let names: Vec<_> = hits.keys().cloned().collect();
    hits.retain(|name, _| !names.iter().any(|it| it.starts_with(&format!("{name}-"))));
    let mean = hits.values().sum::<f64>() / hits.len() as f64;
    let names: Vec<_> = hits.into_keys().collect();
    println!("\nMean hit@5 over {}: {mean:.1}%", names.join(", "));
    time(&sets)
}

async fn load(folder: &Path) -> anyhow::Result<DataSet> {
    let mut servers = BTreeMap::<String, Vec<Object>>::new();
    for line in std::fs::read_to_string(folder.join("tools.jsonl"))?.lines() {
        let mut tool = Json::parse(line)?.object()?;
        let server = tool.remove("server").and_then(|name| name.decode());
        let server = server.context("a tool has no `server`")?;
        servers.entry(server).or_default().push(tool);
    }
    let cache = CatalogCache::new(Claims::default());
    let member = |(name, tools): (String, _)| {
        let source: Arc<dyn CatalogSource> = Arc::new(Listed(tools));
        (Server::new(name, Stdio::default()), source)
    };
    cache.reconcile(servers.into_iter().map(member), &Settings::default());
    let questions = std::fs::read_to_string(folder.join("dev.jsonl"))?;
    let questions = questions.lines().map(serde_json::from_str);
    Ok(DataSet {
        name: folder.file_name().unwrap_or_default().display().to_string(),
        catalog: cache.complete(ListKind::Tools).await,
        questions: questions.collect::<Result<_, _>>()?,
    })
}

/// Prints one row, and returns its hit@5.
async fn report(set: &DataSet) -> anyhow::Result<f64> {
    let (catalog, view) = (&set.catalog, set.catalog.merged());
    let (mut hits, mut recall) = (0.0, 0.0);
    for Question { query, relevant } in &set.questions {
        let is_relevant = |route: &&&Route| {
            let (server, name) = (catalog.server_of(route).name(), route.own_name());
            relevant
                .iter()
                .any(|it| it.server == server && it.name == name)
        };
        let found = catalog.search(query, |_, _| true).await?;
        let right = found.tools.iter().filter(is_relevant).count() as f64;
        hits += right.min(1.0);
        recall += right / relevant.len() as f64;
    }
    let percent = |part: f64, whole: usize| 100.0 * part / whole as f64;
    let tools: Vec<_> = view.entries(ListKind::Tools).collect();
    let flagged = tools
        .iter()
        .filter(|it| !mcp_cache::scan(it.definition()).is_empty());
    let flagged = flagged.count();
    let full = view.list_result(ListKind::Tools, Version::LEGACY).to_json();
    let own = [
        search::search_tool(catalog, tools.iter().copied()),
        search::call_tool(),
    ];
    let short = Object::new().with("tools", Json::from_iter(own)).to_json();
    let (full, short, asked) = (
        full.as_str().len(),
        short.as_str().len(),
        set.questions.len(),
    );
    println!(
        "| {} | {} | {asked} | {:.1}% | {:.1}% | {full} B | {short} B ({:.2}%) | {flagged} ({:.2}%) |",
        set.name,
        tools.len(),
        percent(hits, asked),
        percent(recall, asked),
        percent(short as f64, full),
        percent(flagged as f64, tools.len()),
    );
    Ok(percent(hits, asked))
}

/// Every query, over all the tools repeated under new servers until there are enough.
fn time(sets: &[DataSet]) -> anyhow::Result<()> {
    let tools = sets.iter().flat_map(|set| {
        let routes = set.catalog.merged().entries(ListKind::Tools);
        routes.map(|route| (set.catalog.server_of(route).name(), route))
    });
    let tools: Vec<_> = tools.collect();
    let copy = |(number, (server, route)): (usize, &(&str, &Route))| {
        let server = format!("{server}-{}", number / tools.len());
        let name = format!("{server}_{}", route.own_name());
        (name, server, route.definition().clone())
    };
    let copies: Vec<_> = tools
        .iter()
        .cycle()
        .take(LARGE_CATALOG)
        .enumerate()
        .map(copy)
        .collect();
    let started = Instant::now();
    let documents = copies
        .iter()
        .map(|(name, server, tool)| Document::from_definition(name, tool).with_server(server));
    let index = SearchIndex::build(documents)?;
    println!(
        "\nIndex of {} tools built in {:.0?}",
        copies.len(),
        started.elapsed()
    );

    let questions = sets.iter().flat_map(|set| &set.questions);
    let queries: Vec<_> = questions.map(|it| it.query.as_str()).collect();
    let patterns = PATTERNS.map(|pattern| (pattern, vec![pattern; 20]));
    for (kind, queries) in [("The data's queries", queries)]
        .into_iter()
        .chain(patterns)
    {
        let mut times = Vec::<Duration>::new();
        for query in queries.repeat(ROUNDS) {
            let started = Instant::now();
            std::hint::black_box(index.search(query, |_| true)?);
            times.push(started.elapsed());
        }
        times.sort();
        let at = |percent: usize| {
            times
                .get(times.len() * percent / 100)
                .copied()
                .unwrap_or_default()
        };
        println!(
            "{kind}: p50 {:.2?}, p99 {:.2?} of {} searches",
            at(50),
            at(99),
            times.len()
        );
    }
    Ok(())
}
