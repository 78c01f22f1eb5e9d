//! The JSON-RPC envelope.

use bytestring::ByteString;
use serde::de::IgnoredAny;

use super::names::{META, method};
use super::scan::Scanner;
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

    /// A `tools/call` of the tool `name`.
    pub fn tool_call(name: &str, arguments: Object) -> Self {
        let params = Object::new().with("name", name);
        Self::new(method::CALL_TOOL, params.with("arguments", arguments))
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
    pub(super) fn parse(text: ByteString, max_depth: usize) -> Result<Self, RpcError> {
        let Envelope {
            members,
            params,
            result,
        } = Envelope::read(&Json::trusted(text), max_depth)?;
        if members.text("jsonrpc").as_deref() != Some("2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let id = members.get("id").map(Json::detached);

        if let Some(method) = members.get("method") {
            let method = method.shared_text();
            let method = method.ok_or_else(|| invalid("`method` must be a string"))?;
            params.check_object(META).map_err(misshapen(META))?;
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
            (Some(id), Some(_)) => Ok(Self::Response(id, Ok(result))),
            _ => Err(invalid(
                "a message needs a `method`, or an `id` with a `result` or an `error`",
            )),
        }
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

struct Envelope {
    /// Every member. The two that are opened below have `null` in place of a value.
    members: Object,
    params: Object,
    result: Object,
}

impl Envelope {
    fn read(source: &Json, max_depth: usize) -> Result<Self, RpcError> {
        let (mut params, mut result) = (Object::new(), Object::new());
        let (mut scanner, mut inner_problem) = (Scanner::new(source.as_str(), max_depth), None);
        let members = Object::read_with(source, &mut scanner, |name, scanner| {
            let (name, part) = match name {
                "params" if scanner.peek() != Some(b'n') => ("params", &mut params),
                "result" if scanner.peek() != Some(b'n') => ("result", &mut result),
                _ => return Some(source.at(scanner.value()?)),
            };
            let opened = match name {
                "params" => Object::read_params(source, scanner),
                _ => Object::read(source, scanner),
            };
            *part = opened.map_err(|e| inner_problem = Some((name, e))).ok()?;
            Some(Json::NULL)
        });
        match members {
            Ok(members) if scanner.peek().is_none() => Ok(Self {
                members,
                params,
                result,
            }),
            members => Err(
                match inner_problem.or(members.err().map(|error| ("the message", error))) {
                    None | Some((_, ShapeError::NotAnObject)) => explain(source.as_str()),
                    Some((part, error)) => misshapen(part)(error),
                },
            ),
        }
    }
}
