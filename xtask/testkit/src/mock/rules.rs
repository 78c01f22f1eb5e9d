//! The rules of each era that a mock holds its client to.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Peer, Received, State};
use crate::message::named_by;
use crate::{Era, meta};

/// The error code and the rule that was broken.
type Verdict = Result<(), (i64, &'static str)>;

const LEGACY_ONLY: [&str; 7] = [
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
    "notifications/initialized",
    "notifications/roots/list_changed",
    "response",
];

pub(super) fn check(state: &State, peer: &Peer, received: &Received) -> Verdict {
    require(received["jsonrpc"] == "2.0", "a message is JSON-RPC 2.0")?;
    if received.is_request() {
        let id = &received["id"];
        require(
            id.is_string() || id.is_number(),
            "an id is text or a number",
        )?;
        let in_use = peer.session.lock().running.contains_key(&id.to_string());
        require(!in_use, "no two running requests share an id")?;
    }
    if received.http.is_none() {
        require(!received.raw.contains('\r'), "a line holds no line break")?;
    } else {
        let content_type = received.header("content-type").unwrap_or_default();
        let is_json = content_type.starts_with("application/json");
        require(is_json, "a POST is typed as JSON")?;
    }
    if state.upstream.is_streamable() {
        let accept = received.header("accept").unwrap_or_default();
        let both = accept.contains("application/json") && accept.contains("text/event-stream");
        require(both, "a POST accepts both JSON and events")?;
    }
    match state.upstream.era {
        Era::Legacy => check_legacy(state, peer, received),
        Era::Modern => check_modern(received),
    }
}

fn check_legacy(state: &State, peer: &Peer, received: &Received) -> Verdict {
    let version = state.script.lock().version;
    let session = peer.session.lock();
    let params = &received["params"];
    if received.method() == "initialize" {
        require(session.capabilities.is_none(), "there is one handshake")?;
        let whole = params["protocolVersion"].is_string()
            && params["capabilities"].is_object()
            && params["clientInfo"]["name"].is_string();
        return require(whole, "initialize has a version, capabilities and a name");
    }
    let early = received.is_request() && received.method() != "ping" && !session.initialized;
    require(!early, "requests follow the handshake")?;

    let modern_meta = [meta::VERSION, meta::CAPABILITIES, meta::LOG_LEVEL];
    let is_modern = modern_meta
        .iter()
        .any(|key| received.meta().get(key).is_some())
        || params.get("inputResponses").is_some()
        || params.get("requestState").is_some()
        || received.method() == "subscriptions/listen";
    require(!is_modern, "a legacy session carries nothing modern")?;

    if state.upstream.is_streamable() {
        let header = received.header("mcp-protocol-version");
        let agrees = header.map_or(version < "2025-06-18", |header| header == version);
        require(agrees, "MCP-Protocol-Version names the agreed revision")?;
    }
    Ok(())
}

fn check_modern(received: &Received) -> Verdict {
    if LEGACY_ONLY.contains(&received.kind()) {
        return Err((-32601, "a modern server gets nothing legacy"));
    }
    let version = received.meta()[meta::VERSION].as_str();
    let has_capabilities = received.meta()[meta::CAPABILITIES].is_object();
    if received.is_request() && !(version.is_some() && has_capabilities) {
        return Err((-32602, "_meta has the revision and the capabilities"));
    }
    if received.http.is_none() {
        return Ok(());
    }
    require(received.is_request(), "modern HTTP carries only requests")?;
    let has_session = received.header("mcp-session-id").is_some();
    require(!has_session, "modern HTTP has no sessions")?;

    let name = named_by(received.method()).and_then(|key| received["params"][key].as_str());
    let mirrored = received.header("mcp-protocol-version") == version
        && received.header("mcp-method") == Some(received.method())
        && received.header("mcp-name").and_then(decode).as_deref() == name;
    (mirrored.then_some(())).ok_or((-32020, "the headers mirror the body"))
}

fn decode(header: &str) -> Option<String> {
    match header
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.into()),
    }
}

fn require(holds: bool, rule: &'static str) -> Verdict {
    holds.then_some(()).ok_or((-32600, rule))
}
