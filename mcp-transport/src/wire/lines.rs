//! The stdio transport's framing: one message a line.

use bytes::{Buf, Bytes};

use super::{Frame, FrameBuffer, WireLimits};

/// Splits a byte stream into lines, however it is chunked.
#[derive(Debug)]
pub struct LineDecoder(FrameBuffer);

impl LineDecoder {
    /// A decoder at the start of a stream.
    pub fn new(limits: WireLimits) -> Self {
        Self(FrameBuffer::new(limits))
    }

    /// Consumes `input` up to the end of the next line that is not blank, or all of it.
    pub fn decode(&mut self, input: &mut Bytes) -> Option<Frame> {
        while let Some(end) = memchr::memchr(b'\n', input) {
            self.0.push(input.split_to(end));
            input.advance(1);
            if let Some(line) = self.finish() {
                return Some(line);
            }
        }
        self.0.push(std::mem::take(input));
        None
    }

    /// How many bytes it holds of the line that is being read.
    pub fn buffered(&self) -> usize {
        self.0.buffered()
    }

    /// What is left at the end of a stream whose last line has no newline.
    pub fn finish(&mut self) -> Option<Frame> {
        Some(self.0.take()).filter(|line| !line.is_blank())
    }
}
