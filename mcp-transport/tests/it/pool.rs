//! Partitions, caps and expiry.

use futures_util::future::{join, join_all};
use mcp_config::Limits;
use mcp_transport::{ErrorKind, Partition, State};
use tokio::time::{Instant, sleep};

use crate::fake::{SECOND, World, call, start};

#[tokio::test(start_paused = true)]
async fn each_partition_has_one_connection_however_many_calls_race_to_open_it() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |server| server.lazy = true);
    let users = ["ann/1", "ann/2", "bob/1"].repeat(10);
    let answers = join_all(users.iter().map(|user| call(&upstream, user, "1"))).await;
    let answers: Vec<_> = answers.into_iter().map(Result::unwrap).collect();
    assert_eq!(
        (world.open().len(), &answers),
        (3, &answers[..3].repeat(10))
    );
}

#[tokio::test(start_paused = true)]
async fn every_cap_evicts_the_longest_idle_and_refuses_when_all_are_busy() {
    type Edit = fn(&mut Limits);
    let caps: [(&str, Edit); 3] = [
        ("max_processes`", |limits| limits.max_processes = 2),
        ("max_processes_per_server`", |limits| {
            limits.max_processes_per_server = 2
        }),
        ("max_processes_per_user`", |limits| {
            limits.max_processes_per_user = 2
        }),
    ];
    for (setting, cap) in caps {
        let (world, pool) = World::pool(cap);
        let upstream = start(&pool, "a", |server| server.lazy = true);
        for thread in ["ann/1", "ann/2", "ann/1", "ann/3"] {
            call(&upstream, thread, "1").await.unwrap();
        }
        assert_eq!(world.open(), [0, 2]);

        let busy = join_all(["ann/1", "ann/3"].map(|thread| call(&upstream, thread, "100")));
        let started = Instant::now();
        let late = async {
            (
                call(&upstream, "ann/4", "1").await.unwrap_err(),
                started.elapsed(),
            )
        };
        let (finished, (refusal, waited)) = join(busy, late).await;
        assert!(finished.iter().all(Result::is_ok));
        assert!(
            refusal.is_retryable() && refusal.to_string().contains(setting),
            "{refusal}"
        );
        assert_eq!(waited, Limits::default().queue_wait);
    }
}

#[tokio::test(start_paused = true)]
async fn a_user_at_the_cap_evicts_nobody_else() {
    let (world, pool) = World::pool(|limits| limits.max_processes_per_user = 1);
    let upstream = start(&pool, "a", |server| server.lazy = true);
    for user in ["bob/1", "ann/1", "ann/2"] {
        call(&upstream, user, "1").await.unwrap();
    }
    assert_eq!(world.open(), [0, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_takes_the_place_that_comes_free() {
    let (world, pool) = World::pool(|limits| limits.max_processes = 1);
    let upstream = start(&pool, "a", |server| server.lazy = true);
    let (first, second) = join(call(&upstream, "ann", "3"), call(&upstream, "bob", "1")).await;
    assert_eq!(
        (first.unwrap(), second.unwrap(), world.open()),
        (0, 1, vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn more_servers_than_processes_take_turns_without_churn() {
    let (world, pool) = World::pool(|limits| limits.max_processes = 2);
    let upstreams = ["a", "b", "c", "d"].map(|name| start(&pool, name, |_| {}));
    sleep(SECOND * 3600).await;
    assert_eq!((world.attempts.lock().len(), world.open().len()), (4, 2));
    for upstream in &upstreams {
        assert!(!upstream.status().state.is_down());
        call(upstream, "", "1").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn starts_are_made_a_few_at_a_time() {
    let (world, pool) = World::pool(|limits| limits.max_concurrent_spawns = 2);
    let started = Instant::now();
    let _upstreams = ["a", "b", "c", "d", "e"].map(|name| start(&pool, name, |_| {}));
    sleep(SECOND).await;
    let at_once = world
        .attempts
        .lock()
        .iter()
        .filter(|at| **at == started)
        .count();
    assert_eq!((at_once, world.open().len()), (2, 5));
}

#[tokio::test(start_paused = true)]
async fn calls_past_the_cap_wait_briefly_and_are_then_refused() {
    let (_, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |server| server.max_concurrency = Some(1));
    let answers = join_all(["3", "30", "1"].map(|seconds| call(&upstream, "", seconds))).await;
    let kinds: Vec<_> = answers
        .iter()
        .map(|answer| answer.as_ref().err().map(|e| e.kind()))
        .collect();
    assert_eq!(kinds, [None, None, Some(ErrorKind::Busy)]);
}

#[tokio::test(start_paused = true)]
async fn a_users_idle_connection_expires_and_the_home_connection_stays_warm() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    call(&upstream, "", "ok").await.unwrap();
    call(&upstream, "ann", "5000").await.unwrap();
    sleep(Limits::default().idle_connection - SECOND).await;
    assert_eq!(world.open(), [0, 1]);
    sleep(SECOND * 2).await;
    assert_eq!((world.open(), upstream.connection_count()), (vec![0], 1));
}

#[tokio::test(start_paused = true)]
async fn an_expired_server_sleeps_until_its_next_call() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |server| server.idle_timeout = Some(SECOND * 10));
    sleep(SECOND * 3600).await;
    assert_eq!(
        (upstream.status().state, world.open()),
        (State::Idle, vec![])
    );
    assert_eq!(call(&upstream, "", "ok").await.unwrap(), 1);
    assert_eq!(upstream.status().state, State::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_lifetime_ends_only_between_calls() {
    let (_, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |server| server.max_lifetime = Some(SECOND * 10));
    assert_eq!(call(&upstream, "", "60").await.unwrap(), 0);
    sleep(SECOND).await;
    assert_eq!(call(&upstream, "", "ok").await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lazy_server_starts_on_first_use_and_soon_stops_if_it_was_only_listed() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |server| server.lazy = true);
    sleep(SECOND * 3600).await;
    assert!(world.attempts.lock().is_empty());
    upstream.peer(&Partition::home()).await.unwrap();
    sleep(SECOND * 6).await;
    assert!(world.open().is_empty());
    call(&upstream, "", "ok").await.unwrap();
    sleep(SECOND * 600).await;
    assert_eq!(world.open(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_retired_upstream_finishes_its_calls_and_takes_no_more() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    let retire = async {
        upstream.retire();
        call(&upstream, "", "ok").await.unwrap_err().kind()
    };
    let (slow, refusal) = join(call(&upstream, "", "60"), retire).await;
    assert_eq!((slow.unwrap(), refusal), (0, ErrorKind::Stopped));
    sleep(SECOND).await;
    assert!(world.open().is_empty());
}

#[tokio::test(start_paused = true)]
async fn shutdown_fails_the_calls_in_progress_and_closes_everything() {
    let (world, pool) = World::pool(|_| {});
    let upstream = start(&pool, "a", |_| {});
    let stop = async {
        sleep(SECOND).await;
        pool.shutdown().await;
    };
    assert!(join(call(&upstream, "ann", "60"), stop).await.0.is_err());
    assert!(world.open().is_empty());
}
