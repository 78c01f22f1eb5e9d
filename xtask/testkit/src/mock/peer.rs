//! The other end of one conversation with a mock.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::stream::Events;
use crate::Message;

pub(super) type Outlet = mpsc::UnboundedSender<Frame>;

/// What a server does on a transport.
pub(super) enum Frame {
    /// A notification or a request.
    Message(String),
    /// A response, with the HTTP status that a modern server would give it.
    Response(u16, String),
    /// Bytes for stdout or an event stream, with no framing added.
    Bytes(String),
    Stderr(String),
    /// An exit with this code, or a cut connection.
    Crash(u8),
    /// Ends an event stream so that `Last-Event-ID` can pick it up.
    Suspend,
    End,
}

/// A child process, a legacy HTTP session, an HTTP+SSE stream or one modern POST.
#[derive(Default)]
pub struct Peer {
    /// A child's process id.
    pub pid: Option<u32>,
    /// A child's working directory.
    pub cwd: PathBuf,
    /// A child's whole environment.
    pub env: BTreeMap<String, String>,
    pub(super) session: Mutex<Session>,
}

#[derive(Default)]
pub(super) struct Session {
    /// Stdout, the GET stream or the HTTP+SSE stream.
    pub(super) outlet: Option<Outlet>,
    /// The client's capabilities, once `initialize` has brought them.
    pub(super) capabilities: Option<Value>,
    pub(super) initialized: bool,
    pub(super) closed: bool,
    pub(super) saw_eof: bool,
    pub(super) log_level: Option<String>,
    pub(super) subscriptions: BTreeSet<String>,
    pub(super) running: HashMap<String, CancellationToken>,
    pub(super) questions: HashMap<String, oneshot::Sender<Message>>,
    pub(super) suspended: HashMap<String, Events>,
}

impl Peer {
    /// Whether the process has ended, or the session was deleted or forgotten.
    pub fn is_closed(&self) -> bool {
        self.session.lock().closed
    }

    /// Whether a child's stdin was closed while it still ran.
    pub fn saw_eof(&self) -> bool {
        self.session.lock().saw_eof
    }

    /// Makes a child exit with `code`, or cuts a session's own stream.
    pub fn crash(&self, code: u8) {
        self.send(Frame::Crash(code));
    }

    /// Ends a resumable session's GET stream. What is sent meanwhile waits for `Last-Event-ID`.
    pub fn suspend_stream(&self) {
        self.send(Frame::Suspend);
    }

    /// Sends a message that belongs to no call.
    pub fn send_message(&self, message: &Value) {
        self.send(Frame::Message(message.to_string()));
    }

    pub(super) fn send(&self, frame: Frame) {
        if let Some(outlet) = &self.session.lock().outlet {
            let _ = outlet.send(frame);
        }
    }

    pub(super) fn close(&self) {
        let mut session = self.session.lock();
        session.closed = true;
        session.outlet = None;
        session.questions.clear();
        session.suspended.clear();
        for (_, running) in session.running.drain() {
            running.cancel();
        }
    }
}

/// Closes a peer when its transport goes away.
pub(super) struct CloseOnDrop(pub(super) std::sync::Arc<Peer>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
