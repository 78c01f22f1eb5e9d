//! From the bytes of one line, event or body to messages, within limits.

use bytes::Bytes;
use bytestring::ByteString;

use super::message::{explain, invalid};
use super::skim::Skim;
use super::{Json, Message, RpcError};

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const MAX_BATCH: usize = 256;

/// The bounds on one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WireLimits {
    max_bytes: usize,
    max_depth: usize,
}

impl WireLimits {
    /// At most `max_bytes` of text, nested at most `max_depth` deep.
    pub const fn new(max_bytes: usize, max_depth: usize) -> Self {
        Self {
            max_bytes,
            max_depth,
        }
    }
}

/// Gathers one frame. Past the size limit it keeps nothing but the message's id.
#[derive(Debug)]
pub struct FrameBuffer {
    limits: WireLimits,
    content: Content,
}

#[derive(Debug)]
enum Content {
    /// Most frames arrive in one piece and are never copied.
    Piece(Bytes),
    Pieces(Vec<u8>),
    Oversized(Skim),
}

impl FrameBuffer {
    /// An empty buffer.
    pub fn new(limits: WireLimits) -> Self {
        let content = Content::Piece(Bytes::new());
        Self { limits, content }
    }

    /// Adds the next piece.
    pub fn push(&mut self, piece: Bytes) {
        let held: &[u8] = match &mut self.content {
            Content::Oversized(skim) => return skim.feed(&piece),
            _ if piece.is_empty() => return,
            Content::Piece(bytes) => bytes,
            Content::Pieces(bytes) => bytes,
        };
        if held.len() + piece.len() > self.limits.max_bytes {
            let mut skim = Skim::of(held);
            skim.feed(&piece);
            self.content = Content::Oversized(skim);
            return;
        }
        match &mut self.content {
            Content::Pieces(bytes) => bytes.extend_from_slice(&piece),
            Content::Piece(first) if !first.is_empty() => {
                self.content = Content::Pieces([&first[..], &piece].concat());
            }
            content => *content = Content::Piece(piece),
        }
    }

    /// Whether the frame has passed the size limit.
    pub fn is_oversized(&self) -> bool {
        matches!(self.content, Content::Oversized(_))
    }

    /// Ends the frame and starts the next.
    pub fn take(&mut self) -> Frame {
        let limits = self.limits;
        let content = match std::mem::replace(self, Self::new(limits)).content {
            Content::Piece(bytes) => Ok(bytes),
            Content::Pieces(bytes) => Ok(bytes.into()),
            Content::Oversized(skim) => Err(skim),
        };
        Frame { limits, content }
    }
}

/// One whole line, event or body.
#[derive(Debug)]
pub struct Frame {
    limits: WireLimits,
    content: Result<Bytes, Skim>,
}

/// What a frame held. Revision 2025-03-26 allows a batch.
#[derive(Debug)]
pub enum Packet {
    /// One message.
    Single(Result<Message, Malformed>),
    /// An array of them.
    Batch(Vec<Result<Message, Malformed>>),
}

impl Packet {
    /// Each message in turn.
    pub fn into_messages(self) -> impl Iterator<Item = Result<Message, Malformed>> {
        let (single, batch) = match self {
            Self::Single(message) => (Some(message), Vec::new()),
            Self::Batch(messages) => (None, messages),
        };
        single.into_iter().chain(batch)
    }
}

/// Text that is not an acceptable message, and what could still be learnt from it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Malformed {
    /// What is wrong, as the specification has a receiver say it.
    pub error: RpcError,
    /// The id, or `null` when it could not be read.
    pub id: Json,
    /// Whether it was meant as a request or a notification.
    pub is_request: bool,
    /// Whether it was meant as a response.
    pub is_response: bool,
}

impl Malformed {
    fn new(error: RpcError, skim: Skim) -> Self {
        Self {
            error,
            is_request: skim.is_request(),
            is_response: skim.is_response(),
            id: skim.id.unwrap_or(Json::NULL),
        }
    }
}

impl Frame {
    /// The frame's bytes, unless it passed the size limit.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.content.as_deref().ok()
    }

    /// Whether it holds only white space.
    pub fn is_blank(&self) -> bool {
        self.bytes()
            .is_some_and(|bytes| without_mark(bytes).trim_ascii().is_empty())
    }

    /// The start of the frame as text, for a log line or an error.
    pub fn excerpt(&self) -> String {
        let bytes = self.bytes().unwrap_or_default();
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]);
        start.trim().to_owned()
    }

    /// Reads the frame as JSON-RPC.
    pub fn parse(&self) -> Packet {
        let refuse = |error, skim| Packet::Single(Err(Malformed::new(error, skim)));
        let WireLimits {
            max_bytes,
            max_depth,
        } = self.limits;
        let bytes = match &self.content {
            Ok(bytes) => bytes.slice_ref(without_mark(bytes).trim_ascii()),
            Err(skim) => {
                let problem = format!("it exceeds limits.max_message_bytes ({max_bytes} bytes)");
                return refuse(invalid(&problem), skim.clone());
            }
        };
        // Counting brackets is far quicker than following strings, and settles most messages.
        let mut brackets = memchr::memchr2_iter(b'{', b'[', &bytes);
        if brackets.nth(max_depth).is_some() {
            let skim = Skim::of(&bytes);
            if skim.deepest > max_depth {
                let problem = format!("it is nested past limits.max_nesting_depth ({max_depth})");
                return refuse(invalid(&problem), skim);
            }
        }
        let Ok(text) = ByteString::try_from(bytes.clone()) else {
            let error = RpcError::new(RpcError::PARSE_ERROR, "Parse error: the text is not UTF-8");
            return refuse(error, Skim::of(&bytes));
        };
        if !text.starts_with('[') {
            return Packet::Single(parse_one(text));
        }
        match parse_batch(&text) {
            Ok(messages) => Packet::Batch(messages),
            Err(error) => refuse(error, Skim::default()),
        }
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

fn parse_one(text: ByteString) -> Result<Message, Malformed> {
    Message::parse(text.clone()).map_err(|error| Malformed::new(error, Skim::of(text.as_bytes())))
}

fn parse_batch(text: &ByteString) -> Result<Vec<Result<Message, Malformed>>, RpcError> {
    // `IgnoredAny` has no size, so a huge batch is counted without being stored.
    let counted: Vec<serde::de::IgnoredAny> =
        serde_json::from_str(text).map_err(|_| explain(text))?;
    if !(1..=MAX_BATCH).contains(&counted.len()) {
        return Err(invalid(&format!("a batch holds 1 to {MAX_BATCH} messages")));
    }
    let items = Json::trusted(text.clone()).array().unwrap_or_default();
    let items = items.iter().map(|item| text.slice_ref(item.as_str()));
    Ok(items.map(parse_one).collect())
}
