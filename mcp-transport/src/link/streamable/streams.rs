//! The event streams of Streamable HTTP: a request's own and the legacy GET, and resuming either.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::time::{Instant, sleep, timeout};

use super::StreamableLink;
use crate::backoff::Backoff;
use crate::link::LinkRequest;
use crate::link::error_response::{ErrorResponse, session_lost};
use crate::link::events::Events;
use crate::link::http::{CLEANUP_TIMEOUT, Response};
use crate::session::Intake;
use crate::wire::{ListKinds, SseDecoder};
use crate::{Delivery, Error, ErrorKind};

const DEFAULT_RETRY: Duration = Duration::from_millis(500);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
/// How many times in a row resuming a reply may fail to open a stream.
const MAX_FAILED_RESUMES: u32 = 3;

/// Where a legacy stream left off.
#[derive(Default)]
struct ResumePoint {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
}

impl ResumePoint {
    fn update(&mut self, decoder: &SseDecoder) {
        let id = decoder.last_id().and_then(|id| id.try_into().ok());
        self.last_id = id.or(self.last_id.take());
        self.retry = decoder
            .retry()
            .map(|r| r.max(SHORTEST_RETRY))
            .or(self.retry);
    }
}

impl StreamableLink {
    /// Reads events until the reply, resuming a legacy stream that the server numbered.
    pub(super) async fn read_reply_stream(
        &self,
        mut response: Response,
        sent: &LinkRequest<'_>,
    ) -> Result<(), Error> {
        let mut resume_point = ResumePoint::default();
        loop {
            let mut events = Events::new(response, self.router.target.wire_limits());
            let failure = loop {
                let intake = &mut Intake::of(&self.router, &sent.pending);
                match events.next_within(intake).await {
                    Ok(Some(event)) if event.name == "endpoint" => {
                        let problem = "the server speaks HTTP+SSE; set `type` to \"sse\"";
                        return Err(Error::not_sent(ErrorKind::Rejected, problem));
                    }
                    Ok(Some(event)) => self.router.receive_for(event.data, intake, sent).await,
                    Ok(None) => {
                        let problem = "the server ended the stream without a reply";
                        break Error::maybe_sent(ErrorKind::Closed, problem);
                    }
                    Err(error) => break error,
                }
                if sent.pending.is_finished() {
                    self.finish_reading(events);
                    return Ok(());
                }
            };
            resume_point.update(&events.decoder);
            if sent.mirrored.is_some() || resume_point.last_id.is_none() {
                return Err(failure);
            }
            response = Box::pin(self.resume(&resume_point)).await.ok_or(failure)?;
        }
    }

    async fn resume(&self, resume_point: &ResumePoint) -> Option<Response> {
        for _ in 0..MAX_FAILED_RESUMES {
            sleep(resume_point.retry.unwrap_or(DEFAULT_RETRY)).await;
            match self.open_stream(resume_point).await {
                Ok(response) => return Some(response),
                Err(error) if is_final(&error) => break,
                Err(_) => {}
            }
        }
        None
    }

    /// An HTTP/1.1 connection is used again only if its body was read to the end.
    fn finish_reading(&self, mut events: Events) {
        if !events.decoder.is_oversized() && !matches!(events.next().now_or_never(), Some(Ok(None)))
        {
            self.router.spawn(async move {
                let _ = timeout(CLEANUP_TIMEOUT, events.next()).await;
            });
        }
    }

    async fn open_stream(&self, resume_point: &ResumePoint) -> Result<Response, Error> {
        let target = &self.router.target;
        let add_headers = |headers: &mut HeaderMap| {
            self.add_session_headers(headers);
            if let Some(id) = &resume_point.last_id {
                headers.insert("last-event-id", id.clone());
            }
        };
        let response = self.endpoint.get_events(&add_headers).await?;
        if response.status().is_success() && response.is_event_stream() {
            return Ok(response);
        }
        let refused = ErrorResponse::read(response, target).await;
        Err(match refused.status {
            _ if refused.means_session_lost() => session_lost(),
            // The server has not yet noticed that our last stream is gone.
            StatusCode::CONFLICT => Error::not_sent(ErrorKind::Faulted, "a stream is open"),
            _ => refused.into_error(target),
        })
    }

    /// Opens the legacy GET stream, and keeps it open. Waits briefly for it, since a server drops
    /// the notifications that it has no stream for.
    pub(crate) async fn listen(self: &Arc<Self>) {
        let (opened, is_open) = tokio::sync::oneshot::channel::<()>();
        self.is_listening.store(true, Ordering::Relaxed);
        let link = self.clone();
        self.router.spawn(async move {
            let first = link.open_stream(&ResumePoint::default()).await;
            drop(opened);
            if !first.as_ref().is_err_and(is_final) {
                link.keep_listening(first).await;
            }
            link.is_listening.store(false, Ordering::Relaxed);
        });
        let _ = timeout(DEFAULT_RETRY, is_open).await;
    }

    async fn keep_listening(&self, mut stream: Result<Response, Error>) {
        let (mut resume_point, mut backoff) = (ResumePoint::default(), Backoff::default());
        loop {
            let started = Instant::now();
            match stream {
                Ok(response) => {
                    let mut events = Events::shared(response, self.router.target.wire_limits());
                    let intake = &mut Intake::shared(&self.router);
                    while let Ok(Some(event)) = events.next_within(intake).await {
                        let heard = self.router.messages_received.load(Ordering::Relaxed);
                        self.router.receive(event.data, intake).await;
                        if self.router.messages_received.load(Ordering::Relaxed) != heard {
                            backoff.reset();
                        }
                    }
                    resume_point.update(&events.decoder);
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::SessionLost | ErrorKind::Unreachable
                    ) =>
                {
                    self.router.end(error.with_delivery(Delivery::NotSent));
                    return;
                }
                // It may be the event id that the server refuses.
                Err(error) if is_final(&error) && resume_point.last_id.take().is_none() => return,
                Err(_) => {}
            }
            backoff.reset_if_stable(started.elapsed());
            sleep(
                backoff
                    .next_delay()
                    .max(resume_point.retry.unwrap_or_default()),
            )
            .await;
            stream = self.open_stream(&resume_point).await;
            if stream.is_ok() && resume_point.last_id.is_none() {
                // Nothing will replay what we missed.
                self.router.target.lists_changed(ListKinds::ALL);
            }
        }
    }
}

/// Whether the server has said that it will not open this stream.
fn is_final(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Rejected
            | ErrorKind::SessionLost
            | ErrorKind::Unauthorized
            | ErrorKind::NeedsLogin
            | ErrorKind::Denied
    )
}
