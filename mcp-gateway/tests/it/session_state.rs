//! What a legacy server keeps for one session must follow the client that it belongs to.

use crate::support::*;

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

fn in_thread(era: Era, thread: &str) -> Profile {
    Profile::capable(era)
        .named(thread)
        .header("x-mcp-thread", thread)
}

#[tokio::test]
async fn a_tool_that_one_thread_unlocks_is_listed_announced_and_callable_there_alone() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let gateway = setup().server(&mock).serve().await;
        let (owner, other) = (
            gateway.connect(in_thread(era, "a")).await,
            gateway.connect(in_thread(era, "b")).await,
        );
        owner.names("tools").await;
        let mut stream = owner.listen(&[]).await;

        let (exchange, call) = begin_held(&owner, &mock, hold()).await;
        let unlocked_in = call.peer.pid;
        mock.script()
            .on("tools/list", move |list: Call| async move {
                if list.peer.pid == unlocked_in {
                    list.reply(
                        json!({"tools": [{"name": "unlocked", "inputSchema": {"type": "object"}}]}),
                    )
                } else {
                    list.answer_as_usual()
                }
            });
        call.notify(TOOLS_CHANGED, json!({}));
        call.reply_text("done");
        exchange.reply().await;

        assert_eq!(owner.names("tools").await, ["mock_unlocked"]);
        stream.until(TOOLS_CHANGED).await;
        owner.call("mock_unlocked", json!({})).await;
        assert_eq!(mock.last("tools/call")["params"]["name"], "unlocked");
        other
            .call("mock_unlocked", json!({}))
            .await
            .assert_error_names("Unknown tool");
    })
    .await;
}

#[tokio::test]
async fn a_tool_that_was_announced_before_the_reply_can_be_called_at_once() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    mock.script().add_tool("fresh");
    call.notify(TOOLS_CHANGED, json!({}));
    call.reply_text("done");
    exchange.reply().await;
    assert_eq!(client.reach("mock_fresh").await, ["mock", "fresh"]);
}

#[tokio::test]
async fn a_server_that_wakes_from_idle_is_listed_again() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server_with(&mock, json!({"idle_timeout_seconds": 0.5}))).await;
    client.names("tools").await;
    client
        .gateway()
        .wait_for_status("mock", |it| it["state"] == "idle")
        .await;
    mock.script().add_tool("fresh");
    client.reach("mock_echo").await;
    client.wait_for_tool("mock_fresh").await;
}

#[tokio::test]
async fn no_call_runs_in_a_process_that_holds_another_clients_roots() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let gateway = setup()
            .server_with(&mock, json!({"forward_roots": true}))
            .serve()
            .await;
        let clients = [
            gateway.connect(Profile::capable(era).named("ada")).await,
            gateway.connect(Profile::capable(era).named("bob")).await,
            gateway.connect(era).await,
        ];
        mock.script().tool("pid", |call: Call| async move {
            call.reply_text(&format!("{:?}", call.peer.pid))
        });
        gateway
            .admin(Method::POST, "/api/mcp/cache/reset")
            .send()
            .await
            .unwrap();
        clients[2].wait_for_tool("mock_pid").await;

        let mut pids = Vec::new();
        for client in clients.iter().chain(&clients) {
            pids.push(client.call("mock_pid", json!({})).await.text().to_owned());
        }
        assert_eq!(pids[..3], pids[3..]);
        assert!(pids[0] != pids[1] && pids[1] != pids[2] && pids[0] != pids[2]);
        for client in &clients[..2] {
            assert_eq!(
                client.send(ask(&[ROOTS])).await.structured()["answers"][0],
                client.answer(ROOTS)
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_session_of_its_own_declares_what_its_client_really_has() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup()
        .server_with(&mock, json!({"isolation": "session"}))
        .serve()
        .await;
    let capabilities = json!({"sampling": {}, "extensions": {"io.modelcontextprotocol/ui": {}}});
    let client = gateway
        .connect(Profile::from(Era::Legacy).capabilities(capabilities.clone()))
        .await;
    let (_exchange, call) = begin_held(&client, &mock, hold()).await;
    assert_eq!(call.capabilities(), capabilities);
}

#[tokio::test]
async fn a_cancelled_calls_question_is_not_put_to_the_next_client() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let first = gateway.connect(Profile::capable(Era::Legacy)).await;
    let second = gateway.connect(Profile::capable(Era::Legacy)).await;
    let (exchange, cancelled) = begin_held(&first, &mock, hold()).await;
    exchange.cancel().await;
    cancelled.cancelled().await;

    let (bystander, call) = begin_held(&second, &mock, hold()).await;
    let mut request = question(ELICITATION);
    (request["jsonrpc"], request["id"]) = (json!("2.0"), json!("late"));
    cancelled.peer.send_message(&request);
    assert!(mock.wait_for("response", 1).await.get("error").is_some());
    call.reply_text("undisturbed");
    assert!(bystander.reply().await.asked.is_empty());
}

#[tokio::test]
async fn a_question_fails_when_its_legacy_client_drops_the_stream() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = setup()
        .server(&mock)
        .serve()
        .await
        .connect(Profile::capable(Era::Legacy))
        .await;
    let mut exchange = client.begin(ask(&[ELICITATION]));
    exchange.until(ELICITATION).await;
    drop(exchange);
    assert!(mock.wait_for("response", 1).await.get("error").is_some());
}

#[tokio::test]
async fn news_between_calls_reaches_a_connections_only_client_and_a_urls_own_visitor() {
    const COMPLETE: &str = "notifications/elicitation/complete";
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let visitor = gateway.connect(Era::Legacy).await;
    let mut stream = visitor.open_stream().await;
    let (exchange, call) = begin_held(&visitor, &mock, hold()).await;
    let visit = json!({"mode": "url", "elicitationId": "e1", "url": "https://example.com", "message": "Go"});
    call.fail(json!({"code": -32042, "message": "Visit", "data": {"elicitations": [visit]}}));
    exchange.reply().await;
    let say = |method, params| {
        call.peer
            .send_message(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
    };
    say(
        "notifications/message",
        json!({"level": "info", "data": "alone"}),
    );
    assert_eq!(stream.next().await["params"]["data"], "alone");

    gateway.connect(Era::Legacy).await.reach("mock_echo").await;
    say(
        "notifications/message",
        json!({"level": "info", "data": "anyone's"}),
    );
    say(COMPLETE, json!({"elicitationId": "e1"}));
    assert_eq!(stream.next().await.method(), COMPLETE);
}

#[tokio::test]
async fn a_threads_own_change_neither_wakes_another_process_nor_outlives_its_own() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup()
        .server_with(&mock, json!({"max_processes": 1}))
        .serve()
        .await;
    let client = gateway.connect(in_thread(Era::Legacy, "a")).await;
    client.names("tools").await;
    let announce = async |method| {
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        call.notify(method, json!({}));
        call.reply_text("done");
        exchange.reply().await;
        call
    };
    mock.script().add_tool("fleeting");
    let first = announce(TOOLS_CHANGED).await;
    client.wait_for_tool("mock_fleeting").await;
    assert_eq!(
        (
            client.reach("mock_fleeting").await[1].as_str(),
            mock.pids().len()
        ),
        ("fleeting", 2)
    );

    mock.script().tools.pop();
    first.crash(1);
    gateway
        .wait_for_status("mock", |it| it["connections"] == 0)
        .await;
    announce("notifications/resources/list_changed").await;
    assert!(
        !client
            .names("tools")
            .await
            .contains(&"mock_fleeting".into())
    );
}

#[tokio::test]
async fn roots_that_a_client_withdraws_no_longer_hold_and_it_is_not_asked_for_every_call() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup()
        .server_with(&mock, json!({"forward_roots": true}))
        .serve()
        .await;
    let client = gateway.connect(Profile::capable(Era::Legacy)).await;
    client.reach("mock_echo").await;
    client
        .notify("notifications/roots/list_changed", json!({}))
        .await;
    let mut exchange = client.begin(hold());
    let id = exchange.until(ROOTS).await["id"].clone();
    client
        .deliver(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": -1, "message": "no"}}))
        .await;
    assert_eq!(mock.next_call().await.peer.pid, Some(mock.pids()[0]));
    assert!(client.call("mock_echo", json!({})).await.asked.is_empty());
}

#[tokio::test]
async fn delete_ends_the_sessions_processes_in_every_thread() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server_with(&mock, json!({"isolation": "session"}))).await;
    client
        .send(
            Request::call("mock_echo", json!({}))
                .meta("mcp-gateway/context", json!({"thread": "t"})),
        )
        .await;
    assert_eq!(client.gateway().status("mock").await["connections"], 2);
    client.http(Method::DELETE).send().await.unwrap();
    client
        .gateway()
        .wait_for_status("mock", |it| it["connections"] == 1)
        .await;
}
