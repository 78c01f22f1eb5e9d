//! What JSON Schema's meta-schemas say of each keyword's value.

use std::collections::HashSet;

use super::normalize::TYPES;
use super::tree::{Map, Node};

/// The versions of JSON Schema that every official SDK has a validator for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dialect {
    /// Draft 6 too.
    Draft7,
    Draft2019,
    Draft2020,
}

impl Dialect {
    /// The dialect that `root` declares, or MCP's default. `None` for any other `$schema`.
    pub(super) fn of(root: &Map) -> Option<Self> {
        let Some(uri) = root.get("$schema") else {
            return Some(Self::Draft2020);
        };
        let uri = uri.text()?;
        let uri = uri
            .strip_prefix("https://")
            .or(uri.strip_prefix("http://"))?;
        match uri.strip_suffix('#').unwrap_or(uri) {
            "json-schema.org/draft-06/schema" | "json-schema.org/draft-07/schema" => {
                Some(Self::Draft7)
            }
            "json-schema.org/draft/2019-09/schema" => Some(Self::Draft2019),
            "json-schema.org/draft/2020-12/schema" => Some(Self::Draft2020),
            _ => None,
        }
    }
}

/// What a keyword's value must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Text,
    Flag,
    Number,
    Positive,
    Count,
    List,
    /// Strings, none of them twice.
    Names,
    Types,
    /// A URI with no fragment.
    Id,
    Anchor,
    Schema,
    /// One or more, in a list.
    Schemas,
    SchemaOrSchemas,
    SchemaMap,
    NamesMap,
    SchemaOrNamesMap,
    FlagMap,
}

impl Shape {
    /// The shape of `keyword`, if `dialect` has that keyword and does not allow it every value.
    pub(super) fn of(keyword: &str, dialect: Dialect) -> Option<Self> {
        let is_2020 = dialect == Dialect::Draft2020;
        Some(match keyword {
            "$comment" | "$ref" | "$schema" | "contentEncoding" | "contentMediaType"
            | "description" | "format" | "pattern" | "title" => Self::Text,
            "readOnly" | "uniqueItems" => Self::Flag,
            "exclusiveMaximum" | "exclusiveMinimum" | "maximum" | "minimum" => Self::Number,
            "multipleOf" => Self::Positive,
            "maxItems" | "maxLength" | "maxProperties" | "minItems" | "minLength"
            | "minProperties" => Self::Count,
            "enum" | "examples" => Self::List,
            "required" => Self::Names,
            "type" => Self::Types,
            "additionalProperties"
            | "contains"
            | "else"
            | "if"
            | "not"
            | "propertyNames"
            | "then" => Self::Schema,
            "allOf" | "anyOf" | "oneOf" => Self::Schemas,
            "definitions" | "patternProperties" | "properties" => Self::SchemaMap,
            "dependencies" => Self::SchemaOrNamesMap,
            "items" if is_2020 => Self::Schema,
            "items" => Self::SchemaOrSchemas,
            "additionalItems" if !is_2020 => Self::Schema,
            "$id" if dialect == Dialect::Draft7 => Self::Text,
            _ if dialect == Dialect::Draft7 => return None,

            "$id" => Self::Id,
            "$anchor" => Self::Anchor,
            "$recursiveRef" => Self::Text,
            "$vocabulary" => Self::FlagMap,
            "deprecated" | "writeOnly" => Self::Flag,
            "maxContains" | "minContains" => Self::Count,
            "contentSchema" | "unevaluatedItems" | "unevaluatedProperties" => Self::Schema,
            "$defs" | "dependentSchemas" => Self::SchemaMap,
            "dependentRequired" => Self::NamesMap,
            "$recursiveAnchor" if !is_2020 => Self::Flag,
            _ if !is_2020 => return None,

            "$dynamicAnchor" | "$recursiveAnchor" => Self::Anchor,
            "$dynamicRef" => Self::Text,
            "prefixItems" => Self::Schemas,
            _ => return None,
        })
    }

    /// The shape of `keyword` in 2020-12, or else in an older dialect.
    pub(super) fn in_any_dialect(keyword: &str) -> Option<Self> {
        Self::of(keyword, Dialect::Draft2020).or_else(|| Self::of(keyword, Dialect::Draft7))
    }

    /// Whether `value` has this shape. It does not look inside subschemas.
    pub(super) fn fits(self, value: &Node) -> bool {
        let each = |shapes: &[Self]| {
            let fits = |member| shapes.iter().any(|shape| shape.fits(member));
            value
                .map()
                .is_some_and(|members| members.values().all(fits))
        };
        match self {
            Self::Text => value.is_text(),
            Self::Flag => value.is_bool(),
            Self::Number => value.number().is_some(),
            Self::Positive => value.number().is_some_and(|it| it > 0.0),
            Self::Count => value
                .number()
                .is_some_and(|it| it >= 0.0 && it.fract() == 0.0),
            Self::List => value.list().is_some(),
            Self::Names => value.list().is_some_and(are_distinct_names),
            Self::Types => {
                let is_type = |name: &Node| name.text().is_some_and(|it| TYPES.contains(&it));
                let names = value.one_or_many();
                !names.is_empty() && names.iter().all(is_type) && are_distinct_names(names)
            }
            Self::Id => value
                .text()
                .is_some_and(|it| it.split_once('#').is_none_or(|it| it.1.is_empty())),
            Self::Anchor => value.text().is_some_and(is_anchor),
            Self::Schema => value.is_bool() || value.map().is_some(),
            Self::Schemas => value
                .list()
                .is_some_and(|all| !all.is_empty() && all.iter().all(|it| Self::Schema.fits(it))),
            Self::SchemaOrSchemas => Self::Schema.fits(value) || Self::Schemas.fits(value),
            Self::SchemaMap => each(&[Self::Schema]),
            Self::NamesMap => each(&[Self::Names]),
            Self::SchemaOrNamesMap => each(&[Self::Schema, Self::Names]),
            Self::FlagMap => each(&[Self::Flag]),
        }
    }

    /// The subschemas in `value`, other than `true` and `false`.
    pub(super) fn subschemas(self, value: &Node) -> Vec<&Map> {
        match (self, value) {
            (Self::SchemaMap | Self::SchemaOrNamesMap, Node::Map(members)) => {
                members.values().filter_map(Node::map).collect()
            }
            (Self::Schema | Self::Schemas | Self::SchemaOrSchemas, _) => {
                value.one_or_many().iter().filter_map(Node::map).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Like [`Shape::subschemas`], for editing.
    pub(super) fn subschemas_mut(self, value: &mut Node) -> Vec<&mut Map> {
        match (self, value) {
            (Self::SchemaMap | Self::SchemaOrNamesMap, Node::Map(members)) => {
                members.values_mut().filter_map(Node::map_mut).collect()
            }
            (Self::Schema | Self::Schemas | Self::SchemaOrSchemas, value) => match value {
                Node::List(items) => items.iter_mut().filter_map(Node::map_mut).collect(),
                _ => Vec::from_iter(value.map_mut()),
            },
            _ => Vec::new(),
        }
    }
}

/// Calls `visit` with `schema` and each schema inside it, and with its depth, which is 1 for `schema`.
pub(super) fn walk<'a>(schema: &'a Map, mut visit: impl FnMut(&'a Map, usize)) {
    let mut pending = vec![(schema, 1)];
    while let Some((schema, depth)) = pending.pop() {
        visit(schema, depth);
        for (keyword, value) in schema {
            let inside = Shape::in_any_dialect(keyword).map(|shape| shape.subschemas(value));
            pending.extend(inside.into_iter().flatten().map(|it| (it, depth + 1)));
        }
    }
}

/// The first keyword, at any depth of `schema`, that the meta-schema of `dialect` refuses.
pub(super) fn first_invalid(schema: &Map, dialect: Dialect) -> Option<&str> {
    schema.iter().find_map(|(keyword, value)| {
        let shape = Shape::of(keyword, dialect)?;
        if !shape.fits(value) {
            return Some(keyword.as_str());
        }
        (shape.subschemas(value).into_iter()).find_map(|it| first_invalid(it, dialect))
    })
}

/// Whether `keyword` only describes a value, and has no say in whether it is valid.
pub(super) fn is_annotation(keyword: &str) -> bool {
    matches!(
        keyword,
        "$comment"
            | "$schema"
            | "contentEncoding"
            | "contentMediaType"
            | "contentSchema"
            | "default"
            | "deprecated"
            | "description"
            | "examples"
            | "readOnly"
            | "title"
            | "writeOnly"
    )
}

/// Whether the `type` of `schema` is `name`, or a list that has it.
pub(super) fn has_type(schema: &Map, name: &str) -> bool {
    let types = schema
        .get("type")
        .map(Node::one_or_many)
        .unwrap_or_default();
    types.iter().any(|it| it.text() == Some(name))
}

pub(super) fn is_anchor(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
}

fn are_distinct_names(names: &[Node]) -> bool {
    let mut seen = HashSet::new();
    names
        .iter()
        .all(|name| name.text().is_some_and(|it| seen.insert(it)))
}
