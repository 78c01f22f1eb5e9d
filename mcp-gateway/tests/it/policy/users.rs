//! Approval by the caller's own user, in the client.

use super::*;

in_every_era_pair!(the_user_is_shown_the_whole_call_and_asked_once_for_all_its_rounds);

async fn the_user_is_shown_the_whole_call_and_asked_once_for_all_its_rounds(route: Route) {
    let mock = Mock::start("mock", route.upstream);
    let gateway = asking(&mock, "user").start(route.front).await;
    let client = gateway.connect(Profile::capable(route.client)).await;
    for _ in 0..2 {
        let reply = client.send(ask(&[ELICITATION, SAMPLING])).await;
        let answers = json!([client.answer(ELICITATION), client.answer(SAMPLING)]);
        assert_eq!(
            (&reply.structured()["answers"], reply.asked.len()),
            (&answers, 3)
        );
        let message = reply.asked[0]["params"]["message"].as_str().unwrap();
        for part in [
            "Server: mock\nTool: ask\nReason: It is risky.",
            "Say your name.",
        ] {
            assert_contains(message, part);
        }
    }
}

/// Makes `request`, and gives the approval's question this `action`.
async fn answered_with(client: &Client, request: Request, action: &str) -> Reply {
    let (mut exchange, answer) = (client.begin(request.clone()), json!({"action": action}));
    if client.era() == Era::Legacy {
        let id = exchange.until(ELICITATION).await["id"].clone();
        client
            .deliver(&json!({"jsonrpc": "2.0", "id": id, "result": answer}))
            .await;
        return exchange.reply().await;
    }
    let retry = client.retry_of(request, &exchange.reply().await);
    client
        .send(retry.param("inputResponses", json!({"approval": answer})))
        .await
}

#[tokio::test]
async fn the_record_of_a_call_that_failed_still_says_who_approved_it() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().tool("fail", async |call| {
        call.fail(json!({"code": -32000, "message": "no"}));
    });
    let gateway = asking(&mock, "user").serve().await;
    let client = gateway.connect(Profile::capable(Era::Modern)).await;
    answered_with(&client, Request::call("mock_fail", json!({})), "accept").await;
    assert_eq!(
        newest_record(&gateway).await["detail"],
        "JSON-RPC error -32000; approved by the user"
    );
}

#[tokio::test]
async fn only_accepting_runs_the_call() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = asking(&mock, "user").serve().await;
    for era in Era::ALL {
        let (client, call) = (
            gateway.connect(Profile::capable(era)).await,
            Request::call("mock_echo", json!({})),
        );
        for (action, words) in [
            ("decline", "denied it"),
            ("cancel", "did not answer"),
            ("yes", "did not answer"),
        ] {
            assert_not_run(&answered_with(&client, call.clone(), action).await, words);
        }
        assert_ran(&answered_with(&client, call, "accept").await);
        assert_eq!(
            newest_record(&gateway).await["detail"],
            "approved by the user"
        );
        assert_lacks(&mock.last("tools/call").raw, "approval");
    }
    assert_eq!(
        (mock.count("tools/call"), waiting(&gateway).await.len()),
        (2, 0)
    );
}

#[tokio::test]
async fn a_modern_answer_works_once_for_its_own_user_tool_and_arguments_and_outlives_a_crash() {
    let mock = annotated(Upstream::MODERN_HTTP);
    let (setup, as_user) = (asking(&mock, "user"), |user| {
        Profile::capable(Era::Modern).header("x-mcp-user", user)
    });
    let (gateway, call) = (
        setup.serve().await,
        Request::call("mock_echo", json!({"n": 1})),
    );
    let interim = gateway
        .client(as_user("ada"))
        .begin(call.clone())
        .reply()
        .await;
    gateway.signal(Signal::KILL);
    gateway.exited().await;

    let gateway = setup.serve().await;
    let retry = async |user, request| {
        let client = gateway.client(as_user(user));
        client
            .begin(client.retry_of(request, &interim))
            .reply()
            .await
    };
    for (user, other) in [
        ("bob", call.clone()),
        ("ada", Request::call("mock_echo", json!({"n": 2}))),
        ("ada", Request::call("mock_wipe", json!({"n": 1}))),
    ] {
        assert_eq!(
            retry(user, other).await.result()["resultType"],
            "input_required"
        );
    }
    assert_ran(&retry("ada", call.clone()).await);
    assert_eq!(
        retry("ada", call).await.result()["resultType"],
        "input_required"
    );
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_round_cannot_be_replayed_forged_or_given_other_arguments() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = asking(&mock, "admin").serve().await;
    let (client, call) = (
        gateway.client(Profile::capable(Era::Modern)),
        ask(&[ELICITATION]),
    );
    assert_not_run(&client.send(call.clone()).await, "still waiting");
    decide(&gateway, "approve").await;
    let interim = client.begin(call.clone()).reply().await;
    let retry = client.retry_of(call, &interim);

    for forged in [
        retry.clone().param("requestState", "[ ]"),
        client.retry_of(ask(&[SAMPLING]), &interim),
    ] {
        assert_not_run(&client.send(forged).await, "still waiting");
    }
    assert_eq!(
        client.send(retry.clone()).await.structured()["answers"][0],
        client.answer(ELICITATION)
    );
    assert_not_run(&client.send(retry).await, "still waiting");
    assert_eq!(mock.count("tools/call"), 2);
}

#[tokio::test]
async fn a_client_that_fails_to_ask_leaves_the_call_to_an_admin() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let client = asking(&mock, "user")
        .serve()
        .await
        .connect(Profile::capable(Era::Legacy))
        .await;
    let mut exchange = client.begin(Request::call("mock_echo", json!({})));
    let id = exchange.until(ELICITATION).await["id"].clone();
    client
        .deliver(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no"}}))
        .await;
    assert_not_run(
        &exchange.reply().await,
        &oldest_request(client.gateway()).await,
    );
}

#[tokio::test]
async fn an_untrusted_server_of_hermes_needs_approval_for_all_but_its_read_only_tools() {
    let mock = annotated(Upstream::MODERN_HTTP);
    let setup = setup().config_name("config.yaml");
    let file = format!(
        "mcp_servers:\n  mock:\n    url: {}\n    trust: untrusted\n",
        mock.url()
    );
    std::fs::write(setup.config_path(), file).unwrap();
    for (tool, action) in [
        ("mock_look", "allow"),
        ("mock_echo", "ask"),
        ("mock_wipe", "ask"),
    ] {
        assert_eq!(
            setup
                .run_on_existing_config(&["call", "--dry-run", tool])
                .await
                .json()["action"],
            action
        );
    }
    let gateway = crate::support::setup()
        .server_with(&mock, json!({"trust": "untrusted"}))
        .serve()
        .await;
    let client = gateway.connect(Profile::capable(Era::Legacy)).await;
    assert_eq!(client.call("mock_look", json!({})).await.asked.len(), 0);
    assert_not_run(
        &answered_with(&client, Request::call("mock_echo", json!({})), "decline").await,
        "denied",
    );
}

#[tokio::test]
async fn a_legacy_client_that_leaves_with_the_form_open_has_refused() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = asking(&mock, "user").serve().await;
    let client = gateway.connect(Profile::capable(Era::Legacy)).await;
    let mut exchange = client.begin(Request::call("mock_echo", json!({})));
    exchange.until(ELICITATION).await;
    drop(exchange);
    let recorded = async || Some(newest_record(&gateway).await).filter(|it| !it.is_null());
    assert_contains(
        eventually("the call to end", recorded).await,
        "did not answer",
    );
    assert_eq!(
        (waiting(&gateway).await.len(), mock.count("tools/call")),
        (0, 0)
    );
}
