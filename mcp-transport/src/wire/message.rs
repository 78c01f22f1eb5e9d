//! The JSON-RPC envelope.

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::names::META;
use super::object::RawMembers;
use super::{Json, Object, RpcError, ShapeError};

/// What a request came to: the top level of its result, or its error.
pub type Outcome = Result<Object, RpcError>;

/// A method and its parameters. The id belongs to the hop, so it is not here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    method: ByteString,
    /// The top level of `params`.
    pub params: Object,
}

/// A notification has the same parts as a request.
pub type Notification = Request;

impl Request {
    /// A request for `method`.
    pub fn new(method: &str, params: Object) -> Self {
        let method = method.into();
        Self { method, params }
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }
}

/// One JSON-RPC message. JSON-RPC has exactly these three kinds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// A request under its id.
    Request(Json, Request),
    /// A notification.
    Notification(Notification),
    /// The answer to the request with this id, which is `null` when that could not be read.
    Response(Json, Outcome),
}

impl Message {
    /// Opens the envelope and the top of `params` or `result`, in one pass over `text`.
    pub(super) fn parse(text: ByteString) -> Result<Self, RpcError> {
        let source = Json::trusted(text);
        let envelope: Envelope<'_> =
            serde_json::from_str(source.as_str()).map_err(|_| explain(source.as_str()))?;
        let open = |part: &str, raw| Object::from_raw(&source, raw).map_err(misshapen(part));
        let members = open("the message", envelope.members)?;
        if members.text("jsonrpc").as_deref() != Some("2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        // Parts are opened as they are read, except under a key that was spelt with escapes.
        let part = |name: &str, opened| match (opened, members.get(name)) {
            (Some(raw), _) => open(name, raw),
            (None, Some(value)) if !value.is_null() => value.object().map_err(misshapen(name)),
            (None, _) => Ok(Object::new()),
        };
        let id = members.get("id").map(Json::detached);

        if let Some(method) = members.get("method") {
            let method = method.shared_text();
            let method = method.ok_or_else(|| invalid("`method` must be a string"))?;
            let params = part("params", envelope.params)?;
            if let Some(meta) = params.get(META).filter(|meta| !meta.is_null()) {
                meta.object().map_err(misshapen(META))?;
            }
            let request = Request { method, params };
            return match id {
                None => Ok(Self::Notification(request)),
                Some(id) if id.is_string() || id.is_number() => Ok(Self::Request(id, request)),
                Some(_) => Err(invalid("`id` must be a string or a number")),
            };
        }
        if let Some(error) = members.get("error").filter(|error| !error.is_null()) {
            let error = RpcError::from_wire(error);
            let error = error.ok_or_else(|| invalid("`error` must have an integer `code`"))?;
            return Ok(Self::Response(id.unwrap_or(Json::NULL), Err(error)));
        }
        match (id, members.get("result")) {
            (Some(id), Some(_)) => Ok(Self::Response(id, Ok(part("result", envelope.result)?))),
            _ => Err(invalid(
                "a message needs a `method`, or an `id` with a `result` or an `error`",
            )),
        }
    }

    /// The message as an HTTP body.
    pub fn to_bytes(&self) -> Bytes {
        self.encode("", "").into()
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

    /// About how many bytes the message takes.
    pub fn size(&self) -> usize {
        64 + match self {
            Self::Request(id, request) => {
                id.as_str().len() + request.method.len() + request.params.size()
            }
            Self::Notification(request) => request.method.len() + request.params.size(),
            Self::Response(id, outcome) => {
                let body = outcome.as_ref().unwrap_or_else(RpcError::members);
                id.as_str().len() + body.size()
            }
        }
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
        let mut out = String::with_capacity(prefix.len() + self.size() + suffix.len());
        out.extend([prefix, r#"{"jsonrpc":"2.0""#]);
        if let Self::Request(id, _) | Self::Response(id, _) = self {
            out.extend([r#","id":"#, id.as_str()]);
        }
        match self {
            Self::Request(_, request) | Self::Notification(request) => {
                out.extend([r#","method":"#, Json::from(request.method()).as_str()]);
                if !request.params.is_empty() {
                    out.push_str(r#","params":"#);
                    request.params.write(&mut out);
                }
            }
            Self::Response(_, Ok(result)) => {
                out.push_str(r#","result":"#);
                result.write(&mut out);
            }
            Self::Response(_, Err(error)) => {
                out.push_str(r#","error":"#);
                error.members().write(&mut out);
            }
        }
        out.extend(["}", suffix]);
        out
    }
}

pub(super) fn invalid(problem: &str) -> RpcError {
    RpcError::invalid_request(format!("Invalid message: {problem}"))
}

fn misshapen(part: &str) -> impl Fn(ShapeError) -> RpcError {
    move |error| invalid(&format!("{part} {error}"))
}

/// Says why `text` is no envelope. serde's own words for a wrong type would quote the value.
pub(super) fn explain(text: &str) -> RpcError {
    match serde_json::from_str::<IgnoredAny>(text) {
        Err(error) => RpcError::new(RpcError::PARSE_ERROR, format!("Parse error: {error}")),
        Ok(_) => invalid("the message, its `params` and its `result` must be objects"),
    }
}

#[derive(Default)]
struct Envelope<'a> {
    /// Every member. The two that are opened below have their key in place of a value.
    members: RawMembers<'a>,
    params: Option<RawMembers<'a>>,
    result: Option<RawMembers<'a>>,
}

impl<'de> Deserialize<'de> for Envelope<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Envelope::default())
    }
}

impl<'de> Visitor<'de> for Envelope<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<&RawValue>()? {
            let part = match key.get() {
                "\"params\"" => &mut self.params,
                "\"result\"" => &mut self.result,
                _ => {
                    self.members.push(key, map.next_value()?);
                    continue;
                }
            };
            *part = Some(map.next_value::<Option<_>>()?.unwrap_or_default());
            self.members.push(key, key);
        }
        Ok(self)
    }
}
