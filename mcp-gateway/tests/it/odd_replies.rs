//! Replies that are lawful or common, and that a client would have coped with directly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::*;

#[tokio::test]
async fn an_error_with_no_id_reaches_the_one_call_in_flight() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    for list in ["prompts", "resources", "resources/templates"] {
        client.list(list).await;
    }
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    let error = json!({"code": -32603, "message": "it broke"});
    (call.peer).send_message(&json!({"jsonrpc": "2.0", "id": null, "error": error}));
    assert_eq!(exchange.finish().await.error(), &error);
}

#[tokio::test]
async fn an_empty_cursor_is_followed_on_a_modern_server_and_ends_a_list_that_it_repeats() {
    for (second, expected) in [
        ("two", &["mock_one", "mock_two"][..]),
        ("one", &["mock_one"]),
    ] {
        let mock = Mock::start("mock", Upstream::MODERN_HTTP);
        mock.script().on("tools/list", move |call| async move {
            let is_first = call.request["params"].get("cursor").is_none();
            let tool = json!({"name": if is_first { "one" } else { second }, "inputSchema": {"type": "object"}});
            let cursor = (tool["name"] == "one").then_some("");
            call.reply(json!({"tools": [tool], "nextCursor": cursor}));
        });
        let client = any_client(setup().server(&mock)).await;
        assert_eq!(client.names("tools").await, expected);
        assert_eq!(client.gateway().status("mock").await["warnings"], json!([]));
    }
}

/// A server whose tool `poll` asks only to be called again, `rounds` times. Also when each call came.
fn polling(rounds: usize) -> (Mock, Arc<Mutex<Vec<Instant>>>) {
    let (mock, times) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        Arc::<Mutex<Vec<_>>>::default(),
    );
    let noted = times.clone();
    mock.script().tool("poll", move |call| {
        noted.lock().push(Instant::now());
        if noted.lock().len() > rounds {
            call.reply_text("done");
        } else {
            call.reply(json!({"resultType": "input_required", "requestState": "wait"}));
        }
        async {}
    });
    (mock, times)
}

#[tokio::test]
async fn a_server_that_only_asks_to_be_called_again_is_called_at_a_pace() {
    let (mock, times) = polling(11);
    let client = any_client(setup().server(&mock)).await;
    assert_eq!(client.call("mock_poll", json!({})).await.text(), "done");
    let times = times.lock();
    assert!(times[11] - times[10] >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_server_that_asks_to_be_called_again_for_ever_meets_the_timeout() {
    let (mock, _) = polling(usize::MAX);
    let client = any_client(setup().server_with(&mock, json!({"tool_call_timeout": 2}))).await;
    let reply = client.call("mock_poll", json!({})).await;
    reply.assert_error_names("tool_call_timeout");
    assert_outcome_unknown(&reply);
}

#[tokio::test]
async fn a_call_is_sent_again_with_the_header_that_its_tool_has_gained() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().set_tools(&[]).tool("find", async |call| {
        match call.request.header("mcp-param-region") {
            Some(region) => call.reply_text(region),
            None => call.fail(json!({"code": -32020, "message": "a header is missing"})),
        }
    });
    let client = any_client(setup().server(&mock)).await;
    client.wait_for_tool("mock_find").await;
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let schema = json!({"type": "object", "properties": {"region": region}});
    mock.script().tools = vec![json!({"name": "find", "inputSchema": schema}).to_string()];
    assert_eq!(
        client
            .call("mock_find", json!({"region": "eu"}))
            .await
            .text(),
        "eu"
    );
    assert_eq!(mock.count("tools/call"), 2);
}

#[tokio::test]
async fn an_old_client_gets_only_the_blocks_that_its_revision_has() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let sound = json!({"type": "audio", "mimeType": "audio/wav", "data": "AAAA"});
    let link = json!({"type": "resource_link", "name": "Report", "uri": "https://example.test/r"});
    let messages = [&sound, &link].map(|it| json!({"role": "user", "content": it}));
    let result = json!({"content": [sound, link], "messages": messages});
    for method in ["tools/call", "prompts/get"] {
        let result = result.clone();
        mock.script().on(method, move |call| {
            call.reply(result.clone());
            std::future::ready(())
        });
    }
    mock.script().add_prompt("play");
    let gateway = setup().server(&mock).serve().await;
    for (version, expected) in [
        ("2024-11-05", ["resource", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let client = gateway
            .connect(Profile::from(Era::Legacy).version(version))
            .await;
        let called = client.call("mock_echo", json!({})).await;
        let got = client
            .request("prompts/get", json!({"name": "mock_play"}))
            .await;
        for (place, kept) in [(0, "AAAA"), (1, "https://example.test/r")] {
            let blocks = [
                &called.result()["content"][place],
                &got.result()["messages"][place]["content"],
            ];
            for block in blocks {
                assert_eq!(block["type"], expected[place], "{version}");
                assert_contains(block, kept);
            }
        }
    }
}

#[tokio::test]
async fn a_server_that_answers_nothing_is_stalled_until_it_speaks() {
    each(
        [
            Upstream::LEGACY_STDIO,
            Upstream::LEGACY_HTTP,
            Upstream::MODERN_HTTP,
        ],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let client = any_client(setup().server(&mock)).await;
            client.wait_for_tool("mock_echo").await;
            mock.pause();
            let exchange = client.begin(Request::call("mock_echo", json!({})));
            let gateway = client.gateway();
            gateway
                .wait_for_status("mock", |it| it["state"] == "stalled")
                .await;
            mock.resume();
            assert_eq!(exchange.finish().await.text(), "echo");
            gateway
                .wait_for_status("mock", |it| it["state"] == "ready")
                .await;
        },
    )
    .await;
}

#[tokio::test]
async fn a_legacy_client_that_sets_no_level_hears_a_modern_servers_log() {
    let mock = Mock::start("mock", Upstream::MODERN_STDIO);
    let client = any_client(setup().server(&mock)).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    call.log("info", "working");
    call.reply_text("done");
    assert_eq!(
        exchange
            .finish()
            .await
            .notified("notifications/message", "data"),
        ["working"]
    );
}
