//! Values that come from variables, files and prompts.

use mcp_config::Redactor;

use super::*;

fn child(keys: &str) -> String {
    format!(r#"{{"mcpServers": {{"s": {{"command": "x", {keys}}}}}}}"#)
}

#[test]
fn every_clients_spelling() {
    for (template, expected) in rows(
        r"
        <{env:TOKEN}> => <hush token>
        ${UNSET:-{env:TOKEN}} => hush token
        {a:{env:1}} {env:a.b} {file:x} {env: => {a:{env:1}} {env:a.b} {file:x} {env:
        $${env:TOKEN} => ${env:TOKEN}
        ${CLAUDE_PLUGIN_ROOT}${/}bin => /nowhere/app/bin
        ",
    ) {
        let server = first_server("c.json", &child(&format!(r#""args": ["{template}"]"#)));
        assert_eq!(args(&server), [expected]);
    }
    let environment = environment().with_variable("CLAUDE_PLUGIN_ROOT", "/given");
    let text = child(r#""args": ["${CLAUDE_PLUGIN_ROOT}"]"#);
    let config = Config::parse(&text, "c.json".as_ref(), &environment).unwrap();
    assert_eq!(args(config.servers().next().unwrap()), ["/given"]);
}

#[test]
fn a_files_text_is_trimmed_never_expanded_and_kept_secret() {
    let windsurf = child(r#""args": ["${file:key}", "${file:~/app/key}"]"#);
    let opencode = r#"{"mcp": {"s": {"command": ["x", "{file:./key}", "{file:~/app/key}"]}}}"#;
    for text in [&windsurf, opencode] {
        let files = Files::new().with("app/key", "\u{FEFF}hush$TOKEN\r\n");
        let config = files.with("app/c.json", text).load("app/c.json").unwrap();
        let server = config.servers().next().unwrap();
        assert_eq!(args(server), ["hush$TOKEN"; 2]);
        assert_eq!(
            Redactor::for_server(server).redact("hush$TOKEN"),
            "[REDACTED]"
        );
    }
}

#[test]
fn an_input_is_a_variable_or_else_its_default() {
    let text = r#"{"inputs": [{"id": "api-key", "default": "unused"}, {"id": "zone", "default": "eu"}],
        "servers": {"s": {"command": "x", "args": ["${input:api-key}", "${input:zone}"]}}}"#;
    let environment = environment().with_variable("MCP_GATEWAY_INPUT_API_KEY", "given");
    let config = Config::parse(text, "c.json".as_ref(), &environment).unwrap();
    assert_quiet(&config);
    assert_eq!(args(config.servers().next().unwrap()), ["given", "eu"]);
}

#[test]
fn env_beats_env_vars_which_beats_the_env_file() {
    let keys = r#""envFile": "vars", "env_vars": ["TOKEN", {"name": "EMPTY", "source": "local"}],
        "env": {"EMPTY": "own"}, "args": ["${A}"]"#;
    let files = Files::new()
        .with(
            "vars",
            "# A note.\r\nA=\"two words\"\r\nTOKEN=weak\r\n=nameless\r\n",
        )
        .with(".cursor/mcp.json", child(keys));
    let config = files.load(".cursor/mcp.json").unwrap();
    assert_quiet(&config);
    let server = config.servers().next().unwrap();
    let expected = [
        ("A", "two words"),
        ("EMPTY", "own"),
        ("TOKEN", "hush token"),
    ];
    assert_eq!(pairs(&stdio(server).env), expected);
    assert_eq!(args(server), ["two words"]);

    let config = with_entry(r#"{"command": "x", "env_vars": ["UNSET"]}"#);
    assert_only(&config.warnings, "UNSET is not set");
    assert_eq!(pairs(&stdio(config.servers().next().unwrap()).env), []);
}

#[test]
fn codex_names_the_variables_of_its_headers() {
    let text = r#"[mcp_servers.s]
        url = "http://h"
        bearer_token_env_var = "TOKEN"
        http_headers = { X-Zone = "eu", X-Key = "weak" }
        env_http_headers = { x-key = "TOKEN" }"#;
    assert_eq!(
        pairs(&remote(&first_server("config.toml", text)).headers),
        [
            ("authorization", "Bearer hush token"),
            ("x-key", "hush token"),
            ("x-zone", "eu")
        ]
    );
}

#[test]
fn a_missing_value_costs_only_its_server_and_is_never_quoted() {
    for (keys, expected) in rows(
        r#"
        "headers": {"A": "{env:UNSET}"} => UNSET is not set
        "headers": {"A": "${file:hush}"} => cannot read the file
        "headers": {"A": "${file:/}"} => not a regular file
        "headers": {"A": "${input:api-key}"} => set the variable MCP_GATEWAY_INPUT_API_KEY
        "envFile": "hush" => s.envFile: server held back: cannot read the file
        "bearer_token_env_var": "UNSET" => UNSET is not set
        "bearer_token_env_var": "hush_1" => the variable named here is not set
        "bearer_token_env_var": "sk-hush" => not a variable's name
        "env_http_headers": {"A": "UNSET"} => UNSET is not set
        "#,
    ) {
        let config = with_entry(&format!(r#"{{"url": "http://h", {keys}}}"#));
        assert_eq!(running(&config), "good", "{keys}");
        assert_only(&[config.errors, config.warnings].concat(), expected);
    }
}

#[test]
fn included_files_are_bounded() {
    let many = child(&format!(r#""args": ["{}"]"#, "${file:big}".repeat(10_000)));
    let files = Files::new()
        .with("big", " ".repeat(1 << 20))
        .with("c.json", many);
    assert_only(
        &files.load("c.json").unwrap().errors,
        "variables add more than",
    );
}
