//! Where each client keeps its servers.

use super::*;

#[test]
fn every_layout_gives_the_same_server() {
    let expected = server(r#"{"command": "x", "args": ["y"], "env": {"A": "1"}}"#);
    // Claude Code adds a variable of its own.
    let in_project = |project: &str| {
        let env = format!(r#"{{"A": "1", "CLAUDE_PROJECT_DIR": "{project}"}}"#);
        server(&format!(
            r#"{{"command": "x", "args": ["y"], "env": {env}}}"#
        ))
    };
    for (name, text) in rows(
        r#"
        claude_desktop_config.json => {"globalShortcut": "", "mcpServers": {"s": @}}
        plugin/.mcp.json => {"$schema": "x", "s": @}
        .claude.json => {"projects": {"/nowhere/app": {"mcpServers": {"s": @}}}}
        .vscode/mcp.json => {"inputs": [{"type": "command", "command": "pick"}], "servers": {"s": @}}
        settings.json => {"mcp": {"inputs": [], "servers": {"s": @}}, "lint": {"command": "l"}}
        settings.json => {"mcp.servers": {"s": @}}
        .gemini/settings.json => {"hooks": {"Start": [{"command": "h"}]}, "mcpServers": {"s": @}}
        settings.json => {"agent_servers": {"a": {"command": "a"}}, "context_servers": {"s": @}}
        settings.json => {"context_servers": {"s": {"source": "custom", "command": "x", "args": ["y"], "env": {"A": 1}}}}
        settings.json => {"context_servers": {"s": {"command": {"path": "x", "args": ["y"], "env": {"A": 1}}, "settings": {}}}}
        opencode.jsonc => {"mcp": {"s": {"type": "local", "command": ["x", "y"], "environment": {"A": 1}}}}
        c.json => {"mcp": {"servers": {"s": {"type": "local", "command": ["x"], "args": ["y"], "env": {"A": 1}}}}}
        c.json => {"mcpServers": {"s": {"transport": {"type": "stdio", "command": "x", "args": ["y"], "env": {"A": 1}}}}}
        config.toml => model = "m"⏎[mcp_servers.s]⏎command = "x"⏎args = ['y']⏎[other]⏎[mcp_servers.s.env]⏎A = 0x1
        config.toml.bak => # Mine.⏎mcp_servers.s = { command = "x", args = ["y"], env = { A = 1 } }
        "#,
    ) {
        let entry = r#"{"command": "x", "args": ["y"], "env": {"A": "1"}}"#;
        let text = text.replace('@', entry).replace('⏎', "\n");
        let expected = match name {
            "plugin/.mcp.json" => in_project("/nowhere/app/plugin"),
            ".claude.json" => in_project("/nowhere/app"),
            _ => expected.clone(),
        };
        assert_eq!(first_server(name, &text), expected, "{text}");
    }
}

#[test]
fn a_server_may_be_named_like_a_key() {
    for (text, expected) in rows(
        r#"
        {"mcp": {"servers": {"type": "local", "command": ["x"]}}} => servers
        {"servers": {"url": {"command": "x"}, "command": {"command": "x"}}} => url command
        {"gateway": {"command": "x"}, "mcp": {"command": "x"}} => gateway mcp
        {"gateway": {"listen": "h:1"}, "s": {"command": "x"}} => s
        "#,
    ) {
        let config = parse("c.json", text).unwrap();
        assert_quiet(&config);
        assert_eq!(running(&config), expected);
    }
}

#[test]
fn a_list_with_no_servers_yet_is_no_mistake() {
    for text in [
        r#"{"servers": {}}"#,
        r#"{"mcp": {}}"#,
        r#"{"context_servers": {}}"#,
    ] {
        assert_quiet(&parse("c.json", text).unwrap());
    }
}

#[test]
fn a_second_clients_list_is_reported_and_not_read() {
    let text =
        r#"{"context_servers": {"a": {"command": "x"}}, "servers": {"b": {"command": "x"}}}"#;
    let config = parse("c.json", text).unwrap();
    assert_eq!(running(&config), "a");
    assert_only(&config.warnings, "move them under `context_servers`");
}

#[test]
fn claude_codes_user_file_adds_only_the_current_project() {
    let files = Files::new().with("repo/.git", "");
    let text = serde_json::json!({
        "mcpServers": {"both": {"command": "user"}, "off": {"command": "x"}},
        "projects": {
            files.path("repo").to_str().unwrap(): {
                "mcpServers": {"both": {"command": "project"}},
                "disabledMcpServers": ["off"],
            },
            "/elsewhere": {"mcpServers": {"foreign": {"command": "x"}}},
            "/empty": {"mcpServers": {}},
        },
    });
    let environment = environment().with_working_dir(files.path("repo/src"));
    let config = Config::parse(&text.to_string(), "c.json".as_ref(), &environment).unwrap();
    assert_eq!(running(&config), "both");
    assert_eq!(stdio(config.servers().next().unwrap()).command, "project");
    assert_only(
        &config.warnings,
        r#"projects["/elsewhere"]: this project's"#,
    );
}

#[test]
fn toml_keeps_the_files_order_and_places() {
    let padding = "# é\n".repeat(100);
    let text = format!(
        "[mcp_servers.z]\ncommand = 'x'\n{padding}[mcp_servers.\"a.b\"]\ncommand = 'é'\n  lazy = 1979-05-27"
    );
    let config = parse("config.toml", &text).unwrap();
    assert!(
        config
            .entries
            .iter()
            .map(|entry| &entry.name)
            .eq(["z", "a.b"])
    );
    assert_only(
        &config.errors,
        r#"config.toml:105:10: mcp_servers["a.b"].lazy"#,
    );
}
