//! An upstream's state, as its home connection finds it.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::wire::{ListKinds, Peer};
use crate::{Error, ErrorKind};

/// Where an upstream stands. In the last three states it is being retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Its first connection is being made.
    Starting,
    /// It is connected.
    Ready,
    /// It is connected, but on some connection it answers neither its calls nor a ping.
    Stalled,
    /// It is stopped until it is needed.
    Idle,
    /// It has worked, and lost its connection.
    Reconnecting,
    /// It refuses our credentials.
    NeedsLogin,
    /// It has never worked.
    Failed,
}

impl State {
    /// The state's name in snake case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Stalled => "stalled",
            Self::Idle => "idle",
            Self::Reconnecting => "reconnecting",
            Self::NeedsLogin => "needs_login",
            Self::Failed => "failed",
        }
    }

    /// Whether the upstream has failed and is being retried.
    pub fn is_down(self) -> bool {
        matches!(self, Self::Reconnecting | Self::NeedsLogin | Self::Failed)
    }
}

/// What an operator wants to know about an upstream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// Where it stands.
    pub state: State,
    /// What it said about itself when it last connected.
    pub peer: Option<Peer>,
    /// The latest failure of any of its connections, even if it has recovered.
    pub last_error: Option<Error>,
    /// How the download of its package stands, while there is one.
    pub download: Option<String>,
}

/// What has happened to an upstream's lists since they were last read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// The lists that should be read again.
    pub stale: ListKinds,
    /// Whether an attempt to reconnect has failed, so that nothing listed can be used.
    pub is_unreachable: bool,
}

pub(super) struct Health {
    server: String,
    pub(super) status: watch::Sender<Status>,
    /// Whether the home connection is open but its last request met a 401.
    is_refused: AtomicBool,
    changes: Mutex<Changes>,
    changed: Notify,
}

impl Health {
    pub(super) fn new(server: &str, state: State) -> Self {
        Self {
            server: server.to_owned(),
            status: watch::Sender::new(Status {
                state,
                peer: None,
                last_error: None,
                download: None,
            }),
            is_refused: AtomicBool::new(false),
            changes: Mutex::default(),
            changed: Notify::new(),
        }
    }

    pub(super) fn state(&self) -> State {
        self.status.borrow().state
    }

    pub(super) fn current(&self) -> Status {
        let mut status = self.status.borrow().clone();
        if status.state == State::Ready && self.is_refused.load(Ordering::Relaxed) {
            status.state = State::NeedsLogin;
        }
        // It waits for a place in the pool, which is no failure of its own.
        if status.state == State::Failed
            && status
                .last_error
                .as_ref()
                .is_some_and(|e| e.kind() == ErrorKind::Busy)
        {
            status.state = State::Starting;
        }
        status
    }

    pub(super) fn note_answer(&self, failure: Option<&Error>) {
        let refusal = failure.filter(|error| wants_credentials(error));
        self.is_refused.store(refusal.is_some(), Ordering::Relaxed);
        if let Some(error) = refusal {
            self.note(error);
        }
    }

    pub(super) fn connecting(&self) {
        self.move_from(State::Idle, State::Starting);
    }

    pub(super) fn resting(&self) {
        self.move_from(State::Ready, State::Idle);
    }

    fn move_from(&self, from: State, to: State) {
        self.status.send_if_modified(|status| {
            let applies = status.state == from;
            if applies {
                status.state = to;
            }
            applies
        });
    }

    pub(super) fn connected(&self, peer: &Peer) {
        let was_down = self.state().is_down();
        self.is_refused.store(false, Ordering::Relaxed);
        self.status.send_modify(|status| {
            status.state = State::Ready;
            status.peer = Some(peer.clone());
        });
        tracing::info!(server = self.server, protocol = %peer.version, "connected");
        if was_down {
            self.change(|changes| {
                changes.stale = ListKinds::ALL;
                changes.is_unreachable = false;
            });
        }
    }

    /// Home could not start beside a variant, which serves in its place.
    pub(super) fn left_to_variant(&self) {
        self.move_from(State::Starting, State::Idle);
        self.move_from(State::Reconnecting, State::Idle);
    }

    /// A connection that worked has ended.
    pub(super) fn lost(&self) {
        self.move_from(State::Ready, State::Reconnecting);
    }

    pub(super) fn could_not_connect(&self, error: &Error) {
        self.status.send_modify(|status| {
            status.state = match error.kind() {
                _ if wants_credentials(error) => State::NeedsLogin,
                _ if status.peer.is_some() => State::Reconnecting,
                _ => State::Failed,
            };
        });
        // A full pool says nothing about the server.
        if error.kind() != ErrorKind::Busy {
            self.change(|changes| changes.is_unreachable = true);
        }
    }

    /// Records a failure, and says whether it differs from the last.
    pub(super) fn note(&self, error: &Error) -> bool {
        let mut is_new = true;
        self.status.send_if_modified(|status| {
            let last = status.last_error.replace(error.clone());
            is_new =
                !status.state.is_down() || last.is_none_or(|l| l.to_string() != error.to_string());
            false
        });
        is_new
    }

    pub(super) fn lists_changed(&self, kinds: ListKinds) {
        self.change(|changes| changes.stale |= kinds);
    }

    fn change(&self, edit: impl FnOnce(&mut Changes)) {
        edit(&mut self.changes.lock());
        self.changed.notify_one();
    }

    pub(super) async fn next_changes(&self) -> Changes {
        loop {
            let changes = std::mem::take(&mut *self.changes.lock());
            if changes != Changes::default() {
                return changes;
            }
            self.changed.notified().await;
        }
    }
}

fn wants_credentials(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Unauthorized | ErrorKind::Denied | ErrorKind::NeedsLogin
    )
}
