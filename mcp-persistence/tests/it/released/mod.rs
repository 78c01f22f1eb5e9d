//! Databases that released versions wrote. A release with a new migration adds its own.

use std::time::Duration;

use mcp_tasks::{
    Answer, Claim, DeliveryStatus, Filter, Guard, Rules, Snapshot, Status, TaskSpec, Transition,
};
use sqlx::Connection;

use crate::support::{MARKER, Place, record, wiki};
use crate::tasks::get;

const HOUR: Duration = Duration::from_secs(3600);

for_each_place!(
    [sqlite, postgres],
    [the_tokens_and_tasks_of_schema_2_carry_on]
);

async fn restore(place: &Place) {
    if let Place::Sqlite(directory) = place {
        std::fs::create_dir(directory.path().join("new")).unwrap();
        std::fs::write(directory.path().join("new/db"), "").unwrap();
    }
    let mut connection = place.connect().await;
    let dump = sqlx::raw_sql(include_str!("schema-2.sql"));
    dump.execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

async fn the_tokens_and_tasks_of_schema_2_carry_on(place: &Place) {
    restore(place).await;
    let database = place.open(MARKER).await.unwrap();
    let token = database.token_store().load(&wiki()).await.unwrap();
    assert_eq!(token, Some(record(1)));

    let store = database.task_store();
    let listed = Filter::user("local").in_thread("demo");
    let listed = store.find(&listed, 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|task| task.state.status())),
        [Status::Working, Status::InputRequired, Status::Completed]
    );
    let finished = get(&store, "mcp-task-finished").await;
    assert_eq!(finished.delivery.status, DeliveryStatus::DeadLetter);
    let result = store.result(&finished.spec.id, None).await.unwrap();
    assert_eq!(result.unwrap(), r#"{"channel":"beta","version":"1.4.0"}"#);

    let serves = [finished.spec.upstream];
    store.heartbeat("heir", &serves, HOUR).await.unwrap();
    let claim = Claim::new("heir", "1", HOUR, 9);
    let events = store.claim_events(&claim).await.unwrap();
    assert_eq!(
        Vec::from_iter(events.iter().map(|e| e.id())),
        ["mcp-task-asking-1"]
    );
    let claimed = store.claim(&claim).await.unwrap();
    let [pinned, asking] = &claimed[..] else {
        panic!("{claimed:?}");
    };
    assert!(pinned.spec.is_pinned);

    let rules = Rules::default();
    let answered = asking.after(Transition::Answered(Answer::Input("beta".into())), &rules);
    let answered = answered.unwrap();
    let write = store.write(&asking.spec.id, Guard::Lease("1"), &answered);
    assert!(write.await.unwrap());

    let mut twin = TaskSpec::new("local", &serves[0], "tools").unwrap();
    twin.remote_id.clone_from(&asking.spec.remote_id);
    let first = twin.first_change(Snapshot::submitted(), &rules);
    assert_eq!(store.insert(&twin, None, &first).await, Ok(None));
}

#[tokio::test]
async fn a_new_database_has_the_schema_of_a_migrated_one() {
    let mut schemas = Vec::new();
    for is_old in [false, true] {
        let place = Place::sqlite().await.unwrap();
        if is_old {
            restore(&place).await;
        }
        place.open(MARKER).await.unwrap().close().await;
        let select = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name";
        let schema = place.select(select).await.join("\n");
        schemas.push(Vec::from_iter(schema.split_whitespace()).join(" "));
    }
    assert_eq!(schemas[0], schemas[1], "a released migration was edited");
}
