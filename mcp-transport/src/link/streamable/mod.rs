//! Streamable HTTP: each request is a POST, answered with JSON or with a stream of events.

mod session_check;
mod streams;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::time::timeout;

use super::LinkRequest;
use super::error_response::{ErrorResponse, session_lost};
use super::http::{CLEANUP_TIMEOUT, Endpoint, Response};
use crate::session::{Intake, PendingCall, Router};
use crate::wire::headers::{self, ParamHeaders};
use crate::wire::names::method;
use crate::wire::{Message, Request, Version};
use crate::{Delivery, Error, ErrorKind};

pub(crate) struct StreamableLink {
    endpoint: Endpoint,
    router: Arc<Router>,
    /// A handshake that is refused and tried again may have been given one too.
    session_id: ArcSwapOption<HeaderValue>,
    /// Set by a legacy handshake.
    version: OnceLock<Version>,
    is_listening: AtomicBool,
}

impl StreamableLink {
    pub(crate) fn new(endpoint: Endpoint, router: Arc<Router>) -> Arc<Self> {
        Arc::new(Self {
            endpoint,
            router,
            session_id: ArcSwapOption::empty(),
            version: OnceLock::new(),
            is_listening: AtomicBool::new(false),
        })
    }

    pub(crate) fn set_legacy_version(&self, version: Version) {
        let _ = self.version.set(version);
    }

    /// Whether the legacy GET stream is open, or may be opened again.
    pub(super) fn is_listening(&self) -> bool {
        self.is_listening.load(Ordering::Relaxed)
    }

    pub(super) async fn request(&self, sent: &LinkRequest<'_>) -> Result<(), Error> {
        let Message::Request(_, request) = &sent.message else {
            return Box::pin(self.send(&sent.message)).await;
        };
        if !sent.pending.begin_sending() {
            return Ok(());
        }
        let add_headers = |headers: &mut HeaderMap| match sent.mirrored {
            Some(params) => add_modern_headers(request, params, headers),
            None if request.method() == method::INITIALIZE => {
                // A server that is known to be modern may route every POST by this header.
                if self.router.target.is_known_modern {
                    let name = HeaderValue::from_static(method::INITIALIZE);
                    headers.insert(headers::METHOD, name);
                }
            }
            None => self.add_session_headers(headers),
        };
        let response = self.endpoint.post(&sent.message, &add_headers).await;
        let response = response.inspect_err(|error| self.router.end_if_unreachable(error))?;
        if !response.status().is_success() {
            return Box::pin(self.refused(response, &sent.pending, request.method())).await;
        }
        if request.method() == method::INITIALIZE {
            // A clone would share the connection's read buffer, and keep it for the whole session.
            let id = response.headers().get(headers::SESSION_ID);
            let copy = id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok());
            self.session_id.store(copy.map(Arc::new));
        }

        if response.is_event_stream() {
            return Box::pin(self.read_reply_stream(response, sent)).await;
        }
        // Some legacy servers accept a request here and answer it on the GET stream.
        if response.status() == StatusCode::ACCEPTED && self.version.get().is_some() {
            return Ok(());
        }
        let (limits, intake) = (
            self.router.target.wire_limits(),
            &mut Intake::of(&self.router, &sent.pending),
        );
        let body = response.read_body_within(limits, intake).await?;
        self.router.receive_for(body, intake, sent).await;
        if sent.pending.is_finished() {
            return Ok(());
        }
        let problem = "the reply is not a JSON-RPC response; is `url` an MCP endpoint?";
        Err(Error::maybe_sent(ErrorKind::BadReply, problem))
    }

    pub(super) async fn send(&self, message: &Message) -> Result<(), Error> {
        let target = &self.router.target;
        let add_headers = |headers: &mut HeaderMap| self.add_session_headers(headers);
        let response = self.endpoint.post(message, &add_headers).await;
        let response = response.inspect_err(|error| self.router.end_if_unreachable(error))?;
        if !response.status().is_success() {
            return Err(ErrorResponse::read(response, target)
                .await
                .into_error(target));
        }
        if !response.is_event_stream() {
            // Read only so that the connection can be used again.
            let _ = response.read_body(target.wire_limits()).await;
        }
        Ok(())
    }

    pub(super) async fn end_session(&self) {
        if self.has_session() {
            let add_headers = |headers: &mut HeaderMap| self.add_session_headers(headers);
            let _ = timeout(CLEANUP_TIMEOUT, self.endpoint.delete(&add_headers)).await;
        }
    }

    pub(crate) fn has_session(&self) -> bool {
        self.session_id.load().is_some()
    }

    fn add_session_headers(&self, headers: &mut HeaderMap) {
        if let Some(id) = &*self.session_id.load() {
            headers.insert(headers::SESSION_ID, HeaderValue::clone(id));
        }
        if let Some(version) = self.version.get() {
            headers.insert(headers::VERSION, HeaderValue::from_static(version.as_str()));
        }
    }

    async fn refused(
        &self,
        response: Response,
        pending: &PendingCall,
        sent: &str,
    ) -> Result<(), Error> {
        let target = &self.router.target;
        let refused = ErrorResponse::read(response, target).await;
        let error = refused.rpc_error(target);

        // A legacy server that replaced a modern one asks for a session that we never had.
        let could_be_lost = self.has_session()
            || (refused.status == StatusCode::BAD_REQUEST
                && !matches!(sent, method::DISCOVER | method::INITIALIZE));
        if could_be_lost && refused.means_session_lost() {
            return Err(self.router.end(session_lost()));
        }
        let is_doubtful = refused.may_mean_session_lost(self.endpoint.has_header_source());
        let is_lost = is_doubtful && self.end_if_forgotten().await;
        match error.ok_or_else(|| refused.into_error(target)) {
            Ok(error) => pending.finish(Ok(Err(error))),
            Err(error) if is_lost && error.delivery() == Delivery::NotSent => {
                return Err(session_lost());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn add_modern_headers(request: &Request, params: &ParamHeaders, headers: &mut HeaderMap) {
    let version = HeaderValue::from_static(Version::MODERN.as_str());
    headers.insert(headers::VERSION, version);
    headers::mirror(request, params, headers);
}
