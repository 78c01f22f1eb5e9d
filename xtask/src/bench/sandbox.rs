//! The rows on what a sandbox adds to a server's start. These gateways are not pinned.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};

use super::comparison::Options;
use super::rig::Rig;
use super::table::{Figure, Table, median};
use crate::process::{Server, as_entry};
use crate::runtimes::{Node, Python};
use crate::workspace::Workspace;

const KEY: &str = "bench-3b1f6c0e9d2a47588c41f7aa02d96e35";
/// A start varies by more than is to be measured, so each repeat has this many pairs.
const PAIRS: u64 = 8;

pub(super) fn measure(
    workspace: &Workspace,
    rig: &Rig,
    options: &Options,
    table: &mut Table,
) -> anyhow::Result<()> {
    for (kind, sandbox) in [
        ("A full sandbox", json!(true)),
        ("A shared gateway's sandbox", Value::Null),
    ] {
        for server in ["a native server", "server-memory", "mcp-server-time"] {
            let name = format!("{kind}: added to the start of {server}");
            if !options.only.wants(&name) {
                continue;
            }
            let (entry, tool) = match server {
                "server-memory" => {
                    let script = Node::install(workspace)?.entry_point(server);
                    (
                        as_entry(Command::new("node").arg(script)),
                        json!({ "name": "bench_read_graph" }),
                    )
                }
                "mcp-server-time" => {
                    let program = Python::install(workspace, "sdk2")?
                        .interpreter
                        .with_file_name(server);
                    let arguments = json!({ "timezone": "UTC" });
                    (
                        json!({ "command": program }),
                        json!({ "name": "bench_get_current_time", "arguments": arguments }),
                    )
                }
                _ => (
                    rig.unpinned_stdio_entry(),
                    json!({ "name": "bench_echo", "arguments": { "text": "a" } }),
                ),
            };
            let [confined, free] = [&sandbox, &json!(false)].map(|it| gateway(rig, &entry, it));
            let (confined, free, mut pairs) = (confined?, free?, Vec::new());
            for thread in 0..=options.repeats * PAIRS {
                // Each goes first in turn.
                let (mut times, first) = ([0.0; 2], usize::from(thread % 2 == 1));
                for side in [first, 1 - first] {
                    times[side] = first_call([&free, &confined][side], &tool, thread)?;
                }
                pairs.push((times[0], times[1]));
            }
            // The first pair also waits for the gateways' own starts.
            let pairs = &pairs[1..];
            let added = Vec::from_iter(pairs.iter().map(|(free, confined)| confined - free));
            let (value, (least, most)) = (median(added.clone()), interval_of_median(added));
            let detail = format!(
                "95% interval {least:.1} to {most:.1}; {:.1} ms with no sandbox",
                median(pairs.iter().map(|it| it.0))
            );
            table.add(
                &name,
                &Figure {
                    value,
                    at_most: Some(20.0),
                    unit: "ms",
                },
                &detail,
            );
        }
    }
    Ok(())
}

/// The two of `values` between which their population's median lies, 95 times in 100.
fn interval_of_median(mut values: Vec<f64>) -> (f64, f64) {
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let outside = (count / 2.0 - 0.98 * count.sqrt() - 0.5) as usize;
    (values[outside], values[values.len() - 1 - outside])
}

fn gateway(rig: &Rig, entry: &Value, sandbox: &Value) -> anyhow::Result<Server> {
    let mut entry = entry.clone();
    entry["protocol"] = "legacy".into();
    let settings =
        json!({ "sandbox": sandbox, "auth": { "keys": [{ "key": KEY, "user": "ada" }] } });
    let config = json!({ "mcpServers": { "bench": entry }, "gateway": settings });
    rig.gateway(&config)?.serve()
}

/// The milliseconds until a call is answered in a new thread, for which a process must start.
fn first_call(gateway: &Server, tool: &Value, thread: u64) -> anyhow::Result<f64> {
    let mut params = tool.clone();
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let headers = [
        "Accept: application/json, text/event-stream".into(),
        "Content-Type: application/json".into(),
        "MCP-Protocol-Version: 2026-07-28".into(),
        "Mcp-Method: tools/call".into(),
        format!("Mcp-Name: {}", tool["name"].as_str().unwrap_or_default()),
        format!("Authorization: Bearer {KEY}"),
        format!("X-Mcp-Thread: {thread}"),
    ];
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--max-time",
        "60",
        "--data",
        &body.to_string(),
        &gateway.url,
    ]);
    curl.args(headers.iter().flat_map(|header| ["--header", header]));
    // A process that has just answered may still be collecting its garbage.
    std::thread::sleep(Duration::from_millis(50));
    let started = Instant::now();
    let reply = String::from_utf8(curl.output()?.stdout)?;
    let elapsed = started.elapsed();
    ensure!(
        reply.contains(r#""content""#) && !reply.contains(r#""isError":true"#),
        "the call failed: {reply}"
    );
    Ok(elapsed.as_secs_f64() * 1e3)
}
