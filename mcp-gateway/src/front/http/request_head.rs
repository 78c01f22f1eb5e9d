//! What an HTTP request says before its body is read: who it is from, and at which endpoint.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use http::header::ACCEPT;
use http::request::Parts;
use http::{HeaderMap, HeaderName, StatusCode};
use mcp_auth::Identity;
use mcp_transport::wire::{RpcError, Version, headers};

use super::App;
use super::reply::HttpError;
use crate::front::inbound::{HopMeta, unsupported_version};
use crate::front::legacy::Session;
use crate::front::requester::{Requester, RequesterError, malformed};
use crate::servers::Snapshot;
use crate::telemetry::{Denial, TRACEPARENT, TraceHeaders};

const SECRET_PREFIX: &str = "x-mcp-secret-";
const IDEMPOTENCY_KEY: &str = "idempotency-key";

pub(super) struct RequestHead {
    /// The config under which the head and the body are read.
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) requester: Requester,
    /// The server of `/mcp/servers/{server}`.
    pub(super) server: Option<Arc<str>>,
    /// The group of `/mcp/groups/{group}`.
    pub(super) group: Option<String>,
    pub(super) headers: HeaderMap,
}

/// The part of the gateway that a path names.
#[derive(Default)]
pub(super) struct Scope {
    server: Option<String>,
    group: Option<String>,
}

impl Scope {
    /// For the path of an MCP endpoint, unless it needs decoding.
    pub(super) fn of(path: &str) -> Option<Self> {
        let rest = path.strip_prefix("/mcp")?;
        let named = |prefix| {
            let name = rest.strip_prefix(prefix);
            name.filter(|name: &&str| !name.is_empty() && !name.contains('%'))
                .map(Into::into)
        };
        let (server, group) = (named("/servers/"), named("/groups/"));
        let is_endpoint = matches!(rest, "" | "/") || server.is_some() || group.is_some();
        is_endpoint.then_some(Self { server, group })
    }
}

impl FromRequestParts<Arc<App>> for RequestHead {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, HttpError> {
        let identity = parts.extensions.remove().ok_or_else(not_found)?;
        let path = Option::<Path<HashMap<String, String>>>::from_request_parts(parts, app).await;
        let scope = path.map_err(|_| not_found())?.map(|Path(mut path)| Scope {
            server: path.remove("server"),
            group: path.remove("group"),
        });
        let headers = std::mem::take(&mut parts.headers);
        Self::new(app, identity, scope.unwrap_or_default(), headers)
    }
}

/// What a caller may not reach looks the same as what does not exist.
fn not_found() -> HttpError {
    let error = RpcError::invalid_request("No such server or group is available");
    HttpError::new(StatusCode::NOT_FOUND, error)
}

/// The caller that the `X-Mcp-*` headers make of `identity`.
pub(super) fn requester(
    identity: Identity,
    headers: &HeaderMap,
    snapshot: &Snapshot,
) -> Result<Requester, RequesterError> {
    let mut requester = Requester::new(identity);
    for name in headers.keys().map(|name| name.as_str()) {
        if name == TRACEPARENT {
            requester.trace_headers = TraceHeaders::of(headers);
        } else if name == IDEMPOTENCY_KEY {
            requester.idempotency_key = Some(idempotency_key(headers).into());
        }
        let is_forwarded = snapshot.forwarded_headers.contains(name);
        if !is_forwarded && !name.starts_with("x-mcp-") {
            continue;
        }
        let mut values = headers
            .get_all(name)
            .iter()
            .map(|v| String::from_utf8_lossy(v.as_bytes()));
        if is_forwarded {
            let separator = if name == "cookie" { "; " } else { ", " };
            requester
                .supplied
                .set_header(name, values.collect::<Vec<_>>().join(separator));
            continue;
        }
        let twice = || malformed(format_args!("{name} is sent twice"));
        let value = values
            .next()
            .filter(|_| values.next().is_none())
            .ok_or_else(twice)?;
        // Decoded with loss, two different ids could become one.
        let id = if value.contains(char::REPLACEMENT_CHARACTER) {
            ""
        } else {
            &*value
        };
        match (name, name.strip_prefix(SECRET_PREFIX)) {
            ("x-mcp-user", _) => requester.act_as(id)?,
            ("x-mcp-thread", _) => requester.enter_thread(id)?,
            (_, Some(key)) if !requester.supplied.set_secret(key, &*value) => return Err(twice()),
            _ => {}
        }
    }
    Ok(requester)
}

/// The IETF's draft puts the key in quotes, and most clients do not. One that is not UTF-8, or is sent
/// twice, becomes the empty key, which a call that starts a task refuses.
fn idempotency_key(headers: &HeaderMap) -> &str {
    let mut values = headers.get_all(IDEMPOTENCY_KEY).iter();
    let only = values.next().filter(|_| values.next().is_none());
    let key = only
        .and_then(|it| str::from_utf8(it.as_bytes()).ok())
        .unwrap_or_default();
    (key.strip_prefix('"').and_then(|it| it.strip_suffix('"'))).unwrap_or(key)
}

impl RequestHead {
    pub(super) fn new(
        app: &App,
        mut identity: Identity,
        scope: Scope,
        headers: HeaderMap,
    ) -> Result<Self, HttpError> {
        let (gateway, snapshot) = (&app.front.gateway, app.front.gateway.snapshot());
        let group = (scope.group).map(|name| name.trim_end_matches('/').to_owned());
        let caller = identity.caller.clone();
        let not_found = |exists: bool| {
            if exists {
                (gateway.telemetry()).denied(Denial::Grant, Some(&caller), "endpoint", "");
            }
            not_found()
        };
        if let Some(group) = &group {
            let narrowed = snapshot.authenticator.narrow(&identity, group);
            identity = narrowed
                .ok_or_else(|| not_found(snapshot.settings().groups.contains_key(group)))?;
        }
        let has_server = |name: &str| snapshot.server(name).is_some();
        let server = scope.server.map(|name| {
            let mut spellings = [&name, name.trim_end_matches('/')].into_iter();
            let known = spellings.find(|name| has_server(name) && identity.grant.touches(name));
            known
                .map(Arc::from)
                .ok_or_else(|| not_found(has_server(&name)))
        });
        Ok(Self {
            server: server.transpose()?,
            group,
            requester: requester(identity, &headers, &snapshot)
                .map_err(|error| error.recorded(gateway))?,
            headers,
            snapshot,
        })
    }

    /// The requester as a request's `_meta` would have it.
    pub(super) fn amended(&self, app: &App, hop: &HopMeta) -> Result<Requester, RequesterError> {
        let requester = hop.amend(self.requester.clone());
        requester.map_err(|error| error.recorded(&app.front.gateway))
    }

    pub(super) fn header(&self, name: &HeaderName) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap_or_default())
    }

    /// Whether the version header names no legacy revision.
    pub(super) fn claims_later_version(&self) -> bool {
        let claimed = self.header(&headers::VERSION);
        claimed.is_some_and(|date| Version::parse(date).is_none_or(Version::is_modern))
    }

    /// The `Mcp-Param-*` headers.
    pub(super) fn param_headers(&self) -> HeaderMap {
        let is_param = |name: &HeaderName| name.as_str().starts_with(headers::PARAM_PREFIX);
        if !self.headers.keys().any(is_param) {
            return HeaderMap::new();
        }
        let params = self.headers.iter().filter(|(name, _)| is_param(name));
        params
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub(super) fn accepts_events(&self) -> bool {
        let mut accepted = self
            .headers
            .get_all(ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok());
        let has_events = |types: &str| {
            ["text/event-stream", "text/*", "*/*"]
                .iter()
                .any(|it| types.contains(it))
        };
        accepted.any(has_events) || !self.headers.contains_key(ACCEPT)
    }

    pub(super) fn session(&self, app: &App) -> Result<Arc<Session>, HttpError> {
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
        app.sessions.find(&app.front, self, id)
    }
}
