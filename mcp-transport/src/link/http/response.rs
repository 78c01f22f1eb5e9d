//! A response whose body is still to be read, with the connection that it arrives on.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use hyper::body::{Body, Incoming};
use parking_lot::Mutex;
use url::Url;

use super::EVENT_STREAM;
use super::coding::{self, Chunks};
use super::failure::broken;
use super::pool::{ConnectionPool, Lease};
use super::request::Address;
use crate::Error;
use crate::session::Intake;
use crate::wire::{Frame, FrameBuffer, WireLimits};

/// Dropping it before the end of its body closes the HTTP/1 connection or resets the HTTP/2 stream.
/// It is boxed, so that the futures which hold or pass one stay small.
pub(in crate::link) struct Response(Box<Parts>);

struct Parts {
    status: StatusCode,
    headers: HeaderMap,
    address: Arc<Address>,
    body: Source,
}

enum Source {
    Plain(PlainBody),
    /// A body that is being decompressed, or has been looked at. Only `&mut` access is used; the
    /// lock makes it `Sync`.
    Processed(Mutex<Chunks>),
}

struct PlainBody {
    /// Dropped before `connection`, so that hyper knows that the rest is not wanted.
    body: Incoming,
    connection: Borrowed,
}

/// A lease that goes back to its pool when dropped.
struct Borrowed {
    lease: Option<Lease>,
    pool: Arc<ConnectionPool>,
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(Lease::Http1(connection)) = self.lease.take() {
            self.pool.give_back(connection);
        }
    }
}

impl Response {
    pub(super) fn new(
        response: http::Response<Incoming>,
        address: Arc<Address>,
        lease: Lease,
        pool: Arc<ConnectionPool>,
    ) -> Self {
        let (head, body) = response.into_parts();
        let lease = Some(lease);
        let mut body = Source::Plain(PlainBody {
            body,
            connection: Borrowed { lease, pool },
        });
        let coding = head.headers.get(CONTENT_ENCODING);
        let coding = coding.and_then(|coding| Some(coding.to_str().ok()?.to_ascii_lowercase()));
        // Node's and Python's clients pass over the names that are no codings, such as `utf-8`.
        if let Some(coding) = coding.filter(|coding| coding::NAMES.contains(&coding.as_str())) {
            body = Source::Processed(Mutex::new(coding::decoded(&coding, body.into_chunks())));
        }
        Self(Box::new(Parts {
            status: head.status,
            headers: head.headers,
            address,
            body,
        }))
    }

    pub(in crate::link) fn status(&self) -> StatusCode {
        self.0.status
    }

    pub(in crate::link) fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The URL that answered, after any redirects.
    pub(in crate::link) fn url(&self) -> &Url {
        &self.0.address.url
    }

    pub(in crate::link) fn is_event_stream(&self) -> bool {
        let content_type = self.headers().get(CONTENT_TYPE);
        let start = content_type.and_then(|value| value.as_bytes().get(..EVENT_STREAM.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
    }

    /// Reads the body, and stops reading once it is over the limit.
    pub(in crate::link) async fn read_body(self, limits: WireLimits) -> Result<Frame, Error> {
        self.read_body_within(limits, &mut Intake::default()).await
    }

    /// [`Self::read_body`], no faster than `intake` has room.
    pub(in crate::link) async fn read_body_within(
        mut self,
        limits: WireLimits,
        intake: &mut Intake<'_>,
    ) -> Result<Frame, Error> {
        let length = match &self.0.body {
            Source::Plain(plain) => plain.body.size_hint().exact(),
            Source::Processed(_) => None,
        };
        let mut body = FrameBuffer::new(limits).expecting(length);
        if let Some(length) = length {
            intake
                .make_room(length.try_into().unwrap_or(usize::MAX), true)
                .await;
        }
        while !body.is_oversized()
            && let Some(chunk) = self.chunk().await?
        {
            body.push(chunk);
            intake.make_room(body.buffered(), false).await;
        }
        Ok(body.take())
    }

    /// The next piece of the body, or `None` at its end.
    pub(in crate::link) fn chunk(&mut self) -> impl Future<Output = Result<Option<Bytes>, Error>> {
        poll_fn(|context| self.0.body.poll_chunk(context))
    }

    /// The first piece of the body, which is then still to be read.
    pub(super) async fn peek(mut self) -> Result<(Bytes, Self), Error> {
        let first = self.chunk().await?.unwrap_or_default();
        let whole = stream::iter([Ok(first.clone())]).chain(self.0.body.into_chunks());
        self.0.body = Source::Processed(Mutex::new(whole.boxed()));
        Ok((first, self))
    }
}

impl Source {
    fn into_chunks(mut self) -> Chunks {
        stream::poll_fn(move |context| self.poll_chunk(context).map(Result::transpose)).boxed()
    }

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        let PlainBody { body, connection } = match self {
            Self::Plain(plain) => plain,
            Self::Processed(chunks) => {
                return (chunks.get_mut().poll_next_unpin(context)).map(Option::transpose);
            }
        };
        let mut next = |context: &mut Context<'_>| Pin::new(&mut *body).poll_frame(context);
        loop {
            let frame = match &mut connection.lease {
                Some(Lease::Http1(connection)) => match connection.poll_delivered(&mut next) {
                    Poll::Ready(frame) => frame,
                    Poll::Pending => ready!(connection.poll(context, &mut next)),
                },
                _ => ready!(next(context)),
            };
            let Some(frame) = frame else {
                return Poll::Ready(Ok(None));
            };
            // Any other frame holds trailers, which MCP does not use.
            if let Ok(chunk) = frame.map_err(broken)?.into_data() {
                return Poll::Ready(Ok(Some(chunk)));
            }
        }
    }
}
