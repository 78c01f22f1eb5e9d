//! Who is at an MCP endpoint, and the GET and DELETE of the legacy era.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, State};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, ALLOW};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use mcp_auth::Caller;
use mcp_transport::wire::{RpcError, Version, headers};

use super::App;
use super::reply::{Refusal, events};
use crate::front::inbound::unsupported_version;
use crate::front::legacy::Session;

/// What an HTTP request says before its body is read.
pub(super) struct Visitor {
    pub(super) caller: Caller,
    /// The server of `/mcp/servers/{server}`.
    pub(super) server: Option<Arc<str>>,
    pub(super) headers: HeaderMap,
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        let no_such_server = || {
            let error = RpcError::invalid_request("No such server is running");
            Refusal::new(StatusCode::NOT_FOUND, error)
        };
        let path = Option::<Path<String>>::from_request_parts(parts, app).await;
        let server = path.map_err(|_| no_such_server())?.map(|Path(name)| {
            let spellings = [&*name, name.trim_end_matches('/')];
            let known = spellings
                .into_iter()
                .find(|name| app.front.gateway.has_server(name));
            known.map(Arc::from).ok_or_else(no_such_server)
        });
        let headers = std::mem::take(&mut parts.headers);
        Ok(Self {
            server: server.transpose()?,
            caller: caller_in(&headers)?,
            headers,
        })
    }
}

fn caller_in(headers: &HeaderMap) -> Result<Caller, RpcError> {
    let mut caller = Caller::local();
    let fields = [
        ("x-mcp-user", Caller::with_user as fn(_, &str) -> _),
        ("x-mcp-thread", Caller::with_thread),
    ];
    for (name, set) in fields {
        let mut values = headers.get_all(name).iter();
        let Some(value) = values.next() else { continue };
        let invalid = |problem: String| RpcError::invalid_request(format!("{name}: {problem}"));
        if values.next().is_some() {
            return Err(invalid("it is sent twice".into()));
        }
        let id = str::from_utf8(value.as_bytes()).unwrap_or_default();
        caller = set(caller, id).map_err(|error| invalid(error.to_string()))?;
    }
    Ok(caller)
}

impl Visitor {
    pub(super) fn header(&self, name: &http::HeaderName) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap_or_default())
    }

    /// Whether the version header names no legacy revision.
    pub(super) fn claims_later_version(&self) -> bool {
        let claimed = self.header(&headers::VERSION);
        claimed.is_some_and(|date| Version::parse(date).is_none_or(Version::is_modern))
    }

    pub(super) fn accepts_events(&self) -> bool {
        let mut accepted = self
            .headers
            .get_all(ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok());
        !self.headers.contains_key(ACCEPT)
            || accepted.any(|types| {
                ["text/event-stream", "text/*", "*/*"]
                    .iter()
                    .any(|t| types.contains(t))
            })
    }

    pub(super) fn session(&self, app: &App) -> Result<Arc<Session>, Refusal> {
        let id = self.header(&headers::SESSION_ID).ok_or_else(|| {
            RpcError::invalid_request(
                "Missing Mcp-Session-Id: send `initialize` first, or put the protocol version in `_meta`",
            )
        })?;
        if let Some(date) = self
            .header(&headers::VERSION)
            .filter(|date| Version::parse(date).is_none())
        {
            return Err(unsupported_version(date).into());
        }
        app.sessions.find(&app.front.gateway, self, id)
    }
}

/// Without a session there is nothing to stream or to delete.
fn only_post(visitor: &Visitor) -> Option<Response> {
    let has_session = visitor.headers.contains_key(headers::SESSION_ID);
    let error = RpcError::invalid_request("This is a Streamable HTTP endpoint; POST to it");
    let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, error);
    (!has_session).then(|| ([(ALLOW, "POST")], refusal).into_response())
}

pub(super) async fn get(
    State(app): State<Arc<App>>,
    visitor: Visitor,
) -> Result<Response, Refusal> {
    if let Some(refusal) = only_post(&visitor) {
        return Ok(refusal);
    }
    let session = visitor.session(&app)?;
    let ticket = app.front.admit_stream().map_err(Refusal::overloaded)?;
    let replaced = app.sessions.replace_stream(&session);
    let outbox = session.outbox.clone();
    let ended = async move {
        let _ticket = ticket;
        tokio::select! {
            () = session.announce_changes() => {}
            () = replaced.cancelled() => {}
            () = app.front.draining.cancelled() => {}
        }
    };
    let messages = stream::unfold(outbox, async |outbox| Some((outbox.next().await?, outbox)));
    Ok(events(messages.take_until(ended)))
}

pub(super) async fn delete(
    State(app): State<Arc<App>>,
    visitor: Visitor,
) -> Result<Response, Refusal> {
    if let Some(refusal) = only_post(&visitor) {
        return Ok(refusal);
    }
    let (gateway, session) = (&app.front.gateway, visitor.session(&app)?);
    app.sessions.delete(gateway, &session);
    gateway.end_session(&session.origin());
    Ok(StatusCode::OK.into_response())
}
