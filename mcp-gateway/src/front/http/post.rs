//! POST to an MCP endpoint: telling the era, and starting the work.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
use http::StatusCode;

use mcp_transport::ClientId;
use mcp_transport::wire::headers::{self, ParamHeaders};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Malformed, Message, Packet, Request, RpcError};

use super::App;
use super::body::read_json;
use super::reply::{Refusal, Shape, StreamKind, Work, json};
use super::visitor::Visitor;
use crate::Origin;
use crate::front::inbound::HopMeta;
use crate::front::legacy::{Session, allow_batch};
use crate::front::outbox::Outbox;

type Answer = BoxFuture<'static, Option<Message>>;

pub(super) async fn post(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    body: Body,
) -> Result<Response, Refusal> {
    answer(&app, &visitor, body).await
}

pub(super) async fn answer(app: &App, visitor: &Visitor, body: Body) -> Result<Response, Refusal> {
    let frame = read_json(app, visitor, body).await?;
    let (packet, is_oversized) = (frame.parse(), frame.bytes().is_none());
    drop(frame);
    match packet {
        Packet::Single(Ok(Message::Request(id, request))) => {
            let response = on_request(app, visitor, &id, request).await;
            response.map_err(|refusal| refusal.answering(&id))
        }
        Packet::Single(Ok(message)) => {
            // The modern era defines no notification over HTTP, and asks only that one be accepted.
            if visitor.headers.contains_key(headers::SESSION_ID) || !visitor.claims_later_version()
            {
                on_other(&*visitor.session(app)?, visitor, message);
            }
            Ok(StatusCode::ACCEPTED.into_response())
        }
        Packet::Single(Err(bad)) => {
            if let (true, Ok(session)) = (bad.is_response, visitor.session(app)) {
                session.on_response(&bad.id, Err(bad.error.clone()));
            }
            let status = if is_oversized {
                StatusCode::PAYLOAD_TOO_LARGE
            } else {
                StatusCode::BAD_REQUEST
            };
            Err(Refusal::new(status, bad.error).answering(&bad.id))
        }
        Packet::Batch(messages) => Box::pin(on_batch(app, visitor, messages)).await,
    }
}

async fn on_request(
    app: &App,
    visitor: &Visitor,
    id: &Json,
    mut request: Request,
) -> Result<Response, Refusal> {
    let hop = HopMeta::take(&mut request);
    if request.method() == method::INITIALIZE && !hop.is_modern() {
        return Box::pin(initialize(app, visitor, id, &request)).await;
    }
    let outbox = Arc::<Outbox>::default();
    let is_listen = request.method() == method::LISTEN;
    let has_session = visitor.headers.contains_key(headers::SESSION_ID);
    let (shape, answer) = if hop.is_modern() || (visitor.claims_later_version() && !has_session) {
        (
            Shape::Modern,
            modern(app, visitor, id.clone(), request, &hop, &outbox).await?,
        )
    } else {
        let session = visitor.session(app)?;
        (
            Shape::Legacy,
            legacy(app, visitor, session, (id.clone(), request), &hop, &outbox)?,
        )
    };
    let future = Some(answer.map(Vec::from_iter).boxed());
    let work = Work {
        future,
        outbox,
        shape,
        meter: app.front.meter(&visitor.visit.caller),
    };
    let mut response = work.respond(visitor.accepts_events()).await;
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
    visitor: &Visitor,
    id: &Json,
    request: &Request,
) -> Result<Response, Refusal> {
    let ticket = app.front.admit_request(&visitor.visit.caller);
    let _ticket = ticket.map_err(Refusal::overloaded)?;
    let gateway = &app.front.gateway;
    let session_id = app.sessions.begin(gateway, visitor, &request.params)?;
    let outcome = app
        .sessions
        .find(gateway, visitor, &session_id)?
        .initialize(visitor.visit.clone())
        .await;
    let response = json(
        StatusCode::OK,
        Message::Response(id.clone(), outcome).to_bytes(),
    );
    Ok(([(headers::SESSION_ID, session_id)], response).into_response())
}

async fn modern(
    app: &App,
    visitor: &Visitor,
    id: Json,
    request: Request,
    hop: &HopMeta,
    outbox: &Arc<Outbox>,
) -> Result<Answer, Refusal> {
    let version = hop.version()?;
    let mut claimed = visitor.headers.get_all(headers::VERSION).iter();
    if claimed.next().is_none_or(|claimed| *claimed != *version) || claimed.next().is_some() {
        return Err(
            headers::mismatch(&headers::VERSION, "is missing or does not match the body").into(),
        );
    }
    let mut origin = visitor.amended(app, hop)?.origin(hop.client()?);
    origin.server.clone_from(&visitor.server);
    // A named thread is one conversation. Without one, nothing ties two requests to one client.
    if let Some(thread) = origin.caller.thread() {
        origin.client.id = ClientId::named([origin.caller.user(), thread].join("\n"));
    }
    let ticket = app.front.admit(&origin.caller, request.method());
    let ticket = ticket.map_err(Refusal::overloaded)?;
    verify_headers(app, visitor, &mut origin, &request).await?;
    if request.method() == method::LISTEN && !visitor.accepts_events() {
        let error = RpcError::invalid_request("Accept must allow text/event-stream");
        return Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, error));
    }

    let work = app
        .front
        .clone()
        .serve_modern(origin, id.clone(), request, outbox.clone());
    let answer = work.map(move |outcome| {
        drop(ticket);
        Some(Message::Response(id, outcome))
    });
    Ok(answer.boxed())
}

/// Whatever stands before us may have trusted the headers, so the body must agree with them.
async fn verify_headers(
    app: &App,
    visitor: &Visitor,
    origin: &mut Origin,
    request: &Request,
) -> Result<(), RpcError> {
    let tool = request
        .params
        .text("name")
        .filter(|_| request.method() == method::CALL_TOOL);
    let mirrored = match tool {
        Some(tool) => app.front.gateway.mirrored_by(origin, &tool).await,
        None => ParamHeaders::NONE,
    };
    headers::verify(request, mirrored, &visitor.headers)
}

fn legacy(
    app: &App,
    visitor: &Visitor,
    session: Arc<Session>,
    (id, request): (Json, Request),
    hop: &HopMeta,
    outbox: &Arc<Outbox>,
) -> Result<Answer, Refusal> {
    let visit = visitor.amended(app, hop)?;
    let ticket = app.front.admit(&visit.caller, request.method());
    let ticket = ticket.map_err(Refusal::overloaded)?;
    let (running, outbox) = (session.running.clone(), outbox.clone());
    let work = running.run(&id, async move {
        let _ticket = ticket;
        session.serve(visit, request, outbox).await
    });
    Ok(work
        .map(|outcome| Some(Message::Response(id, outcome?)))
        .boxed())
}

fn on_other(session: &Session, visitor: &Visitor, message: Message) {
    match message {
        Message::Notification(notification) => {
            session.on_notification(visitor.visit.clone(), notification)
        }
        Message::Response(id, outcome) => session.on_response(&id, outcome),
        Message::Request(..) => {}
    }
}

async fn on_batch(
    app: &App,
    visitor: &Visitor,
    messages: Vec<Result<Message, Malformed>>,
) -> Result<Response, Refusal> {
    let session = visitor.session(app)?;
    allow_batch(Some(&session))?;
    let outbox = Arc::<Outbox>::default();
    let refuse = |id, error| ready(Some(Message::Response(id, Err(error)))).boxed();
    let mut answers = Vec::new();
    for message in messages {
        match message {
            Ok(Message::Request(id, mut request)) => {
                let hop = HopMeta::take(&mut request);
                let answer = legacy(
                    app,
                    visitor,
                    session.clone(),
                    (id.clone(), request),
                    &hop,
                    &outbox,
                );
                answers.push(answer.unwrap_or_else(|refusal| refuse(id, refusal.error)));
            }
            Ok(other) => on_other(&session, visitor, other),
            Err(bad) if bad.is_response => session.on_response(&bad.id, Err(bad.error)),
            Err(bad) => answers.push(refuse(bad.id, bad.error)),
        }
    }
    let gather = |answers| {
        join_all(answers).map(|all: Vec<Option<Message>>| all.into_iter().flatten().collect())
    };
    let future = (!answers.is_empty()).then(|| gather(answers).boxed());
    let shape = Shape::Batch;
    Ok(Work {
        future,
        outbox,
        shape,
        meter: app.front.meter(&visitor.visit.caller),
    }
    .respond(visitor.accepts_events())
    .await)
}
