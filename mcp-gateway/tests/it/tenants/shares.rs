//! At a cap, the user who holds most gives way first.

use super::*;
use crate::upkeep::finish;

/// Whether the connection that serves `client` now is still open after `meanwhile`.
async fn outlasts(client: &Client, mock: &Mock, meanwhile: impl Future<Output = ()>) -> bool {
    let (exchange, before) = begin_held(client, mock, hold()).await;
    finish(exchange, &before).await;
    meanwhile.await;
    let (_exchange, after) = begin_held(client, mock, hold()).await;
    std::sync::Arc::ptr_eq(&before.peer, &after.peer)
}

fn with_room_for(connections: usize, mock: &Mock) -> Setup {
    shared().server(mock).limits(json!({
        "max_processes_per_server": connections,
        "max_remote_sessions_per_server": connections,
        "queue_wait_seconds": 0,
    }))
}

#[tokio::test]
async fn many_threads_evict_only_their_own_users_connections() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::LEGACY_HTTP],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let gateway = &with_room_for(4, &mock).serve().await;
            let flood = async {
                for thread in 0..8 {
                    in_thread(gateway, "ada", thread)
                        .send(echo())
                        .await
                        .result();
                }
            };
            assert!(outlasts(&in_thread(gateway, "bob", "one"), &mock, flood).await);
        },
    )
    .await;
}

#[tokio::test]
async fn busy_threads_leave_a_connection_for_another_user() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::LEGACY_HTTP],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let gateway = with_room_for(4, &mock).serve().await;
            let mut held = Vec::new();
            for thread in 0..2 {
                held.push(begin_held(&in_thread(&gateway, "ada", thread), &mock, hold()).await);
            }
            in_thread(&gateway, "ada", 2)
                .send(echo())
                .await
                .assert_error_names("share");
            in_thread(&gateway, "bob", "one")
                .send(echo())
                .await
                .result();
        },
    )
    .await;
}

#[tokio::test]
async fn background_jobs_leave_room_for_a_plain_call() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let keys = json!({"max_concurrency": 4, "background_tools": ["hold"]});
    let [ada, bob] = ada_and_bob(&shared().server_with(&mock, keys).serve().await);
    for _ in 0..8 {
        ada.send(hold()).await.structured();
    }
    mock.wait_for("tools/call", 3).await;
    for _ in 0..10 {
        assert_eq!(bob.send(echo()).await.text(), "echo");
    }
    // The rest run as places come free.
    for _ in 0..8 {
        mock.next_call().await.reply_text("done");
    }
}

#[tokio::test]
async fn many_sessions_do_not_push_out_anothers_session_or_its_deletion() {
    let mock = Mock::start("mock", Upstream::MODERN_STREAM);
    let gateway = shared()
        .server(&mock)
        .limits(json!({"max_sessions": 8}))
        .serve()
        .await;
    let connect = async |user| gateway.connect(holder(Era::Legacy, user)).await;
    let delete = async |client: &Client| client.http(Method::DELETE).send().await.unwrap();
    let (kept, deleted) = (connect("bob").await, connect("bob").await);
    let request = kept.with_logging("error", hold()).await;
    delete(&deleted).await;
    for _ in 0..20 {
        connect("ada").await;
        delete(&connect("ada").await).await;
    }
    let (_exchange, call) = begin_held(&kept, &mock, request).await;
    assert_eq!(call.request.meta()[meta::LOG_LEVEL], "error");
    assert_eq!(deleted.send(echo()).await.status, Some(404));
}

#[tokio::test]
async fn many_credentials_do_not_push_out_anothers_catalog() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = shared().server_with(&mock, json!({"forward_headers": ["X-Account"]}));
    let gateway = setup
        .limits(json!({"max_personal_catalogs": 4}))
        .serve()
        .await;
    let list = async |user, account: &str| {
        gateway
            .client(holder(Era::Modern, user).header("x-account", account))
            .list("tools")
            .await
    };
    list("bob", "bobs").await;
    for account in 0..10 {
        list("ada", &account.to_string()).await;
    }
    list("bob", "bobs").await;
    let lists = mock.received("tools/list");
    assert_eq!(
        lists
            .iter()
            .filter(|it| it.header("x-account") == Some("bobs"))
            .count(),
        1
    );
}

#[tokio::test]
async fn a_few_users_more_than_there_is_room_for_are_not_all_listed_again_at_each_call() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = setup().server_with(&mock, json!({"forward_headers": ["X-Account"]}));
    let gateway = setup
        .limits(json!({"max_personal_catalogs": 100}))
        .serve()
        .await;
    let user = |name: String| {
        gateway.client(
            Profile::from(Era::Modern)
                .header("x-mcp-user", &name)
                .header("x-account", &name),
        )
    };
    let users = Vec::from_iter((0..105).map(|number| user(format!("u{number}"))));
    for user in users.iter().cycle().take(3 * users.len()) {
        user.send(echo()).await.result();
    }
    assert!(
        mock.count("tools/list") < 2 * users.len(),
        "{}",
        mock.count("tools/list")
    );
}

#[tokio::test]
async fn a_server_outside_a_users_grant_does_not_end_their_promotions() {
    let [mock, other] = ["mock", "other"].map(|name| Mock::start(name, Upstream::MODERN_HTTP));
    let keys = [
        key("ada", json!({})),
        key("bob", json!({"groups": ["few"]})),
    ];
    let settings = json!({"auth": {"keys": keys}, "groups": {"few": {"include": ["mock/*"]}}, "tool_search": {"enabled": true}});
    let setup = setup().server(&mock).settings(settings);
    let gateway = setup.serve().await;
    let [ada, bob] = ada_and_bob(&gateway);
    for client in [&ada, &bob] {
        client
            .call("tool_search", json!({"query": "select:mock_echo"}))
            .await
            .result();
    }
    reload(&gateway, &setup.server(&other)).await;
    gateway
        .wait_for_status("other", |it| it["tools"] == 3)
        .await;
    assert_eq!(bob.send(echo()).await.text(), "echo");
    assert_contains(ada.send(echo()).await.text(), "not loaded");
}
