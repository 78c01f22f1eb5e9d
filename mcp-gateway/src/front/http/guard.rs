//! Keeps web pages out. A page can make a browser call loopback, and through DNS rebinding can read
//! the reply, but it cannot choose the `Host` and `Origin` that the browser sends.

use std::net::IpAddr;

use axum::extract::Request;
use http::header::{HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use mcp_config::Settings;
use mcp_transport::wire::{RpcError, headers};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::reply::HttpError;
use crate::Gateway;
use crate::telemetry::Denial;

pub(super) fn check_host_and_origin(gateway: &Gateway, request: &Request) -> Result<(), HttpError> {
    let (settings, sent) = (&gateway.config().settings, request.headers());
    let has_our_host =
        sent.contains_key(HOST) && sent.get_all(HOST).iter().all(|h| is_our_host(h, settings));
    // Probes and scrapers dial an address, and these routes tell a stranger nothing once there is auth.
    let is_probe = || {
        settings.auth.is_some()
            && matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics")
    };
    let problem = if !has_our_host && !is_probe() {
        "This Host is not allowed; name it in `gateway.public_url`"
    } else if !sent.get_all(ORIGIN).iter().all(|o| {
        is_allowed_origin(o, settings) || (settings.public_url.is_none() && is_same_origin(o, sent))
    }) {
        "This Origin is not allowed; add it to `gateway.allowed_origins`"
    } else {
        return Ok(());
    };
    (gateway.telemetry()).denied(Denial::Origin, None, request.method().as_str(), problem);
    Err(HttpError::new(
        StatusCode::FORBIDDEN,
        RpcError::invalid_request(problem),
    ))
}

/// Only listed origins may read replies, so another local web app cannot call tools unasked.
pub(super) fn cors(gateway: Gateway) -> CorsLayer {
    let allowed = move |origin: &HeaderValue, _: &_| is_listed(origin, &gateway.config().settings);
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(allowed))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([headers::SESSION_ID, WWW_AUTHENTICATE, RETRY_AFTER])
        .vary([ORIGIN])
}

fn is_our_host(header: &HeaderValue, settings: &Settings) -> bool {
    // A page has no token, so with auth a name that we were not told of can do no harm.
    if settings.auth.is_some() && settings.public_url.is_none() {
        return true;
    }
    let public_host = settings.public_url.as_ref().and_then(|url| url.host_str());
    Authority::try_from(header.as_bytes()).is_ok_and(|authority| {
        is_loopback(&authority)
            || public_host.is_some_and(|host| host.eq_ignore_ascii_case(authority.host()))
    })
}

fn is_allowed_origin(header: &HeaderValue, settings: &Settings) -> bool {
    let public_origin = settings
        .public_url
        .as_ref()
        .map(|url| url.origin().ascii_serialization());
    let uri = Uri::try_from(header.as_bytes())
        .ok()
        .filter(|uri| uri.scheme().is_some());
    is_listed(header, settings)
        || public_origin.is_some_and(|origin| *header == origin)
        || uri.is_some_and(|uri| uri.authority().is_some_and(is_loopback))
}

/// The console's own page, at a `Host` that has been accepted.
fn is_same_origin(origin: &HeaderValue, sent: &HeaderMap) -> bool {
    let origin = origin.to_str().unwrap_or_default();
    let authority = (origin.strip_prefix("http://")).or_else(|| origin.strip_prefix("https://"));
    authority.is_some_and(|authority| sent.get(HOST).is_some_and(|host| *host == authority))
}

fn is_listed(origin: &HeaderValue, settings: &Settings) -> bool {
    let mut listed = settings.allowed_origins.iter();
    listed.any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    let is_local = host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    is_local && !authority.as_str().contains('@')
}
