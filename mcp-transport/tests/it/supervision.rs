//! States, backoff and recovery.

use std::sync::Arc;

use futures_util::future::join_all;
use mcp_transport::wire::ListKinds;
use mcp_transport::{Delivery, Partition, State};
use tokio::time::sleep;

use crate::fake::{SECOND, World, call, start};

#[tokio::test(start_paused = true)]
async fn a_server_that_is_down_is_retried_for_ever_between_one_second_and_a_minute_apart() {
    let (world, pool) = World::pool(|_| {});
    *world.is_down.lock() = true;
    let upstream = start(&pool, "a", |_| {});
    assert_eq!(upstream.status().state, State::Starting);
    sleep(SECOND * 86_400).await;
    assert_eq!(upstream.status().state, State::Failed);
    assert!(upstream.changes().await.is_unreachable);

    let attempts = world.attempts.lock().clone();
    let gaps: Vec<_> = attempts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.iter().all(|gap| (SECOND..SECOND * 61).contains(gap)));
    assert!(gaps[0] < SECOND * 2 && gaps[10..].iter().all(|gap| *gap >= SECOND * 45));
    assert!(gaps[10..].iter().any(|gap| *gap != gaps[10]), "no jitter");

    *world.is_down.lock() = false;
    assert_eq!(upstream.changes().await.stale, ListKinds::ALL);
    assert_eq!(upstream.status().state, State::Ready);
}

#[tokio::test(start_paused = true)]
async fn ten_outages_with_calm_between_them_use_up_no_budget() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    for outage in 0..10 {
        sleep(SECOND * 60).await;
        world.connection(outage).crash();
        sleep(SECOND / 2).await;
        assert_eq!(upstream.status().state, State::Reconnecting);
        sleep(SECOND).await;
        assert_eq!(
            (upstream.status().state, world.open()),
            (State::Ready, vec![outage + 1])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_crashes_soon_after_each_start_is_slowed_down() {
    let (world, pool) = World::pool(|_| {});
    let _upstream = start(&pool, "a", |_| {});
    for _ in 0..600 {
        sleep(SECOND).await;
        world.connections.lock().last().unwrap().crash();
    }
    assert!((10..25).contains(&world.attempts.lock().len()));
}

#[tokio::test(start_paused = true)]
async fn a_call_just_after_the_server_is_back_does_not_wait_for_the_backoff() {
    let (world, pool) = World::pool(|_| {});
    *world.is_down.lock() = true;
    let upstream = start(&pool, "a", |_| {});
    sleep(SECOND * 1000).await;
    *world.is_down.lock() = false;
    assert_eq!(call(&upstream, "", "ok").await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn calls_that_find_the_session_lost_share_one_handshake_and_late_ones_spare_the_replacement()
{
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    let answers = join_all((0..10).map(|_| call(&upstream, "", "lost-on-first"))).await;
    assert!(answers.into_iter().all(|answer| answer.unwrap() == 1));
    sleep(SECOND * 5).await;
    assert_eq!((world.attempts.lock().len(), world.open()), (2, vec![1]));
    assert_eq!(upstream.status().state, State::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_have_been_sent_is_not_replayed() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    let error = call(&upstream, "", "crash").await.unwrap_err();
    assert!(error.delivery() == Delivery::MaybeSent && !error.is_retryable());
    assert_eq!(call(&upstream, "", "ok").await.unwrap(), 1);
    assert_eq!(*world.connection(1).calls.lock(), ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_keeps_its_connection_and_follows_it_through_a_crash() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |server| server.lazy = true);
    let subscribing = upstream.subscribe(
        Partition::new("ann", ""),
        "file:///x".into(),
        Arc::new(drop),
    );
    let subscription = subscribing.await.unwrap().unwrap();
    sleep(SECOND * 86_400).await;
    assert_eq!(world.open(), [0]);

    world.connection(0).crash();
    sleep(SECOND * 2).await;
    assert_eq!(*world.connection(1).subscribed.lock(), ["file:///x"]);
    drop(subscription);
    sleep(SECOND * 86_400).await;
    assert!(world.open().is_empty());
}
