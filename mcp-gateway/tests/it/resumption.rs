//! Event streams of legacy servers that end early.

use std::time::{Duration, Instant};

use crate::support::*;

#[tokio::test]
async fn a_response_stream_is_resumed_from_its_last_event() {
    each(Route::to(Upstream::LEGACY_STREAM), async |route| {
        let mock = Mock::start("mock", route.upstream);
        mock.script().resumable = true;
        let client = setup().server(&mock).connect(route).await;
        let (exchange, call) = begin_held(&client, &mock, hold().progress("token")).await;
        call.suspend_stream();
        call.progress(1, "after the first gap");
        call.suspend_stream();
        call.progress(2, "after the second gap");
        call.reply_text("done");

        let reply = exchange.reply().await;
        assert_eq!(reply.text(), "done");
        assert_eq!(reply.notified(PROGRESS, "progress"), [1, 2]);
        assert_eq!(mock.count("tools/call"), 1);
    })
    .await;
}

#[tokio::test]
async fn the_get_stream_is_resumed_with_what_it_missed() {
    let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
    mock.script().resumable = true;
    let client = any_client(setup().server(&mock)).await;
    client.names("tools").await;
    mock.script().add_tool("before");
    mock.announce_change("tools", 1).await;
    client.wait_for_tool("mock_before").await;

    mock.peers()[0].suspend_stream();
    mock.script().add_tool("meanwhile");
    mock.announce_change("tools", 1).await;
    client.wait_for_tool("mock_meanwhile").await;
    let second = mock.wait_for("GET", 2).await;
    assert!(second.header("last-event-id").is_some());
}

#[tokio::test]
async fn a_get_stream_that_closes_at_once_is_retried_ever_more_slowly() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let closed = HttpReply::new(200, "text/event-stream", "");
    mock.script()
        .intercept(move |it| (it.kind() == "GET").then(|| closed.clone()));
    let started = Instant::now();
    let client = any_client(setup().server(&mock)).await;
    mock.wait_for("GET", 4).await;
    // Three waits of one second, if the delay never grew.
    assert!(started.elapsed() > Duration::from_millis(3400));
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    assert_eq!(mock.count("initialize"), 1);
}
