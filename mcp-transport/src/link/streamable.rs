//! Streamable HTTP: each request is a POST, answered with JSON or with a stream of events.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use tokio::time::{Instant, sleep, timeout};

use super::http::{COURTESY, Endpoint, Events, Refusal, is_event_stream, read_body, session_lost};
use crate::backoff::Backoff;
use crate::session::{Flight, Router};
use crate::wire::headers::{self, ParamHeaders};
use crate::wire::names::method;
use crate::wire::{ListKinds, Message, SseDecoder, Version};
use crate::{Delivery, Error, ErrorKind};

const DEFAULT_RETRY: Duration = Duration::from_millis(500);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
/// How many times in a row resuming a reply may fail to open a stream.
const MAX_FAILED_RESUMES: u32 = 3;

pub(crate) struct StreamableLink {
    endpoint: Endpoint,
    router: Arc<Router>,
    session_id: OnceLock<HeaderValue>,
    /// Set by a legacy handshake.
    version: OnceLock<Version>,
}

/// Where a legacy stream left off.
#[derive(Default)]
struct Bookmark {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
}

impl Bookmark {
    fn update(&mut self, decoder: &SseDecoder) {
        let id = decoder.last_id().and_then(|id| id.try_into().ok());
        self.last_id = id.or(self.last_id.take());
        self.retry = decoder
            .retry()
            .map(|r| r.max(SHORTEST_RETRY))
            .or(self.retry);
    }
}

impl StreamableLink {
    pub(crate) fn new(endpoint: Endpoint, router: Arc<Router>) -> Arc<Self> {
        Arc::new(Self {
            endpoint,
            router,
            session_id: OnceLock::new(),
            version: OnceLock::new(),
        })
    }

    pub(crate) fn set_legacy_version(&self, version: Version) {
        let _ = self.version.set(version);
    }

    pub(super) async fn request(
        &self,
        message: Message,
        flight: &Arc<Flight>,
        mirrored: Option<&ParamHeaders>,
    ) -> Result<(), Error> {
        let Message::Request(_, request) = &message else {
            return self.send(&message).await;
        };
        let mut headers = self.session_headers();
        if let Some(params) = mirrored {
            headers = HeaderMap::new();
            let version = HeaderValue::from_static(Version::MODERN.as_str());
            headers.insert(headers::VERSION, version);
            headers::mirror(request, params, &mut headers);
        }
        if !flight.begin_sending() {
            return Ok(());
        }
        let response = self.post(&message, headers).await?;
        if !response.status().is_success() {
            return self.refused(response, flight, request.method()).await;
        }
        if request.method() == method::INITIALIZE
            && let Some(id) = response.headers().get(headers::SESSION_ID)
        {
            let _ = self.session_id.set(id.clone());
        }
        drop(message);

        if is_event_stream(&response) {
            return self
                .read_reply_stream(response, flight, mirrored.is_none())
                .await;
        }
        // Some legacy servers accept a request here and answer it on the GET stream.
        if response.status() == StatusCode::ACCEPTED && self.version.get().is_some() {
            return Ok(());
        }
        let body = read_body(response, self.router.target.wire_limits()).await?;
        self.router.receive(&body, Some(flight)).await;
        if flight.is_finished() {
            return Ok(());
        }
        let problem = "the reply is not a JSON-RPC response; is `url` an MCP endpoint?";
        Err(Error::maybe_sent(ErrorKind::BadReply, problem))
    }

    pub(super) async fn send(&self, message: &Message) -> Result<(), Error> {
        let target = &self.router.target;
        let response = self.post(message, self.session_headers()).await?;
        if !response.status().is_success() {
            return Err(Refusal::read(response, target).await.into_error(target));
        }
        if !is_event_stream(&response) {
            // Read only so that the connection can be used again.
            let _ = read_body(response, target.wire_limits()).await;
        }
        Ok(())
    }

    pub(super) async fn end_session(&self) {
        if self.session_id.get().is_some() {
            let delete = self
                .endpoint
                .send(Method::DELETE, self.session_headers(), None);
            let _ = timeout(COURTESY, delete).await;
        }
    }

    async fn post(&self, message: &Message, headers: HeaderMap) -> Result<Response, Error> {
        let response = self.endpoint.post(message, headers).await;
        response.inspect_err(|error| self.router.end_if_unreachable(error))
    }

    fn session_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(id) = self.session_id.get() {
            headers.insert(headers::SESSION_ID, id.clone());
        }
        if let Some(version) = self.version.get() {
            headers.insert(headers::VERSION, HeaderValue::from_static(version.as_str()));
        }
        headers
    }

    async fn refused(&self, response: Response, flight: &Flight, sent: &str) -> Result<(), Error> {
        let target = &self.router.target;
        let refusal = Refusal::read(response, target).await;
        let error = refusal.rpc_error(target);

        // A legacy server that replaced a modern one asks for a session that we never had.
        let could_be_lost = self.session_id.get().is_some()
            || (refusal.status == StatusCode::BAD_REQUEST
                && !matches!(sent, method::DISCOVER | method::INITIALIZE));
        if could_be_lost && refusal.means_session_lost() {
            return Err(self.router.end(session_lost()));
        }
        match error {
            Some(error) => flight.finish(Ok(Err(error))),
            None => return Err(refusal.into_error(target)),
        }
        Ok(())
    }

    /// Reads events until the reply, resuming a legacy stream that the server numbered.
    async fn read_reply_stream(
        &self,
        mut response: Response,
        flight: &Arc<Flight>,
        can_resume: bool,
    ) -> Result<(), Error> {
        let mut bookmark = Bookmark::default();
        loop {
            let mut events = Events::new(response, self.router.target.wire_limits());
            let failure = loop {
                match events.next().await {
                    Ok(Some(event)) if event.name == "endpoint" => {
                        let problem = "the server speaks HTTP+SSE; set `type` to \"sse\"";
                        return Err(Error::not_sent(ErrorKind::Rejected, problem));
                    }
                    Ok(Some(event)) => self.router.receive(&event.data, Some(flight)).await,
                    Ok(None) => {
                        let problem = "the server ended the stream without a reply";
                        break Error::maybe_sent(ErrorKind::Closed, problem);
                    }
                    Err(error) => break error,
                }
                if flight.is_finished() {
                    self.finish_reading(events);
                    return Ok(());
                }
            };
            bookmark.update(&events.decoder);
            if !can_resume || bookmark.last_id.is_none() {
                return Err(failure);
            }
            response = self.resume(&bookmark).await.ok_or(failure)?;
        }
    }

    async fn resume(&self, bookmark: &Bookmark) -> Option<Response> {
        for _ in 0..MAX_FAILED_RESUMES {
            sleep(bookmark.retry.unwrap_or(DEFAULT_RETRY)).await;
            match self.open_stream(bookmark).await {
                Ok(response) => return Some(response),
                Err(error) if is_final(&error) => break,
                Err(_) => {}
            }
        }
        None
    }

    /// An HTTP/1.1 connection is used again only if its body was read to the end.
    fn finish_reading(&self, mut events: Events) {
        if !events.decoder.is_oversized() && !matches!(events.next().now_or_never(), Some(Ok(None)))
        {
            self.router.spawn(async move {
                let _ = timeout(COURTESY, events.next()).await;
            });
        }
    }

    async fn open_stream(&self, bookmark: &Bookmark) -> Result<Response, Error> {
        let target = &self.router.target;
        let mut headers = self.session_headers();
        if let Some(id) = &bookmark.last_id {
            headers.insert("last-event-id", id.clone());
        }
        let response = self.endpoint.get_events(headers).await?;
        if response.status().is_success() && is_event_stream(&response) {
            return Ok(response);
        }
        let refusal = Refusal::read(response, target).await;
        Err(match refusal.status {
            _ if refusal.means_session_lost() => session_lost(),
            // The server has not yet noticed that our last stream is gone.
            StatusCode::CONFLICT => Error::not_sent(ErrorKind::Faulted, "a stream is open"),
            _ => refusal.into_error(target),
        })
    }

    /// Opens the legacy GET stream, and keeps it open. Waits briefly for it, since a server drops
    /// the notifications that it has no stream for.
    pub(crate) async fn listen(self: &Arc<Self>) {
        let (opened, is_open) = tokio::sync::oneshot::channel::<()>();
        let link = self.clone();
        self.router.spawn(async move {
            let first = link.open_stream(&Bookmark::default()).await;
            drop(opened);
            if !first.as_ref().is_err_and(is_final) {
                link.keep_listening(first).await;
            }
        });
        let _ = timeout(DEFAULT_RETRY, is_open).await;
    }

    async fn keep_listening(&self, mut stream: Result<Response, Error>) {
        let (mut bookmark, mut backoff) = (Bookmark::default(), Backoff::default());
        loop {
            let started = Instant::now();
            match stream {
                Ok(response) => {
                    let mut events = Events::shared(response, self.router.target.wire_limits());
                    while let Ok(Some(event)) = events.next().await {
                        let heard = self.router.heard.load(Ordering::Relaxed);
                        self.router.receive(&event.data, None).await;
                        if self.router.heard.load(Ordering::Relaxed) != heard {
                            backoff.reset();
                        }
                    }
                    bookmark.update(&events.decoder);
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::SessionLost | ErrorKind::Unreachable
                    ) =>
                {
                    self.router.end(error.with_delivery(Delivery::NotSent));
                    return;
                }
                // It may be the bookmark that the server refuses.
                Err(error) if is_final(&error) && bookmark.last_id.take().is_none() => return,
                Err(_) => {}
            }
            backoff.reset_if_stable(started.elapsed());
            sleep(backoff.next_delay().max(bookmark.retry.unwrap_or_default())).await;
            stream = self.open_stream(&bookmark).await;
            if stream.is_ok() && bookmark.last_id.is_none() {
                // Nothing will replay what we missed.
                self.router.target.lists_changed(ListKinds::ALL);
            }
        }
    }
}

/// Whether the server has said that it will not open this stream.
fn is_final(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Rejected
            | ErrorKind::SessionLost
            | ErrorKind::Unauthorized
            | ErrorKind::NeedsLogin
            | ErrorKind::Denied
    )
}
