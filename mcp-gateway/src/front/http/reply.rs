//! From a request's work to an HTTP response: plain JSON when the answer comes first, and a stream
//! of events when anything precedes it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use mcp_transport::wire::{Json, Message, RpcError};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::front::admission::{Meter, UNCOUNTED_BYTES, retry_after};
use crate::front::outbox::Outbox;
use crate::front::visit::VisitError;
use crate::gateway::is_shed;

/// Well under the minute after which proxies and clients give up on a silent response.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// A request that is turned away before any work is done.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    id: Json,
    pub(super) error: RpcError,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, error: RpcError) -> Self {
        let id = Json::NULL;
        Self { status, id, error }
    }

    pub(super) fn answering(mut self, id: &Json) -> Self {
        self.id = id.clone();
        self
    }

    pub(super) fn retry_after_seconds(&self) -> Option<u64> {
        let is_passing = matches!(
            self.status,
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS
        );
        is_passing.then(|| retry_after(&self.error).unwrap_or(1))
    }

    /// For what admission refuses. Only a limit that is the user's own says how long to wait.
    pub(super) fn overloaded(error: RpcError) -> Self {
        let status = match retry_after(&error) {
            Some(_) => StatusCode::TOO_MANY_REQUESTS,
            None => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<VisitError> for Refusal {
    fn from(error: VisitError) -> Self {
        match error {
            VisitError::Malformed(error) => error.into(),
            VisitError::Forbidden(error, _) => Self::new(StatusCode::FORBIDDEN, error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let seconds = self.retry_after_seconds();
        let body = Message::Response(self.id, Err(self.error)).to_bytes();
        let mut response = json(self.status, body);
        if let Some(seconds) = seconds {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}

pub(super) fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// A large result leaves from the very buffer that it arrived in.
fn json_in_pieces(status: StatusCode, message: &Message, meter: &Meter) -> Response {
    let mut pieces = message.to_pieces();
    let length = pieces.iter().map(Bytes::len).sum();
    let last = pieces.pop().map(|last| meter.count(length, last));
    let pieces = pieces.into_iter().chain(last).map(Ok::<_, Infallible>);
    let mut response = json(status, Body::from_stream(stream::iter(pieces)));
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    response
}

/// The work behind one POST. It yields the responses, or none if they were cancelled.
pub(super) struct Work {
    pub(super) future: Option<BoxFuture<'static, Vec<Message>>>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) shape: Shape,
    pub(super) meter: Meter,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Modern,
    Legacy,
    Batch,
}

impl Work {
    pub(super) async fn respond(mut self, may_stream: bool) -> Response {
        if !may_stream {
            self.outbox.close();
        }
        let Some(future) = &mut self.future else {
            return StatusCode::ACCEPTED.into_response();
        };
        let responses = tokio::select! {
            biased;
            responses = future => responses,
            () = self.outbox.filled() => return self.stream(),
            () = sleep(KEEP_ALIVE), if may_stream => return self.stream(),
        };
        self.future = None;
        match &responses[..] {
            [] if !may_stream => StatusCode::ACCEPTED.into_response(),
            [_, ..] if self.outbox.is_empty() && self.shape == Shape::Batch => {
                let body = Message::batch_to_line(&responses);
                json(StatusCode::OK, self.meter.count(body.len(), body))
            }
            [response] if self.outbox.is_empty() => self.plain(response),
            _ => {
                self.future = Some(Box::pin(std::future::ready(responses)));
                self.stream()
            }
        }
    }

    fn plain(&self, response: &Message) -> Response {
        if let Message::Response(id, Err(error)) = response
            && is_shed(error)
        {
            let refusal = Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error.clone());
            return refusal.answering(id).into_response();
        }
        let status = self.status_of(response);
        if response.size() > UNCOUNTED_BYTES {
            json_in_pieces(status, response, &self.meter)
        } else {
            json(status, response.to_bytes())
        }
    }

    /// The modern era gives some errors a status. Any other makes clients drop their session.
    fn status_of(&self, response: &Message) -> StatusCode {
        let (Shape::Modern, Message::Response(_, Err(error))) = (self.shape, response) else {
            return StatusCode::OK;
        };
        match error.code() {
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            RpcError::HEADER_MISMATCH
            | RpcError::MISSING_CAPABILITY
            | RpcError::UNSUPPORTED_VERSION => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        }
    }

    /// The work moves to a task, so that it ends on time however slowly the client reads.
    fn stream(mut self) -> Response {
        let (future, outbox) = (self.future.take(), self.outbox.clone());
        let task = tokio::spawn(async move {
            if let Some(future) = future {
                for response in future.await {
                    outbox.push(response);
                }
            }
            outbox.close();
        });
        let cancels_on_drop = (self.shape == Shape::Modern).then(|| AbortOnDropHandle::new(task));
        let meter = self.meter.clone();
        let messages = stream::unfold((self, cancels_on_drop), async |state| {
            Some((state.0.outbox.next().await?, state))
        });
        events(messages, StreamKind::Reply, meter)
    }
}

impl Drop for Work {
    /// A modern client cancels by leaving. A legacy one must say so, and its call goes on.
    fn drop(&mut self) {
        self.outbox.close();
        if let (Some(future), Ok(runtime)) = (self.future.take(), Handle::try_current())
            && self.shape != Shape::Modern
        {
            runtime.spawn(future);
        }
    }
}

/// Marks a response as a stream, for the layer that ends it when its token lapses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StreamKind {
    Reply,
    Notifications,
}

pub(super) fn events(
    messages: impl Stream<Item = Message> + Send + 'static,
    kind: StreamKind,
    meter: Meter,
) -> Response {
    let chunks = stream::unfold(messages.boxed(), async |mut messages| {
        let chunk = match timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => message?.to_event(),
            Err(_) => COMMENT,
        };
        Some((chunk, messages))
    });
    let chunks = chunks.map(move |chunk| Ok::<_, Infallible>(meter.count(chunk.len(), chunk)));
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache, no-transform"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, axum::Extension(kind), Body::from_stream(chunks)).into_response()
}
