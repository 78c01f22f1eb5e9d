//! The first stage: type names, `required`, `properties` and `x-mcp-header`.
//!
//! The digests in users' `definitions/` files are of this stage's result. A new repair here would make
//! unchanged tools look changed, so it belongs in the second stage.

use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::{Json, Object};

use super::output;

pub(super) const TYPES: &[&str] = &[
    "array", "boolean", "integer", "null", "number", "object", "string",
];
const TYPE_ALIASES: &[(&str, &str)] = &[
    ("bool", "boolean"),
    ("dict", "object"),
    ("double", "number"),
    ("float", "number"),
    ("int", "integer"),
    ("list", "array"),
    ("str", "string"),
];
/// Keywords whose value is a schema or an array of them.
const APPLICATORS: &str = "additionalItems additionalProperties allOf anyOf contains else if items \
    not oneOf prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
/// Keywords, other than `properties`, whose value maps names to schemas.
const SCHEMA_MAPS: &[&str] = &[
    "$defs",
    "definitions",
    "dependentSchemas",
    "patternProperties",
];
/// Each level is a stack frame and another pass over its text.
const MAX_DEPTH: usize = 100;
const HEADER_KEYWORD: &str = "x-mcp-header";

/// What one pass over a schema found.
#[derive(Default)]
pub(crate) struct Review {
    pub(crate) param_headers: ParamHeaders,
    /// The first mistake that was repaired.
    pub(crate) repair: Option<String>,
    depth: usize,
}

/// The names that lead from the root to a subschema through `properties` alone, if any do.
type Path<'a> = Option<&'a [&'a str]>;

impl Review {
    /// The usable form of an `inputSchema`, or why it has none.
    pub(crate) fn input(&mut self, schema: Option<&Json>) -> Result<Json, String> {
        let Some(schema) = schema.filter(|schema| !schema.is_null() && !schema.is_true()) else {
            self.repaired("there was none".into());
            return self.input(Some(&Object::new().into()));
        };
        let schema = self.walk(schema, Some(&[]))?;
        let opened = schema.object().map_err(|error| format!("it {error}"))?;
        let mut root = opened.clone();
        let types = root.get("type").map(type_names).transpose()?;
        if types.is_some_and(|types| !types.iter().any(|name| name == "object")) {
            return Err("its `type` is not \"object\"".into());
        }
        root.set("type", "object");
        if !root.has("properties") {
            root.set("properties", Object::new());
        }
        Ok(if root == opened { schema } else { root.into() })
    }

    /// The usable form of an `outputSchema`, or why it has none. One that the SDKs accept is left alone.
    pub(crate) fn output(&mut self, schema: &Json) -> Result<Json, String> {
        if !schema.is_object() {
            return Err("it is not an object".into());
        }
        let walked = self.walk(schema, Some(&[]));
        if walked.as_ref() != Ok(schema) && output::repair(schema) == Ok(None) {
            return Ok(schema.clone());
        }
        walked
    }

    fn repaired(&mut self, mistake: String) {
        self.repair.get_or_insert(mistake);
    }

    fn walk(&mut self, schema: &Json, path: Path<'_>) -> Result<Json, String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("its schemas are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let walked = self.walk_node(schema, path);
        self.depth -= 1;
        walked
    }

    fn walk_node(&mut self, schema: &Json, path: Path<'_>) -> Result<Json, String> {
        if matches!(schema.as_str(), "true" | "false") {
            return Ok(schema.clone());
        }
        let opened = schema
            .object()
            .map_err(|error| format!("a schema {error}"))?;
        let mut node = opened.clone();
        self.mend_type(&mut node)?;
        self.mend_required(&mut node)?;
        self.walk_properties(&mut node, path)?;
        self.note_header(&node, path)?;
        for (keyword, value) in node.iter_mut() {
            if SCHEMA_MAPS.contains(&keyword) && value.is_object() {
                *value = self.walk_map(value, None)?;
            } else if APPLICATORS.split(' ').any(|known| known == keyword) && !value.is_null() {
                *value = self.walk_one_or_many(value)?;
            }
        }
        Ok(if node == opened {
            schema.clone()
        } else {
            node.into()
        })
    }

    fn walk_one_or_many(&mut self, value: &Json) -> Result<Json, String> {
        let Some(before) = value.array() else {
            return self.walk(value, None);
        };
        let after = before.iter().map(|schema| self.walk(schema, None));
        let after: Vec<_> = after.collect::<Result<_, _>>()?;
        Ok(if after == before {
            value.clone()
        } else {
            after.into_iter().collect()
        })
    }

    fn walk_map(&mut self, map: &Json, path: Path<'_>) -> Result<Json, String> {
        let before = map
            .object()
            .map_err(|error| format!("a map of schemas {error}"))?;
        let mut after = before.clone();
        for (name, schema) in after.iter_mut() {
            let path = path.map(|path| [path, &[name]].concat());
            *schema = self.walk(schema, path.as_deref())?;
        }
        Ok(if after == before {
            map.clone()
        } else {
            after.into()
        })
    }

    fn walk_properties(&mut self, node: &mut Object, path: Path<'_>) -> Result<(), String> {
        let Some(properties) = node.get("properties").cloned() else {
            return Ok(());
        };
        // Some languages cannot tell an empty map from an empty list.
        if properties.is_null() || properties.array().is_some_and(|items| items.is_empty()) {
            self.repaired("`properties` was not an object".into());
            node.set("properties", Object::new());
            return Ok(());
        }
        node.set("properties", self.walk_map(&properties, path)?);
        if properties.mentions("\"required\"") {
            require_flagged(node, &properties);
        }
        Ok(())
    }

    fn mend_type(&mut self, node: &mut Object) -> Result<(), String> {
        let Some(written) = node.get("type").cloned() else {
            return Ok(());
        };
        let names = if written.is_null() {
            vec!["any".into()]
        } else {
            type_names(&written)?
        };
        if names.iter().all(|name| TYPES.contains(&name.as_str())) {
            return Ok(());
        }
        self.repaired(format!("it had the type {:.64}", written.as_str()));
        if names.iter().any(|name| name.eq_ignore_ascii_case("any")) {
            node.remove("type");
            return Ok(());
        }
        let meant: Vec<_> = names
            .iter()
            .map(|name| type_meant(name))
            .collect::<Result<_, _>>()?;
        match meant[..] {
            [only] if written.is_string() => node.set("type", only),
            _ => node.set("type", meant.into_iter().collect::<Json>()),
        }
        Ok(())
    }

    fn mend_required(&mut self, node: &mut Object) -> Result<(), String> {
        let Some(required) = node.get("required") else {
            return Ok(());
        };
        if matches!(required.as_str(), "null" | "true" | "false") {
            self.repaired(format!("`required` was {required}"));
            node.remove("required");
        } else if !required
            .array()
            .is_some_and(|names| names.iter().all(Json::is_string))
        {
            return Err("`required` is not a list of names".into());
        }
        Ok(())
    }

    fn note_header(&mut self, node: &Object, path: Path<'_>) -> Result<(), String> {
        let Some(name) = node.get(HEADER_KEYWORD) else {
            return Ok(());
        };
        let refuse = |problem: &str| format!("`{HEADER_KEYWORD}` {:.64} {problem}", name.as_str());
        let path = path.filter(|path| !path.is_empty());
        let path = path.ok_or_else(|| refuse("is not on a plain property"))?;
        if let Some(types) = node.get("type") {
            let mut types = type_names(types)?;
            types.retain(|name| name != "null");
            let is_primitive = |name: &String| ["string", "integer", "boolean"].contains(&&**name);
            if types.is_empty() || !types.iter().all(is_primitive) {
                return Err(refuse("is not on a string, integer or boolean"));
            }
        }
        let text = name.text().ok_or_else(|| refuse("is not a string"))?;
        let path = path.iter().map(|name| (*name).to_owned()).collect();
        self.param_headers.add(&text, path).map_err(refuse)
    }
}

/// Draft 3 marked a property `required: true`; later drafts list it in the parent.
fn require_flagged(node: &mut Object, properties: &Json) {
    let mut required = node
        .get("required")
        .and_then(Json::array)
        .unwrap_or_default();
    let listed = required.len();
    let known = required
        .iter()
        .filter_map(|name| Some(name.text()?.into_owned()));
    let known: std::collections::HashSet<_> = known.collect();
    for (name, schema) in properties.object().unwrap_or_default().iter() {
        let schema = schema.object().unwrap_or_default();
        if schema.get("required").is_some_and(Json::is_true) && !known.contains(name) {
            required.push(name.into());
        }
    }
    if required.len() > listed {
        node.set("required", required.into_iter().collect::<Json>());
    }
}

fn type_names(written: &Json) -> Result<Vec<String>, String> {
    let names = written.decode().map(|name| vec![name]);
    let names = names.or_else(|| written.decode());
    names.ok_or_else(|| "a `type` is not a name or a list of names".into())
}

fn type_meant(written: &str) -> Result<&'static str, String> {
    let mut spellings = TYPES
        .iter()
        .map(|name| (*name, *name))
        .chain(TYPE_ALIASES.iter().copied());
    let meant = spellings.find(|(spelling, _)| spelling.eq_ignore_ascii_case(written));
    let meant = meant.map(|(_, name)| name);
    meant.ok_or_else(|| format!("{:?} is not a JSON Schema type", format!("{written:.64}")))
}
