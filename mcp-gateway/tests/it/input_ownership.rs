//! The gateway never guesses whom a server's request is for.

use crate::support::*;

#[tokio::test]
async fn a_question_is_for_its_own_caller_or_for_nobody() {
    let routes = Route::over_http().filter(|route| route.upstream.era == Era::Legacy);
    each(routes, async |route| {
        let mock = Mock::start("mock", route.upstream);
        let setup = setup().server_with(&mock, json!({"isolation": "shared"}));
        let gateway = setup.serve().await;
        let user = |name| (Profile::capable(route.client).named(name)).header("x-mcp-user", name);
        let ada = gateway.connect(user("ada")).await;
        let bob = gateway.connect(user("bob")).await;
        let (bystander, call) = begin_held(&bob, &mock, hold()).await;

        let reply = ada.send(ask(&[SAMPLING])).await;
        if route.upstream.is_streamable() {
            assert_eq!(reply.structured()["answers"][0], ada.answer(SAMPLING));
        } else {
            reply.assert_error_names("refused");
        }
        call.reply_text("undisturbed");
        let undisturbed = bystander.reply().await;
        assert_eq!(undisturbed.text(), "undisturbed");
        assert!(undisturbed.asked.is_empty());

        let alone = ada.send(ask(&[SAMPLING])).await;
        assert_eq!(alone.structured()["answers"][0], ada.answer(SAMPLING));
    })
    .await;
}

#[tokio::test]
async fn two_sessions_of_one_user_are_ambiguous_and_two_calls_of_one_session_are_not() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let first = gateway.connect(Profile::capable(Era::Legacy)).await;
    let second = gateway.connect(Profile::capable(Era::Legacy)).await;
    let (held, call) = begin_held(&first, &mock, hold()).await;
    second.send(ask(&[ELICITATION])).await.error();

    // The question may come on the stream of either call.
    let (reply, _) = tokio::join!(
        async {
            let reply = first.send(ask(&[ELICITATION])).await;
            call.reply_text("done");
            reply
        },
        held.reply(),
    );
    assert_eq!(reply.structured()["answers"][0], first.answer(ELICITATION));
}

#[tokio::test]
async fn a_request_outside_any_call_is_refused_and_a_ping_is_answered() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let client = gateway.connect(Profile::capable(Era::Legacy)).await;
    let _stream = client.open_stream().await;
    client.names("tools").await;
    for (number, method) in [(1, ELICITATION), (2, "invented/method"), (3, "ping")] {
        let mut request = question(method);
        (request["jsonrpc"], request["id"]) = (json!("2.0"), json!(method));
        mock.peers()[0].send_message(&request);
        let response = mock.wait_for("response", number).await;
        assert_eq!(response["id"], method);
        assert_eq!(response.get("result").is_some(), method == "ping");
    }
}

#[tokio::test]
async fn a_legacy_clients_refusal_reaches_the_server_and_no_other_session_can_answer() {
    let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
    let gateway = setup().server(&mock).serve().await;
    let asked = gateway.connect(Profile::capable(Era::Legacy)).await;
    let other = gateway.connect(Profile::capable(Era::Legacy)).await;
    let mut exchange = asked.begin(ask(&[SAMPLING]));
    let id = exchange.until(SAMPLING).await["id"].clone();

    let intrusion = json!({"jsonrpc": "2.0", "id": id, "result": other.answer(SAMPLING)});
    other.post(&intrusion).await;
    let error = json!({"code": -1, "message": "the user said no"});
    let refusal = json!({"jsonrpc": "2.0", "id": id, "error": error});
    asked.deliver(&refusal).await;
    assert_eq!(exchange.reply().await.error()["data"], error);
}
