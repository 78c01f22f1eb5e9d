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

use super::authenticate::Revocation;
use crate::admission::{ReplyCounter, UNCOUNTED_BYTES};
use crate::failure::{Reply, outcome_of};
use crate::front::outbox::Outbox;
use crate::front::requester::RequesterError;
use crate::{Failure, FailureKind};

/// Well under the minute after which proxies and clients give up on a silent response.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// A request that is turned away before any work is done.
pub(super) struct HttpError {
    pub(super) status: StatusCode,
    id: Json,
    pub(super) error: RpcError,
    pub(super) retry_after_seconds: Option<u64>,
}

impl HttpError {
    pub(super) fn new(status: StatusCode, error: RpcError) -> Self {
        Self {
            retry_after_seconds: (status == StatusCode::SERVICE_UNAVAILABLE).then_some(1),
            id: Json::NULL,
            status,
            error,
        }
    }

    pub(super) fn answering(mut self, id: &Json) -> Self {
        self.id = id.clone();
        self
    }
}

/// The status of a request that is turned away. Only a limit that is the user's own says how long to
/// wait.
impl From<Failure> for HttpError {
    fn from(failure: Failure) -> Self {
        match *failure.kind() {
            FailureKind::OverQuota(wait) => Self {
                retry_after_seconds: Some(wait.as_secs()),
                ..Self::new(StatusCode::TOO_MANY_REQUESTS, failure.into_rpc_error())
            },
            _ if failure.is_shed() => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, failure.into_rpc_error())
            }
            _ => failure.into_rpc_error().into(),
        }
    }
}

impl From<RpcError> for HttpError {
    fn from(error: RpcError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<RequesterError> for HttpError {
    fn from(error: RequesterError) -> Self {
        match error {
            RequesterError::Malformed(error) => error.into(),
            RequesterError::Forbidden(error, _) => Self::new(StatusCode::FORBIDDEN, error),
        }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let body = Message::Response(self.id, Err(self.error)).to_bytes();
        let mut response = json(self.status, body);
        if let Some(seconds) = self.retry_after_seconds {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}

pub(super) fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let content_type = const { HeaderValue::from_static("application/json") };
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// A large result leaves from the very buffer that it arrived in.
fn json_in_pieces(status: StatusCode, message: &Message, bytes: &ReplyCounter) -> Response {
    let mut pieces = message.to_pieces();
    let length = pieces.iter().map(Bytes::len).sum();
    let last = pieces.pop().map(|last| bytes.count(length, last));
    let pieces = pieces.into_iter().chain(last).map(Ok::<_, Infallible>);
    let mut response = json(status, Body::from_stream(stream::iter(pieces)));
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    response
}

/// What the work behind one POST ends with.
pub(super) enum Answers {
    /// The reply to the request of this id.
    One(Json, Reply),
    /// The responses of a batch, or none for a request that was cancelled.
    Several(Vec<Message>),
}

impl Answers {
    fn into_messages(self) -> Vec<Message> {
        match self {
            Self::One(id, reply) => vec![Message::Response(id, outcome_of(reply))],
            Self::Several(responses) => responses,
        }
    }
}

/// The work behind one POST.
pub(super) struct Work {
    pub(super) future: Option<BoxFuture<'static, Answers>>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) shape: Shape,
    pub(super) bytes: ReplyCounter,
    /// Ends a legacy call that has outlived its response. A modern one does not.
    pub(super) revocation: Option<Revocation>,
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
        let answers = tokio::select! {
            biased;
            answers = future => answers,
            () = self.outbox.filled() => return self.stream(),
            () = sleep(KEEP_ALIVE), if may_stream => return self.stream(),
        };
        self.future = None;
        match answers {
            Answers::One(id, reply) if self.outbox.is_empty() => self.plain(id, reply),
            Answers::Several(none) if none.is_empty() && !may_stream => {
                StatusCode::ACCEPTED.into_response()
            }
            Answers::Several(responses) if !responses.is_empty() && self.outbox.is_empty() => {
                let body = Message::batch_to_line(&responses);
                json(StatusCode::OK, self.bytes.count(body.len(), body))
            }
            answers => {
                self.future = Some(Box::pin(std::future::ready(answers)));
                self.stream()
            }
        }
    }

    fn plain(&self, id: Json, reply: Reply) -> Response {
        let response = &match reply {
            Err(failure) if failure.is_shed() && failure.rpc_error().is_some() => {
                return HttpError::from(failure).answering(&id).into_response();
            }
            reply => Message::Response(id, outcome_of(reply)),
        };
        let status = self.status_of(response);
        if response.size() > UNCOUNTED_BYTES {
            json_in_pieces(status, response, &self.bytes)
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
        let (future, outbox) = (self.detach(), self.outbox.clone());
        let task = tokio::spawn(async move {
            if let Some(future) = future {
                for response in future.await.into_messages() {
                    outbox.push(response);
                }
            }
            outbox.close();
        });
        let cancels_on_drop = (self.shape == Shape::Modern).then(|| AbortOnDropHandle::new(task));
        let bytes = self.bytes.clone();
        let messages = stream::unfold((self, cancels_on_drop), async |state| {
            Some((state.0.outbox.next().await?, state))
        });
        events(messages.map(|it| it.to_event()), StreamKind::Reply, bytes)
    }

    /// The work, for a task of its own.
    fn detach(&mut self) -> Option<BoxFuture<'static, Answers>> {
        let future = self.future.take()?;
        let Some(revocation) = self.revocation.take() else {
            return Some(future);
        };
        Some(Box::pin(async {
            tokio::select! {
                answers = future => answers,
                () = revocation.wait() => Answers::Several(Vec::new()),
            }
        }))
    }
}

impl Drop for Work {
    /// A modern client cancels by leaving. A legacy one must say so, and its call goes on.
    fn drop(&mut self) {
        self.outbox.close();
        if let (Some(future), Ok(runtime)) = (self.detach(), Handle::try_current())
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

/// A response of whole `events`.
pub(super) fn events(
    events: impl Stream<Item = Bytes> + Send + 'static,
    kind: StreamKind,
    bytes: ReplyCounter,
) -> Response {
    let chunks = stream::unfold(events.boxed(), async |mut events| {
        let chunk = timeout(KEEP_ALIVE, events.next()).await;
        Some((chunk.unwrap_or(Some(COMMENT))?, events))
    });
    let chunks = chunks.map(move |it| Ok::<_, Infallible>(bytes.count(it.len(), it)));
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache, no-transform"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, axum::Extension(kind), Body::from_stream(chunks)).into_response()
}
