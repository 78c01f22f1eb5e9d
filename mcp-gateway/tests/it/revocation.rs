//! What a reload of `gateway.auth` or `gateway.groups` does to those who are already in.

use crate::callers::*;
use crate::support::*;

#[tokio::test]
async fn revoking_a_key_ends_its_streams_and_calls_and_no_others() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
        let setup = setup().server(&mock).settings(keys_for(&["ada", "bob"]));
        let gateway = setup.serve().await;
        let ada = gateway.connect(holder(era, "ada")).await;
        let bob = gateway.connect(holder(era, "bob")).await;
        let (silent, silent_call) = begin_held(&ada, &mock, hold()).await;
        let (mut talking, talking_call) = begin_held(&ada, &mock, hold().progress(1)).await;
        talking_call.progress(1, "working");
        talking.until(PROGRESS).await;
        let (_, left_call) = begin_held(&ada, &mock, hold()).await;
        let (kept, kept_call) = begin_held(&bob, &mock, hold()).await;
        let (ended_stream, mut kept_stream) = (ada.listen(&[]).await, bob.listen(&[]).await);

        reload(&gateway, &setup.settings(keys_for(&["bob"]))).await;
        for exchange in [ended_stream, silent, talking] {
            assert_ends(exchange).await;
        }
        assert_eq!(ada.send(echo()).await.status, Some(401));
        for call in [silent_call, talking_call, left_call] {
            call.cancelled().await;
        }

        kept_call.reply_text("done");
        assert_eq!(kept.reply().await.text(), "done");
        mock.script().add_tool("new");
        mock.announce_change("tools", 1).await;
        kept_stream.until("notifications/tools/list_changed").await;
    })
    .await;
}

#[tokio::test]
async fn turning_auth_on_ends_the_streams_of_the_local_user() {
    let setup = setup();
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Legacy).await;
    let stream = client.open_stream().await;
    reload(&gateway, &setup.settings(keys_for(&["ada"]))).await;
    assert_ends(stream).await;
    assert_eq!(client.request("ping", json!({})).await.status, Some(401));
}

#[tokio::test]
async fn a_narrower_grant_ends_streams_and_subscriptions_and_lets_calls_finish() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::MODERN_STREAM);
        mock.script().add_resource("demo://a", "a");
        let granting = |pattern| json!({"groups": {"dev": {"include": [pattern]}}});
        let keys = json!({"auth": {"keys": [key("ada", json!({"groups": ["dev"]}))]}});
        let setup = setup()
            .server(&mock)
            .settings(keys)
            .settings(granting("mock/*"));
        let gateway = setup.serve().await;
        let ada = gateway.connect(holder(era, "ada")).await;
        let (exchange, call) = begin_held(&ada, &mock, hold()).await;
        let mut stream = ada.listen(&[&json!("demo://a")]).await;
        mock.announce_update("demo://a").await;
        stream.until("notifications/resources/updated").await;

        reload(&gateway, &setup.settings(granting("mock/echo"))).await;
        assert_ends(stream).await;
        assert_eq!(ada.names("tools").await, ["mock_echo"]);
        let released = || async { (mock.subscribers("demo://a") == 0).then_some(()) };
        eventually("the subscription to end", released).await;
        call.reply_text("done");
        assert_eq!(exchange.reply().await.text(), "done");
    })
    .await;
}

#[tokio::test]
async fn a_mistake_in_auth_keeps_the_last_good_keys() {
    let setup = setup().settings(keys_for(&["ada"]));
    let gateway = setup.serve().await;
    let unset = json!({"auth": {"keys": [{"key": "$UNSET", "user": "ada"}]}});
    setup.settings(unset).write_config();
    gateway
        .wait_for_log(&["keeping the last good config"])
        .await;
    for (profile, status) in [(holder(Era::Modern, "ada"), 200), (Era::Modern.into(), 401)] {
        let reply = gateway
            .client(profile)
            .request("tools/list", json!({}))
            .await;
        assert_eq!(reply.status, Some(status));
    }
}

#[tokio::test]
async fn a_call_that_begins_again_after_a_reload_has_the_new_grant() {
    let [staging, production] = ["mock"; 2].map(|name| Mock::start(name, Upstream::MODERN_HTTP));
    let hook = Mock::start("hook", Upstream::MODERN_HTTP);
    (hook.script()).intercept(|_| Some(HttpReply::new(204, "text/plain", "")));
    let access = |exclude: &[&str]| {
        let groups = json!({"team": {"include": ["mock"], "exclude": exclude}});
        json!({"auth": {"keys": [key("bob", json!({"groups": ["team"]}))]}, "groups": groups})
    };
    let setup = setup().server(&staging).settings(access(&[]));
    let setup = setup.top_level(json!({"mcpInterceptors": [hook.url()]}));
    let client = setup.serve().await.client(holder(Era::Modern, "bob"));
    hook.pause();
    let exchange = client.begin(echo());
    hook.wait_for("response", 1).await;

    setup
        .server(&production)
        .settings(access(&["mock/echo"]))
        .write_config();
    production.wait_for("tools/list", 1).await;
    hook.resume();
    exchange.finish().await.assert_error_names("Unknown tool");
    assert_eq!(production.count("tools/call"), 0);
}

#[tokio::test]
async fn revoking_a_key_cancels_a_call_that_waits_for_its_answer() {
    let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
    let setup = setup().server(&mock).settings(keys_for(&["ada", "bob"]));
    let gateway = setup.serve().await;
    let (exchange, call) =
        begin_held(&gateway.client(holder(Era::Modern, "ada")), &mock, hold()).await;
    let revoke = async {
        assert_eq!(
            exchange.reply().await.result()["resultType"],
            "input_required"
        );
        reload(&gateway, &setup.settings(keys_for(&["bob"]))).await;
        call.cancelled().await;
    };
    tokio::join!(
        call.ask(ELICITATION, question(ELICITATION)["params"].take()),
        revoke
    );
}
