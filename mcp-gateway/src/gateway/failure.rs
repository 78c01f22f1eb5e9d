//! What a client is told when its call got no answer.

use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, Outcome, RpcError};
use mcp_transport::{Delivery, Error, ErrorKind};

use super::{Origin, own_result};

pub(super) fn explain(error: &Error, server: &str, method: &str, origin: &Origin) -> Outcome {
    let ErrorKind::BreakerOpen(wait) = error.kind() else {
        return Err(rpc_error(error, server));
    };
    let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
    let advice = format!(
        "The MCP server {server:?} is unavailable: {error}. This call was not sent. Do not retry it \
         now; use another tool or tell the user. The server can be tried again in {seconds} seconds."
    );
    // A model reads a tool's error, but may never be shown a protocol error.
    match method {
        method::CALL_TOOL => Ok(text_result(&advice, true, origin)),
        _ => Err(rpc_error(error, server).with_message(&advice)),
    }
}

pub(super) fn rpc_error(error: &Error, server: &str) -> RpcError {
    let (outcome, consequence) = match error.delivery() {
        Delivery::NotSent => ("not_sent", "The request was not run."),
        Delivery::MaybeSent => (
            "unknown",
            "The outcome is unknown: the request may have taken effect.",
        ),
    };
    let data = Object::new()
        .with("server", server)
        .with("outcome", outcome)
        .with("retryable", error.is_retryable());
    let message = format!("MCP server {server:?}: {error}. {consequence}");
    RpcError::internal(message).with_data(data)
}

/// A tool result of our own that holds one text.
pub(super) fn text_result(text: &str, is_error: bool, origin: &Origin) -> Object {
    let block = Object::new().with("type", "text").with("text", text);
    let result = Object::new().with("content", Json::from_iter([block]));
    own_result(result.with("isError", is_error), origin.client.version)
}
