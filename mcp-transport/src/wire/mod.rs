//! MCP messages as they are on the wire.
//!
//! Payloads stay raw JSON: a message is opened only as far as routing needs, and everything below
//! that is a slice of the bytes that arrived. Unknown fields, key order and the digits of numbers
//! therefore leave as they came. This module does no I/O.
//!
//! ```
//! use mcp_transport::wire::{LineDecoder, Message, Packet, WireLimits};
//!
//! let line = r#"{"jsonrpc":"2.0","id":1,"result":{"n":1.00000000000000000001}}"#;
//! let mut decoder = LineDecoder::new(WireLimits::new(1 << 20, 64));
//! let frame = decoder.decode(&mut format!("{line}\n").into()).unwrap();
//! let Packet::Single(Ok(message @ Message::Response(..))) = frame.parse() else { panic!() };
//! assert_eq!(message.to_bytes(), line);
//! ```

mod content;
mod encode;
mod error;
mod frame;
pub mod headers;
mod json;
mod lines;
mod lists;
mod message;
pub mod names;
mod object;
mod peer;
mod scan;
mod skim;
mod sse;
mod version;

pub use content::fit_content;
pub use error::RpcError;
pub use frame::{Frame, FrameBuffer, Malformed, Packet, WireLimits};
pub use json::Json;
pub use lines::LineDecoder;
pub use lists::{ListKind, ListKinds, ListWords};
pub use message::{Message, Notification, Outcome, Request};
pub use object::{Object, ShapeError};
pub use peer::Peer;
pub use sse::{SseDecoder, SseEvent};
pub use version::Version;
