//! Elicitation, sampling and roots, within each era and between them.

use crate::support::*;

in_every_era_pair!(
    elicitation_reaches_the_caller,
    sampling_reaches_the_caller,
    roots_reach_the_server,
    one_call_can_ask_several_times,
    an_incapable_client_causes_an_error_and_no_hang,
);

async fn connect_capable(route: Route, keys: Value) -> (Mock, Client) {
    let mock = Mock::start("mock", route.upstream);
    let gateway = setup().server_with(&mock, keys).start(route.front).await;
    (mock, gateway.connect(Profile::capable(route.client)).await)
}

async fn assert_answered(route: Route, methods: &[&str]) {
    let is_child = route.upstream.transport == Transport::Stdio;
    let keys = json!({"forward_roots": (is_child && methods.contains(&ROOTS)).then_some(true)});
    let (mock, client) = connect_capable(route, keys).await;
    let reply = client.send(ask(methods)).await;

    let answers: Vec<Value> = methods.iter().map(|it| client.answer(it)).collect();
    assert_eq!(reply.structured()["answers"], json!(answers));
    assert_eq!(reply.asked.len(), methods.len());
    for (asked, method) in reply.asked.iter().zip(methods) {
        assert_eq!(asked["method"], *method);
        for (key, value) in question(method)["params"].as_object().unwrap() {
            assert_eq!(&asked["params"][key], value);
        }
    }
    if route.upstream.era == Era::Legacy {
        assert_eq!(mock.count("tools/call"), 1, "the tool ran once");
    }
}

async fn elicitation_reaches_the_caller(route: Route) {
    assert_answered(route, &[ELICITATION]).await;
}

async fn sampling_reaches_the_caller(route: Route) {
    assert_answered(route, &[SAMPLING]).await;
}

async fn roots_reach_the_server(route: Route) {
    assert_answered(route, &[ROOTS]).await;
}

async fn one_call_can_ask_several_times(route: Route) {
    assert_answered(route, &[ROOTS, ELICITATION, SAMPLING, ELICITATION]).await;
}

async fn an_incapable_client_causes_an_error_and_no_hang(route: Route) {
    let mock = Mock::start("mock", route.upstream);
    let setup = setup().server_with(&mock, json!({"forward_roots": true}));
    let client = setup.connect(route).await;
    for method in [ELICITATION, SAMPLING, ROOTS] {
        for insist in [false, true] {
            let arguments = json!({"requests": [question(method)], "insist": insist});
            client.call("mock_ask", arguments).await.error();
        }
    }
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
}

#[tokio::test]
async fn a_child_cannot_get_roots_without_forward_roots_even_if_it_insists() {
    let routes = [Upstream::LEGACY_STDIO, Upstream::MODERN_STDIO].map(Route::to);
    each(routes.into_iter().flatten(), async |route| {
        let (mock, client) = connect_capable(route, json!({})).await;
        let arguments = json!({"requests": [question(ROOTS)], "insist": true});
        client.call("mock_ask", arguments).await.error();
        assert_lacks(format!("{:?}", mock.record()), "file:///home");
        assert_eq!(mock.count("notifications/roots/list_changed"), 0);
    })
    .await;
}

#[tokio::test]
async fn a_legacy_child_that_asks_for_roots_outside_any_call_gets_its_clients() {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let (mock, client) = connect_capable(route, json!({"forward_roots": true})).await;
        let (reply, call) = tokio::join!(client.send(hold()), async {
            let call = mock.next_call().await;
            call.reply_text("done");
            call
        });
        assert_eq!(reply.text(), "done");
        call.peer
            .send_message(&json!({"jsonrpc": "2.0", "id": "r", "method": ROOTS}));
        assert_eq!(
            mock.wait_for("response", 1).await["result"],
            client.answer(ROOTS)
        );
    })
    .await;
}

#[tokio::test]
async fn a_client_that_never_answers_meets_the_elicitation_timeout() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::MODERN_STDIO],
        async |it| {
            let mock = Mock::start("mock", it);
            let setup = setup().server_with(&mock, json!({"elicitation": {"timeout": 0.3}}));
            let client = setup
                .serve()
                .await
                .connect(Profile::capable(Era::Legacy))
                .await;
            let mut exchange = client.begin(ask(&[SAMPLING]));
            exchange.until(SAMPLING).await;
            exchange.reply().await.error();
        },
    )
    .await;
}

#[tokio::test]
async fn the_gateway_runs_ten_rounds_for_a_legacy_client_and_no_more() {
    each(Route::between(Era::Legacy, Era::Modern), async |route| {
        let (mock, client) = connect_capable(route, json!({})).await;
        let within_limit = client.send(ask(&[ELICITATION; 10])).await;
        assert_eq!(within_limit.structured()["answers"][9]["action"], "accept");

        let beyond = client.send(ask(&[ELICITATION; 11])).await;
        beyond.assert_error_names("10");
        assert_eq!(beyond.asked.len(), 10);
        assert_eq!(mock.count("tools/call"), 22);
    })
    .await;
}

#[tokio::test]
async fn one_round_can_hold_several_questions_or_none() {
    each(Route::to(Upstream::MODERN_HTTP), async |route| {
        let (mock, client) = connect_capable(route, json!({})).await;
        let server = async {
            let requests = json!({"who": question(ELICITATION), "say": question(SAMPLING)});
            let first = mock.next_call().await;
            first.reply(json!({"resultType": "input_required", "inputRequests": requests}));

            let second = mock.next_call().await;
            let answers =
                json!({"who": client.answer(ELICITATION), "say": client.answer(SAMPLING)});
            assert_eq!(second.request["params"]["inputResponses"], answers);
            assert_eq!(second.request["params"].get("requestState"), None);
            second.reply(json!({"resultType": "input_required", "requestState": "opaque é"}));

            let third = mock.next_call().await;
            assert_eq!(third.request["params"]["requestState"], "opaque é");
            third.reply_text("done");
        };
        let (reply, ()) = tokio::join!(client.send(hold()), server);
        assert_eq!(reply.text(), "done");
    })
    .await;
}

#[tokio::test]
async fn a_legacy_clients_change_of_roots_reaches_a_server_that_may_know_them() {
    each(Route::between(Era::Legacy, Era::Legacy), async |route| {
        const CHANGED: &str = "notifications/roots/list_changed";
        let (_mock, client) = connect_capable(route, json!({"forward_roots": true})).await;
        client.reach("mock_echo").await;
        client.notify(CHANGED, json!({})).await;

        // The news waits for the next call, before which the client is asked again.
        let moved = json!({"roots": [{"uri": "file:///moved"}]});
        let mut exchange = client.begin(ask(&[ROOTS]));
        let id = exchange.until(ROOTS).await["id"].clone();
        client
            .deliver(&json!({"jsonrpc": "2.0", "id": id, "result": moved}))
            .await;
        assert_eq!(exchange.reply().await.structured()["answers"][0], moved);
    })
    .await;
}
