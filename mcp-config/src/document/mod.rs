//! One tree for every file format, in which each key and value knows its place.

mod json;
mod yaml;

use std::path::Path;

use crate::diagnostic::Position;
use crate::{Diagnostic, file};

/// The deepest nesting of lists and maps. It also bounds every recursion over the tree.
const MAX_DEPTH: usize = 64;

pub(crate) struct Document {
    pub(crate) format: Format,
    pub(crate) root: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) position: Position,
    pub(crate) value: Value,
}

/// Scalars keep their spelling, so that `1.10` or `007` reaches a child's environment unchanged.
#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Bool(String),
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the file's order, repeated keys included.
    Map(Vec<Member>),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) key: String,
    pub(crate) position: Position,
    pub(crate) node: Node,
}

/// Why text is not a document. The message quotes nothing from the text.
struct SyntaxError {
    position: Position,
    message: String,
}

impl Document {
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self, Diagnostic> {
        file::check_size(text.len()).map_err(|error| Diagnostic::new(path, error.to_string()))?;
        let text = file::plain(text);
        let format = Format::of(&text, path)?;
        let parsed = match (text.split_once('\0'), format) {
            // The YAML parser would take it for the end, and drop the rest without a word.
            (Some((before, _)), _) => Err(SyntaxError::new(
                Position::START.after(before),
                "a NUL character; save the file as UTF-8 text",
            )),
            _ if text.starts_with("```") => Err(SyntaxError::new(
                Position::START,
                "a Markdown code fence; remove the ``` lines",
            )),
            (None, Format::Json) => json::parse(&text),
            (None, Format::Yaml) => yaml::parse(&text),
        };
        match parsed {
            Ok(Some(root)) => Ok(Self { format, root }),
            Ok(None) => Err(Diagnostic::new(
                path,
                r#"the file is empty; for no servers, write {"mcpServers": {}}"#,
            )),
            Err(error) => Err(Diagnostic::new(path, error.message).at(error.position)),
        }
    }
}

impl Format {
    fn of(text: &str, path: &Path) -> Result<Self, Diagnostic> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("json" | "jsonc") => Ok(Self::Json),
            Some("yaml" | "yml") => Ok(Self::Yaml),
            Some("toml") => Err(Diagnostic::new(
                path,
                "this version does not read TOML; write the servers as JSON or YAML",
            )),
            _ if text.trim_start().starts_with(['{', '/']) => Ok(Self::Json),
            _ => Ok(Self::Yaml),
        }
    }
}

impl Value {
    /// What this is, for the "found ..." of a message.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "an object",
        }
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        match self {
            Self::Bool(text) | Self::Number(text) | Self::Text(text) => Some(text),
            Self::Null | Self::List(_) | Self::Map(_) => None,
        }
    }

    /// Empty for anything but a map.
    pub(crate) fn members(&self) -> &[Member] {
        match self {
            Self::Map(members) => members,
            _ => &[],
        }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.members().iter().any(|member| member.key == key)
    }
}

impl SyntaxError {
    fn new(position: Position, message: impl Into<String>) -> Self {
        Self {
            position,
            message: message.into(),
        }
    }

    fn too_deep(position: Position) -> Self {
        let message = format!("nested more than {MAX_DEPTH} levels deep; flatten it");
        Self::new(position, message)
    }
}
