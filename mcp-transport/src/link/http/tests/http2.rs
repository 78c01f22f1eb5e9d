use bytes::Bytes;
use h2::Reason;
use http::Method;

use super::*;
use crate::Delivery;

/// A server that allows two streams on a connection, and leaves each GET open. On its first
/// connection it resets every stream with `reset`, if that is given.
async fn two_streams(reset: Option<Reason>) -> Server {
    let acceptor = acceptor();
    Server::start(move |stream, number| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut builder = h2::server::Builder::new();
            builder.max_concurrent_streams(2);
            let handshake = builder.handshake::<_, Bytes>(accepting.await.ok()?);
            let (mut connection, mut open) = (handshake.await.ok()?, Vec::new());
            loop {
                let (request, mut respond) = connection.accept().await?.ok()?;
                if let Some(reason) = reset.filter(|_| number == 1) {
                    respond.send_reset(reason);
                    continue;
                }
                let ends = request.method() != Method::GET;
                open.push(respond.send_response(http::Response::new(()), ends).ok()?);
            }
        }
    })
    .await
}

#[tokio::test]
async fn a_full_connection_never_makes_a_call_wait() {
    let server = two_streams(None).await;
    let (client, mut streams) = (server.client("https").await, Vec::new());
    for connections in [1, 1, 2, 2] {
        streams.push(client.send(Action::GetEvents).await.unwrap());
        assert_eq!(server.opened(), connections);
    }
    for _ in 0..5 {
        client.call().await.unwrap();
    }
    assert_eq!(server.opened(), 3);
}

#[tokio::test]
async fn streams_that_start_before_the_servers_limit_is_known_do_not_wait() {
    let server = two_streams(None).await;
    let client = server.client("https").await;
    let streams = (0..20).map(|_| client.send(Action::GetEvents));
    futures_util::future::try_join_all(streams).await.unwrap();
}

#[tokio::test]
async fn only_a_connection_with_no_stream_is_closed_as_idle() {
    let mut server = two_streams(None).await;
    let client = server.client("https").await;
    let _first = client.send(Action::GetEvents).await.unwrap();
    let second = client.send(Action::GetEvents).await.unwrap();
    client.call().await.unwrap();
    drop(second);
    pass(Duration::from_secs(60)).await;
    server.until_closed(1).await;
    client.call().await.unwrap();
    assert_eq!(server.opened(), 2);
}

#[tokio::test]
async fn a_reset_stream_is_repeated_only_if_the_server_refused_it() {
    let server = two_streams(Some(Reason::REFUSED_STREAM)).await;
    server.client("https").await.call().await.unwrap();
    assert_eq!(server.opened(), 2);

    let server = two_streams(Some(Reason::INTERNAL_ERROR)).await;
    let error = server.client("https").await.call().await.unwrap_err();
    assert_eq!(
        (error.delivery(), server.opened()),
        (Delivery::MaybeSent, 1)
    );
}
