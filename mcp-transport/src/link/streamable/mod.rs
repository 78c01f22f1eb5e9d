//! Streamable HTTP: each request is a POST, answered with JSON or with a stream of events.

mod streams;

use std::sync::{Arc, OnceLock};

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use tokio::time::timeout;

use super::http::{COURTESY, Endpoint, is_event_stream, read_body, request_headers};
use super::refusal::{Refusal, session_lost};
use crate::session::{Flight, Router};
use crate::wire::headers::{self, ParamHeaders};
use crate::wire::names::method;
use crate::wire::{Message, Request, Version};
use crate::{Error, ErrorKind};

pub(crate) struct StreamableLink {
    endpoint: Endpoint,
    router: Arc<Router>,
    session_id: OnceLock<HeaderValue>,
    /// Set by a legacy handshake.
    version: OnceLock<Version>,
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
            return Box::pin(self.send(&message)).await;
        };
        let headers = match mirrored {
            Some(params) => modern_headers(request, params),
            None => self.session_headers(),
        };
        if !flight.begin_sending() {
            return Ok(());
        }
        let response = self.post(&message, headers).await?;
        if !response.status().is_success() {
            return Box::pin(self.refused(response, flight, request.method())).await;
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
        let mut headers = request_headers();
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
}

fn modern_headers(request: &Request, params: &ParamHeaders) -> HeaderMap {
    let mut headers = request_headers();
    let version = HeaderValue::from_static(Version::MODERN.as_str());
    headers.insert(headers::VERSION, version);
    headers::mirror(request, params, &mut headers);
    headers
}
