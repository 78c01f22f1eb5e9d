//! The text of one tool, field by field.

use mcp_config::Routing;
use mcp_transport::wire::Object;
use serde_json::Value;

/// How much of one field is read. Past this, a description is a manual.
const MAX_FIELD_BYTES: usize = 8192;

/// A tool to be indexed.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    pub(super) name: &'a str,
    server: &'a str,
    definition: &'a Object,
    pub(super) routing: Option<&'a Routing>,
}

/// A word counts for more in some of these than in others.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Name,
    Server,
    Description,
    Parameters,
    Keywords,
}

impl Field {
    pub(super) const ALL: [Self; 5] = [
        Self::Name,
        Self::Server,
        Self::Description,
        Self::Parameters,
        Self::Keywords,
    ];

    pub(super) fn weight(self) -> f32 {
        match self {
            Self::Name | Self::Keywords => 3.0,
            Self::Server | Self::Description => 1.0,
            Self::Parameters => 0.5,
        }
    }
}

impl<'a> Document<'a> {
    /// The tool that callers know as `name`, and that `server` lists as `definition`.
    pub fn new(name: &'a str, server: &'a str, definition: &'a Object) -> Self {
        Self {
            name,
            server,
            definition,
            routing: None,
        }
    }

    /// Lifts the tool for queries that hold one of `routing`'s keywords.
    pub fn with_routing(mut self, routing: Option<&'a Routing>) -> Self {
        self.routing = routing;
        self
    }

    /// The server's own name for the tool.
    pub(super) fn own_name(&self) -> String {
        let own = self.definition.text("name");
        own.map_or_else(|| self.name.to_owned(), Into::into)
    }

    pub(super) fn text(&self, field: Field) -> String {
        let mut text = match field {
            Field::Name => match self.own_name() {
                own if self.is_alias_of(&own) => format!("{} {own}", self.name),
                own => own,
            },
            Field::Server => self.server.to_owned(),
            Field::Description => {
                let parts = ["description", "title"].map(|key| self.definition.text(key));
                parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
            }
            Field::Parameters => {
                let schema = self.definition.get("inputSchema");
                let schema = schema.and_then(|schema| schema.decode());
                let mut words = Vec::new();
                schema.iter().for_each(|it| gather(it, &mut words));
                words.join(" ")
            }
            Field::Keywords => self
                .routing
                .map(|routing| routing.keywords.join(" "))
                .unwrap_or_default(),
        };
        text.truncate(text.floor_char_boundary(MAX_FIELD_BYTES));
        text
    }

    /// A name that is only the server's and the tool's together has no words of its own.
    fn is_alias_of(&self, own_name: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        !letters(self.name).contains(&letters(own_name))
    }
}

/// The names, descriptions and choices in a schema. The parser has bounded its depth.
fn gather<'a>(schema: &'a Value, words: &mut Vec<&'a str>) {
    if let Value::Array(branches) = schema {
        branches.iter().for_each(|branch| gather(branch, words));
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("description", Value::String(text)) => words.push(text),
            ("enum", Value::Array(choices)) => {
                words.extend(choices.iter().filter_map(Value::as_str));
            }
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    words.push(name);
                    gather(property, words);
                }
            }
            _ => gather(value, words),
        }
    }
}
