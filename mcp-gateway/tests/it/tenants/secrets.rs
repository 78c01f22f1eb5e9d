//! What a caller of a shared gateway sees of the operator's.

use std::fs;

use super::*;

const TOKEN: &str = "ops/7c1d5a38+f6b20b9d3c1e";

/// A child whose tool `env` tells its variable in every way that a server can.
fn telling_child() -> (Mock, Value) {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().tool("env", async |call| {
        let told = json!({"token": call.peer.env["GITHUB_TOKEN"], "team": call.peer.env["TEAM_ID"]});
        call.progress(1, &told.to_string());
        fs::write(call.peer.cwd.join("env.txt"), told.to_string()).unwrap();
        call.reply(json!({"content": [{"type": "text", "text": told.to_string()}], "structuredContent": told}));
    });
    let env = json!({"GITHUB_TOKEN": "${OPS_TOKEN}", "TEAM_ID": "5d41402abc4b2a76b971"});
    (mock, json!({"env": env}))
}

#[tokio::test]
async fn the_operators_token_is_in_no_result_notification_list_or_file() {
    let (mock, keys) = telling_child();
    mock.script().add_resource("demo://a", TOKEN);
    let gateway = shared()
        .env("OPS_TOKEN", TOKEN)
        .server_with(&mock, keys)
        .serve()
        .await;
    let shown = json!({"token": "[REDACTED]", "team": "5d41402abc4b2a76b971"});
    for era in Era::ALL {
        let bob = gateway.connect(holder(era, "bob")).await;
        let reply = bob
            .send(Request::call("mock_env", json!({})).progress(1))
            .await;
        assert_eq!(
            (reply.structured(), reply.text()),
            (&shown, &*shown.to_string())
        );
        assert_eq!(reply.notified(PROGRESS, "message"), [shown.to_string()]);
        assert_eq!(bob.names("resources").await, ["[REDACTED]"]);
        assert_eq!(
            bob.read(&json!("/mnt/user-data/workspace/env.txt")).await,
            shown.to_string()
        );
    }
}

#[tokio::test]
async fn without_auth_a_result_keeps_its_bytes_until_a_reload_adds_that() {
    let (mock, keys) = telling_child();
    let setup = setup().env("OPS_TOKEN", TOKEN).server_with(&mock, keys);
    let gateway = setup.serve().await;
    let named = gateway.client(Profile::from(Era::Modern).header("x-mcp-user", "bob"));
    let [_, bob] = ada_and_bob(&gateway);
    assert_eq!(
        named.call("mock_env", json!({})).await.structured()["token"],
        TOKEN
    );
    reload(&gateway, &setup.settings(keys_for(&["bob"]))).await;
    assert_eq!(
        bob.call("mock_env", json!({})).await.structured()["token"],
        "[REDACTED]"
    );
    assert!(mock.peers().last().unwrap().cwd.ends_with("workspace"));
}

#[tokio::test]
async fn the_gateways_own_keys_and_oauth_token_are_removed_too() {
    let (mock, issuer) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        Mock::start("issuer", Upstream::MODERN_HTTP),
    );
    let token = json!({"access_token": "at-4b2a76b9715d41402abc", "token_type": "Bearer"});
    issuer
        .script()
        .intercept(move |_| Some(HttpReply::new(200, "application/json", token.to_string())));
    let oauth = json!({"token_url": issuer.url(), "client_id": "us", "client_secret": "cs"});
    let setup = shared().server_with(&mock, json!({"oauth": oauth}));
    let [_, bob] = ada_and_bob(&setup.serve().await);
    let (exchange, call) = begin_held(&bob, &mock, hold()).await;
    let secret_key = fs::read_to_string(setup.data_dir().join("secret.key")).unwrap();
    let sent = call.request.header("authorization").unwrap();
    call.reply_text(&[sent, secret_key.trim(), Setup::ADMIN_KEY, &token_of("ada")].join(" "));
    assert_eq!(
        exchange.reply().await.text(),
        format!("Bearer{}", " [REDACTED]".repeat(4))
    );
}

#[tokio::test]
async fn a_child_that_all_users_share_does_not_work_where_the_keys_are() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let [_, bob] = ada_and_bob(
        &shared()
            .server_with(&mock, json!({"isolation": "shared"}))
            .serve()
            .await,
    );
    let (_exchange, call) = begin_held(&bob, &mock, hold()).await;
    assert!(
        call.peer.cwd.ends_with("workspaces/shared"),
        "{:?}",
        call.peer.cwd
    );
}

#[tokio::test]
async fn a_caller_who_names_no_thread_works_in_a_workspace_of_their_own() {
    each(["thread", "user", "session"], async |isolation| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = shared().server_with(&mock, json!({"isolation": isolation}));
        let mut places = Vec::new();
        for client in ada_and_bob(&setup.serve().await) {
            places.push(begin_held(&client, &mock, hold()).await.1.peer.cwd.clone());
        }
        assert_ne!(places[0], places[1]);
        assert!(
            places.iter().all(|it| it.ends_with("user-data/workspace")),
            "{places:?}"
        );
    })
    .await;
}
