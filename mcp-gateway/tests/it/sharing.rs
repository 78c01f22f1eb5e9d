//! Clients that share a connection see only their own messages, and sharing is a choice.

use std::sync::Arc;

use crate::support::*;

#[tokio::test]
async fn twenty_clients_with_the_same_id_and_token_each_get_their_own() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let setup = setup().server_with(&mock, json!({"isolation": "shared"}));
        let gateway = setup.serve().await;
        let mut held = Vec::new();
        for (number, era) in (0..20).zip(Era::ALL.into_iter().cycle()) {
            let profile = Profile::from(era).header("x-mcp-user", &format!("user{number}"));
            let client = gateway.connect(profile).await;
            held.push(begin_held(&client, &mock, hold().id(1).progress(1)).await);
        }
        for (number, (_, call)) in held.iter().enumerate().rev() {
            call.progress(1, &number.to_string());
            call.reply_text(&number.to_string());
        }
        for (number, (exchange, _)) in held.into_iter().enumerate() {
            let reply = exchange.reply().await;
            assert_eq!(reply.text(), number.to_string());
            assert_eq!(reply.notified(PROGRESS, "message"), [number.to_string()]);
            assert_eq!(reply.notified(PROGRESS, "progressToken"), [1]);
        }
        assert!(mock.peers().len() <= 1, "one child or session serves all");
    })
    .await;
}

/// The child or session, and so the state, that a call reaches.
async fn peer_of(client: &Client, mock: &Mock, request: Request) -> Arc<Peer> {
    let (exchange, call) = begin_held(client, mock, request).await;
    call.reply_text("done");
    exchange.reply().await.result();
    call.peer
}

#[tokio::test]
async fn state_lasts_between_calls_and_is_shared_as_far_as_isolation_says() {
    // Whether each of these shares with a session of Ada's in thread one.
    let others = [("ada", "one"), ("ada", "two"), ("bob", "one")];
    let isolations = [
        (json!("shared"), [true, true, true]),
        (json!("user"), [true, true, false]),
        (json!("thread"), [true, false, false]),
        (Value::Null, [true, false, false]),
        (json!("session"), [false, false, false]),
    ];
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::LEGACY_HTTP];
    let cases = upstreams.map(|upstream| isolations.clone().map(|it| (upstream, it)));
    each(cases.concat(), async |(upstream, (isolation, shares))| {
        let mock = Mock::start("mock", upstream);
        let setup = setup().server_with(&mock, json!({"isolation": isolation}));
        let gateway = setup.serve().await;
        let session = async |(user, thread)| {
            let profile = Profile::from(Era::Legacy).header("x-mcp-user", user);
            gateway
                .connect(profile.header("x-mcp-thread", thread))
                .await
        };
        let ada = session(("ada", "one")).await;
        let own = peer_of(&ada, &mock, hold()).await;
        for (other, shares) in others.into_iter().zip(shares) {
            let theirs = peer_of(&session(other).await, &mock, hold()).await;
            assert_eq!(Arc::ptr_eq(&own, &theirs), shares, "with {other:?}");
            assert!(Arc::ptr_eq(&own, &peer_of(&ada, &mock, hold()).await));
        }
    })
    .await;
}

#[tokio::test]
async fn headers_and_meta_name_the_same_caller() {
    let mock = Mock::start("mock", Upstream::MODERN_STDIO);
    let client = setup().server(&mock).serve().await.client(Era::Modern);
    let headers = (hold().header("x-mcp-user", "ada")).header("x-mcp-thread", "one");
    let context = json!({"user": "ada", "thread": "one"});
    let by_headers = peer_of(&client, &mock, headers).await;
    let by_meta = peer_of(&client, &mock, hold().meta("mcp-gateway/context", context)).await;
    assert_eq!(by_headers.pid, by_meta.pid);
    assert_ne!(peer_of(&client, &mock, hold()).await.pid, by_meta.pid);
}
