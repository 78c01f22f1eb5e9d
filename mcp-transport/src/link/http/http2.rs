//! One HTTP/2 connection, and the count of its streams.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::dial::Stream;
use super::failure::FailedAttempt;
use super::request::RequestBody;

const STREAM_WINDOW_BYTES: u32 = 512 * 1024;

/// hyper's half of the connection, which a task polls. It is shared because only it knows the
/// server's `SETTINGS_MAX_CONCURRENT_STREAMS`. `None` once it has ended.
type Driver = Arc<Mutex<Option<Connection<Stream, RequestBody, TokioExecutor>>>>;

/// It closes when the pool and its last stream have dropped it.
pub(super) struct Http2Connection {
    sender: SendRequest<RequestBody>,
    driver: Driver,
    usage: Mutex<Usage>,
}

struct Usage {
    streams: usize,
    last_stream_ended: Instant,
    /// Set once the server has refused a stream. The connection then gets no new ones.
    is_retired: bool,
}

/// The right to one stream of a connection, until it is dropped.
pub(super) struct StreamPermit(Arc<Http2Connection>);

impl Http2Connection {
    /// A new connection, and its first stream.
    pub(super) async fn handshake(stream: Stream) -> hyper::Result<(Arc<Self>, StreamPermit)> {
        let mut builder = Builder::new(TokioExecutor::new());
        // Until the server has named its limit, a second stream might have to wait.
        builder.initial_max_send_streams(1);
        // A stream that waits for memory keeps its window, and must not use up the connection's.
        builder.initial_stream_window_size(STREAM_WINDOW_BYTES);
        builder.initial_connection_window_size(i32::MAX.unsigned_abs());
        let (sender, driver) = builder.handshake(stream).await?;
        let driver = Arc::new(Mutex::new(Some(driver)));
        tokio::spawn(drive(driver.clone()));
        let connection = Arc::new(Self {
            sender,
            driver,
            usage: Mutex::new(Usage {
                streams: 1,
                last_stream_ended: Instant::now(),
                is_retired: false,
            }),
        });
        Ok((connection.clone(), StreamPermit(connection)))
    }

    /// A stream that can start at once, if the connection has room for one.
    pub(super) fn try_reserve(self: &Arc<Self>) -> Option<StreamPermit> {
        let limit = self.driver.lock().as_ref()?.current_max_send_streams();
        let mut usage = self.usage.lock();
        if usage.is_retired || usage.streams >= limit {
            return None;
        }
        usage.streams += 1;
        Some(StreamPermit(self.clone()))
    }

    /// Whether it may still be given streams.
    pub(super) fn is_usable(&self) -> bool {
        !self.sender.is_closed() && !self.usage.lock().is_retired
    }

    /// Since when it has had no stream, if it has none.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let usage = self.usage.lock();
        (usage.streams == 0).then_some(usage.last_stream_ended)
    }
}

impl StreamPermit {
    /// Sends `request`, and waits for the head of its response.
    pub(super) async fn send(
        &self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, FailedAttempt> {
        let sent = self.0.sender.clone().try_send_request(request).await;
        sent.map_err(FailedAttempt::from).inspect_err(|failed| {
            self.0.usage.lock().is_retired |= failed.is_unprocessed;
        })
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        let mut usage = self.0.usage.lock();
        usage.streams -= 1;
        if usage.streams == 0 {
            usage.last_stream_ended = Instant::now();
        }
    }
}

fn drive(driver: Driver) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        let mut driver = driver.lock();
        if let Some(running) = &mut *driver {
            // An error reaches each stream that it concerns.
            let _ = ready!(Pin::new(running).poll(context));
        }
        *driver = None;
        Poll::Ready(())
    })
}
