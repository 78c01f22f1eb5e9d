//! POST to an MCP endpoint: telling the era, and starting the work.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
use http::StatusCode;

use mcp_transport::wire::headers::{self, ParamHeaders};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Malformed, Message, Packet, Request, RpcError};
use mcp_transport::{ClientId, Room};

use super::App;
use super::authenticate::Revocation;
use super::body::read_json;
use super::reply::{Answers, HttpError, Shape, StreamKind, Work, json};
use super::request_head::RequestHead;
use crate::failure::{Reply, outcome_of};
use crate::front::inbound::HopMeta;
use crate::front::legacy::{Session, allow_batch};
use crate::front::outbox::Outbox;
use crate::front::parking::Listener;

pub(super) async fn post(
    State(app): State<Arc<App>>,
    head: RequestHead,
    body: Body,
) -> Result<Response, HttpError> {
    answer(&app, &head, body).await
}

pub(super) async fn answer(
    app: &App,
    head: &RequestHead,
    body: Body,
) -> Result<Response, HttpError> {
    let frame = read_json(app, head, body).await?;
    let (packet, is_oversized) = (frame.parse(), frame.bytes().is_none());
    drop(frame);
    match packet {
        Packet::Single(Ok(Message::Request(id, request))) => {
            let response = on_request(app, head, &id, request).await;
            response.map_err(|error| error.answering(&id))
        }
        Packet::Single(Ok(message)) => {
            // The modern era defines no notification over HTTP, and asks only that one be accepted.
            if head.headers.contains_key(headers::SESSION_ID) || !head.claims_later_version() {
                on_other(&*head.session(app)?, head, message);
            }
            Ok(StatusCode::ACCEPTED.into_response())
        }
        Packet::Single(Err(bad)) => {
            if let (true, Ok(session)) = (bad.is_response, head.session(app)) {
                session.on_response(&bad.id, Err(bad.error.clone()));
            }
            let status = if is_oversized {
                StatusCode::PAYLOAD_TOO_LARGE
            } else {
                StatusCode::BAD_REQUEST
            };
            Err(HttpError::new(status, bad.error).answering(&bad.id))
        }
        Packet::Batch(messages) => Box::pin(on_batch(app, head, messages)).await,
    }
}

async fn on_request(
    app: &App,
    head: &RequestHead,
    id: &Json,
    mut request: Request,
) -> Result<Response, HttpError> {
    let hop = HopMeta::take(&mut request);
    if request.method() == method::INITIALIZE && !hop.is_modern() {
        return Box::pin(initialize(app, head, id, &request)).await;
    }
    let outbox = Arc::<Outbox>::default();
    let is_listen = request.method() == method::LISTEN;
    let has_session = || head.headers.contains_key(headers::SESSION_ID);
    let (id, to_client) = (id.clone(), outbox.clone());
    let (shape, (future, room)) =
        if hop.is_modern() || (!has_session() && head.claims_later_version()) {
            (
                Shape::Modern,
                modern(app, head, (id, request), &hop, to_client)?,
            )
        } else {
            let (work, room) = legacy(
                app,
                head,
                head.session(app)?,
                (&id, request),
                &hop,
                to_client,
            )?;
            let answers = |reply| match reply {
                Some(reply) => Answers::One(id, reply),
                None => Answers::Several(Vec::new()),
            };
            (Shape::Legacy, (work.map(answers).boxed(), room))
        };
    let work = Work {
        future: Some(future),
        outbox,
        shape,
        bytes: (app.front.admission()).reply_counter(&head.requester.caller, Some(room)),
        revocation: (shape == Shape::Legacy).then(|| Revocation::of(app, head)),
    };
    let mut response = work.respond(head.accepts_events()).await;
    if let Some(kind) = response
        .extensions_mut()
        .get_mut::<StreamKind>()
        .filter(|_| is_listen)
    {
        *kind = StreamKind::Notifications;
    }
    Ok(response)
}

async fn initialize(
    app: &App,
    head: &RequestHead,
    id: &Json,
    request: &Request,
) -> Result<Response, HttpError> {
    let _permit = app.front.admit_request(&head.requester.caller)?;
    let session_id = app.sessions.begin(&app.front, head, &request.params)?;
    let reply = app
        .sessions
        .find(&app.front, head, &session_id)?
        .initialize(head.requester.clone())
        .await;
    let response = json(
        StatusCode::OK,
        Message::Response(id.clone(), outcome_of(reply)).to_bytes(),
    );
    Ok(([(headers::SESSION_ID, session_id)], response).into_response())
}

/// Admits a modern request, and returns the work of answering it.
fn modern(
    app: &App,
    head: &RequestHead,
    (id, request): (Json, Request),
    hop: &HopMeta,
    outbox: Arc<Outbox>,
) -> Result<(BoxFuture<'static, Answers>, Room), HttpError> {
    let version = hop.version()?;
    let mut claimed = head.headers.get_all(headers::VERSION).iter();
    if claimed.next().is_none_or(|claimed| *claimed != *version) || claimed.next().is_some() {
        return Err(
            headers::mismatch(&headers::VERSION, "is missing or does not match the body").into(),
        );
    }
    let mut origin = head.amended(app, hop)?.origin(hop.client()?);
    origin.server.clone_from(&head.server);
    // A named thread is one conversation. Without one, nothing ties two requests to one client.
    if let Some(thread) = origin.caller.thread() {
        origin.client.id = ClientId::named([origin.caller.user(), thread].join("\n"));
    }
    let (mut admitted, permit) = app.front.gateway.pipeline.admit(origin, request)?;
    // Whatever stands before us may have trusted the headers, so the body must agree with them.
    headers::verify(&admitted.request, ParamHeaders::NONE, &head.headers)?;
    admitted.expect_param_headers(head.param_headers());
    if admitted.request.method() == method::LISTEN && !head.accepts_events() {
        let error = RpcError::invalid_request("Accept must allow text/event-stream");
        return Err(HttpError::new(StatusCode::NOT_ACCEPTABLE, error));
    }

    let (front, progress_token) = (app.front.clone(), hop.progress_token.clone());
    let listener = Listener {
        outbox,
        progress_token,
    };
    let room = admitted.context.room().clone();
    let work = async move {
        let reply = front.serve_modern((admitted, permit), &id, listener).await;
        Answers::One(id, reply)
    };
    Ok((Box::pin(work), room))
}

/// Admits a request of `session`, and returns the work of answering it, which ends with `None` if
/// the client cancels it.
fn legacy(
    app: &App,
    head: &RequestHead,
    session: Arc<Session>,
    (id, request): (&Json, Request),
    hop: &HopMeta,
    outbox: Arc<Outbox>,
) -> Result<(impl Future<Output = Option<Reply>> + use<>, Room), HttpError> {
    let (running, requester) = (session.running.clone(), head.amended(app, hop)?);
    let (work, room) = session.admit(requester, request, outbox)?;
    Ok((running.run(id, work), room))
}

fn on_other(session: &Session, head: &RequestHead, message: Message) {
    match message {
        Message::Notification(notification) => {
            session.on_notification(head.requester.clone(), notification)
        }
        Message::Response(id, outcome) => session.on_response(&id, outcome),
        Message::Request(..) => {}
    }
}

async fn on_batch(
    app: &App,
    head: &RequestHead,
    messages: Vec<Result<Message, Malformed>>,
) -> Result<Response, HttpError> {
    let session = head.session(app)?;
    allow_batch(Some(&session))?;
    let outbox = Arc::<Outbox>::default();
    let refuse = |id, error| ready(Some(Message::Response(id, Err(error)))).boxed();
    let mut answers = Vec::new();
    for message in messages {
        match message {
            Ok(Message::Request(id, mut request)) => {
                let hop = HopMeta::take(&mut request);
                let work = legacy(
                    app,
                    head,
                    session.clone(),
                    (&id, request),
                    &hop,
                    outbox.clone(),
                );
                answers.push(match work {
                    Ok((work, _)) => work
                        .map(|it| Some(Message::Response(id, outcome_of(it?))))
                        .boxed(),
                    Err(refused) => refuse(id, refused.error),
                });
            }
            Ok(other) => on_other(&session, head, other),
            Err(bad) if bad.is_response => session.on_response(&bad.id, Err(bad.error)),
            Err(bad) => answers.push(refuse(bad.id, bad.error)),
        }
    }
    let gather = |answers| {
        join_all(answers)
            .map(|all: Vec<Option<Message>>| Answers::Several(all.into_iter().flatten().collect()))
    };
    let future = (!answers.is_empty()).then(|| gather(answers).boxed());
    let shape = Shape::Batch;
    Ok(Work {
        future,
        outbox,
        shape,
        // Its replies leave together, so one that kept its own room could starve the next.
        bytes: app
            .front
            .admission()
            .reply_counter(&head.requester.caller, None),
        revocation: Some(Revocation::of(app, head)),
    }
    .respond(head.accepts_events())
    .await)
}
