//! HTTP servers as they are deployed: restarted, behind a balancer, compressing, or over HTTP/2.

use std::time::{Duration, SystemTime};

use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::support::*;

fn in_thread(thread: &str) -> Profile {
    Profile::from(Era::Legacy).header("x-mcp-thread", thread)
}

/// A client whose session at the mock then gets `refusal`, with the id of the request in it.
async fn with_forgotten_session(mock: &Mock, status: u16, refusal: &'static str) -> Client {
    let client = any_client(setup().server(mock)).await;
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    mock.script().intercept(move |request| {
        let body = refusal.replace("ID", &request["id"].to_string());
        let mut reply = HttpReply::new(status, "application/json", body);
        if refusal.contains("challenged") {
            reply = reply.header("www-authenticate", "Bearer");
        }
        (request.header("mcp-session-id") == Some("mock-0")).then_some(reply)
    });
    client
}

#[tokio::test]
async fn a_call_that_is_turned_away_for_its_session_is_sent_again_in_a_new_one() {
    let refusals = [
        (401, "Unauthorized: Session not found"),
        (401, "Session not found, and challenged"),
        (401, ""),
        (403, "no"),
        (400, "Bad"),
    ];
    each(refusals, async |(status, text)| {
        let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
        let client = with_forgotten_session(&mock, status, text).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        client
            .gateway()
            .wait_for_status("mock", |it| it["state"] == "ready")
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_call_that_may_have_run_fails_and_the_next_has_a_new_session() {
    let error = r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32001,"message":"Stale session"}}"#;
    let other = r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32000,"message":"Who is that?"}}"#;
    each(
        [(500, "TypeError"), (200, error), (200, other)],
        async |(status, text)| {
            let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
            let client = with_forgotten_session(&mock, status, text).await;
            client.call("mock_echo", json!({})).await.error();
            assert_eq!(mock.count("tools/call"), 2);
            assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        },
    )
    .await;
}

#[tokio::test]
async fn a_session_outlives_a_tools_own_talk_of_sessions_and_a_server_that_fails_for_a_while() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let error = json!({"code": -32000, "message": "Browser session expired"});
    mock.script().tool("browse", move |call| {
        call.fail(error.clone());
        std::future::ready(())
    });
    let client = any_client(setup().server(&mock)).await;
    client.call("mock_browse", json!({})).await.error();
    (mock.script()).intercept(|_| Some(HttpReply::new(500, "text/plain", "down")));
    client.call("mock_echo", json!({})).await.error();
    mock.script().intercept(|_| None);
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    assert_eq!(mock.peers().len(), 1);
}

#[tokio::test]
async fn each_session_returns_its_own_cookies() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script().sets_cookie = true;
    let gateway = setup().server(&mock).serve().await;
    for thread in ["one", "two", "one"] {
        let client = gateway.connect(in_thread(thread)).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    }
    assert_eq!(mock.peers().len(), 3);
    for request in mock.record() {
        let own = request
            .header("mcp-session-id")
            .map(|id| format!("node={id}"));
        assert_eq!(request.header("cookie"), own.as_deref(), "{request:?}");
    }
}

fn encoded(coding: &str, plain: &[u8]) -> Vec<u8> {
    let mut encoder: Box<dyn AsyncRead + Unpin> = match coding {
        "gzip" => Box::new(GzipEncoder::new(plain)),
        "deflate" => Box::new(ZlibEncoder::new(plain)),
        "br" => Box::new(BrotliEncoder::new(plain)),
        "zstd" => Box::new(ZstdEncoder::new(plain)),
        _ => Box::new(plain),
    };
    let mut bytes = Vec::new();
    encoder
        .read_to_end(&mut bytes)
        .now_or_never()
        .unwrap()
        .unwrap();
    bytes
}

/// A client of a mock that answers calls with `text`, in `coding`.
async fn compressing(mock: &Mock, coding: &'static str, is_stream: bool, text: String) -> Client {
    mock.script().intercept(move |request| {
        let result = json!({"content": [{"type": "text", "text": text}]});
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        let (kind, body) = if is_stream {
            ("text/event-stream", format!("data: {reply}\n\n"))
        } else {
            ("application/json", reply.to_string())
        };
        let reply = || HttpReply::new(200, kind, encoded(coding, body.as_bytes()));
        (request.kind() == "tools/call").then(|| reply().header("content-encoding", coding))
    });
    any_client(
        setup()
            .server(mock)
            .limits(json!({"max_message_bytes": 100_000})),
    )
    .await
}

#[tokio::test]
async fn a_compressed_reply_is_read_though_none_was_asked_for() {
    let codings = ["gzip", "deflate", "br", "zstd", "identity"];
    each(
        codings.map(|it| [(it, false), (it, true)]).concat(),
        async |(coding, is_stream)| {
            let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
            let client = compressing(&mock, coding, is_stream, "small".into()).await;
            assert_eq!(client.call("mock_echo", json!({})).await.text(), "small");
        },
    )
    .await;
}

#[tokio::test]
async fn the_limit_on_a_message_holds_for_its_decompressed_size() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let client = compressing(&mock, "gzip", false, "x".repeat(200_000)).await;
    client
        .call("mock_echo", json!({}))
        .await
        .assert_error_names("max_message_bytes");
}

#[tokio::test]
async fn the_caller_is_told_a_servers_retry_after() {
    let plain = HttpReply::new(429, "text/plain", "Slow down");
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let cases = [
        (plain.clone().header("retry-after", "30"), 30..=30),
        (
            HttpReply::error(429, "Slow down").header("retry-after", "30"),
            30..=30,
        ),
        (plain.header("retry-after", &date), 3000..=3600),
    ];
    each(cases, async |(refusal, seconds)| {
        let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
        (mock.script()).intercept(move |it| (it.kind() == "tools/call").then(|| refusal.clone()));
        let reply = any_client(setup().server(&mock))
            .await
            .call("mock_echo", json!({}))
            .await;
        let told = reply.error()["data"]["retry_after_seconds"].as_u64();
        assert!(
            told.is_some_and(|told| seconds.contains(&told)),
            "{reply:?}"
        );
    })
    .await;
}

#[tokio::test]
async fn an_endpoint_on_another_origin_is_named() {
    let mock = Mock::start("mock", Upstream::LEGACY_SSE);
    let event = "event: endpoint\ndata: http://127.0.0.2:9/messages?token=private\n\n";
    (mock.script()).intercept(move |_| Some(HttpReply::new(200, "text/event-stream", event)));
    let failure = failure_of(&setup().server(&mock).serve().await, "mock").await;
    assert_contains(&failure, "http://127.0.0.2:9");
    assert_lacks(&failure, "private");
}

#[tokio::test]
async fn a_connection_is_not_used_again_past_the_servers_keep_alive_hint() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().intercept(|request| {
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": {"content": []}});
        let reply = HttpReply::new(200, "application/json", reply.to_string());
        (request.kind() == "tools/call").then(|| reply.header("keep-alive", "timeout=0"))
    });
    let client = any_client(setup().server(&mock)).await;
    for _ in 0..20 {
        client.call("mock_echo", json!({})).await.result();
    }
    assert!(mock.connections() >= 20);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn more_sessions_than_an_http2_connection_has_streams_are_all_served() {
    if !is_installed("nginx", "-v") {
        return;
    }
    let (mock, authority) = (
        Mock::start("mock", Upstream::LEGACY_HTTP),
        Authority::generate(),
    );
    let (port, setup) = (Port::reserve().unwrap(), setup());
    let (home, address, behind) = (setup.directory(), port.address, mock.address());
    let temporary = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"];
    let temporary = temporary
        .map(|it| format!("{it}_temp_path temporary;"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
        http {{ access_log off; {temporary} http2_max_concurrent_streams 16; server {{
            listen {address} ssl http2; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
            location / {{ proxy_pass http://{behind}; proxy_http_version 1.1; proxy_buffering off; }}
        }} }}"
    );
    std::fs::write(home.join("tls.pem"), authority.server_bundle()).unwrap();
    std::fs::write(home.join("nginx.conf"), config).unwrap();
    let mut nginx = tokio::process::Command::new("nginx");
    nginx.arg("-p").arg(home).args(["-c", "nginx.conf"]);
    let _nginx = nginx.kill_on_drop(true).spawn().unwrap();
    eventually("nginx to listen", async || {
        tokio::net::TcpStream::connect(address).await.ok()
    })
    .await;

    let entry = json!({"url": format!("https://{address}/mcp")});
    let gateway = setup
        .entry("mock", entry)
        .env("SSL_CERT_FILE", &authority.root)
        .serve()
        .await;
    join_all((0..40).map(async |thread| {
        let client = gateway.connect(in_thread(&format!("t{thread}"))).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    }))
    .await;
}
