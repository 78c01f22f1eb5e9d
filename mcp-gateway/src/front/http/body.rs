//! Reading the body of a POST, within the limits.

use std::time::Duration;

use axum::body::Body;
use futures_util::StreamExt;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use mcp_transport::wire::{Frame, FrameBuffer, RpcError};
use tokio::time::timeout;

use super::App;
use super::reply::Refusal;
use super::visitor::Visitor;

const BODY_SILENCE: Duration = Duration::from_secs(30);
/// How much is read past the size limit. Most clients look at no reply until they have sent it all.
const MAX_DISCARDED_BYTES: usize = 64 * 1024 * 1024;

pub(super) async fn read_json(app: &App, visitor: &Visitor, body: Body) -> Result<Frame, Refusal> {
    // A web page can send other types to another origin without asking first.
    let media_type = visitor
        .header(&CONTENT_TYPE)
        .and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        let error = RpcError::invalid_request("Content-Type must be application/json");
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }

    let mut frame = FrameBuffer::new(app.front.wire_limits());
    let (mut chunks, mut discarded) = (body.into_data_stream(), 0);
    let stalled = |_| {
        Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            RpcError::invalid_request("The body stalled"),
        )
    };
    while discarded <= MAX_DISCARDED_BYTES
        && let Some(chunk) = timeout(BODY_SILENCE, chunks.next())
            .await
            .map_err(stalled)?
    {
        let chunk = chunk.map_err(|_| RpcError::invalid_request("The body was cut short"))?;
        discarded += if frame.is_oversized() { chunk.len() } else { 0 };
        frame.push(chunk);
    }
    Ok(frame.take())
}
