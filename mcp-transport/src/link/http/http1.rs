//! One HTTP/1 connection. It has no task: the call that holds it does its reading and writing.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, Connection, SendRequest};
use parking_lot::Mutex;

use super::dial::Stream;
use super::failure::FailedAttempt;
use super::pool::MAX_IDLE_TIME;
use super::request::RequestBody;

/// Under the 2 s after which gunicorn closes an idle connection with no hint, and uvicorn's 5 s.
const DEFAULT_IDLE_TIME: Duration = Duration::from_millis(1500);
/// How long before the server's own limit we stop, so that a request cannot cross its close.
const IDLE_MARGIN: Duration = Duration::from_secs(1);
static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

pub(super) struct Http1Connection {
    sender: SendRequest<RequestBody>,
    /// hyper's state machine, with the socket. `None` once it has ended.
    driver: Option<Connection<Stream, RequestBody>>,
    signal: Arc<Signal>,
    /// Wakes `signal`.
    waker: Waker,
    /// How long it may be idle and still be used again.
    pub(super) idle_time: Duration,
}

/// The waker that hyper is given. hyper wakes its own halves several times in a request, which
/// would poll the whole call again each time. This passes a wake-up on only to a call that waits.
#[derive(Default)]
struct Signal(Mutex<SignalState>);

#[derive(Default)]
struct SignalState {
    is_woken: bool,
    waiting: Option<Waker>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let woken = SignalState {
            is_woken: true,
            waiting: None,
        };
        let before = std::mem::replace(&mut *self.0.lock(), woken);
        if let Some(call) = before.waiting {
            call.wake();
        }
    }
}

impl Http1Connection {
    pub(super) async fn handshake(stream: Stream) -> hyper::Result<Box<Self>> {
        let (sender, driver) = http1::handshake(stream).await?;
        let signal = Arc::new(Signal::default());
        Ok(Box::new(Self {
            sender,
            driver: Some(driver),
            waker: signal.clone().into(),
            signal,
            idle_time: DEFAULT_IDLE_TIME,
        }))
    }

    /// Sends `request`, and waits for the head of its response.
    pub(super) fn send(
        &mut self,
        request: Request<RequestBody>,
    ) -> impl Future<Output = Result<Response<Incoming>, FailedAttempt>> {
        // Boxed because hyper's future has room for a whole request, twice.
        let mut response = Box::pin(self.sender.try_send_request(request));
        poll_fn(move |context| {
            let response = std::task::ready!(self.poll(context, |it| response.as_mut().poll(it)))?;
            self.idle_time = idle_time(response.headers()).unwrap_or(self.idle_time);
            Poll::Ready(Ok(response))
        })
    }

    /// Drives the connection, then polls `awaited`: a response or a body that it delivers.
    pub(super) fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        awaited: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.drive();
        let polled = awaited(&mut Context::from_waker(&self.waker));
        if polled.is_pending() {
            let mut signal = self.signal.0.lock();
            if signal.is_woken {
                context.waker().wake_by_ref();
            } else {
                signal.waiting = Some(context.waker().clone());
            }
        }
        polled
    }

    /// Polls `awaited` for what the connection has already delivered, with no I/O.
    pub(super) fn poll_delivered<T>(
        &self,
        awaited: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        awaited(&mut Context::from_waker(&self.waker))
    }

    /// Whether it can take another request, once it has read whatever is left of the last response.
    pub(super) fn is_reusable(&mut self) -> bool {
        if !self.sender.is_ready() {
            self.drive();
        }
        self.sender.is_ready() && !self.idle_time.is_zero()
    }

    /// Whether the server has left this idle connection open.
    pub(super) fn is_open(&mut self) -> bool {
        self.drive();
        self.sender.is_ready()
    }

    fn drive(&mut self) {
        *self.signal.0.lock() = SignalState::default();
        let context = &mut Context::from_waker(&self.waker);
        let driver = self.driver.as_mut().map(Pin::new);
        // An error reaches the response or its body, at the latest when the driver is dropped.
        if driver.is_some_and(|driver| driver.poll(context).is_ready()) {
            self.driver = None;
        }
    }
}

/// The idle time that a `Keep-Alive: timeout=N` in `headers` allows.
fn idle_time(headers: &HeaderMap) -> Option<Duration> {
    let parameters = headers.get(&KEEP_ALIVE)?.to_str().ok()?.split(',');
    let (_, seconds) = parameters
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))?;
    let limit = Duration::from_secs(seconds.trim().trim_matches('"').parse().ok()?);
    Some((limit - IDLE_MARGIN.min(limit / 2)).min(MAX_IDLE_TIME))
}
