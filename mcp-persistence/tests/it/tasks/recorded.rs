//! What every task store must do for recorded submits, and to be fair and separate.

use mcp_tasks::{CallStep, Idempotency};

use super::*;
use crate::support::{MARKER, Place};

for_each_place!(
    [memory, sqlite, postgres],
    [
        a_key_is_one_tasks_until_that_is_removed,
        cancels_are_claimed_apart_and_users_take_turns,
        a_draining_worker_claims_only_its_own,
    ]
);

mod sql {
    use super::*;

    for_each_place!(
        [sqlite, postgres],
        [
            a_payload_is_sealed_to_its_task_and_gone_once_the_job_has_started,
            each_config_has_its_own_tasks_and_all_share_those_of_none,
            an_events_age_counts_from_its_last_redelivery,
        ]
    );
}

fn keyed(id: &str, user: &str) -> TaskSpec {
    let mut spec = spec(id);
    spec.user = user.into();
    spec.idempotency = Some(Idempotency::new(user, "key", &Json::NULL));
    spec
}

async fn apply(store: &Store, id: &str, transition: Transition) {
    let task = get(store, id).await;
    let change = task.after(transition, &rules()).unwrap();
    assert_eq!(
        store
            .write(id, Guard::Revision(task.revision), &change)
            .await,
        Ok(true)
    );
}

async fn a_key_is_one_tasks_until_that_is_removed(place: &Place) {
    let store = place.tasks().await;
    let takes = async |id, user| {
        insert(&store, &keyed(id, user), None, Snapshot::submitted())
            .await
            .is_some()
    };
    assert_eq!(
        [
            takes("a", "ada").await,
            takes("b", "ada").await,
            takes("c", "bob").await
        ],
        [true, false, true]
    );
    let filter = Filter::made_under(&keyed("", "ada").idempotency.unwrap());
    assert_eq!(sorted_ids(&store.find(&filter, 9).await.unwrap()), ["a"]);

    assert_eq!(store.remove("a", 1).await, Ok(false));
    assert_eq!(store.remove("a", 0).await, Ok(true));
    assert!(takes("b", "ada").await);
    advance(&store, "b", completed(""), Next::Expire(HOUR)).await;
    assert_eq!(store.remove("b", 1).await, Ok(false));
    assert!(!takes("d", "ada").await);
}

async fn cancels_are_claimed_apart_and_users_take_turns(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    for (user, count) in [("ada", 20), ("bob", 5), ("cy", 2)] {
        for number in 0..count {
            let mut spec = spec(&format!("{user}{number}"));
            spec.user = user.into();
            insert(&store, &spec, None, Snapshot::submitted()).await;
        }
    }
    apply(&store, "cy1", Transition::CancelRequested).await;
    let users = async |token, is_urgent| {
        let mut claim = Claim::new("w", token, HOUR, 5);
        (claim.is_urgent, claim.takes_turns) = (Some(is_urgent), true);
        let mut users = Vec::from_iter(
            store
                .claim(&claim)
                .await
                .unwrap()
                .into_iter()
                .map(|it| it.spec.user),
        );
        users.sort();
        users
    };
    assert_eq!(users("1", false).await, ["ada", "ada", "bob", "bob", "cy"]);
    assert_eq!(users("2", true).await, ["cy"]);
}

async fn a_draining_worker_claims_only_its_own(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    for (id, home) in [("own", Some("w")), ("orphan", Some("dead")), ("free", None)] {
        insert(&store, &spec(id), home, Snapshot::submitted()).await;
    }
    let mut claim = Claim::new("w", "1", HOUR, 9);
    claim.is_for_own = true;
    assert_eq!(sorted_ids(&store.claim(&claim).await.unwrap()), ["own"]);
}

async fn a_payload_is_sealed_to_its_task_and_gone_once_the_job_has_started(place: &Place) {
    const SEALED: &str = "SELECT sealed FROM task_payloads";
    let store = place.tasks().await;
    let large = format!("{MARKER}é").repeat(30_000);
    for (id, call) in [("a", large.as_str()), ("b", MARKER)] {
        record_call(&store, id, call).await.unwrap();
        assert_eq!(store.payload(id).await, Ok(Some(call.into())));
    }
    let rows = place.select(SEALED).await;
    assert_eq!(rows.len(), 4);
    assert!(
        rows.iter()
            .all(|row| row.starts_with("v1.") && !row.contains(MARKER))
    );

    let copy =
        "UPDATE task_payloads SET sealed = (SELECT sealed FROM task_payloads WHERE id = 'b/0')";
    place.execute(copy).await;
    let error = store.payload("a").await.unwrap_err().to_string();
    assert!(error.contains("belongs to another row"), "{error}");

    let accepted = CallStep::Accepted(spec("a").into(), Snapshot::submitted());
    apply(&store, "a", Transition::Call(accepted)).await;
    apply(&store, "b", Transition::Abandoned).await;
    assert_eq!(place.select(SEALED).await, [""; 0]);
    assert_eq!(store.payload("a").await, Ok(None));
}

async fn each_config_has_its_own_tasks_and_all_share_those_of_none(place: &Place) {
    let database = place.open(MARKER).await.unwrap();
    let of = async |names: &[&str]| database.task_store_of(names).await.unwrap();
    let (all, one, two) = (
        database.task_store(),
        of(&["one"]).await,
        of(&["two"]).await,
    );
    for (store, id) in [(&one, "one"), (&two, "two")] {
        let mut spec = keyed(id, "ada");
        spec.remote_id = "the same".into();
        insert(store, &spec, None, asking()).await.unwrap();
    }
    insert(&all, &spec("released"), None, asking()).await;
    assert_eq!(all.count(&Filter::default()).await, Ok(3));

    serve(&one, "w", &[UPSTREAM, AUDIENCE], HOUR).await;
    let own = ["one", "released"];
    assert_eq!(
        sorted_ids(&one.find(&Filter::default(), 9).await.unwrap()),
        own
    );
    assert_eq!(one.find(&Filter::id("two"), 1).await, Ok(Vec::new()));
    let backlog = one.backlog().await.unwrap();
    assert_eq!((backlog.unfinished, backlog.waiting_events), (2, 2));
    assert_eq!(claim(&one, "w", "1", HOUR).await, own);
    let events = one
        .claim_events(&Claim::new("w", "2", HOUR, 9))
        .await
        .unwrap();
    assert!(events.len() == 2 && events.iter().all(|it| it.task_id != "two"));
    for (store, is_served) in [(&one, true), (&all, true), (&two, false)] {
        assert_eq!(store.is_served(UPSTREAM).await, Ok(is_served));
    }
}

async fn an_events_age_counts_from_its_last_redelivery(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[AUDIENCE], HOUR).await;
    insert(&store, &spec("a"), None, completed("")).await;
    place
        .execute("UPDATE task_events SET occurred_ms = occurred_ms - 7200000")
        .await;
    let take = async |token| {
        store
            .claim_events(&Claim::new("w", token, HOUR, 1))
            .await
            .unwrap()
            .remove(0)
    };
    let old = take("1").await;
    assert!((2 * HOUR..3 * HOUR).contains(&old.age));
    let dead = settlement(DeliveryStatus::DeadLetter, NOW);
    store.settle_event(&old, "1", &dead).await.unwrap();
    store.redeliver("a", AUDIENCE).await.unwrap();
    let again = take("2").await;
    assert!(again.age < HOUR && again.occurred_at == old.occurred_at);
}
