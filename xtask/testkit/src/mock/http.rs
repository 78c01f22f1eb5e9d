//! A mock over Streamable HTTP and over HTTP+SSE.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::peer::{CloseOnDrop, Frame};
use super::stream::Events;
use super::{HttpReply, OnProbe, Peer, Received, State};
use crate::{Era, Transport};

pub(super) type Answer = io::Result<Response<UnsyncBoxBody<Bytes, io::Error>>>;

pub(super) async fn serve(
    state: Arc<State>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let service = service_fn(|request| answer(state.clone(), request));
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    connection.await.map_err(io::Error::other)
}

async fn answer(state: Arc<State>, request: Request<Incoming>) -> Answer {
    let (head, body) = request.into_parts();
    let is_post = head.method == "POST";
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let received = state.admit(&body, Some(head)).await;
    let intercepted = state
        .script
        .lock()
        .interceptor
        .as_mut()
        .and_then(|it| it(&received));
    match (intercepted, state.upstream.era, state.upstream.transport) {
        (Some(reply), ..) => whole(reply),
        (_, _, Transport::Sse) => answer_old_sse(&state, received),
        (_, Era::Legacy, _) => answer_legacy(&state, received).await,
        (_, Era::Modern, _) if is_post => post(&state, &Arc::default(), received).await,
        _ => empty(405),
    }
}

async fn answer_legacy(state: &Arc<State>, received: Arc<Received>) -> Answer {
    let on_probe = state.script.lock().on_probe;
    let id = match (received.header("mcp-session-id"), received.kind()) {
        (None, "initialize") => {
            let (id, peer) = open_session(state);
            let mut response = post(state, &peer, received).await?;
            if state.script.lock().sets_cookie {
                let cookie = format!("node={id}; HttpOnly").parse();
                (response.headers_mut()).insert("set-cookie", cookie.map_err(io::Error::other)?);
            }
            let id = HeaderValue::from_str(&id).map_err(io::Error::other)?;
            response.headers_mut().insert("mcp-session-id", id);
            return Ok(response);
        }
        (None, "server/discover") if on_probe != OnProbe::Refuse => {
            return post(state, &Arc::default(), received).await;
        }
        (Some(id), kind) if kind != "initialize" => id,
        (_, kind) => {
            if kind != "server/discover" {
                state.violation("all but the handshake names a session", &received);
            }
            return whole(HttpReply::error(400, "Bad Request: Server not initialized"));
        }
    };
    let Some(peer) = find_session(state, id) else {
        return whole(match state.script.lock().lost_session_status {
            400 => HttpReply::error(400, "Bad Request: No valid session ID provided"),
            status => HttpReply::error(status, "Session not found"),
        });
    };
    match (received.kind(), received.header("last-event-id")) {
        ("DELETE", _) => {
            peer.close();
            empty(200)
        }
        ("GET", Some(last)) => {
            let suspended = peer.session.lock().suspended.remove(last);
            suspended.map_or_else(|| empty(400), Events::into_response)
        }
        ("GET", None) => {
            let (outlet, events) = Events::new(state, &peer);
            peer.session.lock().outlet = Some(outlet);
            events.into_response()
        }
        _ => post(state, &peer, received).await,
    }
}

fn answer_old_sse(state: &Arc<State>, received: Arc<Received>) -> Answer {
    if received.kind() == "GET" {
        let (id, peer) = open_session(state);
        let (outlet, mut events) = Events::new(state, &peer);
        peer.session.lock().outlet = Some(outlet);
        let endpoint = format!("event: endpoint\ndata: /messages?session={id}\n\n");
        peer.send(Frame::Bytes(endpoint));
        events.ends_with_response = false;
        events.closes = Some(CloseOnDrop(peer));
        return events.into_response();
    }
    let Some(id) = received.target().strip_prefix("/messages?session=") else {
        return empty(405);
    };
    let peer = find_session(state, id);
    let outlet = peer
        .as_ref()
        .and_then(|peer| peer.session.lock().outlet.clone());
    let Some((peer, outlet)) = peer.zip(outlet) else {
        return whole(HttpReply::error(404, "Session not found"));
    };
    state.dispatch(&peer, received, outlet);
    empty(202)
}

async fn post(state: &Arc<State>, peer: &Arc<Peer>, received: Arc<Received>) -> Answer {
    let is_modern = state.upstream.era == Era::Modern;
    let (outlet, mut events) = Events::new(state, peer);
    // A modern client cancels by leaving.
    events.closes = is_modern.then(|| CloseOnDrop(peer.clone()));
    let is_request = received.is_request();
    state.dispatch(peer, received, outlet);
    if !is_request {
        return empty(202);
    }
    let prefers_json = state.upstream.transport == Transport::HttpJson;
    let first = if prefers_json {
        events.frames.recv().await
    } else {
        events.frames.try_recv().ok()
    };
    match first {
        Some(Frame::Crash(_)) => Err(io::ErrorKind::ConnectionReset.into()),
        Some(Frame::Response(status, text)) if prefers_json || (is_modern && status != 200) => {
            let status = if is_modern { status } else { 200 };
            whole(HttpReply::new(status, "application/json", text))
        }
        first => {
            events.ready.extend(first);
            events.into_response()
        }
    }
}

fn open_session(state: &State) -> (String, Arc<Peer>) {
    let peer = Arc::<Peer>::default();
    let mut peers = state.peers.lock();
    peers.push(peer.clone());
    (format!("mock-{}", peers.len() - 1), peer)
}

fn find_session(state: &State, id: &str) -> Option<Arc<Peer>> {
    let index: usize = id.strip_prefix("mock-")?.parse().ok()?;
    let peer = state.peers.lock().get(index).cloned();
    peer.filter(|peer| !peer.is_closed())
}

fn empty(status: u16) -> Answer {
    whole(HttpReply::new(status, "text/plain", ""))
}

fn whole(reply: HttpReply) -> Answer {
    let body = Full::from(reply.body).map_err(|never| match never {});
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response.body(body.boxed_unsync()).map_err(io::Error::other)
}
