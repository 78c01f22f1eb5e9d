//! Trying a tool. It is sent as the JSON-RPC request that a client would send, so that the same
//! reader holds it to the same limits.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Message, Packet, Request};
use serde_json::{Map, Value};

use super::operator::Operator;
use crate::failure::outcome_of;
use crate::front::http::App;
use crate::front::http::body::read_json;
use crate::front::http::openapi::{Access, Operation};
use crate::front::http::problem::{Problem, unprocessable};
use crate::front::http::reply::json;

pub(super) fn operations() -> Vec<Operation> {
    let summary = "For the console: answers one JSON-RPC `tools/call` request";
    let route = "POST /api/mcp/console/call";
    vec![
        Operation::new(route, "console_call", Access::Admin, summary)
            .body::<Map<String, Value>>()
            .returns::<Map<String, Value>>()
            .fails(415, "The body is not `application/json`")
            .fails(422, "The body is no such request, or is over a limit")
            .fails(429, "The caller is over `limits.calls_per_minute`"),
    ]
}

/// A browser that leaves drops this future, which cancels the call upstream.
pub(super) async fn call(
    State(app): State<Arc<App>>,
    operator: Operator,
    body: Body,
) -> Result<Response, Problem> {
    let frame = read_json(&app, &operator.head, body).await;
    let (id, mut sent) = match frame?.parse() {
        Packet::Single(Ok(Message::Request(id, sent))) if sent.method() == method::CALL_TOOL => {
            (id, sent.params)
        }
        Packet::Single(Err(malformed)) => return Err(unprocessable(malformed.error.message())),
        _ => return Err(unprocessable("The body must be one `tools/call` request")),
    };

    // No front has taken out what `_meta` addresses to the gateway, so none of it goes on.
    let mut request = Request::new(method::CALL_TOOL, Default::default());
    for key in ["name", "arguments"] {
        if let Some(value) = sent.remove(key) {
            request.params.set(key, value);
        }
    }
    drop(operator.permit);
    let (admitted, _permit) = app.front.gateway.pipeline.admit(operator.origin, request)?;
    let reply = Message::Response(id, outcome_of(admitted.answer().await));
    Ok(json(StatusCode::OK, reply.to_bytes()))
}
