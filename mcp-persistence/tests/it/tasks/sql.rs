//! What only a database has to cope with: damage, failed statements, other processes and restarts.

use futures_util::FutureExt;
use futures_util::future::join_all;
use mcp_auth::Key;
use mcp_persistence::{Database, Location};
use mcp_tasks::{Claim, Filter, Guard, Status};

use super::*;
use crate::support::{MARKER, Place};

for_each_place!(
    [sqlite, postgres],
    [
        an_unreadable_row_hides_no_other,
        a_write_that_fails_leaves_nothing_and_spares_its_group,
        a_caller_that_leaves_harms_no_other,
        a_result_as_large_as_a_message_is_kept,
        the_stored_spec_never_changes,
        an_id_that_no_column_can_hold_is_refused,
        workers_are_forgotten_a_week_after_they_die,
    ]
);

async fn an_unreadable_row_hides_no_other(place: &Place) {
    let store = place.tasks().await;
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    for id in ["a", "b", "c", "d"] {
        insert(&store, &spec(id), None, asking()).await;
    }
    for damage in [
        "UPDATE tasks SET state = '{' WHERE id = 'd'",
        "UPDATE tasks SET spec = '7' WHERE id = 'c'",
        "UPDATE task_events SET data = '{' WHERE task_id = 'a'",
    ] {
        place.execute(damage).await;
    }
    let page = store.find(&Filter::default(), 2).await.unwrap();
    assert_eq!(sorted_ids(&page), ["a", "b"]);
    let error = store.find(&Filter::id("d"), 1).await.unwrap_err();
    assert!(error.to_string().contains("unreadable"), "{error}");
    assert_eq!(claim(&store, "w", "1", HOUR).await, ["a", "b"]);
    let events = store.claim_events(&Claim::new("w", "2", HOUR, 9)).await;
    assert_eq!(events.unwrap().len(), 3);
}

async fn a_write_that_fails_leaves_nothing_and_spares_its_group(place: &Place) {
    let store = place.tasks().await;
    let ids: Vec<_> = (0..30).map(|number| number.to_string()).collect();
    let tasks = join_all(ids.iter().map(|id| submit(&store, id))).await;
    insert(&store, &spec("first"), None, asking()).await;
    // It makes a write with an event fail at its last statement.
    let trap = "CREATE UNIQUE INDEX trap ON task_events (audience)";
    place.execute(trap).await;
    let writes = tasks.iter().enumerate().map(async |(number, task)| {
        let (id, is_doomed) = (&task.spec.id, number % 10 == 5);
        let mut change = polled(task, completed("done"));
        change.event.take_if(|_| !is_doomed);
        let written = store
            .write(id, Guard::Revision(task.revision), &change)
            .await;
        assert_eq!(written.ok(), (!is_doomed).then_some(true));
        let revision = get(&store, id).await.revision;
        assert_eq!(revision, task.revision + u64::from(!is_doomed));
        assert_eq!(store.result(id, None).await.unwrap().is_none(), is_doomed);
    });
    join_all(writes).await;
}

async fn a_caller_that_leaves_harms_no_other(place: &Place) {
    let database = place.open(MARKER).await.unwrap();
    let store = database.task_store();
    let ids: Vec<_> = (0..60).map(|number| number.to_string()).collect();
    let tasks = join_all(ids.iter().map(|id| submit(&store, id))).await;
    // Each pair races, and its loser is dropped wherever it has got to.
    let races = tasks.chunks(2).map(async |pair| {
        let [one, two] = [&pair[0], &pair[1]].map(async |task| {
            let (guard, change) = (Guard::Revision(task.revision), polled(task, completed("")));
            assert!(store.write(&task.spec.id, guard, &change).await.unwrap());
            task.spec.id.clone()
        });
        let mut two = Box::pin(two);
        if let Some(id) = (&mut two).now_or_never() {
            return id;
        }
        tokio::select! { id = one => id, id = two => id }
    });
    let acknowledged = join_all(races).await;
    database.close().await;

    let store = place.tasks().await;
    for id in &ids {
        let task = get(&store, id).await;
        let is_written = task.state.status() == Status::Completed;
        assert!(is_written || !acknowledged.contains(id));
        assert_eq!(task.delivery.status == DeliveryStatus::Pending, is_written);
        assert_eq!(store.result(id, None).await.unwrap().is_some(), is_written);
    }
}

async fn a_result_as_large_as_a_message_is_kept(place: &Place) {
    let store = place.tasks().await;
    let text = format!("\"{}\"", "0123456789".repeat((64 << 20) / 10));
    let job = Snapshot::completed().with_result(Json::parse(&*text).unwrap());
    let mut rules = rules();
    rules.audience = None;
    let first = spec("a").first_change(job, &rules);
    store.insert(&spec("a"), None, &first).await.unwrap();
    assert!(store.result("a", None).await.unwrap() == Some(text));
}

/// Existing databases depend on this text, and on this spelling of a handle.
async fn the_stored_spec_never_changes(place: &Place) {
    let store = place.tasks().await;
    let task = submit(&store, "a").await;
    let handles = place.select("SELECT handle_key FROM tasks").await;
    assert_eq!(handles, [r#"["reports","","job-a"]"#]);
    let stored = r#"{"id":"a","name":"tools","user":"ada","thread":"default","server":"reports",
        "tool":"","upstream":"reports","remote_id":"job-a","scope":"","driver":"tools",
        "driver_data":"","is_pinned":false,"takes_input":true}"#;
    place
        .execute(&format!("UPDATE tasks SET spec = '{stored}'"))
        .await;
    assert_eq!(get(&store, "a").await, task);
}

async fn an_id_that_no_column_can_hold_is_refused(place: &Place) {
    let spec = spec(&"a".repeat(513));
    let first = spec.first_change(asking(), &rules());
    let error = place.tasks().await.insert(&spec, None, &first).await;
    assert!(error.unwrap_err().to_string().contains("512 bytes"));
}

async fn workers_are_forgotten_a_week_after_they_die(place: &Place) {
    let store = place.tasks().await;
    for days in [6, 7] {
        serve(&store, &days.to_string(), &[], NOW).await;
        let age = format!(
            "UPDATE task_workers SET alive_until_ms = alive_until_ms - {days} * 86400000
             WHERE id = '{days}'"
        );
        place.execute(&age).await;
    }
    store.purge(1).await.unwrap();
    assert_eq!(place.select("SELECT id FROM task_workers").await, ["6"]);
}

#[tokio::test]
async fn an_idle_worker_takes_no_sqlite_write_lock() {
    let place = Place::sqlite().await.unwrap();
    let store = place.tasks().await;
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    submit(&store, "a").await;
    advance(&store, "a", Snapshot::working(), Next::Due(HOUR)).await;
    let mut writer = place.connect().await;
    let begin = sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut writer);
    begin.await.unwrap();
    let claim = Claim::new("w", "1", HOUR, 9);
    assert_eq!(store.claim(&claim).await, Ok(Vec::new()));
    assert_eq!(store.claim_events(&claim).await, Ok(Vec::new()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_store_outlives_a_crash_of_postgres() {
    let Some(mut server) = testkit::Postgres::start().await else {
        return;
    };
    let (location, key) = (Location::parse(&server.url()), Key::new(MARKER).unwrap());
    let database = Database::open(&location.unwrap(), &key).await.unwrap();
    let store = database.task_store();
    let ids: Vec<_> = (10..40).map(|number| number.to_string()).collect();
    let tasks = join_all(ids.iter().map(|id| submit(&store, id))).await;
    serve(&store, "w", &[UPSTREAM], HOUR).await;
    assert_eq!(claim(&store, "w", "1", HOUR).await, ids);
    let finish_all = || {
        join_all(tasks.iter().map(async |task| {
            let change = polled(task, completed(""));
            store.write(&task.spec.id, Guard::Lease("1"), &change).await
        }))
    };
    server.crash();
    assert!(finish_all().await.iter().all(Result::is_err));
    server.recover().await;
    assert_eq!(finish_all().await, vec![Ok(true); ids.len()]);
}
