//! `gateway.audit.file`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;
use crate::callers::echo;

fn filing(mock: &Mock, file: &str) -> Setup {
    let audit = json!({"audit": {"file": file}});
    setup().server(mock).settings(audit)
}

fn lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    whole.map(|it| serde_json::from_str(it).unwrap()).collect()
}

async fn wait_for_lines(path: &Path, count: usize) -> Vec<Value> {
    let check = async || Some(lines(path)).filter(|lines| lines.len() == count);
    eventually(&format!("{count} lines"), check).await
}

#[tokio::test]
async fn every_record_is_a_line_through_a_rotation_and_a_stop() {
    let mock = Mock::start("mock", Upstream::MODERN_STREAM);
    let setup = filing(&mock, "audit.jsonl").limits(json!({"shutdown_grace_seconds": 0}));
    let [path, rotated] = ["audit.jsonl", "audit.1"].map(|it| setup.directory().join(it));
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Modern).await;
    client.send(echo()).await;
    fetch(&gateway, "/api/mcp/servers", None).await;
    let mut written = wait_for_lines(&path, 2).await;
    written.reverse();
    assert_eq!(written, records(&gateway, "").await);

    fs::rename(&path, &rotated).unwrap();
    futures_util::future::join_all((0..50).map(|_| client.send(echo()))).await;
    let _held = begin_held(&client, &mock, hold()).await;
    gateway.stop().await;
    let written = lines(&path);
    let sequence = written.iter().map(|it| it["sequence"].as_u64().unwrap());
    assert!(sequence.eq(3..=53), "{written:?}");
    assert_eq!(written[50]["target"], "hold");
    assert_eq!(lines(&rotated).len(), 2);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn records_that_cannot_be_written_are_counted_and_said_and_calls_go_on() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = filing(&mock, "logs/audit.jsonl");
    let folder = setup.directory().join("logs");
    fs::create_dir(&folder).unwrap();
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Modern).await;

    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(client.send(echo()).await.text(), "echo");
    wait_for_metric(&gateway, "audit_records_lost_total", 1.0).await;
    gateway.wait_for_log(&["being lost", "audit.jsonl"]).await;

    fs::create_dir(&folder).unwrap();
    client.send(echo()).await;
    let written = wait_for_lines(&folder.join("audit.jsonl"), 1).await;
    assert_eq!(written[0]["sequence"], 2);
    gateway.wait_for_log(&["records again", "lost=1"]).await;
}

#[tokio::test]
async fn a_file_that_cannot_be_opened_refuses_a_start_and_a_reload() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let refusal = "`gateway.audit.file` cannot be written";
    let output = filing(&mock, "missing/a").run(&["call", "mock_echo"]).await;
    assert_ne!(output.code, Some(0));
    assert_contains(output.stderr, refusal);
    assert_eq!(mock.count("tools/call"), 0);

    let setup = filing(&mock, "a");
    let (gateway, path) = (setup.serve().await, setup.directory().join("a"));
    let moved = setup.settings(json!({"audit": {"file": "missing/a"}}));
    moved.write_config();
    let written = wait_for_lines(&path, 1).await;
    assert_eq!(
        [&written[0]["action"], &written[0]["outcome"]],
        ["reload", "error"]
    );
    assert_contains(&written[0]["detail"], refusal);
    assert_eq!(metric(&gateway, "config_stale").await, Some(1.0));
}
