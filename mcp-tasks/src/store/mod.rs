//! What tasks need of a database. A store decides nothing: it keeps what the state machine gives
//! it, under guards, by its own clock.

mod format;
mod memory;
mod operands;

use std::time::Duration;

use async_trait::async_trait;
use mcp_transport::wire::Json;

pub use memory::MemoryTaskStore;
pub use operands::{
    Backlog, Change, Claim, Event, Filter, Guard, Handle, NewEvent, Next, Position, Settlement,
    Update,
};

use crate::{Task, TaskSpec};

/// The store could not be reached, or holds something unreadable. Its text holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the task store failed: {0}")]
pub struct StoreError(String);

impl StoreError {
    /// An error that says `problem`.
    pub fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }
}

/// Keeps tasks, their events and the roll of live workers. Each method is atomic, and what it
/// reports as written survives a crash. After an error, or if its future is dropped, it may or may
/// not have taken effect.
#[async_trait]
pub trait TaskStore: Send + Sync {
    /// Stores a new task, which is pinned if it has a worker as its `home`.
    ///
    /// `None`, and nothing stored, if an unfinished task of the same user has the same `upstream`,
    /// `scope` and `remote_id`, or if any task has the same idempotency key.
    async fn insert(
        &self,
        spec: &TaskSpec,
        home: Option<&str>,
        first: &Change,
    ) -> Result<Option<Task>, StoreError>;

    /// Applies `change` with its event, ends any lease, and sets `claims` to 0. False, and nothing
    /// changed, if `guard` does not hold, if the task has finished or is gone, or if it would get the
    /// job of another unfinished task of its user.
    async fn write(&self, id: &str, guard: Guard<'_>, change: &Change) -> Result<bool, StoreError>;

    /// Deletes an unfinished task that is still at `revision`, and says whether it did.
    async fn remove(&self, id: &str, revision: u64) -> Result<bool, StoreError>;

    /// The task's [`Change::payload`].
    async fn payload(&self, id: &str) -> Result<Option<Json>, StoreError>;

    /// The newest `limit` tasks that match, newest first, and by descending id among equals.
    ///
    /// An unreadable task is left out, here and in claims. Asking for it alone is an error.
    async fn find(&self, filter: &Filter, limit: usize) -> Result<Vec<Task>, StoreError>;

    /// Why the store takes no writes, while it is full or read-only. It may still be read.
    fn write_failure(&self) -> Option<StoreError> {
        None
    }

    /// How many tasks match.
    async fn count(&self, filter: &Filter) -> Result<u64, StoreError>;

    /// The text of the result that was last written, or only its first `max_chars`.
    async fn result(
        &self,
        id: &str,
        max_chars: Option<usize>,
    ) -> Result<Option<String>, StoreError>;

    /// Leases the unfinished tasks that have been due longest, and adds 1 to their `claims`.
    ///
    /// A task qualifies if it has no unexpired lease, and its upstream is among those that the
    /// worker last said it serves. One that is pinned to another worker qualifies only if that one
    /// is dead and this one is steady (see [`TaskStore::heartbeat`]); it is then pinned to this one.
    async fn claim(&self, claim: &Claim) -> Result<Vec<Task>, StoreError>;

    /// Leases the events that are pending or to be retried, are due, and have no unexpired lease,
    /// and whose task's upstream or whose audience the worker serves.
    async fn claim_events(&self, claim: &Claim) -> Result<Vec<Event>, StoreError>;

    /// Records how a try went, and ends the lease. If a newer event has replaced `event`, it only
    /// ends the lease. False, and nothing changed, unless `token`'s lease is unexpired.
    async fn settle_event(
        &self,
        event: &Event,
        token: &str,
        settlement: &Settlement,
    ) -> Result<bool, StoreError>;

    /// Makes a task's dead letter pending, due and without failures, for `audience`. False if it
    /// has none.
    async fn redeliver(&self, id: &str, audience: &str) -> Result<bool, StoreError>;

    /// Says that `worker` lives for another `lifetime`, and serves exactly these upstreams and
    /// audiences.
    ///
    /// The next heartbeat is late after half a `lifetime`, so send at least three in each. A worker
    /// is steady until then, except for one `lifetime` after a late heartbeat: what cut it off from
    /// the store may have cut off the others too, and for longer.
    async fn heartbeat(
        &self,
        worker: &str,
        serves: &[String],
        lifetime: Duration,
    ) -> Result<(), StoreError>;

    /// Forgets `worker`, and ends its leases on tasks and events.
    async fn leave(&self, worker: &str) -> Result<(), StoreError>;

    /// Whether a live worker serves `upstream`.
    async fn is_served(&self, upstream: &str) -> Result<bool, StoreError>;

    /// The ids of the unfinished tasks that are pinned to `worker`.
    async fn pinned_to(&self, worker: &str) -> Result<Vec<String>, StoreError>;

    /// The upstreams that have unfinished tasks.
    async fn busy_upstreams(&self) -> Result<Vec<String>, StoreError>;

    /// How much work waits, for all workers together. Its cost must not grow with finished tasks.
    async fn backlog(&self) -> Result<Backlog, StoreError>;

    /// Deletes up to `limit` expired tasks with their events, and says how many. It also forgets
    /// workers that have been dead for a week.
    async fn purge(&self, limit: usize) -> Result<usize, StoreError>;
}
