//! The rows on memory and start-up. These gateways are not pinned, so they have all their threads.

use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use serde_json::{Value, json};

use super::comparison::Options;
use super::rig::{PATIENCE, Rig, figure, proc_bytes};
use super::table::{Figure, Table, median};
use crate::process::{self, Process, Server};
use crate::workspace::Gateway;

const FIRST_LIST: &str = "First list after start";
const IDLE: &str = "Memory, idle with 10 tools";
const IDLE_WITH_DATABASE: &str = "Memory, idle with 10 tools and a database";
const SESSIONS: &str = "Memory for each of 10,000 idle legacy sessions";

const LIST: [&str; 2] = ["--list", "10"];
const SESSION_COUNT: u32 = 10_000;
const KEY_PREFIX: &str = "bench-3b1f6c0e9d2a47588c41f7aa02d96e35-";
const RESULT_BYTES: u32 = 50_000_000;
/// An allocator hands memory back some seconds after it was freed.
const SETTLING: Duration = Duration::from_secs(15);
const KIB: f64 = 1024.0;
pub(super) const MIB: f64 = KIB * KIB;

/// A gateway that has done its work, and whose memory is read once it has settled.
struct Settling {
    name: String,
    gateway: Server,
    /// The bytes that it had before the work.
    before: f64,
    bytes_per_unit: f64,
    unit: &'static str,
    at_most: f64,
}

pub(super) fn measure(rig: &Rig, options: &Options, table: &mut Table) -> anyhow::Result<()> {
    let upstream = rig.http_upstream(&[])?;
    let remote = json!({ "url": upstream.url });
    if options.only.wants(FIRST_LIST) {
        first_list(rig, options, &remote, table)?;
    }
    let mut settling = Vec::new();
    if options.only.wants(IDLE) {
        settling.push(idle(IDLE, used_once(rig, &remote)?));
    }
    if options.only.wants(IDLE_WITH_DATABASE) {
        settling.push(idle(IDLE_WITH_DATABASE, with_database(rig, &remote)?));
    }
    if options.only.wants(SESSIONS) {
        settling.push(sessions(rig, &remote)?);
    }
    for (users, shared_tools, at_most) in
        [(200, 10, 20.0), (200, 10_000, 20.0), (1000, 10_000, 200.0)]
    {
        let name =
            format!("Memory for {users} users with a tool of their own, beside {shared_tools}");
        if options.only.wants(&name) {
            settling.push(personal_catalogs(
                rig,
                (users, shared_tools),
                name,
                at_most,
            )?);
        }
    }
    let streaming = rig.http_upstream(&["--events"])?;
    let in_background = json!({ "url": upstream.url, "background_tools": ["echo"] });
    for (way, entry) in [
        ("JSON", &remote),
        ("events", &json!({ "url": streaming.url })),
        ("stdio", &rig.stdio_entry()),
        ("background calls", &in_background),
    ] {
        let name = format!("Memory for 100 results of 30 MiB at once, {way}");
        if options.only.wants(&name) {
            many_large_results(rig, entry, &name, table)?;
        }
    }
    for (transport, entry) in [("HTTP", &remote), ("stdio", &rig.stdio_entry())] {
        let name = format!("Memory for a 50 MB result, {transport}");
        if options.only.wants(&name) {
            settling.push(large_result(rig, entry, &name, table)?);
        }
    }

    if !settling.is_empty() {
        thread::sleep(SETTLING);
    }
    for row in settling {
        let after = resident(&row.gateway, "RssAnon")?;
        let figure = Figure {
            value: (after - row.before) / row.bytes_per_unit,
            at_most: Some(row.at_most),
            unit: row.unit,
        };
        let detail = format!("{:.1} MiB in all after {SETTLING:?}", after / MIB);
        table.add(&row.name, &figure, &detail);
    }
    Ok(())
}

fn config(entry: &Value) -> Value {
    json!({ "mcpServers": { "bench": entry } })
}

/// A size in the gateway's `/proc/PID/status`, in bytes.
pub(super) fn resident(gateway: &Server, name: &str) -> anyhow::Result<f64> {
    proc_bytes(&format!("{}/status", gateway.process.id()), name)
}

/// By how many bytes the gateway grows at most while `work` runs. The kernel keeps the mark.
pub(super) fn peak_growth<T>(
    gateway: &Server,
    work: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<(f64, T)> {
    const RESET_PEAK: &str = "5";
    let control = format!("/proc/{}/clear_refs", gateway.process.id());
    fs::write(control, RESET_PEAK)?;
    let before = resident(gateway, "VmRSS")?;
    let outcome = work()?;
    Ok((resident(gateway, "VmHWM")? - before, outcome))
}

fn first_list(
    rig: &Rig,
    options: &Options,
    entry: &Value,
    table: &mut Table,
) -> anyhow::Result<()> {
    let (gateway, log) = (rig.gateway(&config(entry))?, rig.place("starts")?);
    let mut milliseconds = Vec::new();
    for _ in 0..options.repeats {
        let address = process::free_address()?.to_string();
        let client = rig.start_request(&format!("http://{address}/mcp"), &LIST)?;
        let mut serve = gateway.command("serve");
        let started = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?;
        let _gateway = Process::spawn(serve.args(["--listen", &address]), &log.join("gateway"))?;
        let ended = figure(&client.json_output(PATIENCE)?, "ended_at_seconds")?;
        milliseconds.push((ended - started.as_secs_f64()) * 1e3);
    }
    let detail = format!("{:.1} ms with an empty data directory", milliseconds[0]);
    let figure = Figure {
        value: median(milliseconds),
        at_most: Some(50.0),
        unit: "ms",
    };
    table.add(FIRST_LIST, &figure, &detail);
    Ok(())
}

/// A gateway that has answered one list and one call.
fn used_once(rig: &Rig, entry: &Value) -> anyhow::Result<Server> {
    serve_a_call(rig, &rig.gateway(&config(entry))?)
}

fn serve_a_call(rig: &Rig, gateway: &Gateway) -> anyhow::Result<Server> {
    let server = gateway.serve()?;
    rig.request(&server.url, &LIST)?;
    rig.request(&server.url, &[])?;
    Ok(server)
}

/// A gateway that has stored the record of a call, in a database that was there when it started.
fn with_database(rig: &Rig, entry: &Value) -> anyhow::Result<Server> {
    let mut config = config(entry);
    config["gateway"] = json!({ "audit": { "keep_calls": true } });
    let gateway = rig.gateway(&config)?;
    let (first, started) = (serve_a_call(rig, &gateway)?, Instant::now());
    while !gateway.has_database() {
        anyhow::ensure!(started.elapsed() < PATIENCE, "the call left no database");
        thread::sleep(Duration::from_millis(50));
    }
    drop(first);
    serve_a_call(rig, &gateway)
}

fn idle(name: &str, gateway: Server) -> Settling {
    Settling {
        name: name.into(),
        gateway,
        before: 0.0,
        bytes_per_unit: MIB,
        unit: "MiB",
        at_most: 10.0,
    }
}

fn sessions(rig: &Rig, entry: &Value) -> anyhow::Result<Settling> {
    let gateway = used_once(rig, entry)?;
    let before = resident(&gateway, "RssAnon")?;
    let count = SESSION_COUNT.to_string();
    let arguments = [["--era", "legacy"], ["--count", &count], LIST].concat();
    let client = rig.start_client("sessions", &gateway.url, &arguments)?;
    client.json_output(PATIENCE)?;
    Ok(Settling {
        name: SESSIONS.into(),
        gateway,
        before,
        bytes_per_unit: KIB * f64::from(SESSION_COUNT),
        unit: "KiB",
        at_most: 2.0,
    })
}

/// Each user lists and searches `shared_tools`, and one that is listed only with their credential.
fn personal_catalogs(
    rig: &Rig,
    (user_count, shared_tools): (u32, usize),
    name: String,
    at_most: f64,
) -> anyhow::Result<Settling> {
    let shared = rig.http_upstream(&["--tools", &(shared_tools - 1).to_string()])?;
    let personal = rig.http_upstream(&["--tools", "1", "--personal-tool"])?;
    let users = || 0..=user_count;
    let key = |user| json!({ "key": format!("{KEY_PREFIX}{user}"), "user": format!("u{user}") });
    let token = |user| (format!("u{user}"), json!(format!("Bearer token-of-{user}")));
    let tokens = serde_json::Map::from_iter(users().map(token));
    let config = json!({
        "mcpServers": {
            "shared": { "url": shared.url },
            "own": { "url": personal.url, "user_auth": { "users": tokens } },
        },
        "gateway": { "auth": { "keys": Vec::from_iter(users().map(key)) } },
    });
    // What large lists leave behind for a while would be more than all that is measured.
    let frees_at_once = ["env", "_RJEM_MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"];
    let gateway = rig.gateway(&config)?.serve_under(&frees_at_once)?;
    let visit = |first: u32, count: u32| {
        let [first, count, list] =
            [first as usize, count as usize, shared_tools + 1].map(|it| it.to_string());
        let arguments = [
            "--key", KEY_PREFIX, "--first", &first, "--count", &count, "--list", &list,
        ];
        (rig.start_client("users", &gateway.url, &arguments)?).json_output(PATIENCE)
    };
    // The first user pays for what all share: the written list and the index.
    visit(0, 1)?;
    let before = resident(&gateway, "RssAnon")?;
    visit(1, user_count)?;
    Ok(Settling {
        name,
        gateway,
        before,
        bytes_per_unit: MIB,
        unit: "MiB",
        at_most,
    })
}

fn large_result(
    rig: &Rig,
    entry: &Value,
    name: &str,
    table: &mut Table,
) -> anyhow::Result<Settling> {
    let gateway = used_once(rig, entry)?;
    let before = resident(&gateway, "RssAnon")?;
    let call = || rig.request(&gateway.url, &["--padding", &RESULT_BYTES.to_string()]);
    let (growth, _) = peak_growth(&gateway, call)?;
    let (bytes_per_unit, unit) = (f64::from(RESULT_BYTES), "× its size");
    let peak = Figure {
        value: growth / bytes_per_unit,
        at_most: Some(3.0),
        unit,
    };
    let detail = format!("{:.1} MiB more than before", growth / MIB);
    table.add(&format!("{name}: peak"), &peak, &detail);
    Ok(Settling {
        name: format!("{name}: kept"),
        gateway,
        before,
        bytes_per_unit,
        unit,
        at_most: 0.1,
    })
}

/// They all arrive together, after every call has been admitted.
fn many_large_results(
    rig: &Rig,
    entry: &Value,
    name: &str,
    table: &mut Table,
) -> anyhow::Result<()> {
    let gateway = rig.gateway(&config(entry))?;
    let server = gateway.serve()?;
    rig.start_client("results", &server.url, &["--count=1", "--padding=1"])?
        .json_output(PATIENCE)?;
    // A child sleeps for each call in turn.
    let delay = if entry.get("url").is_some() {
        "--delay-ms=1000"
    } else {
        "--delay-ms=0"
    };
    let arguments = ["--count=100", "--padding=31457280", delay];
    let calls = || {
        rig.start_client("results", &server.url, &arguments)?
            .json_output(PATIENCE)
    };
    let (growth, _) = peak_growth(&server, calls)?;
    let peak = Figure {
        value: growth / (512.0 * MIB),
        at_most: Some(2.0),
        unit: "× the limit",
    };
    table.add(
        name,
        &peak,
        &format!("{:.0} MiB more than before", growth / MIB),
    );
    Ok(())
}
