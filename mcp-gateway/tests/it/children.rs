//! Child processes: their pipes, their environment and how they fail to start.

use std::os::unix::fs::symlink;

use crate::support::*;

const STDIO: [Upstream; 2] = [Upstream::LEGACY_STDIO, Upstream::MODERN_STDIO];
const NOISE: &str = "Demo server v1\n\u{1b}[32mready\u{1b}[0m\n\n{\"level\":30,\"msg\":\"up\"}\n";

#[tokio::test]
async fn noise_on_stdout_is_skipped_and_logged() {
    each(STDIO, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().banner = format!("{NOISE}\u{feff}");
        let client = any_client(setup().server(&mock)).await;
        for _ in 0..2 {
            let (exchange, call) = begin_held(&client, &mock, hold()).await;
            let result = json!({"content": [{"type": "text", "text": "heard"}]});
            let response = json!({"jsonrpc": "2.0", "id": call.request["id"], "result": result});
            call.write(&format!("{NOISE}[1, 2\n42\n\u{feff}{response}\r\n"));
            assert_eq!(exchange.reply().await.text(), "heard");
        }
        client.gateway().wait_for_log(&["Demo server v1"]).await;
        assert_eq!(mock.pids().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn stderr_is_drained_into_a_bounded_tail() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    // Far more than a pipe holds, and no two stretches are alike.
    let chatter: String = (0..1 << 17).map(|line| format!("{line:>7}\n")).collect();
    let written = chatter + "last words";
    call.write_stderr(&written);
    call.reply_text("done");
    assert_eq!(exchange.reply().await.text(), "done");

    let has_the_end = |status: &Value| status["stderr_tail"].to_string().contains("last words");
    let status = client.gateway().wait_for_status("mock", has_the_end).await;
    assert_eq!(
        status["stderr_tail"],
        written[written.len() - 4096..].trim()
    );
}

#[tokio::test]
async fn a_child_that_dies_at_start_is_reported_with_its_code_and_stderr() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().exit_at_start = Some(("missing DEMO_KEY\n".into(), 17));
    // No timeout could end the wait before the test gives up.
    let client = any_client(setup().server_with(&mock, json!({"connect_timeout": 600}))).await;
    assert_eq!(client.names("tools").await, [""; 0]);

    let gateway = client.gateway();
    assert_contains(failure_of(gateway, "mock").await, "exited with code 17");
    let has_the_cause = |status: &Value| status["stderr_tail"].to_string().contains("DEMO_KEY");
    gateway.wait_for_status("mock", has_the_cause).await;
    gateway.wait_for_log(&["mock", "missing DEMO_KEY"]).await;
}

#[tokio::test]
async fn a_child_that_exits_fails_all_its_calls_and_is_reaped() {
    each(STDIO, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = any_client(setup().server(&mock)).await;
        let (first, _) = begin_held(&client, &mock, hold()).await;
        let (second, call) = begin_held(&client, &mock, hold()).await;
        call.crash(23);
        for exchange in [first, second] {
            let reply = exchange.reply().await;
            assert_outcome_unknown(&reply);
            reply.assert_error_names("exited with code 23");
        }
        let pid = call.peer.pid.unwrap();
        let reaped = || async { (!is_running(pid) && !is_zombie(pid)).then_some(()) };
        eventually("the child to be reaped", reaped).await;
    })
    .await;
}

#[tokio::test]
async fn a_child_gets_only_the_safe_environment_and_its_own() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let (proxy, authority) = (Proxy::to(&mock), Authority::generate());
    let (proxy_url, root) = (proxy.url(), authority.root.display().to_string());
    let passed = [
        ("HTTPS_PROXY", proxy_url.as_str()),
        ("https_proxy", &proxy_url),
        ("NO_PROXY", "upper.test"),
        ("no_proxy", "lower.test"),
        ("SSL_CERT_FILE", &root),
        ("NODE_EXTRA_CA_CERTS", &root),
        ("XDG_SESSION_TYPE", "tty"),
        ("USER", "tester"),
    ];
    let setup = passed
        .iter()
        .fold(setup(), |setup, (name, value)| setup.env(name, value));
    let setup = setup.env("UNRELATED_SECRET", "hunter2").env("LANG", "C");
    let own = json!({"env": {"LANG": "de_CH.UTF-8", "OWN": "mine"}});
    let client = any_client(setup.server_with(&mock, own)).await;
    client.reach("mock_echo").await;

    let env = &mock.peers()[0].env;
    let own = [("LANG", "de_CH.UTF-8"), ("OWN", "mine")];
    for (name, value) in passed.into_iter().chain(own) {
        assert_eq!(env.get(name).map(String::as_str), Some(value), "{name}");
    }
    assert!(env.contains_key("PATH") && env.contains_key("HOME"));
    assert!(!env.contains_key("UNRELATED_SECRET"));
    assert!(!env.keys().any(|name| name.starts_with("MCP_GATEWAY")));
}

#[tokio::test]
async fn a_command_is_found_on_the_entrys_own_path_and_runs_in_its_cwd() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup();
    let folder = setup.directory().canonicalize().unwrap().join("private");
    std::fs::create_dir(&folder).unwrap();
    symlink(Mock::PROGRAM, folder.join("private-server")).unwrap();
    let keys = json!({"command": "private-server", "env": {"PATH": folder}, "cwd": folder});
    let client = any_client(setup.server_with(&mock, keys)).await;
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    assert_eq!(mock.peers()[0].cwd, folder);
}

#[tokio::test]
async fn a_missing_command_is_told_from_a_missing_cwd() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().entry("typo", json!({"command": "no-such-server"}));
    let cwd = setup.directory().join("no-such-folder");
    let gateway = setup.server_with(&mock, json!({"cwd": cwd})).serve().await;

    let missing_command = failure_of(&gateway, "typo").await;
    assert_contains(&missing_command, "no-such-server");
    assert_contains(&missing_command, "PATH");
    let missing_cwd = failure_of(&gateway, "mock").await;
    assert_contains(&missing_cwd, "no-such-folder");
    assert_lacks(&missing_cwd, "PATH");
}

#[tokio::test]
async fn a_program_for_another_machine_is_named_as_one_and_not_given_to_a_shell() {
    each([false, cfg!(target_os = "linux")], async |sandbox| {
        let setup = setup();
        let program = setup.directory().join("server");
        write_program(&program, b"\x7fELF\x02\x01\x01\nexit 3\n");
        let setup = setup.entry("foreign", json!({"command": program, "sandbox": sandbox}));
        let failure = failure_of(&setup.serve().await, "foreign").await;
        assert_contains(failure, "server: Exec format error");
    })
    .await;
}

#[tokio::test]
async fn a_failed_download_is_not_blamed_once_the_server_has_started() {
    let (mock, setup) = (Mock::start("mock", Upstream::LEGACY_STDIO), setup());
    let npx = setup.directory().join("npx");
    // Only its second run works, which is the start after the download.
    let (program, port) = (Mock::PROGRAM, mock.address().port());
    let script = format!(
        "#!/bin/sh\necho >>$0.runs\n[ $(wc -l <$0.runs) = 2 ] && exec '{program}' {port}\n"
    );
    write_program(&npx, script);
    let entry = json!({"command": npx, "args": ["-y", "some-server"], "protocol": "legacy"});
    let gateway = setup.entry("mock", entry).serve().await;
    assert_eq!(
        gateway.client(Era::Modern).reach("mock_echo").await,
        ["mock", "echo"]
    );
    let client = gateway.client(Profile::from(Era::Modern).header("x-mcp-thread", "one"));
    let reply = client.call("mock_echo", json!({})).await;
    reply.assert_error_names("exited with code 1 (it was started in the thread's workspace");
}

#[tokio::test]
async fn an_npx_that_finds_no_program_is_told_what_to_delete() {
    let setup = setup();
    let npx = setup.directory().join("npx");
    write_program(&npx, "#!/bin/sh\nexit 127\n");
    let setup = setup.entry(
        "half",
        json!({"command": npx, "args": ["-y", "some-server"]}),
    );
    assert_contains(
        failure_of(&setup.serve().await, "half").await,
        "~/.npm/_npx",
    );
}
