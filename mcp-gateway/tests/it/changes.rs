//! Change notifications and resource subscriptions, on the GET stream and `subscriptions/listen`.

use std::time::{Duration, Instant};

use crate::support::*;

const UPDATED: &str = "notifications/resources/updated";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
const README: &str = "file:///readme";

in_every_era_pair!(
    list_changes_reach_the_client,
    resource_updates_reach_their_subscriber,
);

async fn list_changes_reach_the_client(route: Route) {
    let (mock, client) = connect(route).await;
    client.names("tools").await;
    let mut stream = client.listen(&[]).await;
    for list in ["tools", "prompts", "resources"] {
        match list {
            "tools" => mock.script().add_tool("new"),
            "prompts" => mock.script().add_prompt("new"),
            _ => mock.script().add_resource("demo://new", "mock_new"),
        };
        mock.announce_change(list, 1).await;
        let method = format!("notifications/{list}/list_changed");
        stream.until(&method).await;
        let names = client.names(list).await;
        assert!(names.contains(&"mock_new".into()), "{list}: {names:?}");
    }
}

async fn resource_updates_reach_their_subscriber(route: Route) {
    let [a, b] = ["a", "b"].map(|name| Mock::start(name, route.upstream));
    a.script().add_resource(README, "of a");
    b.script().add_resource(README, "of b");
    let client = setup().server(&a).server(&b).connect(route).await;
    let uri = &client.list("resources").await[1]["uri"];
    let mut stream = client.listen(&[uri]).await;

    b.announce_update(README).await;
    assert_eq!(&stream.until(UPDATED).await["params"]["uri"], uri);
    assert_eq!(a.subscribers(README), 0);

    unsubscribe(&client, stream, uri).await;
    let released = || async { (b.subscribers(README) == 0).then_some(()) };
    eventually("the upstream subscription to end", released).await;
}

async fn unsubscribe(client: &Client, stream: Exchange, uri: &Value) {
    if client.era() == Era::Modern {
        return stream.cancel().await;
    }
    let params = json!({"uri": uri});
    client
        .request("resources/unsubscribe", params)
        .await
        .result();
}

#[tokio::test]
async fn subscribers_hear_only_their_own_resources_and_outlast_each_other() {
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        let (common, own) = (json!("demo://common"), json!("demo://own"));
        mock.script()
            .add_resource("demo://common", "common")
            .add_resource("demo://own", "own");
        let gateway = setup().server(&mock).serve().await;
        let leaving = gateway.connect(route.client).await;
        let staying = gateway.connect(route.client).await;
        staying.list("resources").await;
        let mut kept = staying.listen(&[&common]).await;
        let mut ended = leaving.listen(&[&common, &own]).await;

        mock.announce_update("demo://own").await;
        assert_eq!(ended.until(UPDATED).await["params"]["uri"], own);
        if route.client == Era::Legacy {
            leaving.http(Method::DELETE).send().await.unwrap();
        }
        drop(ended);
        let released = || async { (mock.subscribers("demo://own") == 0).then_some(()) };
        eventually("the upstream subscription to end", released).await;

        mock.announce_update("demo://common").await;
        assert_eq!(kept.until(UPDATED).await["params"]["uri"], common);
    })
    .await;
}

#[tokio::test]
async fn a_modern_subscription_gets_only_what_it_asked_for() {
    each(Front::ALL, async |front| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let client = setup().server(&mock).start(front).await.client(Era::Modern);
        client.names("tools").await;
        let mut tools = client.listen_to(json!({"toolsListChanged": true})).await;
        let mut prompts = client.listen_to(json!({"promptsListChanged": true})).await;

        mock.script().add_tool("new");
        mock.announce_change("tools", 1).await;
        assert_eq!(tools.next().await.method(), TOOLS_CHANGED);
        mock.script().add_prompt("new");
        mock.announce_change("prompts", 1).await;
        let first = prompts.next().await;
        assert_eq!(first.method(), "notifications/prompts/list_changed");
        assert!(client.strays().is_empty(), "{:?}", client.strays());
    })
    .await;
}

/// Returns once the gateway has heard all that `mock` has announced, by announcing one thing more.
async fn wait_until_heard(mock: &Mock) {
    let reads = mock.count("prompts/list");
    mock.announce_change("prompts", 1).await;
    mock.wait_for("prompts/list", reads + 1).await;
}

#[tokio::test]
async fn a_burst_is_coalesced_and_the_difference_is_logged() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().set_tools(&["retired", "steady"]);
        let client = any_client(setup().server(&mock)).await;
        client.names("tools").await;
        client.names("prompts").await;
        let mut stream = client.listen(&[]).await;

        // A read waits 0.1 s for the rest of a burst. A busy machine can only make that longer.
        mock.script().on("tools/list", Call::hold);
        let announced = Instant::now();
        mock.announce_change("tools", 1).await;
        let held = mock.next_call().await;
        let waited = announced.elapsed();
        assert!(
            waited >= Duration::from_millis(100),
            "read after {waited:?}"
        );

        // No read can begin while that one is held, so a stall cannot split this burst.
        mock.announce_change("tools", 50).await;
        wait_until_heard(&mock).await;
        mock.script()
            .on("tools/list", async |call| call.answer_as_usual());
        held.answer_as_usual();
        mock.script().set_tools(&["newcomer", "steady"]);
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(
            client.names("tools").await,
            ["mock_newcomer", "mock_steady"]
        );
        let gone = client.call("mock_retired", json!({})).await;
        assert_eq!(gone.error()["code"], -32602);
        let line = client
            .gateway()
            .wait_for_log(&["newcomer", "retired"])
            .await;
        assert_lacks(line, "steady");

        wait_until_heard(&mock).await;
        assert_eq!(
            mock.count("tools/list"),
            3,
            "the first, the held one and the burst's"
        );

        // Whatever refreshes the burst caused are over once a later change has been seen.
        mock.script().add_tool("last");
        mock.announce_change("tools", 1).await;
        client.wait_for_tool("mock_last").await;
        assert_eq!(mock.count("tools/list"), 4);
    })
    .await;
}

#[tokio::test]
async fn a_change_during_a_refresh_is_not_lost() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    client.names("tools").await;
    mock.script().on("tools/list", Call::hold);
    mock.announce_change("tools", 1).await;
    let outdated = mock.next_call().await;

    mock.script().add_tool("new");
    mock.announce_change("tools", 1).await;
    outdated.reply(json!({"tools": []}));
    mock.next_call().await.answer_as_usual();
    client.wait_for_tool("mock_new").await;
}

#[tokio::test]
async fn a_restarted_server_is_listed_afresh_and_subscribed_to_again() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().add_resource(README, "readme");
        let client = any_client(setup().server(&mock)).await;
        client.list("resources").await;
        let mut stream = client.listen(&[&json!(README)]).await;
        mock.announce_update(README).await;
        stream.until(UPDATED).await;

        mock.script().add_tool("new");
        mock.restart().await;
        client.wait_for_tool("mock_new").await;
        mock.announce_update(README).await;
        stream.until(UPDATED).await;
    })
    .await;
}

#[tokio::test]
async fn a_subscriber_who_waited_behind_a_refused_one_asks_the_server_itself() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().add_resource(README, "readme");
    mock.script().on("resources/subscribe", Call::hold);
    let gateway = setup().server(&mock).serve().await;
    let [ann, bob] = [
        gateway.connect(Era::Legacy).await,
        gateway.connect(Era::Legacy).await,
    ];
    ann.names("resources").await;
    let subscribe = || Request::new("resources/subscribe", json!({"uri": README}));
    let (first, second) = (ann.begin(subscribe()), bob.begin(subscribe()));
    let refuse_both = async {
        for _ in 0..2 {
            let call = mock.next_call().await;
            // Gives the other request time to queue.
            bob.call("mock_echo", json!({})).await.result();
            call.fail(json!({"code": -32603, "message": "not now"}));
        }
    };
    let (first, second, ()) = tokio::join!(first.reply(), second.reply(), refuse_both);
    first.assert_error_names("not now");
    second.assert_error_names("not now");
}
