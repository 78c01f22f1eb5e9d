//! What the two HTTP transports share: requests, bounded bodies, event streams and errors.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use mcp_config::Remote;
use reqwest::{Client, Response, Url};

use crate::secrets::Secrets;
use crate::wire::{Frame, FrameBuffer, Message, RpcError, SseDecoder, SseEvent, WireLimits};
use crate::{Error, ErrorKind, HeaderSource, Target};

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
        let url = url.map_err(|error| setup(format!("`url` is not a URL: {error}")))?;
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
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
                .send_once(method, HeaderMap::new(), headers, body)
                .await;
        };
        let mut may_retry = true;
        loop {
            let credentials = source.headers().await?;
            self.secrets.note_sent(&credentials);
            let sending = self.send_once(
                method.clone(),
                credentials.clone(),
                headers.clone(),
                body.clone(),
            );
            let response = sending.await?;
            let status = response.status().as_u16();
            let challenge = response
                .headers()
                .get(WWW_AUTHENTICATE)
                .and_then(|c| c.to_str().ok());
            let is_rejected = status == 401 || (status == 403 && challenge.is_some());
            if !(is_rejected
                && std::mem::take(&mut may_retry)
                && source.rejected(status, challenge, &credentials).await?)
            {
                return Ok(response);
            }
        }
    }

    async fn send_once(
        &self,
        method: Method,
        credentials: HeaderMap,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        let mut request = self.client.request(method, self.url.clone());
        request = request
            .headers(self.headers.clone())
            .headers(credentials)
            .headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }
        request.send().await.map_err(|error| {
            if error.is_connect() {
                let origin = self.url.origin().ascii_serialization();
                let message = format!("cannot connect to {origin}: {}", causes(error));
                Error::not_sent(ErrorKind::Unreachable, message)
            } else {
                broken(error)
            }
        })
    }
}

fn broken(error: reqwest::Error) -> Error {
    let message = format!("the connection broke: {}", causes(error));
    Error::maybe_sent(ErrorKind::Closed, message)
}

/// The innermost cause says what happened; the outer ones name layers, and the URL.
pub(super) fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    let start = content_type.and_then(|value| value.as_bytes().get(..EVENT_STREAM.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

/// Reads a body, and stops reading once it is over the limit.
pub(super) async fn read_body(mut response: Response, limits: WireLimits) -> Result<Frame, Error> {
    let mut body = FrameBuffer::new(limits);
    while !body.is_oversized()
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.push(chunk);
    }
    Ok(body.take())
}

/// A response whose status is not success.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) body: Frame,
    redirect_origin: Option<String>,
}

impl Refusal {
    pub(super) async fn read(response: Response, target: &Target) -> Self {
        let status = response.status();
        let location = response.headers().get(LOCATION);
        let location = location.and_then(|l| response.url().join(l.to_str().ok()?).ok());
        let limits = target.wire_limits();
        let body = match is_event_stream(&response) {
            true => Events::new(response, limits)
                .next()
                .await
                .ok()
                .flatten()
                .map(|e| e.data),
            false => read_body(response, limits).await.ok(),
        };
        Self {
            status,
            body: body.unwrap_or_else(|| FrameBuffer::new(limits).take()),
            redirect_origin: location.map(|url| url.origin().ascii_serialization()),
        }
    }

    /// The specification says 404, but many servers say it in a 400.
    pub(super) fn means_session_lost(&self) -> bool {
        const SIGNS: &[&str] = &[
            "no valid session",
            "invalid session",
            "unknown session",
            "missing session",
            "expired session",
            "session not found",
            "session expired",
            "session has expired",
            "session has been terminated",
            "session id not found",
            "server not initialized",
        ];
        let text = self.body.excerpt().to_lowercase();
        // An ordinary error under our own id shows that the request was handled, and may have run.
        if let Some(Ok(Message::Response(id, Err(error)))) =
            self.body.parse().into_messages().next()
            && id.is_number()
            && !error.message().to_lowercase().contains("session")
            && !text.contains("not initialized")
        {
            return false;
        }
        self.status == StatusCode::NOT_FOUND
            || (self.status == StatusCode::BAD_REQUEST && SIGNS.iter().any(|s| text.contains(s)))
    }

    /// The JSON-RPC error in the body, which is the server's answer whatever the status says. Such
    /// errors come from the layer that checks credentials, and may quote them.
    pub(super) fn rpc_error(&self, target: &Target) -> Option<RpcError> {
        match self.body.parse().into_messages().next()? {
            Ok(Message::Response(_, Err(error))) if self.status != StatusCode::UNAUTHORIZED => {
                let message = target.secrets.redact(&error.message()).into_owned();
                Some(error.with_message(&message))
            }
            _ => None,
        }
    }

    pub(super) fn into_error(self, target: &Target) -> Error {
        let mut message = format!("the server answered HTTP {}", self.status);
        let excerpt = self.body.excerpt();
        if let Some(origin) = self
            .redirect_origin
            .as_ref()
            .filter(|_| self.status.is_redirection())
        {
            message += &format!(
                " to {origin}; only a 307 or 308 redirect within one origin is followed, \
                 so put the final address in `url`"
            );
        } else if !excerpt.is_empty() && !excerpt.starts_with('<') {
            message += &format!(": {}", target.quote(&excerpt));
        }
        match self.status.as_u16() {
            401 => Error::not_sent(ErrorKind::Unauthorized, message),
            429 => Error::not_sent(ErrorKind::Faulted, message),
            // Only these say that the request was turned away unread.
            300..=302 | 307 | 308 | 400 | 403..=407 | 411 | 413..=415 | 431 => {
                Error::not_sent(ErrorKind::Rejected, message)
            }
            500.. => Error::maybe_sent(ErrorKind::Faulted, message),
            _ => Error::maybe_sent(ErrorKind::Rejected, message),
        }
    }
}

pub(super) fn session_lost() -> Error {
    Error::not_sent(
        ErrorKind::SessionLost,
        "the server has forgotten our session",
    )
}

/// The events of one response.
pub(super) struct Events {
    response: Response,
    pub(super) decoder: SseDecoder,
    unread: Bytes,
    /// Whether to give up on an oversized event rather than read on to the next.
    stops_at_limit: bool,
}

impl Events {
    /// A stream that belongs to one request.
    pub(super) fn new(response: Response, limits: WireLimits) -> Self {
        Self {
            response,
            decoder: SseDecoder::new(limits),
            unread: Bytes::new(),
            stops_at_limit: true,
        }
    }

    /// A stream that many requests share.
    pub(super) fn shared(response: Response, limits: WireLimits) -> Self {
        Self {
            stops_at_limit: false,
            ..Self::new(response, limits)
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<SseEvent>, Error> {
        loop {
            if let Some(event) = self.decoder.decode(&mut self.unread) {
                return Ok(Some(event));
            }
            if self.stops_at_limit && self.decoder.is_oversized() {
                return Ok(self.decoder.finish());
            }
            match self.response.chunk().await.map_err(broken)? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(self.decoder.finish()),
            }
        }
    }
}
