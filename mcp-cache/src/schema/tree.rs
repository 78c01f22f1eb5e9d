//! A JSON value as a tree that can be edited, read in one pass.
//!
//! Unlike `serde_json::Value` it keeps the order of keys and the digits of numbers, and it reads a
//! lone surrogate. Of a repeated key the last wins, as in JavaScript and Python.

use std::fmt::{self, Display, Formatter};

use indexmap::IndexMap;
use mcp_transport::wire::Json;

/// serde_json, and so the Rust SDK, reads 127 levels. A message takes four, and repairs may add four.
const MAX_DEPTH: usize = 119;

pub(super) type Map = IndexMap<String, Node>;

#[derive(Clone, PartialEq)]
pub(super) enum Node {
    Null,
    Bool(bool),
    /// The digits as they were written.
    Number(String),
    Text(String),
    List(Vec<Node>),
    Map(Box<Map>),
}

pub(super) struct Tree {
    pub(super) root: Node,
    /// The first value that an SDK's parser refuses. The tree has the nearest that they all read.
    pub(super) replaced: Option<&'static str>,
}

impl Tree {
    pub(super) fn parse(json: &Json) -> Result<Self, String> {
        let mut parser = Parser {
            rest: json.as_str(),
            replaced: None,
        };
        // The text is valid JSON, so only its depth can stop the parser.
        let root = parser.value(MAX_DEPTH);
        Ok(Self {
            root: root.ok_or_else(|| format!("its JSON is nested more than {MAX_DEPTH} deep"))?,
            replaced: parser.replaced,
        })
    }
}

impl Node {
    /// `{}`.
    pub(super) fn empty() -> Self {
        Map::new().into()
    }

    /// An object with one member.
    pub(super) fn with(key: &str, value: Self) -> Self {
        Map::from([(key.to_owned(), value)]).into()
    }

    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn number(&self) -> Option<f64> {
        match self {
            Self::Number(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    pub(super) fn list(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub(super) fn map(&self) -> Option<&Map> {
        match self {
            Self::Map(members) => Some(members),
            _ => None,
        }
    }

    pub(super) fn map_mut(&mut self) -> Option<&mut Map> {
        match self {
            Self::Map(members) => Some(members),
            _ => None,
        }
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    pub(super) fn is_bool(&self) -> bool {
        matches!(self, Self::Bool(_))
    }

    /// The elements of a list, or else the value itself.
    pub(super) fn one_or_many(&self) -> &[Self] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    pub(super) fn to_json(&self) -> Result<Json, String> {
        Json::parse(self.to_string()).map_err(|error| error.to_string())
    }
}

impl From<Map> for Node {
    fn from(members: Map) -> Self {
        Self::Map(Box::new(members))
    }
}

/// Compact JSON.
impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comma = |index| if index > 0 { "," } else { "" };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Number(digits) => f.write_str(digits),
            Self::Text(text) => Json::from(text.as_str()).fmt(f),
            Self::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_str("]")
            }
            Self::Map(members) => {
                f.write_str("{")?;
                for (index, (key, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(index), Json::from(key.as_str()))?;
                }
                f.write_str("}")
            }
        }
    }
}

/// A reader of JSON that is known to be valid, so it skips commas and colons like spaces.
struct Parser<'a> {
    rest: &'a str,
    replaced: Option<&'static str>,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        let next = self
            .rest
            .trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let after = next.strip_prefix(token);
        self.rest = after.unwrap_or(next);
        after.is_some()
    }

    fn value(&mut self, levels_left: usize) -> Option<Node> {
        Some(if self.take("\"") {
            Node::Text(self.text()?)
        } else if self.take("{") {
            let (mut members, levels_left) = (Map::new(), levels_left.checked_sub(1)?);
            while self.take("\"") {
                members.insert(self.text()?, self.value(levels_left)?);
            }
            self.take("}").then(|| members.into())?
        } else if self.take("[") {
            let (mut items, levels_left) = (Vec::new(), levels_left.checked_sub(1)?);
            while !self.take("]") {
                items.push(self.value(levels_left)?);
            }
            Node::List(items)
        } else if self.take("true") {
            Node::Bool(true)
        } else if self.take("false") {
            Node::Bool(false)
        } else if self.take("null") {
            Node::Null
        } else {
            Node::Number(self.number()?)
        })
    }

    fn number(&mut self) -> Option<String> {
        let end = self
            .rest
            .find(|it| !matches!(it, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        let (digits, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        let number: f64 = digits.parse().ok()?;
        if number.is_finite() {
            return Some(digits.into());
        }
        self.replaced
            .get_or_insert("a number was too large for a double");
        Some(format!("{:e}", f64::MAX.copysign(number)))
    }

    /// A string, from after its opening quote.
    fn text(&mut self) -> Option<String> {
        let mut text = String::new();
        loop {
            let end = memchr::memchr2(b'"', b'\\', self.rest.as_bytes())?;
            text.push_str(&self.rest[..end]);
            self.rest = &self.rest[end..];
            if let Some(rest) = self.rest.strip_prefix('"') {
                self.rest = rest;
                return Some(text);
            }
            let units = Vec::from_iter(std::iter::from_fn(|| self.escape()));
            units.first()?;
            for letter in char::decode_utf16(units) {
                text.push(letter.unwrap_or_else(|_| {
                    self.replaced
                        .get_or_insert("a string had half of a surrogate pair");
                    char::REPLACEMENT_CHARACTER
                }));
            }
        }
    }

    /// The UTF-16 unit of the escape that comes next, if one does.
    fn escape(&mut self) -> Option<u16> {
        let escape = self.rest.strip_prefix('\\')?;
        let (unit, length) = match escape.bytes().next()? {
            b'u' => (u16::from_str_radix(escape.get(1..5)?, 16).ok()?, 5),
            b'b' => (8, 1),
            b't' => (9, 1),
            b'n' => (10, 1),
            b'f' => (12, 1),
            b'r' => (13, 1),
            other => (other.into(), 1),
        };
        self.rest = escape.get(length..)?;
        Some(unit)
    }
}
