//! From a message to the bytes of a body, a line or an event.

use bytes::Bytes;

use super::scan::is_plain;
use super::{Json, Message};

/// Below this, copying a value costs less than writing it apart.
const SHARED_BYTES: usize = 8 * 1024;

/// Gathers text, and can pass large values on without copying them.
pub(super) struct Writer {
    pieces: Vec<Bytes>,
    text: String,
    shares_from: usize,
}

impl Writer {
    pub(super) fn whole(capacity: usize) -> Self {
        Self {
            pieces: Vec::new(),
            text: String::with_capacity(capacity),
            shares_from: usize::MAX,
        }
    }

    pub(super) fn text(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// `text` must need no escapes.
    pub(super) fn quoted(&mut self, text: &str) {
        self.text.push('"');
        self.text.push_str(text);
        self.text.push('"');
    }

    pub(super) fn value(&mut self, value: &Json) {
        if value.as_str().len() < self.shares_from {
            return self.text(value.as_str());
        }
        let before = std::mem::take(&mut self.text);
        self.pieces
            .extend([before.into(), value.clone().into_bytes()]);
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }
}

impl Message {
    /// The message as an HTTP body.
    pub fn to_bytes(&self) -> Bytes {
        self.encode("", "").into()
    }

    /// The same bytes as [`Message::to_bytes`], in pieces that share the large values' memory.
    pub fn to_pieces(&self) -> Vec<Bytes> {
        let mut out = Writer {
            shares_from: SHARED_BYTES,
            ..Writer::whole(128)
        };
        self.write(&mut out);
        out.pieces.push(out.text.into());
        out.pieces
    }

    /// The message as one line of the stdio transport.
    pub fn to_line(&self) -> Bytes {
        self.encode_flat("", "\n")
    }

    /// The message as one server-sent event.
    pub fn to_event(&self) -> Bytes {
        self.encode_flat("event: message\ndata: ", "\n\n")
    }

    /// Several messages as one JSON array on one line, which also serves as an HTTP body.
    pub fn batch_to_line(messages: &[Self]) -> Bytes {
        let items: Vec<_> = messages.iter().map(|m| m.encode_flat("", "")).collect();
        [b"[", &items.join(&b","[..])[..], b"]\n"].concat().into()
    }

    /// In valid JSON a raw CR or LF can only be white space, so a space can stand in for it.
    fn encode_flat(&self, prefix: &str, suffix: &str) -> Bytes {
        let mut bytes = self.encode(prefix, suffix).into_bytes();
        let end = bytes.len() - suffix.len();
        let mut rest = &mut bytes[prefix.len()..end];
        while let Some(index) = memchr::memchr2(b'\r', b'\n', rest) {
            rest[index] = b' ';
            rest = &mut rest[index..];
        }
        bytes.into()
    }

    fn encode(&self, prefix: &str, suffix: &str) -> String {
        let mut out = Writer::whole(prefix.len() + self.size() + suffix.len());
        out.text(prefix);
        self.write(&mut out);
        out.text(suffix);
        out.into_text()
    }

    fn write(&self, out: &mut Writer) {
        out.text(r#"{"jsonrpc":"2.0""#);
        if let Self::Request(id, _) | Self::Response(id, _) = self {
            out.text(r#","id":"#);
            out.value(id);
        }
        match self {
            Self::Request(_, request) | Self::Notification(request) => {
                out.text(r#","method":"#);
                match request.method() {
                    method if is_plain(method) => out.quoted(method),
                    method => out.value(&method.into()),
                }
                if !request.params.is_empty() {
                    out.text(r#","params":"#);
                    request.params.write(out);
                }
            }
            Self::Response(_, Ok(result)) => {
                out.text(r#","result":"#);
                result.write(out);
            }
            Self::Response(_, Err(error)) => {
                out.text(r#","error":"#);
                error.members().write(out);
            }
        }
        out.text("}");
    }
}
