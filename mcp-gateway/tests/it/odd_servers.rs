//! Servers that bend the rules in ways that could be misread.

use crate::support::*;

#[tokio::test]
async fn an_error_under_our_own_id_is_no_lost_session_whatever_its_status() {
    each(
        [Upstream::LEGACY_HTTP, Upstream::LEGACY_SSE],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            mock.script().intercept(|received| {
                let error = json!({"code": -32602, "message": "Ticket 42 not found"});
                let body =
                    json!({"jsonrpc": "2.0", "id": received["id"], "error": error}).to_string();
                (received.kind() == "tools/call")
                    .then(|| HttpReply::new(404, "application/json", body))
            });
            let reply = any_client(setup().server(&mock)).await.send(hold()).await;
            assert_eq!(reply.error()["message"], "Ticket 42 not found");
            assert_eq!((mock.count("tools/call"), mock.count("initialize")), (1, 1));
        },
    )
    .await;
}

#[tokio::test]
async fn a_parse_error_with_no_id_fails_the_only_call_that_it_can_mean() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    client.names("tools").await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    call.write("{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32700,\"message\":\"unreadable\"}}\n");
    exchange.reply().await.assert_error_names("unreadable");
}

#[tokio::test]
async fn a_legacy_servers_own_code_does_not_blame_a_modern_clients_headers() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = setup()
        .server(&mock)
        .serve()
        .await
        .connect(Era::Modern)
        .await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    call.fail(json!({"code": -32020, "message": "quota"}));
    let reply = exchange.reply().await;
    assert_eq!(
        (reply.status, &reply.error()["code"]),
        (Some(200), &json!(-32603))
    );
}

#[tokio::test]
async fn a_server_that_starts_to_answer_401_needs_login_until_it_stops() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let is_refused = |it: &Received| it["params"]["name"] == "hold";
    mock.script()
        .intercept(move |it| is_refused(it).then(|| HttpReply::error(401, "expired")));
    let client = any_client(setup().server(&mock)).await;
    client.send(hold()).await.assert_error_names("401");
    assert_eq!(
        client.gateway().status("mock").await["state"],
        "needs_login"
    );
    client.reach("mock_echo").await;
    assert_eq!(client.gateway().status("mock").await["state"], "ready");
}

#[tokio::test]
async fn a_server_whose_tools_cannot_be_listed_fails_the_check_and_explains_a_call() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().on("tools/list", |call: Call| async move {
        call.fail(json!({"code": -32603, "message": "no index"}))
    });
    let setup = setup().server(&mock);
    let checked = setup.run(&["check", "--connect"]).await;
    assert!(
        checked.code == Some(1) && checked.stdout.contains("no index"),
        "{}",
        checked.stdout
    );
    any_client(setup)
        .await
        .send(hold())
        .await
        .assert_error_names("no index");
}

#[tokio::test]
async fn no_task_is_started_that_could_not_be_fetched() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    let (_exchange, call) =
        begin_held(&client, &mock, hold().param("task", json!({"ttl": 1000}))).await;
    assert_eq!(call.request["params"].get("task"), None);
}

#[tokio::test]
async fn a_link_of_a_server_with_no_resources_is_not_read_from_another() {
    let (linker, holder) = (
        Mock::start("mock", Upstream::LEGACY_STDIO),
        Mock::start("holder", Upstream::LEGACY_STDIO),
    );
    linker.script().capabilities = json!({"tools": {}});
    holder.script().add_resource("file:///report", "report");
    let client = any_client(setup().server(&linker).server(&holder)).await;
    client.list("resources").await;
    let (exchange, call) = begin_held(&client, &linker, hold()).await;
    let link = |uri| json!({"type": "resource_link", "name": "link", "uri": uri});
    call.reply(json!({"content": [link("file:///report"), link("https://example.com/#/7")]}));
    let reply = exchange.reply().await;
    assert_eq!(
        reply.result()["content"][1],
        link("https://example.com/#/7")
    );
    client
        .request(
            "resources/read",
            json!({"uri": reply.result()["content"][0]["uri"]}),
        )
        .await;
    assert_eq!(holder.count("resources/read"), 0);
}

#[tokio::test]
async fn a_uri_that_was_shown_unmarked_still_reads_after_a_second_server_joins() {
    let [first, second] = ["first", "second"].map(|name| Mock::start(name, Upstream::LEGACY_STDIO));
    let setup = setup().server(&first);
    let client = setup.serve().await.connect(Era::Legacy).await;
    assert_eq!(client.read(&json!("report://1")).await, "first report://1");
    let setup = setup.server(&second);
    setup.write_config();
    client.wait_for_tool("second_echo").await;
    assert_eq!(client.read(&json!("report://1")).await, "first report://1");
}

#[tokio::test]
async fn a_hung_server_is_reported_and_replaced_although_calls_keep_coming() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let keys = json!({"tool_call_timeout": 0.5, "keepalive_interval": 5});
    let setup = setup()
        .server_with(&mock, keys)
        .limits(json!({"breaker_cooldown_seconds": 0.001}));
    let client = any_client(setup).await;
    client.names("tools").await;
    mock.pause();
    client.send(hold()).await.assert_error_names("timed out");
    assert!(
        client.gateway().status("mock").await["error"]
            .to_string()
            .contains("timed out")
    );
    let calling = async {
        loop {
            client.send(hold()).await;
        }
    };
    tokio::select! {
        () = calling => {}
        _ = client.gateway().wait_for_log(&["health checks"]) => {}
    }
}
