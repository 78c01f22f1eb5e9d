//! A server that speaks both eras is spoken to in its caller's.

use crate::support::*;

/// One server that is either of two mocks, by the first line that it reads.
struct BothEras {
    modern: Mock,
    legacy: Mock,
}

impl BothEras {
    fn start() -> Self {
        Self {
            modern: Mock::start("modern", Upstream::MODERN_STDIO),
            legacy: Mock::start("legacy", Upstream::LEGACY_STDIO),
        }
    }

    /// A gateway whose entry for it has `keys`, and in which the shell runs `before` first.
    fn setup(&self, before: &str, mut keys: Value) -> Setup {
        let [modern, legacy] = [&self.modern, &self.legacy].map(|it| it.address().port());
        let script = format!(
            r#"{before}
            read -r first
            case "$first" in *server/discover*) port={modern};; *) port={legacy};; esac
            {{ printf '%s\n' "$first"; cat; }} | '{}' "$port""#,
            Mock::PROGRAM
        );
        let setup = setup();
        let path = setup.directory().join("both.sh");
        std::fs::write(&path, script).unwrap();
        (keys["command"], keys["args"]) = ("sh".into(), json!([path]));
        setup.entry("mock", keys)
    }
}

#[tokio::test]
async fn each_caller_gets_its_own_era_and_the_second_process_only_when_needed() {
    each([None, Some("one")], async |thread| {
        let server = BothEras::start();
        let gateway = server.setup("", json!({})).serve().await;
        let connect = async |era| match thread {
            Some(thread) => {
                (gateway.connect(Profile::capable(era).header("x-mcp-thread", thread))).await
            }
            None => gateway.connect(Profile::capable(era)).await,
        };
        let (modern, legacy) = (connect(Era::Modern).await, connect(Era::Legacy).await);
        assert_eq!(modern.reach("mock_echo").await, ["modern", "echo"]);
        assert_eq!(legacy.names("tools").await, modern.names("tools").await);
        assert_eq!(server.legacy.pids(), [0; 0]);

        assert_eq!(legacy.send(ask(&[ELICITATION])).await.asked.len(), 1);
        for _ in 0..2 {
            assert_eq!(legacy.reach("mock_echo").await, ["legacy", "echo"]);
            assert_eq!(modern.reach("mock_echo").await, ["modern", "echo"]);
        }
        assert_eq!(server.legacy.pids().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn the_process_that_only_gave_the_lists_goes_and_is_not_woken_to_give_them_again() {
    let server = BothEras::start();
    server.modern.script().ttl_ms = 0;
    server.legacy.script().add_tool("unannounced");
    let gateway = server.setup("", json!({})).serve().await;
    let legacy = gateway.connect(Profile::capable(Era::Legacy)).await;
    assert_eq!(legacy.reach("mock_echo").await, ["legacy", "echo"]);
    wait_until_ended(&server.modern.pids()).await;

    legacy.wait_for_tool("mock_unannounced").await;
    let status = gateway
        .wait_for_status("mock", |it| it["connections"] == 1)
        .await;
    assert_eq!(status["state"], "ready");
    // A tool that the session adds is read from it.
    server.legacy.script().add_tool("added");
    let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    server.legacy.peers()[0].send_message(&changed);
    legacy.wait_for_tool("mock_added").await;
    assert_eq!(server.modern.pids().len(), 1);

    let modern = gateway.connect(Era::Modern).await;
    assert_eq!(modern.reach("mock_echo").await, ["modern", "echo"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_that_cannot_run_twice_changes_its_era_and_then_serves_both() {
    let server = BothEras::start();
    let only_once = "exec 9>lock; flock -n 9 || exit 1";
    let gateway = server.setup(only_once, json!({})).serve().await;
    let legacy = gateway.connect(Profile::capable(Era::Legacy)).await;
    assert_eq!(legacy.reach("mock_echo").await, ["legacy", "echo"]);
    let modern = gateway.connect(Era::Modern).await;
    assert_eq!(modern.reach("mock_echo").await, ["legacy", "echo"]);
    assert_eq!(gateway.status("mock").await["state"], "ready");
    assert_eq!(legacy.names("tools").await.len(), 3);
}

#[tokio::test]
async fn a_server_whose_legacy_side_is_stateless_is_bridged() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().intercept(|request| {
        let result = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}});
        let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        match request.kind() {
            "initialize" => Some(HttpReply::new(200, "application/json", body.to_string())),
            "notifications/initialized" => Some(HttpReply::new(202, "text/plain", "")),
            _ => None,
        }
    });
    let gateway = setup().server(&mock).serve().await;
    let legacy = gateway.connect(Profile::capable(Era::Legacy)).await;
    for _ in 0..2 {
        assert_eq!(legacy.send(ask(&[ELICITATION])).await.asked.len(), 1);
    }
    assert_eq!(mock.count("initialize"), 1);
}

#[tokio::test]
async fn a_server_that_answers_initialize_with_the_modern_revision_is_bridged() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().intercept(|request| {
        let result = json!({"protocolVersion": "2026-07-28", "capabilities": {"tools": {}}});
        let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        let opened = HttpReply::new(200, "application/json", body.to_string());
        match request.kind() {
            "initialize" => Some(opened.header("mcp-session-id", "unused")),
            "notifications/initialized" => Some(HttpReply::new(202, "text/plain", "")),
            _ => None,
        }
    });
    let gateway = setup().server(&mock).serve().await;
    let legacy = gateway.connect(Profile::capable(Era::Legacy)).await;
    assert_eq!(legacy.send(ask(&[ELICITATION])).await.asked.len(), 1);
    assert_eq!(mock.count("notifications/initialized"), 0);
}

#[tokio::test]
async fn a_server_that_is_only_modern_is_tried_once_and_no_error_is_shown() {
    each(Upstream::of(Era::Modern), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let gateway = setup().server(&mock).serve().await;
        for thread in ["one", "two"] {
            let profile = Profile::capable(Era::Legacy).header("x-mcp-thread", thread);
            let reply = gateway
                .connect(profile)
                .await
                .send(ask(&[ELICITATION]))
                .await;
            assert_eq!(reply.asked.len(), 1);
        }
        assert_eq!(mock.count("initialize"), 1);
        assert_eq!(gateway.status("mock").await["error"], Value::Null);
    })
    .await;
}

#[tokio::test]
async fn one_slow_start_does_not_pin_an_era() {
    let server = BothEras::start();
    let hangs_once = "if mkdir started; then exec cat 9>&1 >/dev/null; fi";
    let gateway = (server.setup(hangs_once, json!({"connect_timeout": 2.5})))
        .serve()
        .await;
    let status = gateway
        .wait_for_status("mock", |it| it["state"] == "ready")
        .await;
    assert_eq!(status["era"], "modern");
}
