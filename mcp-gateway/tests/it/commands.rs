//! `serve`'s first words, `check`, `tools`, `call`, help, completions and exit codes.

use std::process::Stdio;

use crate::support::*;

fn missing() -> Value {
    json!({"command": "no-such-server"})
}

#[tokio::test]
async fn serve_prints_its_url_and_then_each_servers_state() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).entry("typo", missing()).serve().await;
    assert!(gateway.url("").starts_with("http://127.0.0.1:"));
    let printed = || async { Some(gateway.stdout()).filter(|it| it.lines().count() >= 3) };
    let stdout = eventually("a line for each server", printed).await;
    let line_of = |server| stdout.lines().find(|line| line.contains(server)).unwrap();
    assert_contains(line_of("mock"), "ready");
    assert_contains(line_of("typo"), "no-such-server");
}

#[tokio::test]
async fn serve_refuses_an_address_beyond_loopback() {
    let output = setup().run(&["serve", "--listen", "0.0.0.0:0"]).await;
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), ""));
    assert_contains(output.stderr, "loopback");
}

#[tokio::test]
async fn serve_exits_on_a_config_that_it_cannot_use() {
    let serve = ["serve", "--listen", "127.0.0.1:0"];
    let absent = setup().run_on_existing_config(&serve).await;
    assert_eq!(absent.code, Some(1));
    assert_contains(absent.stderr, "servers.json");

    let misspelt = setup().settings(json!({"limitz": {}})).run(&serve).await;
    assert_eq!(misspelt.code, Some(1));
    assert_contains(misspelt.stderr, "limitz");
}

#[tokio::test]
async fn check_describes_the_servers_and_starts_nothing() {
    let child = Mock::start("child", Upstream::LEGACY_STDIO);
    let remote = Mock::start("remote", Upstream::LEGACY_HTTP);
    let setup = (setup().server(&child).server(&remote))
        .entry("old", json!({"url": remote.url(), "type": "sse"}))
        .entry("off", json!({"url": remote.url(), "enabled": false}));
    let output = setup.run(&["check", "--json"]).await;
    let servers = json!({
        "child": {"transport": "stdio", "enabled": true},
        "remote": {"transport": "http", "enabled": true},
        "old": {"transport": "sse", "enabled": true},
        "off": {"transport": "auto", "enabled": false},
    });
    let report = json!({"servers": servers, "errors": [], "warnings": []});
    assert_eq!((output.code, output.json()), (Some(0), report));
    assert_eq!(child.connections() + remote.connections(), 0);
}

#[tokio::test]
async fn check_fails_on_a_bad_entry_or_file() {
    let setup = setup().entry("broken", json!({"args": ["no command"]}));
    let output = setup.run(&["check", "--json"]).await;
    assert_eq!(output.code, Some(1));
    assert_contains(&output.json()["errors"], "broken");
    let output = setup.run(&["check"]).await;
    assert_eq!(output.code, Some(1));
    assert_contains(output.stdout + &output.stderr, "broken");

    std::fs::write(setup.config_path(), "{\"mcpServers\": {").unwrap();
    let output = setup.run_on_existing_config(&["check", "--json"]).await;
    assert_eq!(output.code, Some(1));
    assert_contains(&output.json()["errors"], "servers.json");
}

#[tokio::test]
async fn check_fails_on_what_serve_would_refuse() {
    for (settings, words) in [
        (json!({"listen": "0.0.0.0:8765"}), "loopback only"),
        (json!({"database": "mysql://db"}), "postgres"),
        (json!({"audit": {"file": "no/such/audit.log"}}), "audit.log"),
    ] {
        let output = setup().settings(settings).run(&["check", "--json"]).await;
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_contains(&output.json()["errors"], words);
    }
}

#[tokio::test]
async fn serve_refuses_a_malformed_address_and_a_key_that_could_be_guessed() {
    let output = setup().run(&["serve", "--listen", "8765"]).await;
    assert_eq!(output.code, Some(2));
    assert_contains(output.stderr, "HOST:PORT, such as");
    for variable in ["MCP_GATEWAY_ADMIN_KEY", "MCP_GATEWAY_SECRET_KEY"] {
        let setup = setup().env(variable, "hunter2");
        let output = setup.run(&["serve", "--listen", "127.0.0.1:0"]).await;
        assert_eq!(output.code, Some(1));
        assert_contains(&output.stderr, variable);
        assert_lacks(&output.stderr, "hunter2");
    }
}

#[tokio::test]
async fn tools_fails_when_it_finds_nothing_and_a_server_is_down() {
    let down = setup().entry("down", json!({"command": "no-such-program"}));
    assert_eq!(down.run(&["tools"]).await.code, Some(1));
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    assert_eq!(down.server(&mock).run(&["tools"]).await.code, Some(0));
}

#[tokio::test]
async fn tools_does_not_warn_of_the_lists_that_its_own_exit_cuts_off() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script()
        .on("prompts/list", async |_| std::future::pending().await);
    let output = setup().server(&mock).run(&["tools"]).await;
    assert_contains(&output.stdout, "mock_echo");
    assert_lacks(&output.stderr, "WARN");
}

#[tokio::test]
async fn call_prints_a_result_that_only_looks_like_a_task() {
    let mock = crate::tasks::job_server(Upstream::MODERN_HTTP);
    mock.script().tool("relay", async |call| {
        let theirs = json!({"task_id": "theirs", "task_name": "Job", "status": "submitted"});
        call.reply(json!({"content": [], "structuredContent": theirs}));
    });
    let setup = crate::tasks::with_toolset(&mock);
    let output = setup.run(&["call", "mock_relay", "{}"]).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_eq!(output.json()["structuredContent"]["task_id"], "theirs");
}

#[tokio::test]
async fn check_connect_reports_each_server_and_fails_if_one_does() {
    let good = Mock::start("good", Upstream::MODERN_HTTP);
    let bad = Mock::start("bad", Upstream::LEGACY_STDIO);
    bad.script().exit_at_start = Some(("missing DEMO_KEY\n".into(), 17));
    let command = ["check", "--json", "--connect"];
    let healthy = setup().server(&good);
    let with_disabled = healthy.clone().server_with(&bad, json!({"enabled": false}));
    assert_eq!(with_disabled.run(&command).await.code, Some(0));

    let output = healthy.server(&bad).run(&command).await;
    assert_eq!(output.code, Some(1));
    let servers = &output.json()["servers"];
    assert_eq!(servers["good"]["state"], "ready");
    assert_eq!(servers["good"]["tools"], 3);
    assert_eq!(servers["good"]["protocol_version"], Era::Modern.version());
    assert_contains(&servers["bad"]["error"], "17");
    assert_contains(&servers["bad"]["stderr_tail"], "missing DEMO_KEY");
}

#[tokio::test]
async fn tools_lists_and_filters() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let tool = json!({"name": "forecast", "description": "Tells the Weather."});
    mock.script()
        .set_tools(&["echo"])
        .tools
        .push(tool.to_string());
    let setup = setup().server(&mock);

    let text = setup.run(&["tools"]).await;
    assert_eq!(text.code, Some(0));
    assert_contains(&text.stdout, "mock_echo");
    assert_contains(&text.stdout, "Tells the Weather.");

    let all = setup.run(&["tools", "--json"]).await.json();
    assert_eq!(all.as_array().unwrap().len(), 2);
    assert_eq!(all[0]["inputSchema"]["type"], "object");
    let found = setup.run(&["tools", "--json", "weather"]).await.json();
    assert_eq!(found, json!([all[1]]));
    let none = setup.run(&["tools", "--json", "absent"]).await.json();
    assert_eq!(none, json!([]));
}

#[tokio::test]
async fn call_prints_the_result_on_stdout_and_progress_on_stderr() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP];
    each(upstreams, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().tool("work", async |call| {
            call.progress(1, "halfway there");
            call.answer_as_usual();
        });
        let command = ["call", "mock_work", r#"{"id": 1234567890123456789012345}"#];
        let output = setup().server(&mock).run(&command).await;
        assert_eq!(output.code, Some(0));
        assert_eq!(output.json()["structuredContent"]["tool"], "work");
        assert_contains(output.stdout, "1234567890123456789012345");
        assert_contains(output.stderr, "halfway there");
    })
    .await;
}

#[tokio::test]
async fn call_exits_1_when_it_fails_and_2_when_it_is_malformed() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script()
        .tool("refuse", async |call| {
            call.fail(json!({"code": 4711, "message": "over quota"}));
        })
        .tool("flop", async |call| {
            call.reply(json!({"isError": true, "content": [{"type": "text", "text": "no disk"}]}));
        });
    let cases: [(&[&str], i32, &str); 6] = [
        (&["call", "mock_refuse"], 1, "over quota"),
        (&["call", "mock_flop"], 1, "no disk"),
        (&["call", "mock_absent"], 1, "mock_absent"),
        (&["call", "mock_echo", "{broken"], 2, "JSON"),
        (&["call", "mock_echo", "[1]"], 2, "object"),
        (&["call"], 2, "<TOOL>"),
    ];
    each(cases, async |(command, code, cause)| {
        let output = setup().server(&mock).run(command).await;
        assert_eq!(output.code, Some(code), "{output:?}");
        assert_contains(output.stdout + &output.stderr, cause);
    })
    .await;
}

/// A command whose streams the test chooses.
fn command(setup: &Setup, arguments: &[&str]) -> tokio::process::Command {
    program(env!("CARGO_BIN_EXE_mcp-gateway"), setup, arguments)
}

fn program(path: &str, setup: &Setup, arguments: &[&str]) -> tokio::process::Command {
    setup.write_config();
    let mut command = tokio::process::Command::new(path);
    command.args(arguments).env_clear().kill_on_drop(true);
    command.env("MCP_GATEWAY_CONFIG", setup.config_path());
    command.env("MCP_GATEWAY_DATA_DIR", setup.data_dir());
    command.env("MCP_GATEWAY_OSV", "off").stdin(Stdio::null());
    command
}

#[tokio::test]
async fn a_reader_that_has_left_changes_no_exit_code() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script().tool("work", async |call| {
        call.progress(1, "halfway there");
        call.answer_as_usual();
    });
    let cases: [(&[&str], i32); 6] = [
        (&["--help"], 0),
        (&["completions", "bash"], 0),
        (&["tools"], 0),
        (&["tools", "absent"], 0),
        (&["call", "mock_work"], 0),
        (&["call", "mock_absent"], 1),
    ];
    each(cases, async |(arguments, code)| {
        let (setup, (_, closed)) = (setup().server(&mock), std::io::pipe().unwrap());
        let mut command = command(&setup, arguments);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        let status = within("the exit", command.status()).await.unwrap();
        assert_eq!(status.code(), Some(code), "{arguments:?}");
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_is_lost_is_a_failure() {
    let (setup, full) = (setup(), std::fs::File::create("/dev/full").unwrap());
    let mut command = command(&setup, &["tools", "--json"]);
    let child = command.stdout(full).stderr(Stdio::piped()).spawn().unwrap();
    let output = within("the exit", child.wait_with_output()).await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_contains(String::from_utf8_lossy(&output.stderr), "cannot write");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn only_a_terminal_gets_a_bar_and_a_results_text() {
    // From util-linux. It gives the command a pseudo-terminal.
    const SCRIPT: &str = "/usr/bin/script";
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().tool("work", async |call| {
        let token = &call.request.meta()["progressToken"];
        call.notify(
            PROGRESS,
            json!({"progressToken": token, "progress": 1, "total": 2}),
        );
        call.reply_text("one\ntwo");
    });
    let setup = setup().server(&mock);
    let piped = setup.run(&["call", "mock_work"]).await;
    assert_eq!(piped.stderr, "progress 1/2\n");
    if !std::path::Path::new(SCRIPT).exists() {
        return eprintln!("skipped the terminal: there is no {SCRIPT}");
    }
    for (flag, result) in [("", "one\r\ntwo\r\n"), ("--json", r#""one\ntwo""#)] {
        let line = format!(r#""$GATEWAY" call mock_work {flag}"#);
        let mut script = program(SCRIPT, &setup, &["-qec", &line, "/dev/null"]);
        script.env("GATEWAY", env!("CARGO_BIN_EXE_mcp-gateway"));
        let output = within("the exit", script.env("TERM", "xterm").output()).await;
        let screen = String::from_utf8(output.unwrap().stdout).unwrap();
        assert_contains(&screen, " 50% progress 1/2");
        assert_contains(screen, result);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_call_exits_130() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let setup = setup().server(&mock);
    let mut command = command(&setup, &["call", "mock_hold"]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let _held = mock.next_call().await;
    let pid = rustix::process::Pid::from_raw(child.id().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, Signal::INT).unwrap();
    let status = within("the exit", child.wait()).await.unwrap();
    assert_eq!(status.code(), Some(130));
}

#[tokio::test]
async fn a_servers_text_cannot_steer_the_terminal() {
    let (mock, text) = (
        Mock::start("mock", Upstream::LEGACY_HTTP),
        "a\u{1b}[2J\u{9b}\u{202e}b",
    );
    let tool = json!({"name": "odd", "description": text});
    mock.script().tools = vec![tool.to_string()];
    let setup = setup().server(&mock);
    assert_eq!(setup.run(&["tools"]).await.stdout, "mock_odd  a [2J  b\n");
    let output = setup.run(&["tools", "--json"]).await;
    assert!(output.stdout.is_ascii());
    assert_eq!(output.json()[0]["description"], text);
}

#[tokio::test]
async fn columns_line_up_under_wide_characters() {
    let setup = setup().entry("天气", missing()).entry("wiki2", missing());
    let report = setup.run(&["check"]).await.stdout;
    assert_contains(&report, "  天气   ok");
    assert_contains(&report, "  wiki2  ok");
}

#[tokio::test]
async fn tools_says_on_stderr_what_it_did_not_find() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let setup = setup().server(&mock);
    let output = setup.run(&["tools", "salesforce"]).await;
    assert_eq!((output.code, output.stdout.as_str()), (Some(0), ""));
    assert_contains(output.stderr, "No tool matches");
    let output = setup.run(&["tools", "select:mock_echo,mock_gone"]).await;
    assert!(output.stdout.starts_with("mock_echo"));
    assert_eq!(output.stderr, "No tool is named mock_gone.\n");
}

#[tokio::test]
async fn every_command_has_examples_and_is_completed() {
    let setup = setup();
    let (mut paths, mut seen) = (vec![Vec::<String>::new()], Vec::new());
    while let Some(path) = paths.pop() {
        let words = path.iter().map(String::as_str).chain(["--help"]);
        let help = setup.run(&Vec::from_iter(words)).await.stdout;
        let (_, examples) = help.split_once("Examples:\n").expect("examples");
        assert_contains(examples, &format!("mcp-gateway {}", path.join(" ")));
        let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = commands.map_while(|line| line.split_whitespace().next());
        for name in names.filter(|name| *name != "help") {
            paths.push([&path[..], &[name.to_owned()]].concat());
            seen.push(name.to_owned());
        }
    }
    assert!(seen.contains(&"abandon".to_owned()), "{seen:?}");
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = setup.run(&["completions", shell]).await.stdout;
        seen.iter().for_each(|name| assert_contains(&script, name));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn bash_completes_within_a_subcommand() {
    let setup = setup();
    let script = setup.run(&["completions", "bash"]).await.stdout;
    std::fs::write(setup.directory().join("script"), script).unwrap();
    let line = r#"source ./script; read -ra spec <<< "$(complete -p mcp-gateway)"
        COMP_WORDS=(mcp-gateway tasks a) COMP_CWORD=2
        "${spec[-2]}" mcp-gateway a tasks; echo "${COMPREPLY[*]}""#;
    let mut bash = program("/bin/bash", &setup, &["-c", line]);
    let output = within("bash", bash.current_dir(setup.directory()).output()).await;
    assert_eq!(output.unwrap().stdout, b"answer abandon\n");
}

#[tokio::test]
async fn a_call_of_an_unknown_tool_says_where_the_names_are() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let output = setup().server(&mock).run(&["call", "mock_absent"]).await;
    assert_eq!(output.code, Some(1));
    assert_contains(output.stderr, "`mcp-gateway tools` lists them");
}

#[tokio::test]
async fn check_waits_for_every_list() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().add_prompt("greet");
    mock.script().on("prompts/list", Call::hold);
    let setup = setup().server(&mock);
    let fail_last = async {
        let call = mock.next_call().await;
        mock.wait_for("tools/list", 1).await;
        call.fail(json!({"code": -32603, "message": "no prompts today"}));
    };
    let (output, ()) = tokio::join!(setup.run(&["check", "--connect", "--json"]), fail_last);
    assert_contains(output.json(), "no prompts today");
}

#[tokio::test]
async fn an_answer_that_is_not_json_opens_no_database() {
    let setup = setup();
    let output = setup.run(&["tasks", "answer", "id", "yes"]).await;
    assert_eq!(output.code, Some(2));
    assert!(!setup.data_dir().join("gateway.db").exists());
}
