//! Every mistake is named, placed, and costs no more than it must.

use crate::support::*;

#[test]
fn a_diagnostic_gives_file_line_column_and_key_path() {
    let json = "{\"mcpServers\": {\r\n  \"é.x\": {\"command\": \"x\", \"lazy\": \"maybe\"}}}";
    let yaml = "mcp_servers:\n  é.x:\n    command: x\n    lazy: maybe\n";
    for (name, text, place) in [
        ("c.json", json, "c.json:2:35: mcpServers"),
        ("c.yaml", yaml, "c.yaml:4:11: mcp_servers"),
    ] {
        let config = parse(name, text).unwrap();
        let expected = format!(r#"{place}["é.x"].lazy: not a switch; write true or false"#);
        assert_eq!(config.errors[0].to_string(), expected);
        assert_eq!(config.errors[0].server(), Some("é.x"));
        assert_eq!(config.entries[0].problem, Some(expected));
    }
}

#[test]
fn a_bad_entry_costs_only_itself() {
    for (entry, expected) in rows(
        r#"
        {"KEY_ONLY": "hush"} => neither `command` nor `url`
        "hush" => expected a server, found a string
        null => "command"
        {"type": "stdio", "url": "http://h"} => no `command`
        {"type": "sse", "command": "x"} => no `url`
        {"type": "hush", "url": "http://h"} => s.type: unknown value; write one of stdio, http, sse
        {"command": ["x", ["hush"]]} => s.command[1]: expected a string
        {"command": 7} => s.command: expected a string, found a number
        {"command": "$EMPTY"} => s.command: empty
        {"command": "x", "enabled": "hush"} => s.enabled: not a switch
        {"command": "x", "args": ["a", ["hush"]]} => s.args[1]: expected a string, found a list
        {"command": "x", "args": [null]} => s.args[0]: missing
        {"command": "x", "args": ["hush\u0000"]} => NUL
        {"command": "x", "args": "'hush"} => a quote is never closed
        {"command": "x", "args": "[\"hush\""} => not a JSON list of strings
        {"command": "x", "env": ["A=hush"]} => s.env: expected an object, found a list
        {"command": "x", "env": {"A=hush": ""}} => s.env: not a variable's name
        {"command": "x", "timeout": "30s"} => no unit
        {"command": "x", "timeout": NaN} => not a number
        {"command": "x", "timeout": 0} => out of range
        {"command": "x", "connect_timeout": 1e300} => out of range
        {"command": "x", "idle_timeout_seconds": "inf"} => not a number
        {"command": "x", "max_concurrency": 0} => from 1 to
        {"command": "x", "max_processes": 1.5} => whole number
        {"command": "x", "max_processes": 1e30} => whole number
        {"command": "x", "protocol": "2031-01-01"} => auto, legacy, modern
        {"command": "x", "aliases": {"a": "b.c"}} => s.aliases.a: not a legal tool name
        {"command": "x", "aliases": {"a": "c", "b": "c"}} => s.aliases.b: another tool
        {"command": "x", "tools": "a"} => {"include": [...]}
        {"command": "x", "tools": {"exlude": ["a"]}} => did you mean `exclude`
        {"command": "x", "tools": {"include": {"a": true}}} => s.tools.include: expected a string
        {"command": "x", "routing": {"mode": "always"}} => off, prefer
        {"command": "x", "task_toolsets": [{"name": "n", "submit_tool": "a", "status_tool": "b"}]} => [0].cancel_tool: missing
        {"url": "ftp://hush/"} => not an http or https URL
        {"url": "http:/hush"} => not an http or https URL
        {"url": "https://u:hush@h:99999/"} => invalid port
        {"url": "https://h/a\nhush"} => control character
        {"url": "http://h", "headers": {"Authorization: hush": ""}} => s.headers: not a header name
        {"url": "http://h", "headers": {"A": "hush\r\nB: c"}} => s.headers.A: the value has a control
        {"url": "http://h", "headers": {"A": "hushé"}} => non-ASCII
        {"url": "http://h", "headers": {"A": "Bearer ${EMPTY}"}} => white space
        {"url": "http://h", "headers": {"A": "1", "a": "2"}} => the same header twice
        {"url": "http://h", "client_key": "k"} => add `client_cert`
        {"url": "http://h", "client_cert": ["c"]} => [certificate, key]
        {"url": "http://h", "oauth": "hush"} => s.oauth: not a switch
        "#,
    ) {
        let config = with_entry(entry);
        assert_only(&config.errors, expected);
        assert_eq!(config.entries[0].server, None, "{entry}");
    }
}

#[test]
fn one_run_shows_every_mistake() {
    let config = with_entry(r#"{"lazy": [], "timeout": -1}"#);
    assert_eq!(config.errors.len(), 3, "{:#?}", config.errors);
}

#[test]
fn what_is_assumed_or_ignored_draws_a_warning() {
    for (keys, expected) in rows(
        r#"
        "command": "x", "url": "http://h" => s.command: ignored, because a `url`
        "command": "x", "url": "http://h", "type": "stdio" => s.url: ignored
        "command": "x", "headers": {"A": "hush"} => s.headers: applies only to a server with a `url`
        "url": "http://h", "cwd": "/" => s.cwd: applies only to a server with a `command`
        "command": "x", "command": "y" => duplicate key
        "command": "x", "args ": [] => s["args "]: unknown key; did you mean `args`
        "command": "x", "toolCallTimeout": 5 => did you mean `tool_call_timeout`
        "command": "x", "idle_timeout": 5 => did you mean `idle_timeout_seconds`
        "command": "x", "sampling": {"modle": "m"} => did you mean `model`
        "command": "x", "icon": true => s.icon: unknown key, which has no effect
        "command": "x", "KEY=hush": "" => s["KEY=..."]: unknown key
        "command": "x", "hush0a1b2c3d4e5f6a7b8c9d": "" => s["..."]: unknown key
        "command": "x", "two\nlines": "" => unknown key
        "url": "http://h", "type": "http", "transport": "sse" => s.transport: ignored in favour of `type`
        "url": "http://h", "serverUrl": "http://hush" => s.serverUrl: ignored in favour of `url`
        "command": "x", "env": {"A": null} => s.env.A: has no value
        "command": "C:\tools\new" => read as an escape
        "#,
    ) {
        let config = with_entry(&format!("{{{keys}}}"));
        assert_only(&config.warnings, expected);
        assert!(config.entries[0].server.is_some(), "{keys}");
    }
}

#[test]
fn an_unusable_file_is_refused_whole() {
    let json = r#"
        // only a comment => c.json: the file is empty
        {"mcpServers": {"s": {"command": "hush" => add the closing }
        {"mcpServers": {"s": {"command": "hush => add the closing quote
        {"a": "C:\hush"} => invalid escape
        {"a": "\ud800hush"} => invalid escape
        {"a": ["hush" "b"]} => add a comma
        {"a": hush} => c.json:1:7: invalid JSON
        {“a”: 1} => curly quotes
        {} {} => one pair of braces
        ["hush"] => expected an object, found a list
        {"mcpServers": ["hush"]} => mcpServers: expected an object, found a list
        {"servers": [{"command": "x"}]} => servers: servers written here are not read
        {"mcpservers": {"s": {"url": "x"}}} => move them under `mcpServers`
        {"mcp": {"list": {"s": {"url": "x"}}}} => move them under `mcpServers`
        {"name": "app", "repository": {"url": "x"}} => move them under `mcpServers`
        {"command": "x"} => a server with no name
    "#;
    let yaml = r#"
        # only a comment => c.yaml: the file is empty
        ```yaml⏎a: 1⏎``` => Markdown
        a:␣1⏎b: 2 => c.yaml:1:3: invalid YAML: a no-break space
        mcp_servers:⏎␣␣s: {command: x} => c.yaml:2:1: invalid YAML: a no-break space
        a: @hush => reserved character
        a: *hush => quote values that start with *
        a: "C:\hush" => single quotes
        a: [${hush}] => invalid YAML
        a: {{hush}} => a key that is not text
        a: &a [*a] => inside its own anchor
        a: {<<: hush} => merges only mappings
        a: 1⏎---⏎b: 2 => c.yaml:3:1: a second YAML document
        mcp-servers: {s: {command: x}} => move them under `mcpServers`
    "#;
    let toml = r#"
        # only a comment => c.toml: the file is empty
        a = hush => c.toml:1:5: invalid TOML
        a = "C:\hush" => single quotes
        a␣= 1 => replace the no-break space
        a = “hush” => curly quotes
        a = 1⏎a = 2 => c.toml:2:1: invalid TOML: duplicate key
        [mcp_servers.s⏎ => invalid TOML
        [mcp-servers.s]⏎command = "x" => move them under `mcpServers`
        [[mcp_servers]]⏎command = "x" => expected an object, found a list
    "#;
    for (name, table) in [("c.json", json), ("c.yaml", yaml), ("c.toml", toml)] {
        for (text, expected) in rows(table) {
            assert_says(
                &parse(name, &text.replace('⏎', "\n").replace('␣', "\u{A0}")).expect_err(text),
                expected,
            );
        }
    }
}

#[test]
fn the_top_level_is_warned_about_only_where_it_concerns_servers() {
    for (text, expected) in rows(
        r#"
        {"theme": "dark"} => no `mcpServers`
        {"mcpServers": {}, "stray": {"command": "x"}} => stray: servers written here are not read
        {"mcpServers": {}, "Gateway": {}} => did you mean `gateway`
        {"mcpServers": {"s": {"url": 1}}, "mcp_servers": {"s": {"command": "x"}}} => duplicate key
        "#,
    ) {
        let config = parse("c.json", text).unwrap();
        assert_eq!(config.errors, []);
        assert_only(&config.warnings, expected);
    }
    assert_quiet(&parse("c.yaml", "mcp_servers:\n").unwrap());
    let unindented = parse("c.yaml", "mcp_servers:\ns:\n  command: x").unwrap();
    assert_only(&unindented.warnings, "s: servers written here are not read");
}

#[test]
fn size_nesting_and_expansion_are_bounded() {
    let aliases: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    let stacked: String = (1..100)
        .map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1))
        .collect();
    let dotted = |keys| vec!["a"; keys].join(".");
    let servers: String = (0..10_001)
        .map(|index| format!("s{index}: {{}},"))
        .collect();
    for (name, text, expected) in [
        ("c.json", " ".repeat(9 << 20), "larger than 8 MiB"),
        ("c.json", "[".repeat(100) + &"]".repeat(100), "64 levels"),
        ("c.json", "[".repeat(100_000), "64 levels"),
        ("c.yaml", "- ".repeat(100_000), "64 levels"),
        ("c.yaml", format!("a0: &a0 x\n{stacked}"), "64 levels"),
        ("c.yaml", format!("a0: &a0 x\n{aliases}"), "aliases expand"),
        (
            "c.toml",
            format!("a = {}", "[".repeat(100_000)),
            "64 levels",
        ),
        ("c.toml", format!("{} = 1", dotted(100_000)), "64 levels"),
        ("c.toml", format!("[{}]", dotted(70)), "64 levels"),
        (
            "c.toml",
            format!("{} = {{", dotted(79)).repeat(79) + &"}".repeat(79),
            "64 levels",
        ),
        ("c.yaml", "mcp_servers: {}\n\0".to_owned(), "NUL"),
        (
            "c.json",
            format!("{{mcpServers: {{{servers}}}}}"),
            "more than 10000 servers",
        ),
    ] {
        assert_says(&parse(name, &text).unwrap_err(), expected);
    }
}
