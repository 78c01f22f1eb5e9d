//! The open connections to one origin.
//!
//! A request never waits for another: it takes an idle HTTP/1 connection or a free HTTP/2 stream, or
//! else opens a connection. So the limits on calls and sessions bound the connections in use, and the
//! constants here bound the idle ones.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_config::Tls;
use mcp_config::http_client::{self, TlsOptions};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use url::Origin;

use super::Response;
use super::dial::{BoxError, Dialer};
use super::failure::{broken, cannot_connect};
use super::http1::Http1Connection;
use super::http2::{Http2Connection, StreamPermit};
use super::request::{Address, Form, Outgoing};
use crate::{Error, ErrorKind, WriteBatch};

/// Under the minute after which most load balancers drop an idle connection.
pub(super) const MAX_IDLE_TIME: Duration = Duration::from_secs(50);
pub(super) const MAX_IDLE_HTTP1: usize = 256;
const MAX_IDLE_HTTP2: usize = 8;
/// How often a request that the server did not process is sent again.
const MAX_RETRIES: usize = 2;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// The pools that servers with no TLS settings share, by origin. A pool goes, with its idle
/// connections, when the last of its sessions does.
#[derive(Clone, Default)]
pub(crate) struct ConnectionPools(Arc<Mutex<HashMap<Origin, Weak<ConnectionPool>>>>);

impl ConnectionPools {
    /// A session with TLS settings gets its own pool, so that a renewed certificate is picked up.
    pub(super) async fn pool_for(
        &self,
        address: &Address,
        tls: &Tls,
    ) -> Result<Arc<ConnectionPool>, Error> {
        let url = &address.url;
        let config = http_client::tls_config(url, TlsOptions::new(tls.clone())).await;
        let config =
            config.map_err(|error| Error::not_sent(ErrorKind::Setup, error.to_string()))?;
        let pool = ConnectionPool::new(Dialer::new(address, config, http_client::proxy_for(url)));
        if *tls != Tls::default() {
            return Ok(pool);
        }
        let mut shared = self.0.lock();
        shared.retain(|_, pool| pool.strong_count() > 0);
        let entry = shared.entry(url.origin()).or_default();
        let pool = entry.upgrade().unwrap_or(pool);
        *entry = Arc::downgrade(&pool);
        Ok(pool)
    }
}

pub(super) struct ConnectionPool {
    dialer: Dialer,
    connections: Mutex<Connections>,
    batch: WriteBatch,
}

#[derive(Default)]
struct Connections {
    /// Each with the end of its idle time. The most recently used is last, and is taken first.
    idle_http1: VecDeque<(Box<Http1Connection>, Instant)>,
    /// Oldest first. They are filled in this order, so that the spare ones fall idle.
    http2: Vec<Arc<Http2Connection>>,
    has_sweeper: bool,
}

/// What one request holds of a connection.
pub(super) enum Lease {
    Http1(Box<Http1Connection>),
    Http2(StreamPermit),
}

impl ConnectionPool {
    pub(super) fn new(dialer: Dialer) -> Arc<Self> {
        let connections = Mutex::default();
        Arc::new(Self {
            dialer,
            connections,
            batch: WriteBatch::default(),
        })
    }

    /// Sends one request, again on a new connection if the server provably did not process it.
    pub(super) async fn send(
        self: &Arc<Self>,
        outgoing: &Outgoing<'_>,
        address: Arc<Address>,
    ) -> Result<Response, Error> {
        let member = self.batch.join();
        member.before_write().await;
        let (mut pooled, mut retries) = (self.take(), 0);
        loop {
            let is_new = pooled.is_none();
            let mut lease = match pooled.take() {
                Some(lease) => lease,
                None => (Box::pin(self.connect()).await)
                    .map_err(|error| cannot_connect(&address.url, &*error))?,
            };
            let sent = match &mut lease {
                Lease::Http1(connection) => {
                    connection
                        .send(outgoing.build(&address, self.dialer.http1_form()))
                        .await
                }
                Lease::Http2(stream) => {
                    Box::pin(stream.send(outgoing.build(&address, Form::Http2))).await
                }
            };
            let failed = match sent {
                Ok(response) => return Ok(Response::new(response, address, lease, self.clone())),
                Err(failed) => failed,
            };
            // A server that hangs up on a new HTTP/1 connection would do so again.
            let is_futile = is_new && matches!(lease, Lease::Http1(_));
            if !failed.is_unprocessed || is_futile || retries == MAX_RETRIES {
                return Err(broken(failed.cause));
            }
            retries += 1;
        }
    }

    /// Keeps `connection` for another request, if it is fit for one.
    pub(super) fn give_back(self: &Arc<Self>, mut connection: Box<Http1Connection>) {
        if !connection.is_reusable() {
            return;
        }
        let expires = Instant::now() + connection.idle_time;
        let mut connections = self.connections.lock();
        if connections.idle_http1.len() == MAX_IDLE_HTTP1 {
            connections.idle_http1.pop_front();
        }
        connections.idle_http1.push_back((connection, expires));
        self.start_sweeper(&mut connections);
    }

    fn take(&self) -> Option<Lease> {
        let mut connections = self.connections.lock();
        while let Some((connection, expires)) = connections.idle_http1.pop_back() {
            if Instant::now() < expires {
                return Some(Lease::Http1(connection));
            }
        }
        connections.free_stream()
    }

    async fn connect(self: &Arc<Self>) -> Result<Lease, BoxError> {
        let stream = self.dialer.dial().await?;
        if !stream.connected().is_negotiated_h2() {
            return Ok(Lease::Http1(Http1Connection::handshake(stream).await?));
        }
        // Another request may have opened a connection meanwhile, and one is enough.
        if let Some(lease) = self.connections.lock().free_stream() {
            return Ok(lease);
        }
        let (connection, permit) = Http2Connection::handshake(stream).await?;
        let mut connections = self.connections.lock();
        connections.http2.push(connection);
        self.start_sweeper(&mut connections);
        Ok(Lease::Http2(permit))
    }

    /// Starts the task that closes idle connections. It ends when the pool is empty or gone.
    fn start_sweeper(self: &Arc<Self>, connections: &mut Connections) {
        if connections.has_sweeper {
            return;
        }
        // A response may be dropped outside the runtime.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        connections.has_sweeper = true;
        let pool = Arc::downgrade(self);
        runtime.spawn(async move {
            sleep(SWEEP_INTERVAL).await;
            while pool
                .upgrade()
                .is_some_and(|it| it.connections.lock().sweep())
            {
                sleep(SWEEP_INTERVAL).await;
            }
        });
    }
}

impl Connections {
    fn free_stream(&self) -> Option<Lease> {
        let mut connections = self.http2.iter();
        connections
            .find_map(Http2Connection::try_reserve)
            .map(Lease::Http2)
    }

    /// Drops the connections that are closed or have been idle too long, and says if any is left.
    fn sweep(&mut self) -> bool {
        let (now, mut idle_http2) = (Instant::now(), 0);
        (self.idle_http1)
            .retain_mut(|(connection, expires)| now < *expires && connection.is_open());
        self.http2.retain(|connection| {
            connection.is_usable()
                && connection.idle_since().is_none_or(|since| {
                    idle_http2 += 1;
                    idle_http2 <= MAX_IDLE_HTTP2 && now < since + MAX_IDLE_TIME
                })
        });
        self.has_sweeper = !self.idle_http1.is_empty() || !self.http2.is_empty();
        self.has_sweeper
    }
}
