//! The GET and DELETE of the legacy era.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::ALLOW;
use mcp_transport::wire::{RpcError, headers};

use super::reply::{HttpError, StreamKind, events};
use super::request_head::RequestHead;
use super::sessions::unknown_session;
use super::{App, resume};

/// Without a session there is nothing to stream or to delete.
fn only_post(head: &RequestHead) -> Option<Response> {
    let has_session = head.headers.contains_key(headers::SESSION_ID);
    let error = RpcError::invalid_request("This is a Streamable HTTP endpoint; POST to it");
    let refusal = HttpError::new(StatusCode::METHOD_NOT_ALLOWED, error);
    (!has_session).then(|| ([(ALLOW, "POST")], refusal).into_response())
}

pub(super) async fn get(
    State(app): State<Arc<App>>,
    head: RequestHead,
) -> Result<Response, HttpError> {
    if let Some(refusal) = only_post(&head) {
        return Ok(refusal);
    }
    let session = head.session(&app)?;
    let caller = &head.requester.caller;
    let admission = app.front.admission();
    let permit = admission.admit_stream(head.snapshot.limits(), caller)?;
    if !resume::restore(&app.front, &head, &session) {
        app.sessions.delete(&head, &session);
        return Err(unknown_session());
    }
    let (replaced, bytes) = (
        app.sessions.replace_stream(&head),
        admission.reply_counter(caller, None),
    );
    let (origin, outbox) = (
        session.origin_of(head.requester.clone()),
        session.outbox.clone(),
    );
    let resume_points = resume::events(app.front.clone(), &head, session.clone());
    let ended = async move {
        let _permit = permit;
        tokio::select! {
            () = session.announce_changes(origin) => {}
            () = replaced.cancelled() => {}
            () = app.front.draining.cancelled() => {}
        }
    };
    let messages = stream::unfold(outbox, async |outbox| Some((outbox.next().await?, outbox)));
    let all = stream::select(resume_points, messages.map(|it| it.to_event()));
    Ok(events(
        all.take_until(ended),
        StreamKind::Notifications,
        bytes,
    ))
}

pub(super) async fn delete(
    State(app): State<Arc<App>>,
    head: RequestHead,
) -> Result<Response, HttpError> {
    if let Some(refusal) = only_post(&head) {
        return Ok(refusal);
    }
    let (gateway, session) = (&app.front.gateway, head.session(&app)?);
    app.sessions.delete(&head, &session);
    session
        .key()
        .inspect(|key| gateway.pipeline.servers.end_session(key));
    Ok(StatusCode::OK.into_response())
}
