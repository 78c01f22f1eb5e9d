//! The task stores, and what their tests share.
//!
//! No test waits for time to pass. A duration is either zero, and so over at once, or hours.

mod claims;
mod events;
mod interleavings;
mod model;
mod recorded;
mod records;
mod sql;

use std::sync::Arc;
use std::time::Duration;

use mcp_tasks::{
    Change, Claim, DeliveryStatus, Filter, Guard, Next, Rules, Settlement, Snapshot, Task,
    TaskSpec, TaskStore, Transition,
};
use mcp_transport::wire::{Json, Object};

type Store = Arc<dyn TaskStore>;

const NOW: Duration = Duration::ZERO;
const HOUR: Duration = Duration::from_secs(3600);
const UPSTREAM: &str = "reports";
const AUDIENCE: &str = "webhook";

fn rules() -> Rules {
    let mut rules = Rules::default();
    rules.audience = Some(AUDIENCE.into());
    rules.settings.poll_interval = HOUR;
    rules.settings.input_required_poll_interval = 2 * HOUR;
    rules.settings.max_poll_backoff = 2 * HOUR;
    rules.settings.expire_after = 10_000 * HOUR;
    rules
}

fn spec(id: &str) -> TaskSpec {
    let mut spec = TaskSpec::new("ada", UPSTREAM, "tools").unwrap();
    (spec.id, spec.remote_id) = (id.into(), format!("job-{id}"));
    spec
}

fn asking() -> Snapshot {
    Snapshot::asking(&Object::new().with("question", "Which year?")).unwrap()
}

fn completed(result: &str) -> Snapshot {
    Snapshot::completed().with_result(Json::from(result))
}

fn polled(task: &Task, snapshot: Snapshot) -> Change {
    task.after(Transition::Polled(snapshot), &rules()).unwrap()
}

fn settlement(status: DeliveryStatus, retry_after: Duration) -> Settlement {
    let mut settlement = Settlement::default();
    (settlement.delivery.status, settlement.retry_after) = (status, retry_after);
    if status != DeliveryStatus::Delivered {
        settlement.delivery.failures = 2;
        settlement.delivery.error = Some("HTTP 500".into());
    }
    settlement
}

async fn insert(store: &Store, spec: &TaskSpec, home: Option<&str>, job: Snapshot) -> Option<Task> {
    let first = spec.first_change(job, &rules());
    store.insert(spec, home, &first).await.unwrap()
}

pub(crate) async fn submit(store: &Store, id: &str) -> Task {
    let task = insert(store, &spec(id), None, Snapshot::submitted()).await;
    task.unwrap()
}

/// Stores a task whose submit is yet to be sent, with its `call`.
pub(crate) async fn record_call(
    store: &Store,
    id: &str,
    call: &str,
) -> Result<Option<Task>, mcp_tasks::StoreError> {
    let first = spec(id).change_before_submit(Some(call.into()), &rules());
    store.insert(&spec(id), None, &first).await
}

pub(crate) async fn get(store: &Store, id: &str) -> Task {
    store.find(&Filter::id(id), 1).await.unwrap().remove(0)
}

/// Stores what a poll found, whoever holds the lease, and says what comes `next`.
async fn advance(store: &Store, id: &str, snapshot: Snapshot, next: Next) {
    let task = get(store, id).await;
    let mut change = polled(&task, snapshot);
    change.next = next;
    let guard = Guard::Revision(task.revision);
    assert!(store.write(id, guard, &change).await.unwrap());
}

async fn serve(store: &Store, worker: &str, names: &[&str], lifetime: Duration) {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    store.heartbeat(worker, &names, lifetime).await.unwrap();
}

/// The ids, sorted, of all that `worker` can claim.
async fn claim(store: &Store, worker: &str, token: &str, lease: Duration) -> Vec<String> {
    let claim = Claim::new(worker, token, lease, 1000);
    sorted_ids(&store.claim(&claim).await.unwrap())
}

fn sorted_ids(tasks: &[Task]) -> Vec<String> {
    let mut ids: Vec<_> = tasks.iter().map(|task| task.spec.id.clone()).collect();
    ids.sort();
    ids
}
