use tokio::io::AsyncWriteExt;

use super::*;
use crate::Delivery;
use crate::link::http::pool::MAX_IDLE_HTTP1;
use crate::wire::{Message, Object, Request};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";

/// A server that answers every request, with `header` among its headers.
async fn answering(header: &'static str) -> Server {
    let reply = format!("HTTP/1.1 200 OK\r\n{header}\r\ncontent-length: 2\r\n\r\n{{}}");
    Server::start(move |mut stream, _| {
        let reply = reply.clone();
        async move {
            loop {
                read_head(&mut stream).await?;
                stream.write_all(reply.as_bytes()).await.ok()?;
            }
        }
    })
    .await
}

#[tokio::test]
async fn an_idle_connection_is_reused_only_within_the_servers_time() {
    for (header, reused_after, replaced_after) in [
        ("server: no hint", 1.0, 1.5),
        ("keep-alive: timeout=soon", 1.0, 1.5),
        ("keep-alive: timeout=2", 0.0, 1.0),
        ("keep-alive: max=100, Timeout=30", 28.0, 29.0),
        ("keep-alive: timeout=18446744073709551615", 49.0, 50.0),
    ] {
        let server = answering(header).await;
        let client = server.client("http").await;
        for (idle, connections) in [(0.0, 1), (reused_after, 1), (replaced_after, 2)] {
            pass(Duration::from_secs_f64(idle)).await;
            client.call().await.unwrap();
            assert_eq!(server.opened(), connections, "{header}, after {idle} s");
        }
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_though_no_request_comes() {
    let mut server = answering("server: no hint").await;
    let client = server.client("http").await;
    client.call().await.unwrap();
    pass(Duration::from_secs(10)).await;
    server.until_closed(1).await;
}

#[tokio::test]
async fn a_request_that_was_not_written_to_a_closed_connection_takes_a_new_one() {
    let mut server = Server::start(async |mut stream, _| {
        read_head(&mut stream).await?;
        stream.write_all(OK).await.ok()?;
        // Closes only once the connection is in the pool.
        tokio::time::sleep(Duration::from_secs(1)).await;
        Some(())
    })
    .await;
    let client = server.client("http").await;
    client.call().await.unwrap();
    pass(Duration::from_secs(1)).await;
    server.until_closed(1).await;
    client.call().await.unwrap();
    assert_eq!(server.opened(), 2);
}

#[tokio::test]
async fn a_request_that_was_written_is_never_repeated() {
    let server = Server::start(async |mut stream, _| {
        read_head(&mut stream).await?;
        stream.write_all(OK).await.ok()?;
        read_head(&mut stream).await.map(drop)
    })
    .await;
    let client = server.client("http").await;
    client.call().await.unwrap();
    let error = client.call().await.unwrap_err();
    assert_eq!(
        (error.delivery(), server.opened()),
        (Delivery::MaybeSent, 1)
    );
}

#[tokio::test]
async fn idle_connections_are_bounded() {
    let mut server = answering("keep-alive: timeout=60").await;
    let (client, mut responses) = (server.client("http").await, Vec::new());
    for _ in 0..MAX_IDLE_HTTP1 + 3 {
        responses.push(client.send(Action::Delete).await.unwrap());
    }
    drop(responses);
    server.until_closed(3).await;
    client.call().await.unwrap();
    assert_eq!(server.opened(), MAX_IDLE_HTTP1 + 3);
}

#[tokio::test]
async fn a_large_message_arrives_whole_under_its_length() {
    let text = "x".repeat(300_000);
    let params = Object::new()
        .with("a", text.as_str())
        .with("b", text.as_str());
    let message = Message::Notification(Request::new("large", params));
    let length = message.to_bytes().len();
    let server = Server::start(move |mut stream, _| async move {
        let head = read_head(&mut stream).await?;
        assert!(head.contains(&format!("content-length: {length}\r\n")));
        let mut body = vec![0; length];
        stream.read_exact(&mut body).await.ok()?;
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
        stream
            .write_all(&[head.as_bytes(), &body].concat())
            .await
            .ok()
    })
    .await;
    let client = server.client("http").await;
    let response = client.send(Action::Post(&message)).await.unwrap();
    let echo = soon(response.read_body(LIMITS)).await.unwrap();
    assert!(echo.bytes() == Some(&message.to_bytes()));
}
