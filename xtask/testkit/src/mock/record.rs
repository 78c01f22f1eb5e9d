//! What a mock received, and ways to wait for it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::request::Parts;

use super::{Mock, Peer, State};
use crate::{Message, eventually};

/// A message, or an HTTP request without one. It indexes like the message.
pub struct Received {
    /// The line or the body.
    pub message: Message,
    /// The HTTP request's method, URI and headers.
    pub http: Option<Parts>,
}

impl Received {
    /// The JSON-RPC method, or else `GET`, `DELETE` or `response`.
    pub fn kind(&self) -> &str {
        match (self.message.method(), &self.http) {
            ("", Some(http)) if http.method != "POST" => http.method.as_str(),
            ("", _) => "response",
            (method, _) => method,
        }
    }

    /// The first value of an HTTP header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.http.as_ref()?.headers.get(name)?.to_str().ok()
    }

    /// The HTTP request's path and query.
    pub fn target(&self) -> &str {
        let target = self.http.as_ref().and_then(|it| it.uri.path_and_query());
        target.map_or("", |target| target.as_str())
    }
}

impl Deref for Received {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(http) = &self.http {
            write!(
                formatter,
                "{} {} {:?} ",
                http.method, http.uri, http.headers
            )?;
        }
        self.message.fmt(formatter)
    }
}

impl Mock {
    /// Everything so far, oldest first.
    pub fn record(&self) -> Vec<Arc<Received>> {
        self.state.record.lock().clone()
    }

    /// Everything of one [kind](Received::kind) so far.
    pub fn received(&self, kind: &str) -> Vec<Arc<Received>> {
        let mut record = self.record();
        record.retain(|received| received.kind() == kind);
        record
    }

    /// How many of one kind have arrived.
    pub fn count(&self, kind: &str) -> usize {
        self.received(kind).len()
    }

    /// The newest of one kind, which must have arrived.
    pub fn last(&self, kind: &str) -> Arc<Received> {
        let last = self.received(kind).pop();
        last.unwrap_or_else(|| panic!("`{}` has received no {kind}", self.name()))
    }

    /// Waits until `count` of one kind have arrived, and returns the last of those.
    pub async fn wait_for(&self, kind: &str, count: usize) -> Arc<Received> {
        let arrived = || async { self.received(kind).get(count - 1).cloned() };
        eventually(&format!("{kind} number {count} to arrive"), arrived).await
    }

    /// Every child process, legacy session and HTTP+SSE stream so far, closed ones included.
    pub fn peers(&self) -> Vec<Arc<Peer>> {
        self.state.peers.lock().clone()
    }

    /// The id of every child process so far.
    pub fn pids(&self) -> Vec<u32> {
        self.peers().iter().filter_map(|peer| peer.pid).collect()
    }

    /// How many TCP connections it has accepted.
    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::Relaxed)
    }

    pub(super) fn print_record(&self, violations: &[String]) {
        let record = self.record();
        eprintln!("--- `{}` {:?} received", self.name(), self.state.upstream);
        for received in &record[record.len().saturating_sub(20)..] {
            eprintln!("{:.700}", format!("{received:?}"));
        }
        for violation in violations {
            eprintln!("broken rule: {violation}");
        }
    }
}

impl State {
    /// Records an arrival, then waits out any pause.
    pub(super) async fn admit(&self, text: &[u8], http: Option<Parts>) -> Arc<Received> {
        let message = Message::new(String::from_utf8_lossy(text));
        let received = Arc::new(Received { message, http });
        if self.script.lock().keeps_record {
            self.record.lock().push(received.clone());
        }
        let _ = self.paused.subscribe().wait_for(|paused| !paused).await;
        received
    }
}
