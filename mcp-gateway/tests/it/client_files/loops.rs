//! A client's own file lists the gateway beside the servers.

use std::fs;

use super::tool_names;
use crate::support::*;

const BINARY: &str = env!("CARGO_BIN_EXE_mcp-gateway");

async fn assert_skipped(gateway: &Gateway, server: &str) {
    let status = gateway.wait_for_status(server, Value::is_object).await;
    assert_eq!(status["state"], "disabled", "{status}");
    assert_contains(&status["error"], "this same gateway");
}

#[tokio::test]
async fn an_entry_that_starts_or_reaches_this_gateway_is_skipped() {
    let setup = setup();
    let arguments = json!(["stdio", "--config", setup.config_path()]);
    let setup = setup.entry("child", json!({"command": BINARY, "args": arguments}));
    let gateway = setup.serve().await;
    assert_skipped(&gateway, "child").await;

    let setup = setup.entry("url", json!({"url": gateway.url("/mcp")}));
    setup.write_config();
    assert_skipped(&gateway, "url").await;
}

#[tokio::test]
async fn a_gateway_that_a_script_starts_on_the_same_file_refuses_to_serve() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().set_tools(&["read"]);
    let setup = setup().server(&mock);
    let [script, refusal] = ["start.sh", "refusal"].map(|name| setup.directory().join(name));
    // With `set -C` it runs once at most, so a broken guard cannot start processes without end.
    let text = format!(
        "set -C\nexec '{BINARY}' stdio --config {:?} --data-dir {:?} 2>{refusal:?}\n",
        setup.config_path(),
        setup.data_dir(),
    );
    fs::write(&script, text).unwrap();
    let setup = setup.entry("hidden", json!({"command": "/bin/sh", "args": [script]}));
    setup.write_config();

    assert_eq!(tool_names(&setup).await, ["mock_read"]);
    assert_contains(fs::read_to_string(refusal).unwrap(), "would loop");
}
