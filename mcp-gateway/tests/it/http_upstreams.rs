//! The habits and faults of remote servers.

use crate::support::*;

const KEY: &str = "Bearer static-key";

fn with_key() -> Value {
    json!({"headers": {"Authorization": KEY, "X-Team": "blue"}})
}

#[tokio::test]
async fn static_headers_go_with_every_request_and_a_clients_own_never_do() {
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let gateway = setup().server_with(&mock, with_key()).serve().await;
        let own = ["cookie", "x-demo", "x-mcp-thread", "x-mcp-user"];
        let profile = Profile::from(Era::Legacy).header("authorization", "Bearer the-clients");
        let profile = own
            .iter()
            .fold(profile, |it, name| it.header(name, "the-clients"));
        gateway.connect(profile).await.reach("mock_echo").await;
        gateway.stop().await;

        for received in mock.record() {
            assert_eq!(received.header("authorization"), Some(KEY), "{received:?}");
            assert_eq!(received.header("x-team"), Some("blue"), "{received:?}");
            assert_lacks(format!("{received:?}"), "the-clients");
        }
    })
    .await;
}

/// Makes calls one after another until 40 in a row open no connection.
///
/// A call can begin just before the last one's connection is back in the pool, and open another.
/// That leaves a spare, so a pool that keeps its connections soon opens no more.
async fn assert_connections_are_kept(mock: &Mock, call: impl AsyncFn()) {
    const SPARES: usize = 4;
    let before = mock.connections();
    let (mut opened, mut in_a_row) = (0, 0);
    for calls in 1.. {
        call().await;
        let now = mock.connections() - before;
        assert!(now <= SPARES, "{calls} calls opened {now} connections");
        in_a_row = if now == opened { in_a_row + 1 } else { 0 };
        opened = now;
        if in_a_row == 40 {
            break;
        }
    }
}

#[tokio::test]
async fn calls_reuse_tcp_connections() {
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = any_client(setup().server(&mock)).await;
        client.names("tools").await;
        let echo = async || assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        assert_connections_are_kept(&mock, echo).await;
    })
    .await;
}

#[tokio::test]
async fn a_connection_is_reused_when_its_stream_ends_after_the_reply() {
    each(
        [Upstream::LEGACY_STREAM, Upstream::MODERN_STREAM],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let client = any_client(setup().server(&mock)).await;
            client.names("tools").await;
            assert_connections_are_kept(&mock, async || {
                let (exchange, call) = begin_held(&client, &mock, hold()).await;
                let content = json!([{"type": "text", "text": "early"}]);
                let mut result = json!({"content": content});
                if upstream.era == Era::Modern {
                    result["resultType"] = json!("complete");
                }
                let response =
                    json!({"jsonrpc": "2.0", "id": call.request["id"], "result": result});
                call.write(&format!("data: {response}\n\n"));
                assert_eq!(exchange.reply().await.text(), "early");
                call.end_stream();
            })
            .await;
        },
    )
    .await;
}

/// A legacy server with no GET stream, so that only a call can reveal a lost session.
fn without_a_stream(received: &Received) -> Option<HttpReply> {
    (received.kind() == "GET").then(|| HttpReply::error(405, "no"))
}

/// The session that each attempt at the call with this `number` named, in order.
fn sessions_tried(mock: &Mock, number: usize) -> Vec<String> {
    let calls = mock.received("tools/call");
    let attempts = calls
        .iter()
        .filter(|it| it["params"]["arguments"]["number"] == number);
    attempts
        .map(|it| it.header("mcp-session-id").unwrap().into())
        .collect()
}

#[tokio::test]
async fn a_forgotten_session_gets_one_handshake_and_one_retry_per_call() {
    each([404, 400], async |status| {
        let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
        mock.script().lost_session_status = status;
        mock.script().intercept(without_a_stream);
        let client = any_client(setup().server(&mock)).await;
        client.reach("mock_echo").await;
        let begin =
            |number: usize| client.begin(Request::call("mock_hold", json!({"number": number})));

        // Ten calls are at the server when it forgets, and five more race the new handshake.
        mock.pause();
        let mut exchanges: Vec<Exchange> = (0..10).map(begin).collect();
        mock.wait_for("tools/call", 11).await;
        mock.script().add_tool("fresh");
        mock.forget_sessions();
        mock.resume();
        exchanges.extend((10..15).map(begin));
        for _ in &exchanges {
            mock.next_call().await.reply_text("once");
        }
        for exchange in exchanges {
            assert_eq!(exchange.reply().await.text(), "once");
        }
        assert_eq!(mock.count("initialize"), 2);
        for number in 0..15 {
            let tried = sessions_tried(&mock, number);
            let began_after_the_loss = number >= 10 && tried == ["mock-1"];
            assert!(
                tried == ["mock-0", "mock-1"] || began_after_the_loss,
                "call {number}: {tried:?}"
            );
        }
        client.wait_for_tool("mock_fresh").await;
    })
    .await;
}

#[tokio::test]
async fn a_call_that_loses_its_new_session_too_is_not_sent_a_third_time() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script().intercept(|received| match received.kind() {
        "tools/call" => Some(HttpReply::error(404, "Session not found")),
        _ => without_a_stream(received),
    });
    let client = any_client(setup().server(&mock)).await;
    let reply = client.call("mock_echo", json!({"number": 0})).await;
    assert_eq!(reply.error()["data"]["outcome"], "not_sent");
    assert_eq!(sessions_tried(&mock, 0), ["mock-0", "mock-1"]);
}

#[tokio::test]
async fn an_http_failure_is_one_json_rpc_error_and_is_not_retried() {
    let failures = [
        HttpReply::new(500, "text/html", "<h1>Internal Server Error</h1>"),
        HttpReply::new(400, "text/plain", "Bad Request"),
        HttpReply::new(200, "text/html", "<h1>Please sign in</h1>"),
        HttpReply::new(200, "application/json", r#"{"jsonrpc":"2.0","#),
        HttpReply::new(200, "text/event-stream", ": nothing to say\n\n"),
    ];
    let upstreams = [Upstream::LEGACY_HTTP, Upstream::MODERN_HTTP];
    let cases = upstreams.map(|upstream| failures.clone().map(|failure| (upstream, failure)));
    each(cases.concat(), async |(upstream, failure)| {
        let mock = Mock::start("mock", upstream);
        let is_doomed = |received: &Received| received["params"]["name"] == "hold";
        mock.script()
            .intercept(move |received| is_doomed(received).then(|| failure.clone()));
        let client = any_client(setup().server(&mock)).await;

        let reply = client.send(hold().id(41)).await;
        reply.assert_refused(200, -32603);
        assert_eq!(reply["id"], 41);
        assert_eq!(reply.error()["data"]["server"], "mock");
        assert_eq!(mock.count("tools/call"), 1);
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    })
    .await;
}

#[tokio::test]
async fn a_call_to_a_server_that_is_down_says_that_it_was_not_sent() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let client = any_client(setup().server(&mock)).await;
    client.names("tools").await;
    mock.stop().await;
    // A pooled connection may not yet be known to be dead, and then the outcome is unknown.
    let mut reply = client.call("mock_echo", json!({})).await;
    if reply.error()["data"]["outcome"] == "unknown" {
        reply = client.call("mock_echo", json!({})).await;
    }
    let expected = json!({"server": "mock", "outcome": "not_sent", "retryable": true});
    assert_eq!(reply.error()["data"], expected);
}

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_the_body_and_credentials() {
    let cases = Upstream::remote().flat_map(|upstream| [(upstream, 307), (upstream, 308)]);
    each(cases, async |(upstream, status)| {
        let mock = Mock::start("mock", upstream);
        let add_slash = HttpReply::redirect(status, "/mcp/");
        mock.script()
            .intercept(move |it| (it.target() == "/mcp").then(|| add_slash.clone()));
        let client = any_client(setup().server_with(&mock, with_key())).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        assert_eq!(mock.last("tools/call").header("authorization"), Some(KEY));
    })
    .await;
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_refused() {
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let elsewhere = Mock::start("elsewhere", upstream);
        let redirect = HttpReply::redirect(307, &elsewhere.url());
        mock.script().intercept(move |_| Some(redirect.clone()));
        let gateway = setup().server_with(&mock, with_key()).serve().await;
        assert_contains(failure_of(&gateway, "mock").await, "redirect");
        assert_eq!(elsewhere.connections(), 0);
    })
    .await;
}

#[tokio::test]
async fn an_sse_endpoint_on_another_origin_is_refused() {
    let mock = Mock::start("mock", Upstream::LEGACY_SSE);
    let elsewhere = Mock::start("elsewhere", Upstream::LEGACY_SSE);
    let event = format!("event: endpoint\ndata: {}\n\n", elsewhere.url());
    mock.script()
        .intercept(move |_| Some(HttpReply::new(200, "text/event-stream", &event)));
    let gateway = setup().server_with(&mock, with_key()).serve().await;
    assert_contains(failure_of(&gateway, "mock").await, "origin");
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn events_are_read_in_every_legal_spelling() {
    let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
    let client = any_client(setup().server(&mock)).await;
    for end in ["\n", "\r\n", "\r"] {
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        let lines = [
            ": a comment",
            "event: other",
            "data: not for us",
            "",
            &format!(r#"data:{{"jsonrpc":"2.0","id":{},"#, call.request["id"]),
            r#"data: "result":{"content":[{"type":"text","#,
            r#"data: "text":"whole"}]}}"#,
            "",
            ": the end",
        ];
        call.write(&lines.map(|line| format!("{line}{end}")).concat());
        assert_eq!(exchange.reply().await.text(), "whole");
    }
}

#[tokio::test]
async fn a_legacy_server_that_issues_no_session_id_works() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script().intercept(|received| {
        let result = match received.kind() {
            "initialize" => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stateless", "version": "1"},
            }),
            "tools/list" => json!({"tools": [{"name": "greet"}]}),
            "tools/call" => json!({"content": [{"type": "text", "text": "hello"}]}),
            "notifications/initialized" => return Some(HttpReply::new(202, "text/plain", "")),
            _ => return Some(HttpReply::error(405, "not allowed")),
        };
        let response = json!({"jsonrpc": "2.0", "id": received["id"], "result": result});
        Some(HttpReply::new(
            200,
            "application/json",
            response.to_string(),
        ))
    });
    let client = any_client(setup().server(&mock)).await;
    assert_eq!(client.call("mock_greet", json!({})).await.text(), "hello");
    assert_eq!(mock.last("tools/call").header("mcp-session-id"), None);
    client.gateway().stop().await;
    assert_eq!(mock.count("DELETE"), 0);
}
