//! The HTTP headers of MCP, and the ones that the modern era mirrors from the body.
//!
//! One function says what each mirrored header should hold. A client sends that and a server
//! compares with it, so the two cannot drift apart.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::names::method;
use super::{Json, Request, RpcError};

/// `Mcp-Session-Id`
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// `MCP-Protocol-Version`
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// `Mcp-Method`
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// `Mcp-Name`
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// How the name of each `Mcp-Param-*` header begins.
pub const PARAM_PREFIX: &str = "mcp-param-";

const ENCODED_PREFIX: &str = "=?base64?";
const ENCODED_SUFFIX: &str = "?=";

/// The arguments of one tool that its schema marks with `x-mcp-header`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ParamHeaders(Vec<(HeaderName, Vec<String>)>);

impl ParamHeaders {
    /// For requests that are not tool calls.
    pub const NONE: &Self = &Self(Vec::new());

    /// Mirrors the argument at `path` into `Mcp-Param-{name}`, or says why that name cannot be.
    pub fn add(&mut self, name: &str, path: Vec<String>) -> Result<(), &'static str> {
        let header = HeaderName::try_from(format!("{PARAM_PREFIX}{name}")).ok();
        let header = header.filter(|_| !name.is_empty());
        let header = header.ok_or("is not a legal header name")?;
        if self.0.iter().any(|(taken, _)| *taken == header) {
            return Err("is used twice");
        }
        self.0.push((header, path));
        Ok(())
    }
}

/// Adds `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*` for `request`.
pub fn mirror(request: &Request, params: &ParamHeaders, headers: &mut HeaderMap) {
    for (name, value) in mirrored(request, params) {
        if let Some(Ok(value)) = value.map(|value| HeaderValue::from_str(&encode(&value.text))) {
            headers.insert(name, value);
        }
    }
}

/// Checks that `headers` say what the body of `request` says.
pub fn verify(
    request: &Request,
    params: &ParamHeaders,
    headers: &HeaderMap,
) -> Result<(), RpcError> {
    compare(mirrored(request, params), headers)
}

/// Like [`verify`], for the `Mcp-Param-*` headers alone, which depend on the tool's schema.
pub fn verify_params(
    request: &Request,
    params: &ParamHeaders,
    headers: &HeaderMap,
) -> Result<(), RpcError> {
    compare(mirrored_params(request, params), headers)
}

fn compare<'a>(
    mirrored: impl Iterator<Item = (HeaderName, Option<Mirrored<'a>>)>,
    headers: &HeaderMap,
) -> Result<(), RpcError> {
    for (name, expected) in mirrored {
        let mut sent = headers.get_all(&name).iter();
        let problem = match (sent.next(), expected) {
            _ if sent.next().is_some() => "is sent twice",
            (None, None) => continue,
            (None, Some(_)) => "is missing",
            (Some(_), None) => "has no value in the body",
            (Some(sent), Some(expected)) => match sent.to_str().ok().and_then(decode) {
                Some(sent) if expected.matches(&sent) => continue,
                Some(_) => "does not match the body",
                None => "is not printable ASCII or valid Base64",
            },
        };
        return Err(mismatch(&name, problem));
    }
    Ok(())
}

/// The specification's error for a header that is missing or wrong.
pub fn mismatch(name: &HeaderName, problem: &str) -> RpcError {
    let message = format!("Header mismatch: {name} {problem}");
    RpcError::new(RpcError::HEADER_MISMATCH, message)
}

struct Mirrored<'a> {
    text: Cow<'a, str>,
    is_number: bool,
}

impl<'a> Mirrored<'a> {
    fn of(value: &'a Json) -> Option<Self> {
        let is_number = value.is_number();
        let text = match value.as_str() {
            literal @ ("true" | "false") => literal.into(),
            number if is_number => without_zero_fraction(number).into(),
            _ => value.text()?,
        };
        Some(Self { text, is_number })
    }

    fn into_owned(self) -> Mirrored<'static> {
        Mirrored {
            text: self.text.into_owned().into(),
            is_number: self.is_number,
        }
    }

    fn matches(&self, sent: &str) -> bool {
        self.text == sent || (self.is_number && self.text == without_zero_fraction(sent))
    }
}

/// `42.0` is the integer 42. Going through a float would make large neighbours equal.
fn without_zero_fraction(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => number,
    }
}

fn mirrored<'a>(
    request: &'a Request,
    params: &'a ParamHeaders,
) -> impl Iterator<Item = (HeaderName, Option<Mirrored<'a>>)> {
    let name_key = match request.method() {
        method::CALL_TOOL | method::GET_PROMPT => Some("name"),
        method::READ_RESOURCE => Some("uri"),
        method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => Some("taskId"),
        _ => None,
    };
    let name = name_key.and_then(|key| request.params.get(key));
    let method = Mirrored {
        text: request.method().into(),
        is_number: false,
    };
    std::iter::once((METHOD, Some(method)))
        .chain(name.map(|name| (NAME, Mirrored::of(name))))
        .chain(mirrored_params(request, params))
}

fn mirrored_params<'a>(
    request: &'a Request,
    params: &'a ParamHeaders,
) -> impl Iterator<Item = (HeaderName, Option<Mirrored<'a>>)> {
    params.0.iter().map(|(header, path)| {
        let mut value = request.params.get("arguments").cloned();
        for key in path {
            value = value.and_then(|parent| parent.object().ok()?.get(key).cloned());
        }
        let value = value.as_ref().and_then(Mirrored::of);
        (header.clone(), value.map(Mirrored::into_owned))
    })
}

fn encoded_part(text: &str) -> Option<&str> {
    text.strip_prefix(ENCODED_PREFIX)?
        .strip_suffix(ENCODED_SUFFIX)
}

fn encode(text: &str) -> Cow<'_, str> {
    let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable && text.trim_ascii() == text && encoded_part(text).is_none() {
        return text.into();
    }
    format!("{ENCODED_PREFIX}{}{ENCODED_SUFFIX}", STANDARD.encode(text)).into()
}

fn decode(header: &str) -> Option<Cow<'_, str>> {
    match encoded_part(header) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(header.into()),
    }
}
