//! Learns a message's id and depth without keeping it, so that a message that is too large or
//! broken fails only the call that it belongs to.

use super::Json;

/// Longer than any id or envelope key worth reading.
const MAX_TOKEN_BYTES: usize = 1024;

/// A streaming look at the top level of what may be a JSON object.
#[derive(Clone, Debug, Default)]
pub(super) struct Skim {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level text since the last `:` or `,`.
    token: Vec<u8>,
    reading_id: bool,
    pub(super) deepest: usize,
    pub(super) id: Option<Json>,
    has_version: bool,
    has_method: bool,
    has_outcome: bool,
}

impl Skim {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut skim = Self::default();
        skim.feed(bytes);
        skim
    }

    pub(super) fn is_request(&self) -> bool {
        self.has_version && self.has_method
    }

    /// A JSON log line can have an `id` too, so more is asked of a response.
    pub(super) fn is_response(&self) -> bool {
        self.has_version && self.has_outcome && !self.has_method
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let taken = if self.in_string {
                self.feed_string(bytes)
            } else {
                self.feed_structure(bytes[0]);
                1
            };
            bytes = &bytes[taken..];
        }
    }

    fn feed_string(&mut self, bytes: &[u8]) -> usize {
        let taken = if std::mem::take(&mut self.escaped) {
            1
        } else if let Some(index) = memchr::memchr2(b'"', b'\\', bytes) {
            self.escaped = bytes[index] == b'\\';
            self.in_string = self.escaped;
            index + 1
        } else {
            bytes.len()
        };
        self.keep(&bytes[..taken]);
        taken
    }

    fn feed_structure(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => {
                self.depth += 1;
                self.deepest = self.deepest.max(self.depth);
            }
            b'}' | b']' => {
                if self.depth == 1 {
                    self.end_value();
                }
                self.depth = self.depth.saturating_sub(1);
            }
            b':' if self.depth == 1 => self.end_key(),
            b',' if self.depth == 1 => self.end_value(),
            _ => {
                self.in_string = byte == b'"';
                if !byte.is_ascii_whitespace() {
                    self.keep(&[byte]);
                }
            }
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.depth == 1 {
            let room = MAX_TOKEN_BYTES.saturating_sub(self.token.len());
            self.token.extend(&bytes[..bytes.len().min(room)]);
        }
    }

    fn end_key(&mut self) {
        self.reading_id = self.token == b"\"id\"";
        match &self.token[..] {
            b"\"jsonrpc\"" => self.has_version = true,
            b"\"method\"" => self.has_method = true,
            b"\"result\"" | b"\"error\"" => self.has_outcome = true,
            _ => {}
        }
        self.token.clear();
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.reading_id) && self.token.len() < MAX_TOKEN_BYTES {
            let id = str::from_utf8(&self.token).ok();
            let id = id.and_then(|text| Json::parse(text).ok());
            self.id = id.filter(|id| id.is_string() || id.is_number());
        }
        self.token.clear();
    }
}
