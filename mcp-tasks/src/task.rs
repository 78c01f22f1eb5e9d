//! A stored task.

use std::time::SystemTime;

use crate::text::nonce;
use crate::{Idempotency, State};

/// Whose a task is, and how its job is found again. It never changes once a server has accepted the job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskSpec {
    /// Our own id, which cannot be guessed.
    pub id: String,
    /// What people call it: the toolset's or the tool's name.
    pub name: String,
    /// Its owner.
    pub user: String,
    /// The conversation that it came from.
    pub thread: String,
    /// The server's name.
    pub server: String,
    /// The server's own name for the tool that was called.
    pub tool: String,
    /// Tells this server from any other of the same name. Only a worker that serves it claims the
    /// task.
    pub upstream: String,
    /// The server's id for the job. It starts as our own id, for a job that has no other.
    pub remote_id: String,
    /// Within what `remote_id` is unique, where that is less than the upstream: one process, say.
    pub scope: String,
    /// The name of its [`TaskDriver`](crate::TaskDriver).
    pub driver: String,
    /// Whatever else that driver needs. It is stored in clear.
    pub driver_data: String,
    /// Whether the job lives in something that one worker holds, such as a child process. No other
    /// claims the task while that worker lives.
    pub is_pinned: bool,
    /// Whether the driver can pass an answer on.
    pub takes_input: bool,
    /// Tells a repeat of the call that made it, if that had a key.
    pub idempotency: Option<Idempotency>,
}

impl TaskSpec {
    /// A task of `user` in the default thread, under a new id and named after its `driver`.
    pub fn new(user: &str, upstream: &str, driver: &str) -> std::io::Result<Self> {
        let id = format!("mcp-task-{}", nonce()?);
        Ok(Self {
            remote_id: id.clone(),
            id,
            name: driver.into(),
            user: user.into(),
            thread: "default".into(),
            server: upstream.into(),
            upstream: upstream.into(),
            driver: driver.into(),
            tool: String::new(),
            scope: String::new(),
            driver_data: String::new(),
            is_pinned: false,
            takes_input: true,
            idempotency: None,
        })
    }
}

/// A task as a store last had it. Its times are by the store's clock.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Task {
    /// Whose it is, and which job.
    pub spec: TaskSpec,
    /// How it stands.
    pub state: State,
    /// Grows with every write.
    pub revision: u64,
    /// How often it has been claimed since the last write. Over 1, a worker's step was lost.
    pub claims: u32,
    /// When it was stored.
    pub created_at: SystemTime,
    /// When it was last written.
    pub updated_at: SystemTime,
    /// When a poll of it last ended.
    pub polled_at: Option<SystemTime>,
    /// When it will be deleted, once it has finished.
    pub expires_at: Option<SystemTime>,
    /// How its latest event has fared.
    pub delivery: Delivery,
}

impl Task {
    /// A task that was stored at `created_at` and not touched since. For a store to fill in.
    pub fn new(spec: TaskSpec, state: State, created_at: SystemTime) -> Self {
        Self {
            spec,
            state,
            revision: 0,
            claims: 0,
            created_at,
            updated_at: created_at,
            polled_at: None,
            expires_at: None,
            delivery: Delivery::default(),
        }
    }
}

/// How a task's latest event has fared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Where it stands.
    pub status: DeliveryStatus,
    /// The failed tries that count towards giving up.
    pub failures: u32,
    /// Why the last try failed.
    pub error: Option<String>,
}

/// Where an event stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeliveryStatus {
    /// There has been no event.
    #[default]
    None,
    /// It waits for its first try, or the receiver was busy.
    Pending,
    /// A worker is sending it.
    Claimed,
    /// A try failed, and there will be another.
    Retry,
    /// The receiver has it.
    Delivered,
    /// It was given up, until an admin says otherwise.
    DeadLetter,
}

impl DeliveryStatus {
    const NAMES: [(Self, &str); 6] = [
        (Self::None, "none"),
        (Self::Pending, "pending"),
        (Self::Claimed, "claimed"),
        (Self::Retry, "retry"),
        (Self::Delivered, "delivered"),
        (Self::DeadLetter, "dead_letter"),
    ];

    /// Its name in snake case.
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The status of this name.
    pub fn parse(name: &str) -> Option<Self> {
        let mut names = Self::NAMES.into_iter();
        names.find_map(|(status, known)| (known == name).then_some(status))
    }
}
