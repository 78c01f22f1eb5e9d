//! Databases that released versions wrote. A release with a new migration adds its own.

use std::sync::Arc;
use std::time::Duration;

use mcp_tasks::{
    Answer, Claim, DeliveryStatus, DriverError, Filter, Guard, Object, Rules, Setup, Snapshot,
    Status, TaskCall, TaskRuntime, TaskSpec, TaskTransport, Tasks, ToolsetDriver, Transition,
};
use mcp_transport::wire::Outcome;
use parking_lot::Mutex;
use sqlx::Connection;

use crate::support::{MARKER, Place, record, wiki};
use crate::tasks::get;

const HOUR: Duration = Duration::from_secs(3600);

for_each_place!(
    [sqlite, postgres],
    [
        the_tokens_and_tasks_of_schema_2_carry_on,
        a_worker_finishes_the_tasks_of_schema_2_in_every_status
    ]
);

pub(crate) async fn restore(place: &Place) {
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

/// A server whose jobs end at once, and which notes what else it is asked.
#[derive(Default)]
struct Server(Mutex<Vec<String>>);

#[async_trait::async_trait]
impl TaskTransport for Server {
    async fn request(&self, task: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError> {
        let (tool, mut asked) = (call.request.params.text("name").unwrap(), self.0.lock());
        let reply = Object::new().with("task_id", task.remote_id.as_str());
        let still_asks = task.remote_id == "answered" && !asked.contains(&"input answered".into());
        let reply = match &*tool {
            "status" if still_asks => (reply.with("status", "input_required"))
                .with("input_required", Object::new().with("message", "Which?")),
            "status" => reply.with("status", "completed"),
            _ => {
                asked.push(format!("{tool} {}", task.remote_id));
                reply.with("status", "cancelled")
            }
        };
        Ok(Ok(Object::new().with("structuredContent", reply)))
    }
}

async fn a_worker_finishes_the_tasks_of_schema_2_in_every_status(place: &Place) {
    use Status::{Cancelled, Completed, Failed, InputRequired, Submitted, Working};
    restore(place).await;
    let rows = sqlx::raw_sql(include_str!("schema-2-statuses.sql"));
    rows.execute(&mut place.connect().await).await.unwrap();
    // Or the worker would delete those that have finished, which was long ago.
    place
        .execute("UPDATE tasks SET expires_ms = expires_ms * 10")
        .await;
    let database = place.open(MARKER).await.unwrap();
    let store = database.task_store_of(&["any config"]).await.unwrap();
    let fates = [
        ("submitted", Submitted, Completed),
        ("working", Working, Completed),
        ("input_required", InputRequired, Completed),
        ("answered", Working, Completed),
        ("cancelling", Working, Cancelled),
        ("completed", Completed, Completed),
        ("failed", Failed, Failed),
        ("cancelled", Cancelled, Cancelled),
    ];
    let read = async |job: &str| get(&store, &format!("mcp-task-was-{job}")).await;
    for (job, before, _) in fates {
        assert_eq!(read(job).await.state.status(), before, "{job}");
    }
    let server = Arc::<Server>::default();
    let setup = Setup::new(Tasks::default()).serving([read("working").await.spec.upstream]);
    let driver = Arc::new(ToolsetDriver::new(server.clone()));
    let tasks = TaskRuntime::new(store.clone(), vec![driver], setup).unwrap();
    let all_ended = async {
        for (job, _, after) in fates {
            testkit::eventually(job, async || {
                (read(job).await.state.status() == after).then_some(())
            })
            .await;
        }
    };
    tasks.work(all_ended).await;
    server.0.lock().sort();
    assert_eq!(*server.0.lock(), ["cancel cancelling", "input answered"]);
    let result = tasks.result(&read("completed").await).await.unwrap();
    assert_eq!(result.unwrap().as_str(), r#"{"pages":3}"#);
    assert_eq!(read("failed").await.state.error(), Some("out of paper"));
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
