//! Progress and log messages reach exactly the call that they belong to.

use crate::support::*;

const MESSAGE: &str = "notifications/message";

in_every_era_pair!(
    progress_reaches_its_own_call,
    log_messages_reach_a_call_at_the_level_it_asked_for,
);

async fn progress_reaches_its_own_call(route: Route) {
    let (mock, client) = connect(route).await;
    let (mut first, first_call) = begin_held(&client, &mock, hold().progress("text")).await;
    let (second, second_call) = begin_held(&client, &mock, hold().progress(77)).await;
    let (silent, silent_call) = begin_held(&client, &mock, hold()).await;

    first_call.progress(1, "first");
    let expected = json!({"progressToken": "text", "progress": 1, "message": "first"});
    assert_eq!(first.next().await["params"], expected, "before the result");
    silent_call.progress(1, "unwanted");
    second_call.progress(1, "second");
    second_call.progress(2, "second");
    for call in [first_call, second_call, silent_call] {
        call.reply_text("done");
    }

    let second = second.reply().await;
    assert_eq!(second.notified(PROGRESS, "progress"), [1, 2]);
    assert_eq!(second.notified(PROGRESS, "progressToken"), [77, 77]);
    assert!(first.reply().await.notifications.is_empty());
    assert!(silent.reply().await.notifications.is_empty());
    assert!(client.strays().is_empty(), "{:?}", client.strays());
}

async fn log_messages_reach_a_call_at_the_level_it_asked_for(route: Route) {
    let (mock, client) = connect(route).await;
    for (level, expected) in [("warning", &["error"][..]), ("debug", &["debug", "error"])] {
        let request = client.with_logging(level, hold()).await;
        let (exchange, call) = begin_held(&client, &mock, request).await;
        call.log("debug", "detail");
        call.log("error", "trouble");
        call.reply_text("done");
        assert_eq!(exchange.reply().await.notified(MESSAGE, "level"), expected);
    }
}

#[tokio::test]
async fn a_modern_request_that_names_no_level_gets_no_log_messages() {
    each(Route::between(Era::Modern, Era::Legacy), async |route| {
        let (mock, client) = connect(route).await;
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        call.log("emergency", "unwanted");
        call.reply_text("done");
        assert!(exchange.reply().await.notifications.is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_level_that_does_not_exist_is_refused() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let legacy = any_client(setup().server(&mock)).await;
    let reply = legacy
        .request("logging/setLevel", json!({"level": "loud"}))
        .await;
    assert_eq!(reply.error()["code"], -32602);
    let modern = legacy.gateway().client(Era::Modern);
    let request = Request::call("mock_echo", json!({})).meta(meta::LOG_LEVEL, "loud");
    assert_eq!(modern.send(request).await.error()["code"], -32602);
}

#[tokio::test]
async fn a_log_message_never_reaches_another_user() {
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        let setup = setup().server_with(&mock, json!({"isolation": "shared"}));
        let gateway = setup.serve().await;
        let mut held = Vec::new();
        for user in ["ada", "bob"] {
            let profile = Profile::from(route.client).header("x-mcp-user", user);
            let client = gateway.connect(profile).await;
            let request = client.with_logging("info", hold()).await;
            held.push(begin_held(&client, &mock, request).await);
        }
        let ((bob, bobs_call), (ada, adas_call)) = (held.pop().unwrap(), held.pop().unwrap());
        adas_call.log("error", "for ada");
        adas_call.reply_text("done");
        let heard = ada.reply().await.notified(MESSAGE, "data");
        // Only a response stream says whose message it is.
        assert_eq!(heard.len(), usize::from(route.upstream.is_streamable()));
        bobs_call.reply_text("done");
        assert!(bob.reply().await.notifications.is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_nobody_up() {
    const FLOOD: u64 = 3000;
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server_with(&mock, json!({"isolation": "shared"}));
    let slow = any_client(setup).await;
    let unread = tokio::spawn(slow.http_request(&hold().progress(1)).send());
    let call = mock.next_call().await;
    // Far more than the sockets between here and the gateway can hold.
    let padding = "x".repeat(16 * 1024);
    (0..FLOOD).for_each(|step| call.progress(step, &padding));
    call.reply_text("the end");

    // This reply is behind the whole flood in the child's pipe.
    let other = slow.gateway().connect(Era::Modern).await;
    assert_eq!(other.reach("mock_echo").await, ["mock", "echo"]);

    let body = unread.await.unwrap().unwrap().text();
    let body = within("the slow client's stream", body).await.unwrap();
    assert!(body.contains("the end"), "the result was lost");
    let kept = body.matches(PROGRESS).count() as u64;
    assert!(kept < FLOOD, "the gateway queued the whole flood");
}
