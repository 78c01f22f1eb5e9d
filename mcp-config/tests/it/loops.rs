//! An entry that leads back to this gateway is skipped, and no other is.

use mcp_config::{Config, Environment, refuse_loop};
use serde_json::json;

use crate::support::*;

const OWN: &str = "app/mcp_config.json";

fn is_skipped(entry: &str, environment: impl Fn(Environment) -> Environment) -> bool {
    let files = Files::new()
        .with("app/other.json", "{}")
        .with("far/away/x", "");
    let entry = entry.replace('@', json!(files.path(OWN)).to_string().trim_matches('"'));
    let text = format!(
        r#"{{"mcpServers": {{"s": {entry}}}, "gateway": {{"public_url": "https://g.example/a/"}}}}"#
    );
    let files = files.with(OWN, text);
    #[cfg(unix)]
    std::os::unix::fs::symlink(files.path(OWN), files.path("app/link.json")).unwrap();
    let environment = environment(files.environment().with_working_dir(files.path("app")));
    let config = Config::load(&files.path(OWN), &environment).unwrap();
    if config.entries[0].skipped {
        assert_only(&config.warnings, "it is this same gateway");
    }
    assert_eq!(
        config.entries[0].skipped,
        config.entries[0].server.is_none()
    );
    config.entries[0].skipped
}

#[cfg(unix)]
#[test]
fn an_entry_is_judged_by_the_file_that_its_gateway_would_serve() {
    for (verdict, entry) in rows(
        r#"
        skipped => {"command": "mcp-gateway", "args": ["stdio", "--config", "@"]}
        skipped => {"command": "/opt/bin/mcp-gateway", "args": ["--config=./link.json", "stdio"]}
        skipped => {"command": "mcp-gateway stdio --config ~/app/mcp_config.json"}
        skipped => {"command": ["MCP-Gateway.exe", "stdio"], "env": {"MCP_GATEWAY_CONFIG": "@"}, "cwd": "/"}
        skipped => {"command": "mcp-gateway", "args": ["stdio"]}
        skipped => {"command": "env", "args": ["MCP_GATEWAY_CONFIG=@", "mcp-gateway", "stdio"], "cwd": "/"}
        skipped => {"command": "bash", "args": ["-lc", "cd ../../app; exec mcp-gateway stdio"], "cwd": "../far/away"}
        skipped => {"command": "cmd", "args": ["/c", "mcp-gateway", "stdio"]}
        skipped => {"command": "cargo", "args": ["run", "-p", "mcp-gateway", "--", "stdio", "--config", "@"]}
        runs => {"command": "mcp-gateway", "args": ["stdio", "--config", "other.json"]}
        runs => {"command": "mcp-gateway", "args": ["stdio"], "env": {"MCP_GATEWAY_CONFIG": "other.json"}}
        runs => {"command": "mcp-gateway", "args": ["stdio"], "cwd": "../far/away"}
        runs => {"command": "sh", "args": ["-c", ". ./vars && mcp-gateway stdio"]}
        runs => {"command": "ssh", "args": ["box", "mcp-gateway", "stdio", "--config", "@"]}
        runs => {"command": "docker", "args": ["run", "-i", "mcp-gateway", "stdio"]}
        runs => {"command": "files", "args": ["/src/mcp-gateway", "@"]}
        runs => {"command": "another", "args": ["stdio", "--config", "@"]}
        "#,
    ) {
        assert_eq!(
            is_skipped(entry, |same| same),
            verdict == "skipped",
            "{entry}"
        );
    }
}

#[test]
fn a_url_is_this_gateways_only_where_it_listens() {
    for (verdict, case) in rows(
        r#"
        skipped => 127.0.0.1:8765 {"url": "http://127.0.0.1:8765/mcp"}
        skipped => 127.0.0.1:8765 {"serverUrl": "http://LOCALHOST:8765/mcp/groups/dev"}
        skipped => 0.0.0.0:80 {"url": "http://127.0.0.1/mcp/"}
        skipped => [::1]:8765 {"command": "bridge", "args": ["http://[::1]:8765/mcp"]}
        skipped => 127.0.0.1:8765 {"url": "https://g.example/a/mcp"}
        runs => 127.0.0.1:8765 {"url": "https://g.example/b/mcp"}
        runs => 127.0.0.1:8765 {"url": "http://127.0.0.1:8766/mcp"}
        runs => 0.0.0.0:8765 {"url": "http://other.example:8765/mcp"}
        runs => none {"url": "http://127.0.0.1:8765/mcp"}
        "#,
    ) {
        let (address, entry) = case.split_once(' ').unwrap();
        let listening = |environment: Environment| match address.parse() {
            Ok(address) => environment.with_own_address(address),
            Err(_) => environment,
        };
        assert_eq!(is_skipped(entry, listening), verdict == "skipped", "{case}");
    }
}

#[test]
fn a_gateway_knows_the_files_of_all_those_above_it() {
    let back = json!({"command": "mcp-gateway", "args": ["stdio", "--config", "a.json"]});
    let text = json!({"mcpServers": {"back": back, "script": {"command": "./start"}}}).to_string();
    let files = Files::new()
        .with("a.json", &text)
        .with("b.json", &text)
        .with("c.json", "{}");
    let child_of = |name: &str, environment: Environment| {
        let config = Config::load(name.as_ref(), &environment).unwrap();
        assert!(config.entries[0].skipped);
        let marker = stdio(config.servers().next().unwrap()).loop_marker();
        let (name, value) = marker.unwrap();
        files.environment().with_variable(name, value)
    };
    let grandchild = child_of("b.json", child_of("a.json", files.environment()));
    for served in ["a.json", "./b.json"] {
        assert_says(
            &refuse_loop(served.as_ref(), &grandchild).unwrap_err(),
            "would loop",
        );
    }
    assert_eq!(refuse_loop("c.json".as_ref(), &grandchild), Ok(()));
}
