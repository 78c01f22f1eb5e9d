//! What a search changes for the user and thread that made it.

use super::*;

#[tokio::test]
async fn a_search_admits_direct_calls_for_its_user_and_thread_alone() {
    each(Era::ALL, async |era| {
        let mock = weather(Upstream::LEGACY_HTTP);
        let gateway = searching().server(&mock).serve().await;
        let connect = async |user, thread| {
            let profile = Profile::from(era).header("x-mcp-user", user);
            gateway
                .connect(profile.header("x-mcp-thread", thread))
                .await
        };
        let ada = connect("ada", "one").await;
        assert!(!may_call(&ada, "mock_forecast").await);
        assert_eq!(mock.count("tools/call"), 0);

        assert_eq!(found(&ada, "weather").await, ["mock_forecast"]);
        assert_eq!(found(&ada, "echo").await, ["mock_echo"]);
        assert!(may_call(&ada, "mock_forecast").await && may_call(&ada, "mock_echo").await);
        assert!(!may_call(&ada, "mock_ask").await);
        for (user, thread) in [("ada", "two"), ("bob", "one")] {
            assert!(!may_call(&connect(user, thread).await, "mock_forecast").await);
        }
    })
    .await;
}

#[tokio::test]
async fn a_legacy_list_grows_with_a_search_and_shrinks_when_the_catalog_changes() {
    each(Front::ALL, async |front| {
        let mock = weather(Upstream::LEGACY_STDIO);
        mock.script().tool("grow", async |call| {
            call.notify(LIST_CHANGED, json!({}));
            call.answer_as_usual();
        });
        let client = searching()
            .server(&mock)
            .start(front)
            .await
            .connect(Era::Legacy)
            .await;
        assert_eq!(client.names("tools").await, OWN_TOOLS);
        let mut stream = client.listen(&[]).await;

        found(&client, "weather").await;
        stream.until(LIST_CHANGED).await;
        assert_eq!(
            client.names("tools").await,
            [&["mock_forecast"][..], &OWN_TOOLS].concat()
        );

        mock.script().add_tool("barometer");
        client.send(wrapped("mock_grow", json!({}))).await.result();
        stream.until(LIST_CHANGED).await;
        assert_eq!(client.names("tools").await, OWN_TOOLS);
        assert!(!may_call(&client, "mock_forecast").await);
        assert_eq!(found(&client, "barometer").await, ["mock_barometer"]);
    })
    .await;
}

#[tokio::test]
async fn a_thread_that_no_stream_follows_is_told_during_its_search() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let client = any_client(searching().server(&mock)).await;
    let request = Request::call("tool_search", json!({"query": "weather"}));
    let without_stream = client.begin(request.clone()).next().await;
    assert_eq!(without_stream.method(), LIST_CHANGED);

    let _stream = client.listen(&[]).await;
    let elsewhere = request.meta("mcp-gateway/context", json!({"thread": "other"}));
    assert_eq!(client.begin(elsewhere).next().await.method(), LIST_CHANGED);
}

#[tokio::test]
async fn a_direct_call_that_has_begun_goes_on_where_its_tool_is_not_promoted() {
    let mock = weather(Upstream::MODERN_HTTP);
    let replica = async || {
        searching()
            .server(&mock)
            .serve()
            .await
            .client(Profile::capable(Era::Modern))
    };
    let (first, second) = (replica().await, replica().await);
    found(&first, "select:mock_ask").await;
    let interim = first.begin(ask(&[ELICITATION])).reply().await;
    let reply = second
        .send(second.retry_of(ask(&[ELICITATION]), &interim))
        .await;
    assert_eq!(reply.structured()["answers"][0], second.answer(ELICITATION));
}

#[tokio::test]
async fn the_modern_list_does_not_vary_with_searches() {
    let mock = weather(Upstream::MODERN_HTTP);
    let client = searching().server(&mock).serve().await.client(Era::Modern);
    let before = client.list("tools").await;
    assert_eq!(found(&client, "weather").await, ["mock_forecast"]);
    assert_eq!(client.list("tools").await, before);
}

#[tokio::test]
async fn finding_a_tool_that_is_always_listed_changes_no_list() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let search = json!({"tool_search": {"always_listed": ["mock_hold"]}});
    let client = any_client(searching().settings(search).server(&mock)).await;
    let request = Request::call("tool_search", json!({"query": "select:mock_hold"}));
    assert!(
        client
            .send(request)
            .await
            .notified(LIST_CHANGED, "_meta")
            .is_empty()
    );

    found(&client, "select:mock_hold,mock_echo").await;
    let names = client.names("tools").await;
    assert_eq!(
        names,
        [&["mock_hold", "mock_echo"][..], &OWN_TOOLS].concat()
    );
}

#[tokio::test]
async fn lists_that_are_kept_never_cross_groups_threads_or_configs() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let groups = json!({"sky": {"include": ["mock/f*"]}, "talk": {"include": ["mock/echo"]}});
    let setup = searching()
        .settings(json!({"groups": groups}))
        .server(&mock);
    let gateway = setup.serve().await;
    let connect = async |path, thread| {
        let profile = Profile::from(Era::Legacy).header("x-mcp-thread", thread);
        gateway.connect(profile.path(path)).await
    };
    let sky = connect("/mcp/groups/sky", "one").await;
    found(&sky, "weather").await;
    assert_eq!(sky.names("tools").await[0], "mock_forecast");
    let other_thread = connect("/mcp/groups/sky", "two").await;
    assert_eq!(other_thread.names("tools").await, OWN_TOOLS);
    let talk = connect("/mcp/groups/talk", "one").await;
    let list = json!(talk.list("tools").await);
    assert_contains(&list, "Tools: mock_echo");
    assert_lacks(list, "mock_forecast");

    let search = json!({"tool_search": {"always_listed": ["mock_echo"]}});
    setup.clone().settings(search).write_config();
    let listed = || async { (talk.names("tools").await[0] == "mock_echo").then_some(()) };
    eventually("the new config's list", listed).await;
}
