//! One MCP server, written once and served on every transport.
//!
//! The server always runs inside the test, so a script is a closure and the record is a list. Over
//! stdio the gateway starts a real child process, which lends its pipes to the server.

mod call;
mod defaults;
mod dispatch;
mod events;
mod http;
mod peer;
mod record;
mod rules;
mod script;
mod stdio;
mod stream;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

pub use call::Call;
pub use peer::Peer;
pub use record::Received;
pub use script::{HttpReply, OnProbe, Script};

use crate::port::Port;
use crate::{Authority, Transport, Upstream, eventually};
use events::Listener;
use peer::Frame;

/// A mock server. Dropping it fails the test if the gateway broke a rule of the mock's era.
///
/// It begins with three tools, and any other tool in its [`Script`] acts like the first:
///
/// - `echo` returns `{"server", "tool", "arguments"}` as structured content.
/// - `hold` waits for the test, which takes it with [`Mock::next_call`].
/// - `ask` makes the input requests in its `requests` argument one after another, the way its era
///   does, and returns `{"answers"}`. It fails if the gateway did not declare the capability,
///   unless `insist` is true.
pub struct Mock {
    state: Arc<State>,
    port: Port,
    tls: Option<TlsAcceptor>,
    server: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct State {
    name: String,
    upstream: Upstream,
    script: Mutex<Script>,
    paused: watch::Sender<bool>,
    record: Mutex<Vec<Arc<Received>>>,
    violations: Mutex<Vec<String>>,
    peers: Mutex<Vec<Arc<Peer>>>,
    listeners: Mutex<Vec<Listener>>,
    held: Mutex<VecDeque<Call>>,
    connections: AtomicUsize,
}

impl Mock {
    /// The program that the gateway starts for a stdio mock. Its one argument is the mock's port.
    pub const PROGRAM: &str = env!("MOCK_STDIO");

    /// Starts a mock that a config will call `name`.
    pub fn start(name: &str, upstream: Upstream) -> Self {
        Self::launch(name, upstream, None)
    }

    /// Starts a mock behind TLS, with a certificate from `authority`.
    pub fn start_tls(name: &str, upstream: Upstream, authority: &Authority) -> Self {
        let tls = authority.acceptor(false).expect("a TLS config");
        Self::launch(name, upstream, Some(tls))
    }

    /// Starts a mock behind TLS that demands a client certificate from `authority`.
    pub fn start_mutual_tls(name: &str, upstream: Upstream, authority: &Authority) -> Self {
        let tls = authority.acceptor(true).expect("a TLS config");
        Self::launch(name, upstream, Some(tls))
    }

    fn launch(name: &str, upstream: Upstream, tls: Option<TlsAcceptor>) -> Self {
        let state = State {
            name: name.into(),
            upstream,
            script: Mutex::new(Script::new(upstream)),
            paused: watch::Sender::new(false),
            record: Mutex::default(),
            violations: Mutex::default(),
            peers: Mutex::default(),
            listeners: Mutex::default(),
            held: Mutex::default(),
            connections: AtomicUsize::new(0),
        };
        let mock = Self {
            state: Arc::new(state),
            port: Port::reserve().expect("a loopback port"),
            tls,
            server: Mutex::default(),
        };
        mock.listen();
        mock
    }

    /// The mock's key in a config.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// The URL of a remote mock. It serves any other path too.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}/mcp", self.address())
    }

    /// The config entry that reaches it.
    pub fn entry(&self) -> Value {
        let port = self.address().port().to_string();
        match self.state.upstream.transport {
            Transport::Stdio => json!({"command": Self::PROGRAM, "args": [port]}),
            Transport::Sse => json!({"type": "sse", "url": self.url()}),
            _ => json!({"type": "http", "url": self.url()}),
        }
    }

    /// What it serves and how it misbehaves. A change takes effect at once.
    pub fn script(&self) -> MappedMutexGuard<'_, Script> {
        MutexGuard::map(self.state.script.lock(), |script| script)
    }

    /// Takes the oldest call of the `hold` tool, or of any handler that is [`Call::hold`].
    pub async fn next_call(&self) -> Call {
        let next = || async { self.state.held.lock().pop_front() };
        eventually("a call to reach the mock", next).await
    }

    /// Hangs: what arrives is recorded and left unanswered until [`Mock::resume`].
    pub fn pause(&self) {
        self.state.paused.send_replace(true);
    }

    /// Ends a pause.
    pub fn resume(&self) {
        self.state.paused.send_replace(false);
    }

    /// Forgets every HTTP session and ends its stream.
    pub fn forget_sessions(&self) {
        for peer in self.peers() {
            peer.send(Frame::End);
            peer.close();
        }
    }

    /// Crashes: children exit, connections are cut and new ones are refused.
    pub async fn stop(&self) {
        let server = self.server.lock().take();
        if let Some(server) = server {
            server.abort();
            let _ = server.await;
        }
        self.forget_sessions();
        self.state.listeners.lock().clear();
    }

    /// Stops if need be, then listens on the same port again.
    pub async fn restart(&self) {
        self.stop().await;
        self.listen();
    }

    fn listen(&self) {
        let (state, tls) = (self.state.clone(), self.tls.clone());
        let server = self.port.serve(move |stream| {
            let (state, tls) = (state.clone(), tls.clone());
            state.connections.fetch_add(1, Ordering::Relaxed);
            async move {
                match (state.upstream.transport, tls) {
                    (Transport::Stdio, _) => stdio::serve(state, stream).await,
                    (_, Some(tls)) => http::serve(state, tls.accept(stream).await?).await,
                    (_, None) => http::serve(state, stream).await,
                }
            }
        });
        *self.server.lock() = Some(server.expect("a listener"));
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // A held call points back at the state.
        self.state.held.lock().clear();
        let violations = self.state.violations.lock();
        if std::thread::panicking() {
            return self.print_record(&violations);
        }
        let name = self.name();
        assert!(violations.is_empty(), "`{name}` saw {violations:#?}");
    }
}
