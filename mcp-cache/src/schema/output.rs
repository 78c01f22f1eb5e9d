//! Whether the official SDKs can compile an `outputSchema`.
//!
//! The Python SDKs check all of a schema against its meta-schema. The TypeScript SDKs compile with Ajv,
//! which reads only what the root leads to, and has rules of its own. Version 1 does that for every
//! tool in `listTools`, so one failure costs the whole list.

use std::collections::{HashMap, HashSet};

use mcp_transport::wire::Json;

use super::input::spell_out;
use super::keywords::{Dialect, Shape, first_invalid, has_type, is_annotation};
use super::references::{Address, References, Scope, Target};
use super::tree::{Map, Node, Tree};
use super::{Repaired, pattern, quoted};

/// Subschemas and references on one path from the root. Ajv recurses along it, and on Node 20 overflows
/// its stack between 400 and 600.
const MAX_PATH: usize = 500;
/// Branches of one `anyOf` or `oneOf`. Ajv nests their code, and overflows between 1,500 and 2,500.
const MAX_BRANCHES: usize = 2000;
/// The formats that ajv-formats can compare with a limit such as `formatMinimum`.
const ORDERED_FORMATS: &[&str] = &["date", "date-time", "iso-date-time", "iso-time", "time"];

/// The repaired `schema` if it needs a repair, or why an SDK cannot use it.
pub(super) fn repair(schema: &Json) -> Result<Option<Repaired>, String> {
    let mut tree = Tree::parse(schema)?;
    if let Some(problem) = tree.replaced {
        return Err(problem.into());
    }
    let root = tree.root.map_mut().ok_or("it is not an object")?;
    check(root)?;

    // The TypeScript SDK 1 wants objects in the root's `properties`. It is shown no other `type`.
    let is_shown = root.get("type").and_then(Node::text) == Some("object");
    let properties = root
        .get_mut("properties")
        .and_then(Node::map_mut)
        .filter(|_| is_shown);
    let properties = properties.into_iter().flat_map(Map::values_mut);
    if properties.map(spell_out).filter(|it| *it).count() == 0 {
        return Ok(None);
    }
    let (schema, reason) = (tree.root.to_json()?, "a property was a boolean".into());
    Ok(Some(Repaired { schema, reason }))
}

fn check(root: &Map) -> Result<(), String> {
    let dialect =
        Dialect::of(root).ok_or("its `$schema` is not 2020-12, 2019-09, draft 7 or draft 6")?;
    if let Some(keyword) = first_invalid(root, dialect) {
        return Err(malformed(keyword));
    }
    let references = References::of(root, dialect)?;
    let (mut seen, mut aliases) = (HashSet::new(), HashMap::new());
    let mut pending = vec![(root, Scope::ROOT, 0)];
    while let Some((schema, scope, length)) = pending.pop() {
        if !seen.insert(Address::of(schema)) {
            continue;
        }
        if length > MAX_PATH {
            return Err(format!(
                "its references lead more than {MAX_PATH} schemas deep"
            ));
        }
        let scope = references.scope_in(schema, scope);
        check_nullable(schema)?;
        if is_async(schema) && !is_async(root) {
            return Err("it has `$async` below the root".into());
        }
        for (keyword, value) in schema.iter().rev() {
            check_keyword(schema, keyword, value, dialect)?;
            let shape = compiled_shape(keyword, dialect).filter(|_| is_applied(schema, keyword));
            let inside = shape.map(|it| it.subschemas(value)).unwrap_or_default();
            pending.extend(inside.into_iter().rev().map(|it| (it, scope, length + 1)));
        }
        if let Some(target) = schema.get("$ref").and_then(Node::text) {
            let found = references.resolve(target, scope);
            let found =
                found.ok_or_else(|| format!("the `$ref` {} leads nowhere", quoted(target)))?;
            if let Target::Schema(found, scope) = found {
                pending.push((found, scope, length + 1));
                if is_alias(schema, dialect) {
                    aliases.insert(Address::of(schema), Address::of(found));
                }
            }
        }
    }
    if has_cycle(aliases) {
        return Err("a `$ref` leads only to itself".into());
    }
    Ok(())
}

/// The shape of a `keyword` that Ajv compiles. The TypeScript SDK 1 reads every schema as draft 7.
fn compiled_shape(keyword: &str, dialect: Dialect) -> Option<Shape> {
    if is_annotation(keyword) || matches!(keyword, "$defs" | "definitions") {
        return None;
    }
    Shape::of(keyword, dialect).or_else(|| Shape::of(keyword, Dialect::Draft7))
}

/// Whether `keyword` has the others beside it without which it is ignored.
fn is_applied(schema: &Map, keyword: &str) -> bool {
    match keyword {
        "if" => schema.contains_key("then") || schema.contains_key("else"),
        "then" | "else" => schema.contains_key("if"),
        "additionalItems" => schema.get("items").and_then(Node::list).is_some(),
        _ => true,
    }
}

fn check_keyword(
    schema: &Map,
    keyword: &str,
    value: &Node,
    dialect: Dialect,
) -> Result<(), String> {
    // A reference can lead to a place that the meta-schema does not cover.
    if compiled_shape(keyword, dialect).is_some_and(|shape| !shape.fits(value)) {
        return Err(malformed(keyword));
    }
    let has_dynamic_keywords = dialect > Dialect::Draft7;
    let is_usable = match keyword {
        "id" => return Err("it has draft 4's `id`".into()),
        "pattern" => return value.text().into_iter().try_for_each(check_pattern),
        "patternProperties" => {
            let mut patterns = value.map().into_iter().flat_map(Map::keys);
            return patterns.try_for_each(|it| check_pattern(it));
        }
        "enum" => value.list().is_some_and(|it| !it.is_empty()),
        "anyOf" | "oneOf" if value.one_or_many().len() > MAX_BRANCHES => {
            return Err(format!("`{keyword}` has more than {MAX_BRANCHES} branches"));
        }
        "$dynamicRef" | "$recursiveRef" if has_dynamic_keywords => {
            value.text().is_some_and(|it| it.starts_with('#'))
        }
        "$dynamicAnchor" if has_dynamic_keywords => value.is_text(),
        "$recursiveAnchor" if has_dynamic_keywords => value.is_bool(),
        "formatExclusiveMaximum" | "formatExclusiveMinimum" | "formatMaximum" | "formatMinimum" => {
            let format = schema.get("format").and_then(Node::text);
            value.is_text() && format.is_some_and(|it| ORDERED_FORMATS.contains(&it))
        }
        _ => true,
    };
    is_usable.then_some(()).ok_or_else(|| malformed(keyword))
}

/// OpenAPI's `nullable`, which Ajv reads as a part of `type`.
fn check_nullable(schema: &Map) -> Result<(), String> {
    match schema.get("nullable") {
        None => Ok(()),
        Some(_) if !schema.contains_key("type") => Err("it has `nullable` with no `type`".into()),
        Some(Node::Bool(is_nullable)) if *is_nullable || !has_type(schema, "null") => Ok(()),
        Some(_) => Err(malformed("nullable")),
    }
}

fn check_pattern(text: &str) -> Result<(), String> {
    let problem = || format!("JavaScript's `u` flag refuses the pattern {}", quoted(text));
    pattern::is_valid(text).then_some(()).ok_or_else(problem)
}

fn is_async(schema: &Map) -> bool {
    schema
        .get("$async")
        .is_some_and(|it| !matches!(it, Node::Null | Node::Bool(false)))
}

/// Whether a schema with a `$ref` has no rule beside it. Ajv follows those without looking for a cycle.
fn is_alias(schema: &Map, dialect: Dialect) -> bool {
    let is_rule = |keyword: &str| match keyword {
        "$ref" | "$id" | "$anchor" => false,
        "$comment" | "const" => true,
        _ => compiled_shape(keyword, dialect).is_some(),
    };
    !schema.keys().any(|it| is_rule(it))
}

fn has_cycle(mut aliases: HashMap<Address, Address>) -> bool {
    Vec::from_iter(aliases.keys().copied())
        .into_iter()
        .any(|mut alias| {
            let mut path = HashSet::new();
            while let Some(target) = aliases.remove(&alias) {
                path.insert(alias);
                alias = target;
            }
            path.contains(&alias)
        })
}

fn malformed(keyword: &str) -> String {
    format!("`{keyword}` is malformed")
}
