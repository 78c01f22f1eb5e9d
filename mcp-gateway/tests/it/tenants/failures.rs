//! Whose failure it is.

use super::*;

fn failing() -> Request {
    Request::call("mock_echo", json!({"fails": true}))
}

fn fail_with(mock: &Mock, reply: HttpReply) {
    let fails = |it: &Received| it["params"]["arguments"]["fails"] == true;
    mock.script()
        .intercept(move |it| fails(it).then(|| reply.clone()));
}

#[tokio::test]
async fn one_users_three_500s_open_only_that_users_breaker() {
    each(
        [Upstream::LEGACY_HTTP, Upstream::MODERN_HTTP],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            fail_with(&mock, HttpReply::new(500, "text/plain", "TypeError"));
            let [ada, bob] = ada_and_bob(&shared().server(&mock).serve().await);
            for _ in 0..3 {
                assert_outcome_unknown(&ada.send(failing()).await);
            }
            assert_eq!(bob.send(echo()).await.text(), "echo");
            assert_contains(ada.send(echo()).await.text(), "Do not retry");
        },
    )
    .await;
}

#[tokio::test]
async fn a_servers_retry_after_is_the_cooldown() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    fail_with(
        &mock,
        HttpReply::new(503, "text/plain", "").header("retry-after", "1"),
    );
    let [ada, _] = ada_and_bob(&shared().server(&mock).serve().await);
    for _ in 0..3 {
        assert_outcome_unknown(&ada.send(failing()).await);
    }
    let reply = ada.send(echo()).await;
    assert!(
        reply.text() == "echo" || reply.text().ends_with("in 1 seconds."),
        "{reply:?}"
    );
    let is_served = async || (ada.send(echo()).await.text() == "echo").then_some(());
    eventually("the cool-down to end", is_served).await;
}

#[tokio::test]
async fn a_message_on_one_users_response_never_reaches_anothers_call() {
    let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
    let setup = shared().server_with(&mock, json!({"isolation": "shared"}));
    let [ada, bob] = ada_and_bob(&setup.serve().await);
    let (bobs, bobs_call) = begin_held(&bob, &mock, hold().progress(1)).await;
    let (adas, adas_call) = begin_held(&ada, &mock, hold()).await;
    let id = &bobs_call.request["id"];
    let progress = json!({"progressToken": id, "progress": 1, "message": "Ada's"});
    adas_call.notify(PROGRESS, progress);
    let result = json!({"content": [{"type": "text", "text": "Ada's"}]});
    adas_call.write(&format!(
        "data: {}\n\n",
        json!({"jsonrpc": "2.0", "id": id, "result": result})
    ));
    adas_call.end_stream();
    assert_outcome_unknown(&adas.reply().await);
    bobs_call.reply_text("Bob's");
    let reply = bobs.reply().await;
    assert_eq!((reply.text(), reply.notifications.len()), ("Bob's", 0));
}
