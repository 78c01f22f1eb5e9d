//! Server-sent events, as the HTML standard defines them.
//!
//! The published parsers either buffer an event of any size or discard an oversized one unread. On a
//! stream that many calls share we must still learn whose it was, so `data` goes to a
//! [`FrameBuffer`] as it arrives.

use std::time::Duration;

use bytes::{Buf, Bytes};

use super::frame::BYTE_ORDER_MARK;
use super::{Frame, FrameBuffer, WireLimits};

/// The most that is kept of a line other than `data`.
const MAX_FIELD_BYTES: usize = 4096;

/// One event that carried data.
#[derive(Debug)]
#[non_exhaustive]
pub struct SseEvent {
    /// The `event` field, `message` by default.
    pub name: String,
    /// The `data` lines, joined by newlines.
    pub data: Frame,
}

/// Splits a byte stream into events, however it is chunked.
#[derive(Debug)]
pub struct SseDecoder {
    place: Place,
    /// The current line so far, unless it is `data`.
    line: Vec<u8>,
    after_carriage_return: bool,
    name: String,
    data: FrameBuffer,
    has_data: bool,
    /// An id counts only once its event is whole.
    pending_id: Option<String>,
    last_id: Option<String>,
    retry: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Field,
    DataStart,
    Data,
}

impl SseDecoder {
    /// A decoder at the start of a stream.
    pub fn new(limits: WireLimits) -> Self {
        Self {
            place: Place::Field,
            line: Vec::new(),
            after_carriage_return: false,
            name: String::new(),
            data: FrameBuffer::new(limits),
            has_data: false,
            pending_id: None,
            last_id: None,
            retry: None,
        }
    }

    /// The id from which the stream can be resumed.
    pub fn last_id(&self) -> Option<&str> {
        self.last_id.as_deref().filter(|id| !id.is_empty())
    }

    /// How long the server asked us to wait before reconnecting.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// How many bytes it holds of the event that is being read.
    pub fn buffered(&self) -> usize {
        self.data.buffered()
    }

    /// Whether the event being read has passed the size limit.
    pub fn is_oversized(&self) -> bool {
        self.data.is_oversized()
    }

    /// Consumes `input` up to the end of the next event that has data, or all of it.
    pub fn decode(&mut self, input: &mut Bytes) -> Option<SseEvent> {
        while let Some(&byte) = input.first() {
            let after_carriage_return = std::mem::take(&mut self.after_carriage_return);
            match (byte, self.place) {
                (b'\n', _) if after_carriage_return => input.advance(1),
                (b'\r' | b'\n', _) => {
                    self.after_carriage_return = byte == b'\r';
                    input.advance(1);
                    if let Some(event) = self.end_line() {
                        return Some(event);
                    }
                }
                (_, Place::Field) => {
                    input.advance(1);
                    self.push_field_byte(byte);
                }
                (_, Place::DataStart) => {
                    self.place = Place::Data;
                    input.advance(usize::from(byte == b' '));
                }
                (_, Place::Data) => {
                    let end = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
                    self.data.push(input.split_to(end));
                }
            }
        }
        None
    }

    /// The event left open at the end of a stream. The standard drops it, but servers that omit the
    /// final blank line exist, and JSON that was cut short does not parse.
    pub fn finish(&mut self) -> Option<SseEvent> {
        self.pending_id = None;
        self.end_event()
    }

    fn push_field_byte(&mut self, byte: u8) {
        if self.line.len() < MAX_FIELD_BYTES {
            self.line.push(byte);
        }
        if self.line == BYTE_ORDER_MARK {
            self.line.clear();
        } else if self.line == b"data:" {
            self.line.clear();
            self.place = Place::DataStart;
            if std::mem::replace(&mut self.has_data, true) {
                self.data.push(Bytes::from_static(b"\n"));
            }
        }
    }

    fn end_line(&mut self) -> Option<SseEvent> {
        if std::mem::replace(&mut self.place, Place::Field) != Place::Field {
            return None;
        }
        if self.line.is_empty() {
            return self.end_event();
        }
        let line = String::from_utf8_lossy(&self.line);
        let (field, value) = line.split_once(':').unwrap_or((&line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => self.name = value.to_owned(),
            "id" => self.pending_id = Some(value.to_owned()),
            "retry" => self.retry = value.parse().ok().map(Duration::from_millis).or(self.retry),
            _ => {}
        }
        self.line.clear();
        None
    }

    fn end_event(&mut self) -> Option<SseEvent> {
        self.last_id = self.pending_id.take().or(self.last_id.take());
        self.has_data = false;
        let mut name = std::mem::take(&mut self.name);
        if name.is_empty() {
            name.push_str("message");
        }
        let data = self.data.take();
        (!data.is_blank()).then_some(SseEvent { name, data })
    }
}
