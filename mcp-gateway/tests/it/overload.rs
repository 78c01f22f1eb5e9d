//! Past a limit the gateway refuses quickly, and what one user or server takes is not everything.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const CONTEXT: &str = "mcp-gateway/context";

fn by(user: &str, request: Request) -> Request {
    request.meta(CONTEXT, json!({"user": user}))
}

fn echo() -> Request {
    Request::call("mock_echo", json!({}))
}

async fn start(limits: Value) -> (Mock, Client) {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = setup().server_with(&mock, json!({"isolation": "shared"}));
    let gateway = setup.limits(limits).serve().await;
    (mock, gateway.connect(Era::Modern).await)
}

async fn hold_many(client: &Client, mock: &Mock, count: usize) -> Vec<(Exchange, Call)> {
    let mut held = Vec::new();
    for _ in 0..count {
        held.push(begin_held(client, mock, by("greedy", hold())).await);
    }
    held
}

#[track_caller]
fn assert_shed(reply: &Reply, status: u16, setting: &str) {
    reply.assert_refused(status, -32603);
    reply.assert_error_names(setting);
    assert_eq!(reply.header("retry-after"), Some("1"));
    assert_eq!(reply.error()["data"]["outcome"], "not_sent");
}

async fn dial(gateway: &Gateway) -> TcpStream {
    let address: SocketAddr = gateway.url("")["http://".len()..].parse().unwrap();
    TcpStream::connect(address).await.unwrap()
}

/// The head of the reply to a GET on `stream`.
async fn get(stream: &mut TcpStream, path: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = vec![0; 4096];
    let length = stream.read(&mut reply).await.unwrap_or(0);
    String::from_utf8_lossy(&reply[..length]).into()
}

#[tokio::test]
async fn one_user_cannot_take_every_request() {
    let (mock, client) = start(json!({"max_requests": 18})).await;
    let mut held = hold_many(&client, &mock, 16).await;
    let refused = client.send(by("greedy", echo())).await;
    assert_shed(&refused, 503, "max_requests");
    client.send(by("modest", echo())).await.result();

    let (exchange, call) = held.pop().unwrap();
    call.reply_text("done");
    exchange.reply().await.result();
    client.send(by("greedy", echo())).await.result();
}

#[tokio::test]
async fn a_users_own_cap_is_a_429() {
    let (mock, client) = start(json!({"max_requests_per_user": 2})).await;
    let _held = hold_many(&client, &mock, 2).await;
    let refused = client.send(by("greedy", echo())).await;
    assert_shed(&refused, 429, "max_requests_per_user");
    client.send(by("modest", echo())).await.result();
}

#[tokio::test]
async fn one_user_cannot_take_every_call_of_a_shared_server() {
    let (mock, client) = start(json!({"max_calls_per_server": 9, "queue_wait_seconds": 0})).await;
    let _held = hold_many(&client, &mock, 8).await;
    let refused = client.send(by("greedy", echo())).await;
    assert_shed(&refused, 503, "max_calls_per_server");
    client.send(by("modest", echo())).await.result();
}

#[tokio::test]
async fn a_stalled_servers_queue_is_bounded_and_others_are_served() {
    let (stalled, healthy) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        Mock::start("healthy", Upstream::MODERN_HTTP),
    );
    let setup = setup().server_with(&stalled, json!({"max_concurrency": 1}));
    let setup = setup
        .server(&healthy)
        .limits(json!({"queue_wait_seconds": 600}));
    let gateway = setup.serve().await;
    // A batch makes many calls on few descriptors.
    let client = gateway
        .connect(Profile::from(Era::Legacy).version("2025-03-26"))
        .await;
    let _held = begin_held(&client, &stalled, hold()).await;
    let batches = (0..4).map(|batch| {
        let call = |id| {
            let params = json!({"name": "mock_hold"});
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        };
        let calls: Vec<_> = (1..=250).map(|n| call(batch * 1000 + n + 1000)).collect();
        tokio::spawn(client.http(Method::POST).json(&calls).send())
    });
    let _batches: Vec<_> = batches.collect();
    let probe = async {
        // A probe that finds room joins the queue, and is given up.
        loop {
            let patience = std::time::Duration::from_millis(200);
            if let Ok(reply) = tokio::time::timeout(patience, client.send(echo())).await {
                break reply;
            }
        }
    };
    let refused = within("the queue to fill", probe).await;
    assert_shed(&refused, 503, "max_concurrency");
    client.call("healthy_echo", json!({})).await.result();
    assert_eq!(stalled.count("tools/call"), 1);
}

#[tokio::test]
async fn large_requests_in_memory_are_bounded_for_each_user_and_given_back() {
    let limits = json!({"max_message_bytes": 1_000_000, "max_buffered_bytes": 2_000_000});
    let (mock, client) = start(limits).await;
    let large = |bytes| Request::call("mock_hold", json!({"padding": "x".repeat(bytes)}));
    let first = begin_held(&client, &mock, large(800_000)).await;
    let _second = begin_held(&client, &mock, large(800_000)).await;
    assert_shed(
        &client.send(large(800_000)).await,
        503,
        "max_buffered_bytes",
    );
    client.send(by("modest", echo())).await.result();

    first.1.reply_text("done");
    first.0.reply().await.result();
    begin_held(&client, &mock, large(800_000)).await;
}

#[tokio::test]
async fn a_list_that_is_not_read_counts_until_its_client_leaves() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script()
        .add_resource("demo://a", &"x".repeat(8_000_000));
    let limits = json!({"max_message_bytes": 9_000_000, "max_buffered_bytes": 18_000_000});
    let client = setup()
        .server(&mock)
        .limits(limits)
        .serve()
        .await
        .connect(Era::Modern)
        .await;
    let (list, mut unread) = (Request::new("resources/list", json!({})), Vec::new());
    for _ in 0..2 {
        unread.push(client.http_request(&list).send().await.unwrap());
    }
    assert_shed(&client.send(echo()).await, 503, "max_buffered_bytes");
    client.send(by("modest", echo())).await.result();
    drop(unread);
    eventually("the replies to be let go", async || {
        (client.send(echo()).await.status == Some(200)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so_and_idle_ones_make_way() {
    let gateway = setup().limits(json!({"max_connections": 8})).serve().await;
    let mut stalled = Vec::new();
    let refusal = loop {
        let mut stream = dial(&gateway).await;
        let reply = get(&mut stream, "/healthz").await;
        if !reply.starts_with("HTTP/1.1 200") {
            break reply;
        }
        stream.write_all(b"POST /mcp HTTP/1.1\r\nho").await.unwrap();
        stalled.push(stream);
    };
    assert!(stalled.len() >= 8);
    for words in ["HTTP/1.1 503", "retry-after: 1", "max_connections"] {
        assert_contains(&refusal, words);
    }
    eventually("room to be made", async || {
        let reply = get(&mut dial(&gateway).await, "/healthz").await;
        reply.starts_with("HTTP/1.1 200").then_some(())
    })
    .await;
}

#[tokio::test]
async fn during_the_drain_delay_calls_are_served_and_connections_end() {
    let (_mock, client) = start(json!({"drain_delay_seconds": 600})).await;
    let (gateway, stream) = (client.gateway(), client.listen(&[]).await);
    let mut open = dial(gateway).await;
    assert_lacks(get(&mut open, "/healthz").await, "connection: close");
    gateway.signal(Signal::TERM);
    stream.reply().await.result();

    assert_contains(get(&mut open, "/healthz").await, "connection: close");
    client.send(echo()).await.result();
    gateway.signal(Signal::KILL);
}

#[tokio::test]
async fn a_servers_own_error_is_no_503_however_like_ours_it_reads() {
    let (mock, client) = start(json!({})).await;
    let (exchange, call) = begin_held(&client, &mock, by("modest", hold())).await;
    let data = json!({"outcome": "not_sent", "retryable": true, "retry_after_seconds": 1});
    let error = json!({"code": -32603, "message": "busy", "data": data});
    call.fail(error.clone());
    let reply = exchange.reply().await;
    assert_eq!((reply.status, reply.error()), (Some(200), &error));
}
