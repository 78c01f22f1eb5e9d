//! The GET and DELETE of the legacy era.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::ALLOW;
use mcp_transport::wire::{RpcError, headers};

use super::App;
use super::reply::{Refusal, StreamKind, events};
use super::visitor::Visitor;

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
    let caller = &visitor.visit.caller;
    let ticket = app
        .front
        .admit_stream(caller)
        .map_err(Refusal::overloaded)?;
    let (replaced, meter) = (
        app.sessions.replace_stream(&visitor),
        app.front.meter(caller),
    );
    let (origin, outbox) = (session.origin_of(visitor.visit), session.outbox.clone());
    let ended = async move {
        let _ticket = ticket;
        tokio::select! {
            () = session.announce_changes(origin) => {}
            () = replaced.cancelled() => {}
            () = app.front.draining.cancelled() => {}
        }
    };
    let messages = stream::unfold(outbox, async |outbox| Some((outbox.next().await?, outbox)));
    Ok(events(
        messages.take_until(ended),
        StreamKind::Notifications,
        meter,
    ))
}

pub(super) async fn delete(
    State(app): State<Arc<App>>,
    visitor: Visitor,
) -> Result<Response, Refusal> {
    if let Some(refusal) = only_post(&visitor) {
        return Ok(refusal);
    }
    let (gateway, session) = (&app.front.gateway, visitor.session(&app)?);
    app.sessions.delete(gateway, &visitor, &session);
    session.key().inspect(|key| gateway.end_session(key));
    Ok(StatusCode::OK.into_response())
}
