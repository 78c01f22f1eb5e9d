//! Reading the body of a POST, within the limits.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use futures_util::StreamExt;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use mcp_transport::wire::{Frame, FrameBuffer, RpcError};
use tokio::time::{Instant, timeout_at};

use super::App;
use super::reply::HttpError;
use super::request_head::RequestHead;
use crate::admission::{UNCOUNTED_BYTES, attach};
use crate::front::wire_limits;

const BODY_SILENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: u64 = 4096;
/// How much is read past a limit. Most clients look at no reply until they have sent it all.
const MAX_DISCARDED_BYTES: usize = 64 * 1024 * 1024;

pub(super) async fn read_json(
    app: &App,
    head: &RequestHead,
    body: Body,
) -> Result<Frame, HttpError> {
    // A web page can send other types to another origin without asking first.
    let media_type = head
        .header(&CONTENT_TYPE)
        .and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        let error = RpcError::invalid_request("Content-Type must be application/json");
        return Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }

    let (admission, limits) = (app.front.admission(), head.snapshot.limits());
    let announced = body.size_hint().exact();
    let mut frame = Ok(FrameBuffer::new(wire_limits(limits)).expecting(announced));
    let (mut chunks, start) = (body.into_data_stream(), Instant::now());
    let (mut permit, mut received, mut discarded) = (None, 0, 0);
    while discarded <= MAX_DISCARDED_BYTES
        && !chunks.is_end_stream()
        && let Some(chunk) = next_chunk(&mut chunks, deadline(start, received)).await?
    {
        let length = chunk.len();
        received += length;
        let Ok(buffer) = &mut frame else {
            discarded += length;
            continue;
        };
        buffer.push(chunk);
        if buffer.is_oversized() {
            (permit, discarded) = (None, discarded + length);
        } else if received > UNCOUNTED_BYTES {
            let held = permit.get_or_insert_with(|| admission.byte_permit(&head.requester.caller));
            if let Err(failure) = admission.admit_bytes(limits, held, received) {
                (permit, frame) = (None, Err(failure));
            }
        }
    }
    let frame = frame?.take();
    Ok(match permit {
        Some(permit) => frame.with_owner(|bytes| attach(permit, bytes)),
        None => frame,
    })
}

/// For a route whose bodies have a small `limit` of their own.
pub(super) async fn read_bytes(body: Body, limit: usize) -> Result<Vec<u8>, HttpError> {
    let (mut chunks, start, mut bytes) = (body.into_data_stream(), Instant::now(), Vec::new());
    while let Some(chunk) = next_chunk(&mut chunks, deadline(start, bytes.len())).await? {
        if bytes.len() + chunk.len() > limit {
            let error = RpcError::invalid_request(format!("The body is over {limit} bytes"));
            return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

async fn next_chunk(chunks: &mut BodyDataStream, by: Instant) -> Result<Option<Bytes>, HttpError> {
    let chunk = timeout_at(by, chunks.next()).await.map_err(|_| stalled())?;
    let cut_short = |_| RpcError::invalid_request("The body was cut short").into();
    chunk.transpose().map_err(cut_short)
}

/// A body may neither pause for long nor trickle in for ever.
fn deadline(start: Instant, received: usize) -> Instant {
    let earned = Duration::from_secs(received as u64 / SLOWEST_BYTES_PER_SECOND);
    let since = if earned.is_zero() {
        start
    } else {
        Instant::now().min(start + earned)
    };
    since + BODY_SILENCE
}

fn stalled() -> HttpError {
    let error = RpcError::invalid_request("The body stalled");
    HttpError::new(StatusCode::REQUEST_TIMEOUT, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_small_body_may_neither_stall_nor_pass_its_limit() {
        let silent = futures_util::stream::pending::<std::io::Result<Bytes>>();
        for (body, status) in [(Body::from_stream(silent), 408), (Body::from("12345"), 413)] {
            assert_eq!(read_bytes(body, 4).await.err().unwrap().status, status);
        }
        assert_eq!(
            read_bytes(Body::from("1234"), 4).await.ok().unwrap(),
            b"1234"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_earns_time_by_its_size_but_never_a_longer_pause() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        tokio::time::advance(second * 20).await;
        let allowed = |bytes| (deadline(start, bytes) - start).as_secs();
        assert_eq!([0, 100, 4096 * 5, 1 << 30].map(allowed), [30, 30, 35, 50]);
    }
}
