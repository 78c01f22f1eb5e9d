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

#[test]
fn claude_codes_files_are_read_where_its_variable_puts_them() {
    for name in ["work/settings.json", "work/.claude.json"] {
        let files = Files::new()
            .with(".mcp.json", with_two_servers(r#""//": """#))
            .with(name, r#"{"disabledMcpjsonServers": ["a"]}"#);
        let moved = (files.environment()).with_variable("CLAUDE_CONFIG_DIR", files.path("work"));
        let config = mcp_config::Config::load(".mcp.json".as_ref(), &moved).unwrap();
        assert_eq!(running(&config), "b", "{name}");
        assert_eq!(running(&files.load(".mcp.json").unwrap()), "a b");
    }
}

#[test]
fn gemini_clis_enablement_file_turns_off_its_servers() {
    let switches = r#"{"wiki": {"enabled": false}, "b": {"enabled": true}, "gone": {}}"#;
    let servers = with_two_servers(r#""//": """#).replace(r#""a""#, r#""Wiki ""#);
    let load = |folder: &str, switches: &str, name: &str| {
        let files = Files::new()
            .with(&format!("{folder}/mcp-server-enablement.json"), switches)
            .with(name, &servers);
        let mut environment = files.environment();
        if folder.starts_with("moved") {
            environment = environment.with_variable("GEMINI_CLI_HOME", files.path("moved"));
        }
        Config::load(name.as_ref(), &environment)
    };
    for (input, expected) in rows(
        "
        .gemini .gemini/settings.json => b
        .gemini app/.gemini/settings.json => b
        .gemini .gemini/extensions/e/gemini-extension.json => b
        moved/.gemini app/.gemini/settings.json => b
        mounted/.gemini mounted/.gemini/settings.json => b
        .gemini .cursor/mcp.json => Wiki  b
        ",
    ) {
        let (folder, name) = input.split_once(' ').unwrap();
        let config = load(folder, switches, name).unwrap();
        assert_quiet(&config);
        assert_eq!(running(&config), expected, "{input}");
    }
    for (switches, expected) in rows(
        r#"
        { => mcp-server-enablement.json:1
        ["b"] => expected an object
        {"b": false} => b: expected an object
        {"b": {"enabled": "hush"}} => b.enabled: not a switch
        "#,
    ) {
        let refusal = load(".gemini", switches, ".gemini/settings.json");
        assert_says(&refusal.expect_err(switches), expected);
    }
}

fn opencode(keys: &str) -> Config {
    let servers = r#"{"wiki": {"command": "x"}, "off": {"command": "x", "enabled": false}}"#;
    parse("opencode.json", &format!(r#"{{"mcp": {servers}, {keys}}}"#)).unwrap()
}

#[test]
fn tools_that_opencode_leaves_to_an_agent_stay_hidden_with_a_warning() {
    for (keys, expected) in rows(
        r#"
        "tools": {"wiki_*": false}, "agent": {"a": {"tools": {"wiki_*": true}}} => []
        "tools": {"*": false}, "agent": {"a": {"permission": {"wiki_get_a": "ask"}}} => []
        "tools": {"wiki_get_a": false}, "mode": {"a": {"tools": {"wi*": true}}} => [get_b put.é]
        "permission": {"*_get_?": "deny"}, "agent": {"a": {"permission": "allow"}} => [put.é]
        "#,
    ) {
        let config = opencode(keys);
        assert_only(&config.warnings, ".a` turns on");
        assert_eq!(config.warnings[0].server(), Some("wiki"));
        assert_eq!(exposed(config.servers().next().unwrap()), expected);
    }
    // An agent may also be in a file of its own.
    for keys in [r#""permission": "deny""#, r#""tools": {"wiki*": false}"#] {
        let config = opencode(keys);
        assert_only(&config.warnings, "mcp.wiki: every tool is hidden");
        assert_eq!(exposed(config.servers().next().unwrap()), "[]");
    }
}

#[test]
fn an_opencode_agent_that_adds_no_tool_of_a_server_draws_nothing() {
    for agent in [
        r#"{"tools": {"wiki_get_b": true, "bash": true, "off_*": true}}"#,
        r#"{"tools": {"wiki_*": true, "wiki_get_a": false}}"#,
        r#"{"tools": {"wiki_*": true}, "disable": true}"#,
        r#"{"tools": ["wiki_*"], "permission": 7}"#,
    ] {
        let hidden = r#""tools": {"wiki_get_a": false, "off_*": false}"#;
        assert_quiet(&opencode(&format!(
            r#"{hidden}, "agent": {{"a": {agent}}}"#
        )));
    }
}
