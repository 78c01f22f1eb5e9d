//! Each product's file means here what it means there.

use std::path::Path;
use std::time::Duration;

use mcp_config::{Config, Era, Isolation, SamplingAudit, Server, Stdio, Verification};

use crate::support::*;

fn fixture(name: &str, text: &str) -> (Vec<(String, &'static str, bool)>, Vec<Server>) {
    let config = parse(name, text).unwrap();
    assert_quiet(&config);
    let entries = config.entries.iter();
    let listing = entries.map(|entry| (entry.name.clone(), entry.transport, entry.enabled));
    (listing.collect(), config.servers().cloned().collect())
}

#[test]
fn a_plain_file() {
    let (listing, servers) = fixture("plain.json", include_str!("fixtures/plain.json"));
    let expected = [
        ("Field Notes", "stdio", true),
        ("weather", "http", true),
        ("someday", "stdio", false),
    ];
    assert_eq!(
        listing,
        expected.map(|(name, kind, on)| (name.to_owned(), kind, on))
    );
    let [notes, weather] = &servers[..] else {
        panic!("{servers:?}")
    };
    assert_eq!(
        args(notes),
        ["-y", "field-notes", "--glob", "src/**/*.md", "8080"]
    );
    assert_eq!(
        pairs(&stdio(notes).env),
        [("RATIO", "1.10"), ("RETRIES", "3"), ("VERBOSE", "true")]
    );
    assert!(notes.tools.admits("read") && !notes.tools.admits("erase"));
    assert!(!notes.resource_tools && !notes.prompt_tools);
    assert_eq!(
        remote(weather).url.expose(),
        "https://weather.example/mcp/?units=si"
    );
}

#[test]
fn a_deerflow_file() {
    let text = include_str!("fixtures/extensions_config.json");
    let (_, servers) = fixture("extensions_config.json", text);
    let [orchard, harbour] = &servers[..] else {
        panic!("{servers:?}")
    };
    assert_eq!(
        pairs(&stdio(orchard).env),
        [("ORCHARD_TOKEN", "hush token")]
    );
    assert_eq!(
        stdio(orchard).cwd.as_deref(),
        Some(Path::new("/nowhere/app/work"))
    );
    assert_eq!(orchard.description, "果园");
    assert_eq!(orchard.call_timeout, Duration::from_millis(12_500));
    assert_eq!(orchard.start_timeout, None);
    assert!(!orchard.tool_name_prefix);
    assert!(
        orchard.tools.admits("anything"),
        "a tool called `include` is no filter"
    );
    assert_eq!(harbour.endpoint.transport(), "sse");
}

#[test]
fn a_hermes_file() {
    let (_, servers) = fixture("hermes/config.yaml", include_str!("fixtures/config.yaml"));
    let [tides, vault] = &servers[..] else {
        panic!("{servers:?}")
    };
    assert_eq!(stdio(tides).command, "/home/ada/bin/tides");
    assert_eq!(
        args(tides),
        [
            "--port",
            "New Harbour",
            "--data",
            r"C:\tides",
            "--channel",
            "#general",
            "hush token"
        ]
    );
    assert_eq!(
        pairs(&stdio(tides).env),
        [("DEBUG", "True"), ("ZONE", "007")]
    );
    assert_eq!(tides.call_timeout, Duration::from_secs(7200));
    assert_eq!(tides.start_timeout, Some(Duration::from_millis(2500)));
    assert_eq!(tides.keepalive_interval, Duration::from_secs(5));
    assert_eq!(tides.idle_timeout, None);
    assert_eq!(tides.max_lifetime, Some(Duration::from_secs(900)));
    assert_eq!(tides.tools.include, ["read_*"]);
    assert!(tides.resource_tools && !tides.prompt_tools);
    let sampling = tides.sampling.as_ref().unwrap();
    assert_eq!(
        (
            sampling.max_rpm,
            sampling.max_tool_rounds,
            sampling.max_tokens_cap
        ),
        (3, 0, 4096)
    );
    assert_eq!(sampling.allowed_models, ["small"]);
    assert_eq!(sampling.audit, SamplingAudit::Warning);
    assert!(!tides.elicitation.enabled);
    assert_eq!(tides.elicitation.timeout, Duration::from_secs(45));

    assert_eq!(vault.sampling, None);
    let vault = remote(vault);
    assert_eq!(
        pairs(&vault.headers),
        [("authorization", "Bearer hush token")]
    );
    let authority = Verification::Authority("/nowhere/app/hermes/certs/ca.pem".into());
    assert_eq!(vault.tls.verification, authority);
    let identity = vault.tls.client_certificate.as_ref().unwrap();
    assert_eq!(identity.certificate, Path::new("/home/ada/me.crt"));
    assert_eq!(identity.key.as_deref(), Some(Path::new("/keys/me.key")));
    assert_eq!(identity.password, Some("open sesame".into()));
}

#[test]
fn a_bare_entry_has_the_defaults_of_the_model() {
    let expected = Server::new("s", Stdio::new("x", ["y"]));
    assert_eq!(server(r#"{"command": "x", "args": ["y"]}"#), expected);
    let config = Config::from_servers([expected.clone()]);
    assert!(config.servers().eq([&expected]));
    assert_eq!(config.entries[0].transport, "stdio");
}

#[test]
fn our_own_keys() {
    let server = server(
        r#"{"command": "x", "isolation": "shared", "protocol": "2025-06-18", "forward_roots": true,
            "max_concurrency": 4, "max_processes": "2", "lazy": 1, "aliases": {"a.b": "a-b"}}"#,
    );
    assert_eq!(server.isolation, Isolation::Shared);
    assert_eq!(server.protocol.map(Era::as_str), Some("legacy"));
    assert!(server.forward_roots && server.lazy);
    assert_eq!(
        (server.max_concurrency, server.max_processes),
        (Some(4), Some(2))
    );
    assert_eq!(server.aliases["a.b"], "a-b");
}

#[test]
fn transports() {
    for (keys, expected) in rows(
        r#"
        "type": null => auto
        "type": "remote" => auto
        "type": "HTTP" => http
        "type": "streamable_http" => http
        "type": "streamable-http" => http
        "transport": "sse" => sse
        "type": "http", "transport": "http" => http
        "#,
    ) {
        let server = server(&format!(r#"{{"url": "http://h/sse", {keys}}}"#));
        assert_eq!(server.endpoint.transport(), expected, "{keys}");
    }
}

#[test]
fn a_bare_timeout_takes_the_unit_that_makes_sense() {
    for (written, seconds, warning) in [
        (60, 60, None),
        (3600, 3600, Some("read as seconds")),
        (45_000, 45, Some("read as milliseconds")),
    ] {
        let config = with_entry(&format!(r#"{{"command": "x", "timeout": {written}}}"#));
        let timeout = config.servers().next().unwrap().call_timeout;
        assert_eq!(timeout, Duration::from_secs(seconds));
        match warning {
            Some(warning) => assert_only(&config.warnings, warning),
            None => assert_quiet(&config),
        }
    }
}

#[test]
fn the_order_of_keys_does_not_change_a_server() {
    let environment = environment().with_variable("API_KEY", "another");
    let read = |keys: [&str; 2]| {
        let text = format!(
            "mcp_servers:\n  s:\n    command: x\n    env: {{{}}}",
            keys.join(", ")
        );
        Config::parse(&text, "c.yaml".as_ref(), &environment)
            .unwrap()
            .entries
    };
    let entries = read(["A: $TOKEN", "B: $API_KEY"]);
    assert!(entries[0].server.is_some());
    assert_eq!(entries, read(["B: $API_KEY", "A: $TOKEN"]));
}

#[test]
fn earlier_merge_sources_win() {
    let text = "a: &a {command: first}\nb: &b {command: second, lazy: true}\n\
                mcpServers: {s: {<<: [*a, *b]}}";
    let (_, servers) = fixture("no-extension", text);
    assert_eq!(stdio(&servers[0]).command, "first");
    assert!(servers[0].lazy && !servers[0].resource_tools);
}

#[test]
fn safe_mode_stops_the_servers_of_a_hermes_file_only() {
    let environment = environment().with_variable("HERMES_SAFE_MODE", "1");
    let text = r#"{"mcp_servers": {"s": {"command": "x"}}}"#;
    let hermes = Config::parse(text, "c.yaml".as_ref(), &environment).unwrap();
    assert_eq!(hermes.servers().count(), 0);
    assert_only(&hermes.warnings, "HERMES_SAFE_MODE");
    let deerflow = Config::parse(text, "c.json".as_ref(), &environment).unwrap();
    assert_eq!(deerflow.servers().count(), 1);
}
