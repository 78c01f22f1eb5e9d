//! What every task store must do about leases and workers.

use futures_util::future::{join_all, try_join_all};
use mcp_tasks::{Claim, Guard, Next, Snapshot, Transition};

use super::*;
use crate::support::Place;

for_each_place!(
    [memory, sqlite, postgres],
    [
        a_claim_takes_what_is_due_served_and_not_excepted,
        the_longest_due_come_first_across_upstreams,
        only_an_unexpired_lease_entitles_one_write,
        a_write_by_revision_fences_the_lease_holder,
        a_pinned_task_passes_only_from_the_dead_to_the_steady,
        leaving_frees_what_the_worker_held_and_no_more,
        concurrent_claimers_share_no_task_and_miss_none,
    ]
);

async fn a_claim_takes_what_is_due_served_and_not_excepted(place: &Place) {
    let store = place.tasks().await;
    for (id, upstream) in [("a", "x"), ("b", "y"), ("c", "z"), ("d", "x"), ("e", "x")] {
        let mut spec = spec(id);
        spec.upstream = upstream.into();
        insert(&store, &spec, None, asking()).await.unwrap();
    }
    advance(&store, "d", Snapshot::working(), Next::Due(HOUR)).await;
    advance(&store, "e", completed(""), Next::Expire(HOUR)).await;
    assert!(claim(&store, "unknown", "0", HOUR).await.is_empty());

    serve(&store, "w", &["z"], HOUR).await;
    serve(&store, "w", &["x", "y", "x"], HOUR).await;
    assert!(store.is_served("y").await.unwrap());
    assert!(!store.is_served("z").await.unwrap());
    let mut choosy = Claim::new("w", "1", HOUR, 9);
    choosy.except = vec!["y".into()];
    let claimed = store.claim(&choosy).await.unwrap();
    assert_eq!(claimed, [get(&store, "a").await]);
    assert_eq!(claim(&store, "w", "2", HOUR).await, ["b"]);
    assert!(claim(&store, "w", "3", HOUR).await.is_empty());
}

async fn the_longest_due_come_first_across_upstreams(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &["x", "y"], HOUR).await;
    let mut previous = None;
    for (id, upstream) in [("d", "y"), ("c", "x"), ("b", "y"), ("a", "x")] {
        let mut spec = spec(id);
        spec.upstream = upstream.into();
        let mut task = insert(&store, &spec, None, asking()).await.unwrap();
        while Some(task.updated_at) <= previous {
            advance(&store, id, asking(), Next::Due(NOW)).await;
            task = get(&store, id).await;
        }
        previous = Some(task.updated_at);
    }
    for (limit, expected) in [(0, ""), (3, "dcb"), (3, "a")] {
        let claim = Claim::new("w", expected, HOUR, limit);
        let tasks = store.claim(&claim).await.unwrap();
        let ids: String = tasks.into_iter().map(|task| task.spec.id).collect();
        assert_eq!(ids, expected);
    }
}

async fn only_an_unexpired_lease_entitles_one_write(place: &Place) {
    let store = place.tasks().await;
    let change = polled(&submit(&store, "a").await, Snapshot::working());
    let write = async |token| {
        store
            .write("a", Guard::Lease(token), &change)
            .await
            .unwrap()
    };
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    assert!(!write("").await);
    assert_eq!(claim(&store, "w", "expired", NOW).await, ["a"]);
    assert!(!write("expired").await);
    assert_eq!(claim(&store, "w", "held", HOUR).await, ["a"]);
    assert!(!write("expired").await);
    assert_eq!(get(&store, "a").await.claims, 2);
    assert!(write("held").await);
    assert!(!write("held").await);
    assert_eq!(get(&store, "a").await.claims, 0);
}

async fn a_write_by_revision_fences_the_lease_holder(place: &Place) {
    let store = place.tasks().await;
    let task = submit(&store, "a").await;
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    assert_eq!(claim(&store, "w", "poll", HOUR).await, ["a"]);
    let cancel = task.after(Transition::CancelRequested, &rules()).unwrap();
    let guard = Guard::Revision(task.revision);
    assert!(store.write("a", guard, &cancel).await.unwrap());
    let late = polled(&task, completed("late"));
    assert!(!store.write("a", Guard::Lease("poll"), &late).await.unwrap());
    assert_eq!(claim(&store, "w", "cancel", HOUR).await, ["a"]);
    assert_eq!(get(&store, "a").await.state, cancel.state);
}

async fn a_pinned_task_passes_only_from_the_dead_to_the_steady(place: &Place) {
    let store = place.tasks().await;
    for worker in ["home", "steady", "late", "dead"] {
        serve(&store, worker, &[UPSTREAM], HOUR).await;
    }
    serve(&store, "dead", &[UPSTREAM], NOW).await;
    for lifetime in [NOW, HOUR, HOUR] {
        serve(&store, "late", &[UPSTREAM], lifetime).await;
    }
    insert(&store, &spec("a"), Some("home"), asking()).await;
    insert(&store, &spec("done"), Some("home"), completed("")).await;
    assert!(claim(&store, "steady", "1", NOW).await.is_empty());
    assert_eq!(claim(&store, "home", "2", NOW).await, ["a"]);
    assert_eq!(store.pinned_to("home").await.unwrap(), ["a"]);

    serve(&store, "home", &[UPSTREAM, "its own"], NOW).await;
    assert!(!store.is_served("its own").await.unwrap());
    assert!(claim(&store, "late", "3", NOW).await.is_empty());
    assert!(claim(&store, "dead", "4", NOW).await.is_empty());
    assert_eq!(claim(&store, "steady", "5", NOW).await, ["a"]);
    assert!(claim(&store, "home", "6", NOW).await.is_empty());
    assert!(store.pinned_to("home").await.unwrap().is_empty());
    assert_eq!(store.pinned_to("steady").await.unwrap(), ["a"]);
    advance(&store, "a", completed(""), Next::Expire(HOUR)).await;
    assert!(store.pinned_to("steady").await.unwrap().is_empty());
}

async fn leaving_frees_what_the_worker_held_and_no_more(place: &Place) {
    let store = place.tasks().await;
    for worker in ["stays", "leaves"] {
        serve(&store, worker, &[UPSTREAM, worker], HOUR).await;
        insert(&store, &spec(worker), Some(worker), asking()).await;
        assert_eq!(claim(&store, worker, worker, HOUR).await, [worker]);
        let claim = Claim::new(worker, worker, HOUR, 9);
        assert_eq!(store.claim_events(&claim).await.unwrap().len(), 1);
    }
    store.leave("leaves").await.unwrap();
    assert!(!store.is_served("leaves").await.unwrap());
    assert_eq!(claim(&store, "stays", "1", HOUR).await, ["leaves"]);
    let events = store.claim_events(&Claim::new("stays", "2", HOUR, 9)).await;
    let events: Vec<_> = events.unwrap().iter().map(|event| event.id()).collect();
    assert_eq!(events, ["leaves-1"]);
}

async fn concurrent_claimers_share_no_task_and_miss_none(place: &Place) {
    let stores = [
        place.tasks().await,
        place.tasks().await,
        place.tasks().await,
    ];
    let ids: Vec<_> = (0..150).map(|number| format!("{number:03}")).collect();
    join_all(ids.iter().map(|id| submit(&stores[0], id))).await;
    let workers = stores.iter().cycle().take(6).enumerate();
    let workers = workers.map(|(worker, store)| tokio::spawn(drain(store.clone(), worker)));
    let (tasks, events): (Vec<_>, Vec<_>) =
        try_join_all(workers).await.unwrap().into_iter().unzip();
    for mut done in [tasks.concat(), events.concat()] {
        done.sort();
        assert_eq!(done, ids);
    }
}

/// Finishes tasks and delivers events until it can claim neither, and gives the ids of both.
async fn drain(store: Store, worker: usize) -> (Vec<String>, Vec<String>) {
    let (worker, mut finished, mut delivered) = (worker.to_string(), Vec::new(), Vec::new());
    serve(&store, &worker, &[UPSTREAM], HOUR).await;
    for round in 0.. {
        let claim = Claim::new(&worker, &format!("{worker}-{round}"), HOUR, 7);
        let tasks = store.claim(&claim).await.unwrap();
        let writes = tasks.iter().map(async |task| {
            let (guard, change) = (Guard::Lease(&claim.token), polled(task, completed("")));
            assert!(store.write(&task.spec.id, guard, &change).await.unwrap());
        });
        join_all(writes.collect::<Vec<_>>()).await;
        let events = store.claim_events(&claim).await.unwrap();
        for event in &events {
            let done = settlement(DeliveryStatus::Delivered, NOW);
            assert!(
                store
                    .settle_event(event, &claim.token, &done)
                    .await
                    .unwrap()
            );
        }
        if tasks.is_empty() && events.is_empty() {
            break;
        }
        finished.extend(sorted_ids(&tasks));
        delivered.extend(events.into_iter().map(|event| event.task_id));
    }
    (finished, delivered)
}
