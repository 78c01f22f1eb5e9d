//! Sessions and lists are never shared between credentials.

use std::collections::HashMap;

use crate::callers::*;
use crate::support::*;

/// Lists a tool named after the `x-token` that it was sent, and refuses the token `wrong`.
fn per_token(upstream: Upstream) -> (Mock, Setup) {
    let mock = Mock::start("mock", upstream);
    mock.script().on("tools/list", async |call| {
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        let own = call.request.header("x-token").unwrap_or("none");
        call.reply(json!({"tools": [tool("echo"), tool(own)]}));
    });
    mock.script().intercept(|it| {
        (it.header("x-token") == Some("wrong")).then(|| HttpReply::error(401, "unknown token"))
    });
    let entry = json!({
        "isolation": "shared",
        "headers": {"X-Token": "own"},
        "user_auth": {"header": "X-Token", "users": {"ada": "one", "bob": "two", "eve": "wrong"}},
        "headers_from_context": {"headers": {"X-Token": "token"}, "on_missing": "passthrough"},
    });
    let users = keys_for(&["ada", "bob", "eve", "guest"]);
    let setup = setup().server_with(&mock, entry).settings(users);
    (mock, setup)
}

async fn assert_sees_only(client: &Client, token: &str) {
    let own = format!("mock_{token}");
    assert_eq!(client.names("tools").await, ["mock_echo", &own]);
    assert_eq!(client.call(&own, json!({"as": token})).await.text(), token);
    for other in ["own", "one", "two", "three"]
        .into_iter()
        .filter(|it| *it != token)
    {
        let reply = client.call(&format!("mock_{other}"), json!({})).await;
        reply.assert_error_names("Unknown tool");
    }
}

#[tokio::test]
async fn each_credential_has_its_own_list_and_session() {
    each(Upstream::remote(), async |upstream| {
        let (mock, setup) = per_token(upstream);
        let gateway = setup.serve().await;
        for era in Era::ALL {
            let sees = async |profile, token| {
                assert_sees_only(&gateway.connect(profile).await, token).await
            };
            tokio::join!(
                sees(holder(era, "ada"), "one"),
                sees(holder(era, "bob"), "two"),
                sees(
                    holder(era, "ada").header("x-mcp-secret-token", "three"),
                    "three"
                ),
            );
        }
        for call in mock.received("tools/call") {
            assert_eq!(
                call.header("x-token"),
                call["params"]["arguments"]["as"].as_str()
            );
        }
        let mut owners = HashMap::new();
        for received in mock.record() {
            let in_query = received
                .target()
                .split_once('?')
                .map(|(_, session)| session);
            if let Some(session) = received.header("mcp-session-id").or(in_query) {
                let token = received.header("x-token").unwrap().to_owned();
                assert_eq!(
                    *owners.entry(session.to_owned()).or_insert(token.clone()),
                    token
                );
            }
        }
        if upstream.era == Era::Legacy && upstream.is_streamable() {
            assert_eq!(owners.len(), 4, "{owners:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_caller_with_no_working_credential_sees_the_gateways_list_and_cannot_call_as_it() {
    let (mock, setup) = per_token(Upstream::LEGACY_HTTP);
    let gateway = setup.serve().await;
    for (user, reason) in [("guest", "user_auth.users"), ("eve", "401")] {
        let client = gateway.client(holder(Era::Modern, user));
        assert_eq!(client.names("tools").await, ["mock_echo", "mock_own"]);
        // More failures than would open a breaker.
        for _ in 0..6 {
            assert_contains(&client.call("mock_own", json!({})).await.raw, reason);
        }
    }
    assert_eq!(mock.count("tools/call"), 0);
    assert_sees_only(&gateway.client(holder(Era::Modern, "ada")), "one").await;
}

#[tokio::test]
async fn a_server_that_refuses_the_gateways_own_credential_still_serves_its_users() {
    let (mock, setup) = per_token(Upstream::LEGACY_HTTP);
    let entry = json!({
        "headers": {"X-Token": "wrong"},
        "user_auth": {"header": "X-Token", "users": {"ada": "one"}},
    });
    let gateway = setup.server_with(&mock, entry).serve().await;
    failure_of(&gateway, "mock").await;
    assert_sees_only(&gateway.client(holder(Era::Modern, "ada")), "one").await;
    let guest = gateway.client(holder(Era::Modern, "guest"));
    assert_eq!(guest.names("tools").await.len(), 0);
    assert_contains(&guest.send(echo()).await.raw, "user_auth.users");
}

#[tokio::test]
async fn lists_stay_apart_when_there_is_room_for_only_one() {
    let (_mock, setup) = per_token(Upstream::MODERN_HTTP);
    let gateway = setup
        .limits(json!({"max_personal_catalogs": 1}))
        .serve()
        .await;
    for (user, token) in [("ada", "one"), ("bob", "two"), ("ada", "one")] {
        assert_sees_only(&gateway.client(holder(Era::Modern, user)), token).await;
    }
}

#[tokio::test]
async fn a_reload_replaces_a_users_credential_and_announces_the_new_list() {
    each(Era::ALL, async |era| {
        let (mock, setup) = per_token(Upstream::LEGACY_HTTP);
        let gateway = setup.serve().await;
        let ada = gateway.connect(holder(era, "ada")).await;
        assert_sees_only(&ada, "one").await;
        let mut stream = ada.listen(&[]).await;
        let entry = json!({"user_auth": {"header": "X-Token", "users": {"ada": "three"}}});
        reload(&gateway, &setup.server_with(&mock, entry)).await;
        stream.until("notifications/tools/list_changed").await;
        ada.wait_for_tool("mock_three").await;
        assert_sees_only(&ada, "three").await;
    })
    .await;
}
