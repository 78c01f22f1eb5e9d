//! What goes into a store, and the events that come out.

use std::time::{Duration, SystemTime};

use mcp_transport::wire::Json;

use crate::{Delivery, Idempotency, State, TaskSpec};

/// One write to a task, as the state machine made it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// Replaces the task's state.
    pub state: State,
    /// Replaces its result. With `None`, the stored one stays.
    pub result: Option<Json>,
    /// Replaces its event, as pending, due and without failures. A lease on the old one stays, so
    /// that two events of one task are never sent at once.
    pub event: Option<NewEvent>,
    /// Replaces its spec, when its job's id becomes known. Its id, owner and upstream stay.
    pub spec: Option<TaskSpec>,
    /// The worker that it is pinned to. A task that finishes has none.
    pub home: Update<String>,
    /// What only a worker may read: the call that is yet to be made, or a result that is yet to be
    /// judged. A durable store encrypts it.
    pub payload: Update<Json>,
    /// What happens to it next, counted from the write.
    pub next: Next,
    /// Whether this is the end of a poll, which sets `polled_at`.
    pub is_poll: bool,
}

/// What a [`Change`] does to one optional part of a task. A store must handle every case, so none will
/// be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update<T> {
    /// It stays as it is.
    Keep,
    /// It becomes this.
    Set(T),
    /// It is deleted.
    Clear,
}

impl<T: Clone> Update<T> {
    /// Applies it to a value in memory.
    pub fn apply_to(&self, part: &mut Option<T>) {
        match self {
            Self::Keep => {}
            Self::Set(value) => *part = Some(value.clone()),
            Self::Clear => *part = None,
        }
    }
}

/// What happens to a task next. A store must handle every case, so none will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// It can be claimed after this long.
    Due(Duration),
    /// It has finished, and is deleted after this long.
    Expire(Duration),
}

/// What entitles a write. A store must handle every case, so none will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard<'a> {
    /// The task's lease has this token, and has not expired.
    Lease(&'a str),
    /// The task is still at this revision. The write fences whoever holds its lease.
    Revision(u64),
}

/// Which tasks are meant. Every field that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// Any of these ids.
    pub ids: Option<Vec<String>>,
    /// The owner.
    pub user: Option<String>,
    /// The thread.
    pub thread: Option<String>,
    /// The server's name.
    pub server: Option<String>,
    /// The remote job.
    pub handle: Option<Handle>,
    /// The [`Idempotency::key`] of the call that made it.
    pub idempotency_key: Option<String>,
    /// Only those that have not finished.
    pub is_unfinished: bool,
    /// Only those that come after this task in a list.
    pub after: Option<Position>,
}

/// Tells one remote job from all others. The fields are those of [`TaskSpec`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handle {
    /// Who runs it.
    pub upstream: String,
    /// Where its id has a meaning.
    pub scope: String,
    /// Its id there.
    pub remote_id: String,
}

impl Handle {
    /// The job that `spec` tracks.
    pub fn of(spec: &TaskSpec) -> Self {
        Self {
            upstream: spec.upstream.clone(),
            scope: spec.scope.clone(),
            remote_id: spec.remote_id.clone(),
        }
    }
}

/// A task's place in a list, which has the latest `created_at` first, and then the greatest `id`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// When it was stored.
    pub created_at: SystemTime,
    /// Its id, which decides between tasks of one age.
    pub id: String,
}

impl Position {
    /// The place of the task with this `created_at` and id.
    pub fn new(created_at: SystemTime, id: impl Into<String>) -> Self {
        Self {
            created_at,
            id: id.into(),
        }
    }
}

impl Filter {
    /// The one task of this id.
    pub fn id(id: &str) -> Self {
        Self {
            ids: Some(vec![id.into()]),
            ..Self::default()
        }
    }

    /// The one task that was made under this key.
    pub fn made_under(idempotency: &Idempotency) -> Self {
        Self {
            idempotency_key: Some(idempotency.key.clone()),
            ..Self::default()
        }
    }

    /// The tasks of `user`.
    pub fn user(user: &str) -> Self {
        Self {
            user: Some(user.into()),
            ..Self::default()
        }
    }

    /// Of these, the ones in `thread`.
    pub fn in_thread(mut self, thread: &str) -> Self {
        self.thread = Some(thread.into());
        self
    }

    /// Of these, the ones that have not finished.
    pub fn unfinished(mut self) -> Self {
        self.is_unfinished = true;
        self
    }
}

/// A worker's request for work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// The worker's id.
    pub worker: String,
    /// Proves the leases that this claim gets. No two claims have the same.
    pub token: String,
    /// How long they last.
    pub lease: Duration,
    /// The most to get.
    pub limit: usize,
    /// Upstreams whose tasks it has no room for just now.
    pub except: Vec<String>,
    /// Only the tasks whose [`State::is_urgent`] is this.
    pub is_urgent: Option<bool>,
    /// Only the tasks that are pinned to this worker.
    pub is_for_own: bool,
    /// Takes them in turns, at the cost of reading all that is due. Of tasks, each user's longest due
    /// comes before anyone's second. Of events, those with the fewest failures come first, and of
    /// those the last to fall due.
    pub takes_turns: bool,
}

impl Claim {
    /// A claim of whatever has been due longest.
    pub fn new(worker: &str, token: &str, lease: Duration, limit: usize) -> Self {
        Self {
            worker: worker.into(),
            token: token.into(),
            lease,
            limit,
            except: Vec::new(),
            is_urgent: None,
            is_for_own: false,
            takes_turns: false,
        }
    }
}

/// An event for the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewEvent {
    /// Counts the events of one task, from 1.
    pub version: u64,
    /// Who is to be told.
    pub audience: String,
    /// What they are told.
    pub data: Json,
}

/// An event from the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The task that it is about.
    pub task_id: String,
    /// Counts the events of that task, from 1.
    pub version: u64,
    /// When it was written.
    pub occurred_at: SystemTime,
    /// The task's id, name, owner and status, and under `untrusted` what its server said.
    pub data: Json,
    /// The failed tries so far that count towards giving up.
    pub failures: u32,
    /// How long it has waited, since it was written or last redelivered.
    pub age: Duration,
}

impl Event {
    /// An event that has not been tried. For a store to fill in.
    pub fn new(task_id: &str, version: u64, occurred_at: SystemTime, data: Json) -> Self {
        Self {
            task_id: task_id.into(),
            version,
            occurred_at,
            data,
            failures: 0,
            age: Duration::ZERO,
        }
    }

    /// The same on every try of this event, and on no other.
    pub fn id(&self) -> String {
        format!("{}-{}", self.task_id, self.version)
    }
}

/// How a try to deliver an event went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settlement {
    /// Where the event stands now. Never `None` or `Claimed`.
    pub delivery: Delivery,
    /// The wait before the next try, if its status calls for one.
    pub retry_after: Duration,
}

/// How much work waits in a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The tasks that have not finished.
    pub unfinished: u64,
    /// How long the longest-due task that no worker holds has been due, or zero.
    pub overdue: Duration,
    /// The events that are yet to be delivered, and have not been given up.
    pub waiting_events: u64,
    /// The events that were given up.
    pub dead_letters: u64,
}
