//! `serve`'s first words, `check`, `tools` and `call`.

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
async fn call_exits_1_and_says_why_when_anything_fails() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script()
        .tool("refuse", async |call| {
            call.fail(json!({"code": 4711, "message": "over quota"}));
        })
        .tool("flop", async |call| {
            call.reply(json!({"isError": true, "content": [{"type": "text", "text": "no disk"}]}));
        });
    let cases: [(&[&str], &str); 5] = [
        (&["call", "mock_refuse"], "over quota"),
        (&["call", "mock_flop"], "no disk"),
        (&["call", "mock_absent"], "mock_absent"),
        (&["call", "mock_echo", "{broken"], "JSON"),
        (&["call", "mock_echo", "[1]"], "object"),
    ];
    each(cases, async |(command, cause)| {
        let output = setup().server(&mock).run(command).await;
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_contains(output.stdout + &output.stderr, cause);
    })
    .await;
}
