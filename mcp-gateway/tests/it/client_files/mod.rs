//! Other clients' config files, through the binary.

mod loops;

use std::fs;

use crate::support::*;

/// The names that `tools` prints for the file that the test wrote.
async fn tool_names(setup: &Setup) -> Vec<String> {
    let output = setup.run_on_existing_config(&["tools", "--json"]).await;
    let tools = output.json();
    let names = tools.as_array().unwrap().iter().map(|tool| &tool["name"]);
    names
        .map(|name| name.as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn a_codex_file_from_windows_starts_its_child_with_its_variables_and_filters() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().set_tools(&["read", "erase", "other"]);
    let (command, args) = (json!(Mock::PROGRAM), &mock.entry()["args"]);
    let text = format!(
        "\u{FEFF}[mcp_servers.mock]\r\ncommand = {command}\r\nargs = {args}\r\n\
         env_vars = ['WANTED']\r\nenabled_tools = ['read', 'erase']\r\ndisabled_tools = ['erase']\r\n"
    );
    let setup = setup()
        .config_name("config.toml")
        .env("WANTED", "yes")
        .env("UNRELATED", "no");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(setup.config_path(), utf16).unwrap();

    assert_eq!(tool_names(&setup).await, ["mock_read"]);
    let env = &mock.peers()[0].env;
    assert_eq!(env["WANTED"], "yes");
    assert!(!env.contains_key("UNRELATED"));
}

#[tokio::test]
async fn a_tool_that_opencode_turns_off_is_neither_listed_nor_callable() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().set_tools(&["read", "erase"]);
    let file = json!({
        "mcp": {"mock": {"type": "remote", "url": "{env:MOCK_URL}"}},
        "tools": {"mock_er*": false},
    });
    let setup = setup()
        .config_name("opencode.json")
        .env("MOCK_URL", mock.url());
    fs::write(setup.config_path(), file.to_string()).unwrap();

    assert_eq!(tool_names(&setup).await, ["mock_read"]);
    for (tool, code) in [("mock_read", 0), ("mock_erase", 1)] {
        let output = setup.run_on_existing_config(&["call", tool]).await;
        assert_eq!(output.code, Some(code), "{output:?}");
    }
}

#[tokio::test]
async fn check_names_what_is_not_honoured_and_a_skipped_entry_is_no_failure() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let file = json!({"context_servers": {
        "mock": {"url": mock.url(), "watchPaths": ["a"], "Headers": {}},
        "supplied": {"source": "extension"},
    }});
    let setup = setup().env("MCP_GATEWAY_LISTEN", "127.0.0.1:0");
    fs::write(setup.config_path(), file.to_string()).unwrap();

    for command in [&["check"][..], &["check", "--connect"]] {
        let output = setup.run_on_existing_config(command).await;
        assert_eq!(output.code, Some(0), "{output:?}");
        for words in [
            "watchPaths",
            "did you mean `headers`",
            "supplied: server skipped",
        ] {
            assert_contains(&output.stdout, words);
        }
    }
}
