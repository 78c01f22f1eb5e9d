//! The `gateway` block.

use std::time::Duration;

use mcp_config::{Limits, Settings};

use crate::support::*;

#[test]
fn every_setting_is_read() {
    let config = with_gateway(
        r#""listen": "localhost:9000", "public_url": "https://mcp.example/",
           "allowed_origins": ["HTTPS://App.Example:443/", "tauri://localhost", "http://[::1]:3000"],
           "naming": {"template": "mcp__{server}__{tool}", "max_length": 48},
           "llm": {"base_url": "http://h/v1", "api_key": "$TOKEN", "model": "small"},
           "workspaces": {"virtual_prefix": "/files/", "expire_after_seconds": 60},
           "audit": {"file": "logs/audit.jsonl", "arguments": true}, "metrics": {"key": "scrape-0123456789"},
           "limits": {"queue_wait_seconds": 0, "max_call_seconds": 0.5, "calls_per_minute": null}"#,
    )
    .unwrap();
    assert_quiet(&config);
    let settings = config.settings;
    assert_eq!(settings.listen.as_deref(), Some("localhost:9000"));
    assert_eq!(
        settings.public_url.unwrap().as_str(),
        "https://mcp.example/"
    );
    assert_eq!(
        settings.allowed_origins,
        [
            "https://app.example",
            "tauri://localhost",
            "http://[::1]:3000"
        ]
    );
    assert_eq!(settings.naming.template, "mcp__{server}__{tool}");
    assert_eq!(settings.naming.max_length, 48);
    assert_eq!(settings.llm.unwrap().api_key, Some("hush token".into()));
    assert_eq!(settings.workspaces.virtual_prefix, "/files");
    assert_eq!(
        settings.workspaces.expire_after,
        Some(Duration::from_secs(60))
    );
    let audit_file = settings.audit.file.unwrap();
    assert!(audit_file.is_absolute() && audit_file.ends_with("logs/audit.jsonl"));
    assert!(settings.audit.arguments);
    assert_eq!(settings.metrics.key, Some("scrape-0123456789".into()));
    assert_eq!(settings.limits.queue_wait, Duration::ZERO);
    assert_eq!(settings.limits.max_call, Duration::from_millis(500));
    assert_eq!(with_gateway("").unwrap().settings, Settings::default());
}

/// Goes by the model's `Debug` form, so that a limit added there but never read is caught.
#[test]
fn every_limit_has_a_key_of_its_own_name() {
    let defaults = format!("{:#?}", Limits::default());
    let fields: Vec<_> = defaults
        .lines()
        .filter_map(|line| line.trim().split_once(": "))
        .collect();
    assert!(!fields.is_empty());
    for (name, default) in fields {
        let (suffix, value) = match default {
            "None," => ("", "Some(\n        77,\n    )"),
            _ if default.ends_with("s,") => ("_seconds", "77s"),
            _ => ("", "77"),
        };
        let config = with_gateway(&format!(r#""limits": {{"{name}{suffix}": 77}}"#)).unwrap();
        let expected = defaults.replace(
            &format!(" {name}: {default}"),
            &format!(" {name}: {value},"),
        );
        assert_eq!(format!("{:#?}", config.settings.limits), expected);
    }
}

#[test]
fn any_mistake_refuses_the_file() {
    for (keys, expected) in rows(
        r#"
        "lisen": "h:1" => gateway.lisen: unknown key; did you mean `listen`
        "listen": "8765" => host:port
        "listen": "h:1", "listen": "h:2" => duplicate key
        }, "gateway": { => gateway: duplicate key
        "listen": "$UNSET" => UNSET is not set
        "public_url": "https://a:hush@h" => has a user
        "allowed_origins": ["*"] => gateway.allowed_origins[0]: not an origin
        "allowed_origins": ["https://h/app"] => not an origin
        "naming": {"template": "{server}"} => not a template
        "naming": {"template": "{server}.{tool}"} => not a template
        "naming": {"max_length": 8} => from 16 to 128
        "llm": {"model": "m"} => gateway.llm.base_url: missing
        "llm": {"base_url": "http://h", "api_key": "$EMPTY"} => gateway.llm.api_key: empty
        "workspaces": {"virtual_prefix": "/a/../b"} => not an absolute path
        "audit": {"file": ""} => gateway.audit.file: empty
        "metrics": {"key": "$EMPTY"} => gateway.metrics.key: empty
        "metrics": {"key": "two words"} => cannot be sent as a bearer token
        "limits": {"max_processes": 0} => out of range
        "limits": {"max_processes": "${UNSET}"} => UNSET is not set
        "limits": {"queue_wait": 1} => did you mean `queue_wait_seconds`
        "limits": {"queue_wait_seconds": -1} => out of range
        "tasks": {"lease_seconds": 1} => from 5 to 3600
        "database": "mysql://a:hush@h" => gateway.database: not a database URL
        "#,
    ) {
        assert_says(&with_gateway(keys).expect_err(keys), expected);
    }
}

#[test]
fn hermes_keeps_its_own_keys_under_gateway() {
    let hermes = |keys| parse("c.yaml", &format!("mcp_servers:\ngateway: {{{keys}}}"));
    let config = hermes("strict: true, platforms: {}, listen: 'h:1'").unwrap();
    assert_eq!(config.settings.listen.as_deref(), Some("h:1"));
    assert_only(&config.warnings, "left to Hermes");
    assert_says(&hermes("Auth: {}").unwrap_err(), "did you mean `auth`");
}
