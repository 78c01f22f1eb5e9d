//! Carries a legacy session's subscriptions to whichever process its stream reopens on.
//!
//! They are sealed into the id of an event, which a client sends back as `Last-Event-ID`. Parsers drop
//! an event with no data, so that one holds a ping.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::HeaderName;
use mcp_transport::wire::headers::SESSION_ID;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Message, Object, Request};

use super::request_head::RequestHead;
use crate::front::legacy::Session;
use crate::front::{Front, nonce};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// Keeps the id, which travels in a header, inside what proxies accept.
const MAX_SEALED_BYTES: usize = 4096;
const PURPOSE: &str = "subscriptions";

/// Subscribes `session` to what the request's `Last-Event-ID` names, unless it has had a stream here.
/// False if there was more than an id can name.
pub(super) fn restore(front: &Front, head: &RequestHead, session: &Session) -> bool {
    let binding = [PURPOSE, head.header(&SESSION_ID).unwrap_or_default()];
    let id = head
        .header(&LAST_EVENT_ID)
        .filter(|_| !session.has_streamed());
    let Some(sealed) = id.and_then(|id| front.sealer.open(id, &binding)) else {
        return true;
    };
    let Ok(uris) = serde_json::from_slice::<Vec<String>>(&sealed) else {
        return false;
    };
    session.subscribe_again(head.requester.clone(), uris);
    true
}

/// An event for the subscriptions as they are, if the client needs one, and one for each change.
pub(super) fn events(
    front: Arc<Front>,
    head: &RequestHead,
    session: Arc<Session>,
) -> impl Stream<Item = Bytes> + use<> {
    let session_id = head.header(&SESSION_ID).unwrap_or_default().to_owned();
    let is_due = head.headers.contains_key(LAST_EVENT_ID) || !session.subscribed().is_empty();
    let lists = stream::unfold((session, is_due), async |(session, is_due)| {
        if !is_due {
            session.subscriptions_changed.notified().await;
        }
        Some((session.subscribed(), (session, false)))
    });
    lists.map(move |uris| {
        let uris = Some(Json::from_iter(uris.iter().map(String::as_str)));
        let uris = uris
            .filter(|it| it.as_str().len() <= MAX_SEALED_BYTES)
            .unwrap_or(Json::NULL);
        let id = front
            .sealer
            .seal(uris.as_str().as_bytes(), &[PURPOSE, &session_id]);
        let ping = Request::new(method::PING, Object::new());
        let event = Message::Request(nonce().unwrap_or_default().as_str().into(), ping).to_event();
        [b"id: ", id.as_bytes(), b"\n", &event].concat().into()
    })
}
