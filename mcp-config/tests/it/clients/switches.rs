//! Turning off servers and tools, inside an entry or outside it.

use super::*;

fn exposed(server: &Server) -> String {
    let mut tools = vec!["get_a", "get_b", "put.é"];
    tools.retain(|tool| server.tools.admits(tool));
    format!("[{}]", tools.join(" "))
}

#[test]
fn hiding_wins_in_every_clients_filter() {
    for (keys, expected) in rows(
        r#"
        "includeTools": ["get_a", "get_b(x)"] => [get_a get_b]
        "includeTools": ["get_a", "get_b"], "excludeTools": ["get_b"] => [get_a]
        "enabled_tools": ["get_a", "put.é"], "disabled_tools": ["get_a"] => [put.é]
        "excludeTools": "get_a", "disabledTools": ["get_b"] => [put.é]
        "includeTools": ["get_a", "put.é"], "tools": {"include": "get_*"} => [get_a]
        "tools": ["get_b"] => [get_b]
        "tools": ["*"] => [get_a get_b put.é]
        "#,
    ) {
        let server = server(&format!(r#"{{"command": "x", {keys}}}"#));
        assert_eq!(exposed(&server), expected, "{keys}");
    }
}

#[test]
fn an_empty_allow_list_hides_everything_and_says_so() {
    for key in ["includeTools", "enabled_tools", "tools"] {
        let config = with_entry(&format!(r#"{{"command": "x", "{key}": []}}"#));
        assert_only(&config.warnings, "every tool is hidden");
        assert_eq!(exposed(config.servers().next().unwrap()), "[]");
    }
}

#[test]
fn top_level_filters_match_the_names_that_the_client_shows() {
    for (keys, expected) in rows(
        r#"
        "mcp": @, "tools": {"my_s_get*": false} => [put.é]
        "mcp": @, "tools": {"my*": false, "my_s_get_b": true} => [get_b]
        "mcp": @, "tools": {"*_put__": false, "get_a": false, "other_*": false} => [get_a get_b]
        "mcp": @, "permission": {"*": "deny", "my_s_get_?": "ask", "bash": {"rm *": "deny"}} => [get_a get_b]
        "mcp": @, "tools": {"*a": false}, "permission": {"*": "allow", "*b": {"*": "deny"}} => [put.é]
        "mcp": @, "permission": "deny" => []
        "mcpServers": @, "excludeTools": ["put.é", "my_s__get_a", "other__get_b"] => [get_b]
        "mcpServers": @, "mcp": {"excluded": []}, "tools": {"exclude": ["get_b"]} => [get_a put.é]
        "#,
    ) {
        let keys = keys.replace('@', r#"{"my s": {"command": "x"}}"#);
        assert_eq!(
            exposed(&first_server("c.json", &format!("{{{keys}}}"))),
            expected,
            "{keys}"
        );
    }
}

fn with_two_servers(keys: &str) -> String {
    format!(r#"{{"mcpServers": {{"a": {{"command": "x"}}, "b": {{"command": "x"}}}}, {keys}}}"#)
}

#[test]
fn top_level_switches_disable_servers() {
    for (keys, expected) in rows(
        r#"
        "mcp": {"excluded": ["A"]} => b
        "mcp": {"allowed": ["a"]} => a
        "mcp": {"allowed": ["a", "b"], "excluded": ["a"]} => b
        "allowMCPServers": ["b"] => b
        "excludeMCPServers": ["b"] => a
        "disabledMcpServers": ["a"] => b
        "disabledMcpjsonServers": ["a"] => b
        "#,
    ) {
        let config = parse("c.json", &with_two_servers(keys)).unwrap();
        assert_quiet(&config);
        assert_eq!(running(&config), expected, "{keys}");
        assert_eq!(
            config.entries.iter().filter(|entry| entry.enabled).count(),
            1
        );
    }
    let config = parse("c.json", &with_two_servers(r#""mcp": {"allowed": []}"#)).unwrap();
    assert_only(&config.warnings, "no server runs");
    assert_eq!(running(&config), "");
}

#[test]
fn a_switch_that_cannot_be_read_refuses_the_file() {
    for (keys, expected) in rows(
        r#"
        "mcp": {"excluded": {"a": true}} => mcp.excluded: expected a string
        "mcp": {"excluded": ["$UNSET"]} => UNSET is not set
        "mcp": {"exclude": ["a"]} => did you mean `excluded`
        "#,
    ) {
        let refusal = parse(".gemini/settings.json", &with_two_servers(keys));
        assert_says(&refusal.expect_err(keys), expected);
    }
    let text = r#"{"mcp": {}, "tools": {"a*": "hush"}}"#;
    assert_says(&parse("c.json", text).unwrap_err(), "not a switch");
}

#[test]
fn claude_codes_other_files_turn_off_a_projects_servers() {
    let switch = r#"{"disabledMcpjsonServers": ["a"]}"#;
    let project = with_two_servers(r#""//": """#);
    for name in [
        "app/.claude/settings.json",
        "app/.claude/settings.local.json",
        ".claude/settings.json",
        ".claude.json",
    ] {
        let files = Files::new()
            .with("app/.mcp.json", &project)
            .with("app/c.json", &project);
        let directory = serde_json::json!(files.path("app"));
        let text = match name {
            ".claude.json" => format!(r#"{{"projects": {{{directory}: {switch}}}}}"#),
            _ => switch.to_owned(),
        };
        let files = files.with(name, text);
        assert_eq!(
            running(&files.load("app/.mcp.json").unwrap()),
            "b",
            "{name}"
        );
        assert_eq!(running(&files.load("app/c.json").unwrap()), "a b");
        assert_says(
            &files.with(name, "{").load("app/.mcp.json").unwrap_err(),
            name,
        );
    }
}
