//! What is to be sent, and the hyper request that each attempt makes of it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use hyper::body::{Body, Frame, SizeHint};
use url::{Position, Url};

use super::EVENT_STREAM;
use super::cookies::Cookies;
use crate::wire::Message;

/// Room for the usual request's headers, so that the map does not grow.
const USUAL_HEADERS: usize = 12;
/// A smaller message is copied into one buffer, which costs less than writing it in pieces.
const LARGE_MESSAGE_BYTES: usize = 16 * 1024;

/// A URL in each form that a request needs, parsed once.
pub(super) struct Address {
    pub(super) url: Url,
    absolute: Uri,
    path: Uri,
    host: HeaderValue,
}

impl Address {
    /// `None` if HTTP cannot express `url`. Its user and password are left out.
    pub(super) fn new(url: Url) -> Option<Self> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        Some(Self {
            absolute: format!("{}://{host}{path}", url.scheme()).parse().ok()?,
            path: path.parse().ok()?,
            host: host.parse().ok()?,
            url,
        })
    }

    pub(super) fn uri(&self) -> &Uri {
        &self.absolute
    }
}

/// The kinds of request that MCP makes.
#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    Post(&'a Message),
    GetEvents,
    Delete,
}

/// Adds the protocol's own headers to a request.
pub(super) type AddHeaders<'a> = &'a (dyn Fn(&mut HeaderMap) + Sync);

/// How a connection wants the server named.
#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    /// HTTP/1 to the server: the path, and `Host`.
    Origin,
    /// HTTP/1 to a forwarding proxy: the whole URL, `Host`, and the proxy's credentials.
    Proxy(Option<&'a HeaderValue>),
    Http2,
}

/// The parts of a request. Each attempt builds its own from them, so nothing is copied in case of
/// a retry. Of headers with one name, the protocol's wins, then the credential, then the entry's.
pub(super) struct Outgoing<'a> {
    pub(super) action: Action<'a>,
    pub(super) add_headers: AddHeaders<'a>,
    pub(super) credentials: Option<&'a HeaderMap>,
    pub(super) entry_headers: &'a [(HeaderName, HeaderValue)],
    pub(super) cookies: &'a Cookies,
}

impl Outgoing<'_> {
    pub(super) fn build(&self, address: &Address, form: Form<'_>) -> Request<RequestBody> {
        let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
        let (method, accepted, body) = match self.action {
            Action::Post(message) => {
                headers.insert(
                    CONTENT_TYPE,
                    const { HeaderValue::from_static("application/json") },
                );
                let both =
                    const { HeaderValue::from_static("application/json, text/event-stream") };
                (Method::POST, both, RequestBody::of(message))
            }
            Action::GetEvents => (
                Method::GET,
                HeaderValue::from_static(EVENT_STREAM),
                RequestBody::default(),
            ),
            Action::Delete => (
                Method::DELETE,
                HeaderValue::from_static("*/*"),
                RequestBody::default(),
            ),
        };
        headers.insert(ACCEPT, accepted);
        (self.add_headers)(&mut headers);

        let mut add_if_absent = |name: &HeaderName, value: &HeaderValue| {
            headers.entry(name).or_insert_with(|| value.clone());
        };
        for (name, value) in self.credentials.into_iter().flatten() {
            add_if_absent(name, value);
        }
        for (name, value) in self.entry_headers {
            add_if_absent(name, value);
        }
        if !matches!(form, Form::Http2) {
            add_if_absent(&HOST, &address.host);
        }
        if let Form::Proxy(Some(credentials)) = form {
            add_if_absent(&PROXY_AUTHORIZATION, credentials);
        }

        self.cookies.add_to(&address.url, &mut headers);

        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.headers_mut() = headers;
        *request.uri_mut() = match form {
            Form::Origin => address.path.clone(),
            Form::Proxy(_) | Form::Http2 => address.absolute.clone(),
        };
        request
    }
}

/// A message as a body of known length. Its large values share the memory in which they arrived.
#[derive(Default)]
pub(super) struct RequestBody {
    whole: Option<Bytes>,
    pieces: std::vec::IntoIter<Bytes>,
}

impl RequestBody {
    fn of(message: &Message) -> Self {
        let mut body = Self::default();
        if message.size() < LARGE_MESSAGE_BYTES {
            body.whole = Some(message.to_bytes());
        } else {
            body.pieces = message.to_pieces().into_iter();
        }
        body
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = self.whole.take().or_else(|| self.pieces.next());
        Poll::Ready(next.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.whole.is_none() && self.pieces.as_slice().is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.whole.iter().chain(self.pieces.as_slice());
        SizeHint::with_exact(rest.map(|bytes| bytes.len() as u64).sum())
    }
}
