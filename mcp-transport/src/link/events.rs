//! Reading server-sent events from a response.

use bytes::Bytes;

use super::http::Response;
use crate::Error;
use crate::session::Intake;
use crate::wire::{SseDecoder, SseEvent, WireLimits};

/// The events of one response.
pub(super) struct Events {
    response: Response,
    pub(super) decoder: SseDecoder,
    unread: Bytes,
    /// Whether to give up on an oversized event rather than read on to the next.
    stops_at_limit: bool,
}

impl Events {
    /// A stream that belongs to one request.
    pub(super) fn new(response: Response, limits: WireLimits) -> Self {
        Self {
            response,
            decoder: SseDecoder::new(limits),
            unread: Bytes::new(),
            stops_at_limit: true,
        }
    }

    /// A stream that many requests share.
    pub(super) fn shared(response: Response, limits: WireLimits) -> Self {
        Self {
            stops_at_limit: false,
            ..Self::new(response, limits)
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<SseEvent>, Error> {
        self.next_within(&mut Intake::default()).await
    }

    /// The next event, which is read no faster than `intake` has room for it.
    pub(super) async fn next_within(
        &mut self,
        intake: &mut Intake<'_>,
    ) -> Result<Option<SseEvent>, Error> {
        loop {
            if let Some(event) = self.decoder.decode(&mut self.unread) {
                return Ok(Some(event));
            }
            if self.stops_at_limit && self.decoder.is_oversized() {
                return Ok(self.decoder.finish());
            }
            intake.make_room(self.decoder.buffered(), false).await;
            match self.response.chunk().await? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(self.decoder.finish()),
            }
        }
    }
}
