//! What is listed, and what a search returns.

use super::*;

async fn overview(client: &Client) -> String {
    let tools = client.list("tools").await;
    let search = tools.iter().find(|tool| tool["name"] == "tool_search");
    search.unwrap()["description"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_list_has_the_own_tools_and_those_always_listed() {
    each(Route::to(Upstream::LEGACY_HTTP), async |route| {
        let mock = weather(route.upstream);
        let search = json!({"enabled": true, "always_listed": ["mock_echo", "mock/h*"]});
        let setup = setup().settings(json!({"tool_search": search}));
        let client = setup.server(&mock).connect(route).await;
        let names = client.names("tools").await;
        assert_eq!(
            names,
            [&["mock_echo", "mock_hold"][..], &OWN_TOOLS].concat()
        );
        assert!(
            overview(&client)
                .await
                .ends_with("Tools: mock_ask, mock_forecast")
        );
        assert!(may_call(&client, "mock_echo").await);
    })
    .await;
}

#[tokio::test]
async fn the_names_shrink_to_counts_and_are_the_same_in_every_run() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    for number in 0..400 {
        mock.script()
            .add_tool(&format!("a_rather_long_name_{number}"));
    }
    let first = any_client(searching().server(&mock)).await;
    let before = overview(&first).await;
    assert!(
        before.ends_with("403 tools, by server: mock (403)"),
        "{before}"
    );
    assert_eq!(
        found(&first, "name 399").await[0],
        "mock_a_rather_long_name_399"
    );
    assert_eq!(overview(&first).await, before);

    mock.script().tools.reverse();
    assert_eq!(
        overview(&any_client(searching().server(&mock)).await).await,
        before
    );
}

#[tokio::test]
async fn a_result_has_the_schema_as_written_and_a_miss_has_a_hint() {
    let mock = weather(Upstream::MODERN_HTTP);
    let client = any_client(searching().server(&mock)).await;
    assert_eq!(
        search(&client, "what's the weather?").await.text(),
        format!(
            r#"[{{"name":"mock_forecast","description":"Tells the weather","parameters":{SCHEMA}}}]"#
        )
    );
    let miss = search(&client, "salesforce").await;
    assert_contains(miss.text(), "No tools found matching: salesforce\nTry ");
    let partly = search(&client, "select:mock_echo,mock_gone").await;
    assert_eq!(
        partly.result()["content"][1]["text"],
        "There is no tool named: mock_gone"
    );

    for (arguments, cause) in [
        (json!({}), "`query`"),
        (json!({"query": "a ".repeat(5000)}), "8192"),
    ] {
        let reply = client.call("tool_search", arguments).await;
        assert_eq!(reply.result()["isError"], true);
        assert_contains(reply.text(), cause);
    }
}

#[tokio::test]
async fn a_search_says_which_server_is_loading_and_later_finds_its_tools() {
    let slow = weather(Upstream::LEGACY_HTTP);
    slow.script().on("tools/list", Call::hold);
    let setup = searching().limits(json!({"first_list_wait_seconds": 0.1}));
    let client = any_client(setup.server(&slow)).await;
    let reply = search(&client, "weather").await;
    assert_contains(
        &reply.result()["content"][1],
        "still loading, so search again shortly: mock",
    );

    slow.next_call().await.answer_as_usual();
    let arrived = || async { found(&client, "weather").await.pop() };
    assert_eq!(eventually("the tool", arrived).await, "mock_forecast");
}

#[tokio::test]
async fn no_path_shows_or_runs_what_a_grant_or_a_filter_hides() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let groups = json!({"few": {"include": ["mock/*"], "exclude": ["mock/forecast"]}});
    let keys = json!([{"key": "the-key-of-a-user-in-a-group", "user": "ada", "groups": ["few"]}]);
    let routing = json!({"mode": "prefer", "keywords": ["sky"]});
    let setup = searching()
        .settings(json!({"groups": groups, "auth": {"keys": keys}}))
        .server_with(
            &mock,
            json!({"tools": {"exclude": ["hold"]}, "routing": routing}),
        );
    let profile =
        Profile::from(Era::Modern).header("authorization", "Bearer the-key-of-a-user-in-a-group");
    let client = setup.serve().await.client(profile);

    for query in [
        "mock",
        "+mock",
        "mock.*",
        "sky",
        "select:mock_ask,mock_echo,mock_hold,mock_forecast",
    ] {
        assert_eq!(
            found(&client, query).await,
            ["mock_ask", "mock_echo"],
            "for {query}"
        );
    }
    for name in ["mock_forecast", "mock_hold"] {
        assert_lacks(overview(&client).await, name);
        assert_lacks(client.introduction().await, name);
        assert_contains(
            client.send(wrapped(name, json!({}))).await.text(),
            "Unknown tool",
        );
        client
            .call(name, json!({}))
            .await
            .assert_error_names("Unknown tool");
    }
    assert_eq!(mock.count("tools/call"), 0);
}

#[tokio::test]
async fn an_upstreams_tool_cannot_take_the_name_of_ours_but_is_there_on_its_own_endpoint() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script().set_tools(&OWN_TOOLS);
    let search = json!({"tool_search": {"enabled": true, "always_listed": "*"}});
    let setup = setup()
        .settings(search)
        .server_with(&mock, json!({"tool_name_prefix": false}));
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Legacy).await;
    assert_eq!(client.names("tools").await, OWN_TOOLS);
    assert_eq!(found(&client, "tool_search").await, [""; 0]);
    assert_eq!(mock.count("tools/call"), 0);

    let alone = gateway
        .connect(Profile::from(Era::Legacy).path("/mcp/servers/mock"))
        .await;
    assert_eq!(alone.reach("tool_search").await, ["mock", "tool_search"]);
}

#[tokio::test]
async fn the_command_line_lists_every_tool_and_ranks_a_query() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let setup = searching().server(&mock);
    let all = setup.run(&["tools", "--json"]).await.json();
    assert_eq!(all.as_array().unwrap().len(), 4);
    let ranked = setup
        .run(&["tools", "--json", "mock", "telling"])
        .await
        .json();
    assert_eq!(ranked[0]["name"], "mock_forecast");
}
