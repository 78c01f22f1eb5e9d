//! The story of README.md, with this server, its config and the real gateway.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use testkit::{Era, Gateway, Request, Setup, Signal, eventually, http_client, within};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const SERVER: &str = env!("CARGO_BIN_EXE_task-server");

#[tokio::test]
async fn a_release_outlives_its_gateway_and_is_answered_through_the_next() {
    let (_server, setup) = start().await;
    let first = setup.serve().await;
    let id = submit(&first, "ci_start_release", release(2)).await;
    first.signal(Signal::KILL);
    first.exited().await;

    let second = setup.serve().await;
    let asking = wait_for(&second, &id, "input_required").await;
    let question = &asking["input_required"]["message"];
    assert_eq!(question, "1.4.0 is built. Which channel gets it?");
    assert!(tasks(&setup, &["list"]).await.contains(&id));
    tasks(&setup, &["answer", &id, r#"{"channel": "beta"}"#]).await;

    let result = &wait_for(&second, &id, "completed").await["result"];
    assert_eq!(*result, json!({"version": "1.4.0", "channel": "beta"}));
    assert!(tasks(&setup, &["show", &id]).await.contains("beta"));
}

#[tokio::test]
async fn a_release_is_cancelled() {
    let (_server, setup) = start().await;
    let gateway = setup.serve().await;
    let id = submit(&gateway, "ci_start_release", release(600)).await;
    tasks(&setup, &["cancel", &id]).await;
    wait_for(&gateway, &id, "cancelled").await;
}

#[tokio::test]
async fn a_slow_tool_keeps_its_result_unless_its_gateway_dies_first() {
    let (_server, setup) = start().await;
    let first = setup.serve().await;
    let short = submit(&first, "ci_run_tests", json!({"seconds": 1})).await;
    let long = submit(&first, "ci_run_tests", json!({"seconds": 600})).await;
    wait_for(&first, &short, "completed").await;
    first.signal(Signal::KILL);
    first.exited().await;

    let second = setup.serve().await;
    let kept = wait_for(&second, &short, "completed").await;
    assert_eq!(kept["result"]["structuredContent"]["passed"], true);
    let error = wait_for(&second, &long, "failed").await["error"].to_string();
    assert!(error.contains("interrupted"), "{error}");
}

/// The server on a free port, and `gateway.json` pointed at it.
async fn start() -> (Child, Setup) {
    let mut command = Command::new(SERVER);
    command.arg("0").stdout(Stdio::piped()).kill_on_drop(true);
    let mut server = command.spawn().expect("the server");
    let mut lines = BufReader::new(server.stdout.take().expect("a pipe")).lines();
    let line = within("the server to listen", lines.next_line()).await;
    let line = line.ok().flatten().expect("a line");

    // Cargo names only this package's own programs.
    let gateway = Path::new(SERVER)
        .with_file_name("mcp-gateway")
        .with_extension(std::env::consts::EXE_EXTENSION);
    assert!(gateway.exists(), "run `cargo build` first");
    let config: Value = serde_json::from_str(include_str!("../gateway.json")).expect("JSON");
    let setup = Setup::new(gateway)
        .entry("ci", config["mcpServers"]["ci"].clone())
        .settings(config["gateway"].clone())
        .env("TASK_SERVER_URL", line.trim_start_matches("Listening on "));
    (server, setup)
}

fn release(seconds: u16) -> Value {
    json!({"version": "1.4.0", "seconds": seconds})
}

async fn submit(gateway: &Gateway, tool: &str, arguments: Value) -> String {
    let request = Request::call(tool, arguments).header("x-mcp-thread", "demo");
    let reply = gateway.client(Era::Modern).send(request).await;
    let id = reply.structured()["task_id"].as_str();
    id.unwrap_or_else(|| panic!("no task in {reply:?}")).into()
}

async fn wait_for(gateway: &Gateway, id: &str, status: &str) -> Value {
    let url = gateway.url(&format!("/api/threads/demo/mcp-tasks/{id}"));
    let reached = || async {
        let response = http_client().get(&url).send().await.expect("a response");
        let task: Value = response.json().await.expect("JSON");
        (task["status"] == status).then_some(task)
    };
    eventually(&format!("the task to be {status}"), reached).await
}

/// What `mcp-gateway tasks` prints. It must succeed.
async fn tasks(setup: &Setup, arguments: &[&str]) -> String {
    let output = setup.run(&[&["tasks"], arguments].concat()).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout
}
