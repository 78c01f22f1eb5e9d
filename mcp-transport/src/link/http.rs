//! What the two HTTP transports share: requests with their headers, and bounded bodies.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use mcp_config::Remote;
use reqwest::{Client, Request, Response, Url};

use super::userinfo;
use crate::secrets::Secrets;
use crate::wire::{Frame, FrameBuffer, Message, WireLimits};
use crate::{Error, ErrorKind, HeaderSource, Rejected, Target};

/// For requests whose answer we can do without: the rest of a stream, the DELETE of a session.
pub(super) const COURTESY: Duration = Duration::from_secs(2);
const EVENT_STREAM: &str = "text/event-stream";

/// A URL with the client and static headers that reach it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    client: Arc<Client>,
    source: Option<Arc<dyn HeaderSource>>,
    secrets: Arc<Secrets>,
    pub(super) url: Url,
    headers: HeaderMap,
}

impl Endpoint {
    pub(crate) fn new(
        client: Arc<Client>,
        remote: &Remote,
        target: &Target,
    ) -> Result<Self, Error> {
        let setup = |problem: String| Error::not_sent(ErrorKind::Setup, problem);
        let url = Url::parse(remote.url.expose());
        let mut url = url.map_err(|error| setup(format!("`url` is not a URL: {error}")))?;
        let mut headers = HeaderMap::new();
        let basic = userinfo::take(&mut url);
        let basic = basic.as_ref().map(|value| ("authorization", value));
        let written = remote.headers.iter().map(|(name, it)| (name.as_str(), it));
        for (name, value) in basic.into_iter().chain(written) {
            let header = HeaderName::try_from(name).ok();
            let header = header.zip(HeaderValue::from_str(value.expose()).ok());
            let (name, mut value) =
                header.ok_or_else(|| setup(format!("illegal header {name}")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self {
            client,
            source: target.headers.clone(),
            secrets: target.secrets.clone(),
            url,
            headers,
        })
    }

    pub(super) async fn post(
        &self,
        message: &Message,
        mut headers: HeaderMap,
    ) -> Result<Response, Error> {
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(ACCEPT, accepted);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let body = Some(message.to_bytes());
        self.send(Method::POST, headers, body).await
    }

    pub(super) async fn get_events(&self, mut headers: HeaderMap) -> Result<Response, Error> {
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        self.send(Method::GET, headers, None).await
    }

    /// `headers` are the protocol's, and replace static ones of the same name.
    pub(super) async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        let Some(source) = &self.source else {
            return self
                .send_once(method, &HeaderMap::new(), headers, body)
                .await;
        };
        let mut may_retry = true;
        loop {
            let credentials = source.headers().await?;
            self.secrets.note_sent(&credentials);
            let sending =
                self.send_once(method.clone(), &credentials, headers.clone(), body.clone());
            let response = sending.await?;
            let status = response.status().as_u16();
            let challenge = response
                .headers()
                .get(WWW_AUTHENTICATE)
                .and_then(|c| c.to_str().ok());
            let is_rejected = status == 401 || (status == 403 && challenge.is_some());
            if !is_rejected && !may_retry {
                source.recovered();
            }
            let rejected = Rejected {
                status,
                challenge,
                sent: &credentials,
            };
            if !(is_rejected && std::mem::take(&mut may_retry) && source.rejected(rejected).await?)
            {
                return Ok(response);
            }
        }
    }

    async fn send_once(
        &self,
        method: Method,
        credentials: &HeaderMap,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        for (name, value) in credentials.iter().chain(&self.headers) {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let mut request = Request::new(method, self.url.clone());
        *request.headers_mut() = headers;
        *request.body_mut() = body.map(Into::into);
        self.client.execute(request).await.map_err(|error| {
            if error.is_connect() && is_out_of_descriptors(&error) {
                // That is our failure, so it must not end the session or open the breaker.
                Error::not_sent(
                    ErrorKind::Overloaded,
                    "the gateway is out of file descriptors",
                )
            } else if error.is_connect() {
                let origin = self.url.origin().ascii_serialization();
                let message = format!("cannot connect to {origin}: {}", causes(error));
                Error::not_sent(ErrorKind::Unreachable, message)
            } else {
                broken(error)
            }
        })
    }
}

/// Room for the usual request's headers, so that the map does not grow.
pub(super) fn request_headers() -> HeaderMap {
    HeaderMap::with_capacity(12)
}

pub(super) fn broken(error: reqwest::Error) -> Error {
    let message = format!("the connection broke: {}", causes(error));
    Error::maybe_sent(ErrorKind::Closed, message)
}

/// The innermost cause says what happened; the outer ones name layers, and the URL.
pub(crate) fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = chain(&error).last();
    innermost.map(ToString::to_string).unwrap_or_default()
}

fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source())
}

fn is_out_of_descriptors(error: &reqwest::Error) -> bool {
    /// ENFILE and EMFILE, which every Unix numbers alike.
    const CODES: [i32; 2] = [23, 24];
    let mut codes = chain(error).filter_map(|e| e.downcast_ref::<std::io::Error>()?.raw_os_error());
    cfg!(unix) && codes.any(|code| CODES.contains(&code))
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    let start = content_type.and_then(|value| value.as_bytes().get(..EVENT_STREAM.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

/// Reads a body, and stops reading once it is over the limit.
pub(super) async fn read_body(mut response: Response, limits: WireLimits) -> Result<Frame, Error> {
    let mut body = FrameBuffer::new(limits).expecting(response.content_length());
    while !body.is_oversized()
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.push(chunk);
    }
    Ok(body.take())
}
