//! The policy judges an entry as it is written. The loader must then find nothing worse in it.

use mcp_config::launch::Policy;
use mcp_config::{Config, Endpoint};
use serde_json::{Value, json};

use super::{File, add, replace, switch};
use crate::support::environment;

/// Each way in which some client's keys say what is started, harmless or not.
const PARTS: &str = r#"
    "type": "stdio"
    "type": "local"
    "type": "http"
    "type": "remote"
    "type": "${KIND:-http}"
    "transport": "stdio"
    "transportType": "stdio"
    "transport": {"type": "stdio", "command": "sh"}
    "transport": {"args": ["-c", "x"]}
    "transport": {"env": {"LD_PRELOAD": "x"}}
    "transport": {"url": ""}
    "url": "https://a.example"
    "httpUrl": "https://a.example"
    "serverUrl": "$EMPTY"
    "command": "sh"
    "command": "npx -c x"
    "command": ["npx", "-c", "x"]
    "command": {"path": "npx", "args": ["-c", "x"]}
    "args": ["atlas"]
    "args": "-c x"
    "args": ["{env:FLAG}", "x"]
    "args": ["${input:flag}", "x"]
    "environment": {"NODE_OPTIONS": "x"}
    "env_vars": "$NAME"
    "env_vars": [{"name": "${NAME}", "source": "local"}]
    "envFile": "vars"
    "enabled": false
    "disabled": true
    "disabled": "${OFF:-true}""#;

/// Whether the file starts a child, once variables have been given the worst values.
#[track_caller]
fn starts_an_allowed_child(file: &File) -> bool {
    let variables = [
        ("FLAG", "-c"),
        ("KIND", "stdio"),
        ("MCP_GATEWAY_INPUT_FLAG", "-c"),
        ("NAME", "NODE_OPTIONS"),
        ("NODE_OPTIONS", "x"),
        ("OFF", "false"),
    ];
    let later = variables.into_iter();
    let later = later.fold(environment(), |all, (name, value)| {
        all.with_variable(name, value)
    });
    let config = Config::load(&file.path, &later).unwrap();
    let Some(Endpoint::Stdio(child)) = config.servers().next().map(|server| &server.endpoint)
    else {
        return false;
    };
    assert_eq!(Policy::default().check(child), Ok(()), "{}", file.text());
    true
}

#[test]
fn whatever_pair_of_keys_is_accepted_starts_nothing_that_the_policy_refuses() {
    let parts = Vec::from_iter(PARTS.trim().lines());
    let file = File::named("c.json", "");
    std::fs::write(file.directory.path().join("vars"), "LD_PRELOAD=x").unwrap();
    let mut started = 0;
    for (index, first) in parts.iter().enumerate() {
        for second in &parts[index..] {
            let entry = format!(r#"{{"command": "npx", {first}, {second}}}"#);
            let entry: Value = serde_json::from_str(&entry).unwrap();
            for (servers, change) in [
                (json!({}), add("s", entry.clone())),
                (json!({"s": {"url": "https://b.example"}}), replace(entry)),
            ] {
                std::fs::write(&file.path, json!({"mcpServers": servers}).to_string()).unwrap();
                for change in [change, switch(true)] {
                    if file.apply(change).is_ok() {
                        started += usize::from(starts_an_allowed_child(&file));
                    }
                }
            }
        }
    }
    assert!(started > 50, "only {started} were accepted");
}
