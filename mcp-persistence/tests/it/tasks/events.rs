//! What every task store's outbox must do.

use mcp_tasks::DeliveryStatus::{Claimed, DeadLetter, Delivered, Pending, Retry};
use mcp_tasks::{Backlog, Claim, Event, Next};

use super::*;
use crate::support::Place;

for_each_place!(
    [memory, sqlite, postgres],
    [
        an_event_is_offered_until_it_is_delivered,
        an_event_goes_to_a_worker_of_its_upstream_or_its_audience,
        a_newer_event_waits_for_the_one_in_flight_and_replaces_it,
        only_a_dead_letter_is_redelivered,
        a_probe_is_the_event_that_has_failed_least,
        the_backlog_counts_what_waits_and_no_task_that_a_worker_holds_is_overdue,
    ]
);

async fn take(store: &Store, worker: &str, token: &str, lease: Duration) -> Option<Event> {
    let claim = Claim::new(worker, token, lease, 1);
    let mut event = store.claim_events(&claim).await.unwrap().pop()?;
    assert!(std::mem::take(&mut event.age) < HOUR);
    Some(event)
}

async fn settle(store: &Store, event: &Event, token: &str, status: DeliveryStatus) -> bool {
    let settlement = settlement(status, NOW);
    store.settle_event(event, token, &settlement).await.unwrap()
}

async fn an_event_is_offered_until_it_is_delivered(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[AUDIENCE], HOUR).await;
    let first = spec("a").first_change(completed("done"), &rules());
    let task = store.insert(&spec("a"), None, &first).await.unwrap();
    let event = take(&store, "w", "expired", NOW).await.unwrap();
    let data = first.event.unwrap().data;
    assert_eq!(event, Event::new("a", 1, task.unwrap().created_at, data));
    assert_eq!(get(&store, "a").await.delivery.status, Pending);
    assert!(!settle(&store, &event, "expired", Delivered).await);

    assert_eq!(take(&store, "w", "1", HOUR).await.as_ref(), Some(&event));
    assert_eq!(get(&store, "a").await.delivery.status, Claimed);
    assert_eq!(take(&store, "w", "rival", HOUR).await, None);
    assert!(!settle(&store, &event, "rival", Delivered).await);
    assert!(settle(&store, &event, "1", Retry).await);
    assert!(!settle(&store, &event, "1", Delivered).await);
    assert_eq!(
        get(&store, "a").await.delivery,
        settlement(Retry, NOW).delivery
    );

    assert_eq!(take(&store, "w", "2", HOUR).await.unwrap().failures, 2);
    assert!(settle(&store, &event, "2", Delivered).await);
    assert_eq!(get(&store, "a").await.delivery.status, Delivered);
    assert_eq!(take(&store, "w", "3", HOUR).await, None);
}

async fn an_event_goes_to_a_worker_of_its_upstream_or_its_audience(place: &Place) {
    let store = place.tasks().await;
    insert(&store, &spec("a"), Some("elsewhere"), asking()).await;
    for (name, is_offered) in [(UPSTREAM, true), (AUDIENCE, true), ("other", false)] {
        serve(&store, "w", &[name], HOUR).await;
        assert_eq!(take(&store, "w", name, NOW).await.is_some(), is_offered);
    }
}

async fn a_newer_event_waits_for_the_one_in_flight_and_replaces_it(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[AUDIENCE], HOUR).await;
    insert(&store, &spec("a"), None, asking()).await;
    let old = take(&store, "w", "1", HOUR).await.unwrap();
    assert!(settle(&store, &old, "1", Retry).await);
    take(&store, "w", "2", HOUR).await.unwrap();
    advance(&store, "a", completed(""), Next::Expire(HOUR)).await;
    assert_eq!(get(&store, "a").await.delivery.status, Pending);
    assert_eq!(take(&store, "w", "early", HOUR).await, None);

    assert!(settle(&store, &old, "2", DeadLetter).await);
    let new = take(&store, "w", "3", HOUR).await.unwrap();
    assert_eq!((new.version, new.failures), (2, 0));
    assert_eq!(get(&store, "a").await.delivery.error, None);
    let mut later = settlement(Retry, HOUR);
    later.delivery.error = Some("a NUL: \0".into());
    assert!(store.settle_event(&new, "3", &later).await.unwrap());
    assert_eq!(take(&store, "w", "4", HOUR).await, None);
}

async fn only_a_dead_letter_is_redelivered(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "old", &[AUDIENCE], HOUR).await;
    serve(&store, "new", &["moved"], HOUR).await;
    insert(&store, &spec("a"), None, completed("")).await;
    let event = take(&store, "old", "1", HOUR).await.unwrap();
    assert!(!store.redeliver("a", "moved").await.unwrap());
    assert!(settle(&store, &event, "1", DeadLetter).await);
    assert_eq!(take(&store, "old", "2", HOUR).await, None);

    assert!(store.redeliver("a", "moved").await.unwrap());
    assert_eq!(take(&store, "old", "3", HOUR).await, None);
    assert_eq!(take(&store, "new", "4", HOUR).await, Some(event));
}

async fn a_probe_is_the_event_that_has_failed_least(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[AUDIENCE], HOUR).await;
    insert(&store, &spec("a"), None, completed("")).await;
    let refused = take(&store, "w", "1", HOUR).await.unwrap();
    assert!(settle(&store, &refused, "1", Retry).await);
    insert(&store, &spec("b"), None, completed("")).await;
    let mut probe = Claim::new("w", "2", HOUR, 1);
    probe.takes_turns = true;
    assert_eq!(store.claim_events(&probe).await.unwrap()[0].task_id, "b");
}

async fn the_backlog_counts_what_waits_and_no_task_that_a_worker_holds_is_overdue(place: &Place) {
    let store = place.tasks().await;
    assert_eq!(store.backlog().await.unwrap(), Backlog::default());
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    for (id, fate) in [("a", Delivered), ("b", DeadLetter)] {
        insert(&store, &spec(id), None, completed("")).await;
        let event = take(&store, "w", id, HOUR).await.unwrap();
        assert!(settle(&store, &event, id, fate).await);
    }
    for id in ["c", "d", "due"] {
        submit(&store, id).await;
    }
    for id in ["c", "d"] {
        advance(&store, id, asking(), Next::Due(HOUR)).await;
    }
    while store.backlog().await.unwrap().overdue.is_zero() {
        tokio::task::yield_now().await;
    }
    assert!(store.backlog().await.unwrap().overdue < HOUR);

    assert_eq!(claim(&store, "w", "1", HOUR).await, ["due"]);
    let it = store.backlog().await.unwrap();
    assert_eq!((it.unfinished, it.overdue), (3, NOW));
    assert_eq!((it.waiting_events, it.dead_letters), (2, 1));
}
