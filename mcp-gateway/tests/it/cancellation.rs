//! Cancellation and timeouts end exactly one call, upstream too.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::support::*;

in_every_era_pair!(
    cancellation_reaches_its_own_call,
    a_timeout_fails_the_call_and_cancels_it_upstream,
);

async fn cancellation_reaches_its_own_call(route: Route) {
    let (mock, client) = connect(route).await;
    let (kept, kept_call) = begin_held(&client, &mock, hold()).await;
    let (dropped, dropped_call) = begin_held(&client, &mock, hold()).await;
    dropped.cancel().await;
    dropped_call.cancelled().await;

    dropped_call.reply_text("too late");
    assert!(!kept_call.is_cancelled());
    kept_call.reply_text("done");
    assert_eq!(kept.reply().await.text(), "done");
    assert!(client.strays().is_empty(), "{:?}", client.strays());
}

async fn a_timeout_fails_the_call_and_cancels_it_upstream(route: Route) {
    let mock = Mock::start("mock", route.upstream);
    let setup = setup().server_with(&mock, json!({"tool_call_timeout": 1}));
    let client = setup.connect(route).await;
    client.names("tools").await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    let reply = exchange.reply().await;
    assert_outcome_unknown(&reply);
    reply.assert_error_names("timeout");
    call.cancelled().await;
    assert!(mock.peers().iter().all(|peer| !peer.is_closed()));
}

#[tokio::test]
async fn clients_with_the_same_id_cancel_only_their_own_even_when_the_server_is_full() {
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        let keys = json!({"isolation": "shared", "max_concurrency": 2});
        let setup = setup().limits(json!({"queue_wait_seconds": 600}));
        let gateway = setup.server_with(&mock, keys).serve().await;
        let first = gateway.connect(route.client).await;
        let second = gateway.connect(route.client).await;
        let (kept, kept_call) = begin_held(&first, &mock, hold().id(1)).await;
        let (dropped, dropped_call) = begin_held(&second, &mock, hold().id(1)).await;
        let queued = first.begin(Request::call("mock_echo", json!({})));

        dropped.cancel().await;
        dropped_call.cancelled().await;
        assert_eq!(queued.reply().await.text(), "echo");
        assert!(!kept_call.is_cancelled());
        kept_call.reply_text("done");
        assert_eq!(kept.reply().await.text(), "done");
    })
    .await;
}

#[tokio::test]
async fn a_modern_client_that_leaves_mid_stream_cancels_its_call() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = setup().server(&mock).serve().await.client(Era::Modern);
        let (mut exchange, call) = begin_held(&client, &mock, hold().progress(1)).await;
        call.progress(1, "the stream is open");
        exchange.next().await;
        drop(exchange);
        call.cancelled().await;
    })
    .await;
}

#[tokio::test]
async fn a_legacy_client_that_loses_its_connection_cancels_nothing() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    drop(exchange);
    // Each round trip through the same child gives a cancellation time to arrive.
    for _ in 0..10 {
        client.reach("mock_echo").await;
    }
    assert!(!call.is_cancelled());
}

/// Reports progress until `duration` has passed or the call is cancelled.
async fn keep_reporting(call: &Call, duration: Duration) {
    let (started, mut step) = (Instant::now(), 0);
    while started.elapsed() < duration && !call.is_cancelled() {
        step += 1;
        call.progress(step, "still working");
        sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
async fn progress_renews_the_timeout() {
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        let setup = setup().server_with(&mock, json!({"tool_call_timeout": 3}));
        let client = setup.connect(route).await;
        let (exchange, call) = begin_held(&client, &mock, hold().progress(1)).await;
        keep_reporting(&call, Duration::from_secs(4)).await;
        call.reply_text("done");
        assert_eq!(exchange.reply().await.text(), "done");
    })
    .await;
}

#[tokio::test]
async fn progress_does_not_renew_the_hard_cap() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().limits(json!({"max_call_seconds": 2}));
    let client = any_client(setup.server_with(&mock, json!({"tool_call_timeout": 2}))).await;
    let (exchange, call) = begin_held(&client, &mock, hold().progress(1)).await;
    keep_reporting(&call, PATIENCE).await;
    assert!(call.is_cancelled());
    assert_outcome_unknown(&exchange.reply().await);
}
