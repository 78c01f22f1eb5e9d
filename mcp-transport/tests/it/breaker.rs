//! The breaker.

use std::sync::Arc;

use futures_util::future::join_all;
use mcp_config::Remote;
use mcp_transport::{ErrorKind, Upstream};
use tokio::time::sleep;

use crate::fake::{SECOND, World, call, start};

async fn is_refused(upstream: &Arc<Upstream>, user: &str) -> bool {
    let answer = call(upstream, user, "ok").await;
    answer.is_err_and(|error| matches!(error.kind(), ErrorKind::BreakerOpen(_)))
}

async fn fail(upstream: &Arc<Upstream>, user: &str, method: &str, times: usize) {
    for _ in 0..times {
        let kind = call(upstream, user, method).await.unwrap_err().kind();
        assert!(!matches!(kind, ErrorKind::BreakerOpen(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn three_failures_in_a_row_open_it_and_it_says_for_how_long() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    fail(&upstream, "", "timeout", 2).await;
    assert!(!is_refused(&upstream, "").await);
    fail(&upstream, "", "timeout", 3).await;
    sleep(SECOND * 20).await;
    let refusal = call(&upstream, "", "unsent").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::BreakerOpen(SECOND * 40));
    assert!(!world.connection(0).calls.lock().contains(&"unsent".into()));
    assert_eq!(world.open(), [0], "timeouts evict nothing");
}

#[tokio::test(start_paused = true)]
async fn after_the_cooldown_exactly_one_probe_goes_through() {
    let (_, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    fail(&upstream, "", "timeout", 3).await;
    sleep(SECOND * 60).await;
    fail(&upstream, "", "timeout", 1).await;
    assert!(is_refused(&upstream, "").await);

    sleep(SECOND * 60).await;
    let abandoned = tokio::time::timeout(SECOND, call(&upstream, "", "5")).await;
    assert!(abandoned.is_err());
    let answers = join_all((0..5).map(|_| call(&upstream, "", "1"))).await;
    assert_eq!(answers.iter().filter(|answer| answer.is_ok()).count(), 1);
    assert!(!is_refused(&upstream, "").await);
}

#[tokio::test(start_paused = true)]
async fn errors_of_the_protocol_and_of_credentials_do_not_count() {
    let (_, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    for _ in 0..10 {
        call(&upstream, "", "rpc-error").await.unwrap();
    }
    fail(&upstream, "", "unauthorized", 10).await;
    assert!(!is_refused(&upstream, "").await);
}

#[tokio::test(start_paused = true)]
async fn one_crash_is_one_failure_however_many_calls_it_ends() {
    let (_, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    let answers =
        join_all(["9", "9", "9", "9", "crash"].map(|method| call(&upstream, "", method))).await;
    assert!(answers.iter().all(Result::is_err));
    assert!(!is_refused(&upstream, "").await);
}

#[tokio::test(start_paused = true)]
async fn a_users_failures_lock_out_only_that_user_and_three_users_of_a_remote_server_everyone() {
    let (_, pool) = World::pool(|_| {});
    let local = start(&pool, "local", |_| {});
    let remote = start(&pool, "remote", |server| {
        server.endpoint = Remote::new("unused").into()
    });
    for (upstream, can_be_down) in [(local, false), (remote, true)] {
        fail(&upstream, "ann", "crash", 3).await;
        assert!(is_refused(&upstream, "ann").await);
        assert!(!is_refused(&upstream, "bob").await);
        for user in ["cy", "dee", "eve"] {
            fail(&upstream, user, "timeout", 1).await;
        }
        assert_eq!(is_refused(&upstream, "bob").await, can_be_down);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_cannot_be_reached_is_down_for_everyone() {
    let (world, pool) = World::pool(|_| {});
    *world.is_down.lock() = true;
    let upstream = start(&pool, "a", |it| it.endpoint = Remote::new("unused").into());
    fail(&upstream, "ann", "ok", 3).await;
    assert!(is_refused(&upstream, "bob").await);
}

#[tokio::test(start_paused = true)]
async fn a_slow_probe_holds_the_others_back_for_five_seconds_at_most() {
    let (_, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    fail(&upstream, "", "timeout", 3).await;
    sleep(SECOND * 60).await;
    let others = async {
        sleep(SECOND * 5).await;
        join_all((0..3).map(|_| call(&upstream, "", "100"))).await
    };
    let (probe, others) = tokio::join!(call(&upstream, "", "1000"), others);
    assert!(probe.is_ok() && others.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn the_end_of_an_outage_ends_the_cooldown() {
    let (world, pool) = World::pool(|_| {});
    *world.is_down.lock() = true;
    let upstream = start(&pool, "a", |_| {});
    fail(&upstream, "", "ok", 3).await;
    assert!(is_refused(&upstream, "").await);
    *world.is_down.lock() = false;
    sleep(SECOND * 3).await;
    assert!(call(&upstream, "", "ok").await.is_ok());
}
