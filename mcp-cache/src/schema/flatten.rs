//! Merges the branches of a root `allOf`, or the only branch of an `anyOf` or `oneOf`, into the root.
//!
//! Model APIs refuse those keywords there. A choice between branches has no flat form.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::keywords::{has_type, is_annotation};
use super::references::definition_name;
use super::tree::{Map, Node};

pub(super) const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A schema with no combinator at its root that accepts what `root` does. `None` if `root` has no
/// combinator, or one that cannot be merged.
pub(super) fn flatten(root: &Map) -> Option<Map> {
    // Draft 7 ignores whatever stands beside a `$ref`.
    if !COMBINATORS.iter().any(|it| root.contains_key(*it)) || root.contains_key("$ref") {
        return None;
    }
    let parts = parts(root)?;
    let mut properties = IndexMap::<&str, Vec<&Node>>::new();
    let (mut required, mut descriptions) = (IndexSet::new(), IndexSet::new());
    for part in &parts {
        for (name, schema) in part
            .get("properties")
            .map(Node::map)
            .into_iter()
            .flatten()
            .flatten()
        {
            let schemas = properties.entry(name).or_default();
            if schemas.first().is_none_or(|first| schema != *first) {
                schemas.push(schema);
            }
        }
        for name in part.get("required").map_or(Some(&[][..]), Node::list)? {
            required.insert(name.text()?);
        }
        descriptions.extend(part.get("description").and_then(Node::text));
    }

    let mut flat = root.clone();
    flat.retain(|keyword, _| !COMBINATORS.contains(&keyword.as_str()));
    if let Some(rule) = rule_for_other_properties(&parts, properties.len())? {
        flat.insert("additionalProperties".into(), rule.clone());
    }
    let properties = properties.into_iter().map(|(name, schemas)| {
        let schema = match schemas[..] {
            [only] => only.clone(),
            _ => Node::with("allOf", Node::List(schemas.into_iter().cloned().collect())),
        };
        (name.to_owned(), schema)
    });
    flat.insert("properties".into(), Map::from_iter(properties).into());
    if !required.is_empty() {
        let names = required.into_iter().map(|name| Node::Text(name.into()));
        flat.insert("required".into(), Node::List(names.collect()));
    }
    if !descriptions.is_empty() {
        let text = Vec::from_iter(descriptions).join("\n\n");
        flat.insert("description".into(), Node::Text(text));
    }
    Some(flat)
}

/// `root` and every schema that its combinators also require, each once. `None` if there is a choice,
/// or a keyword that cannot be merged.
fn parts(root: &Map) -> Option<Vec<&Map>> {
    let (mut parts, mut pending, mut seen) = (Vec::new(), vec![root], HashSet::new());
    while let Some(part) = pending.pop() {
        let is_root = parts.is_empty();
        if !is_root
            && !part
                .iter()
                .all(|(keyword, value)| can_merge(part, keyword, value))
        {
            return None;
        }
        parts.push(part);
        for keyword in COMBINATORS {
            let Some(branches) = part.get(keyword) else {
                continue;
            };
            let branches = branches
                .list()
                .filter(|it| keyword == "allOf" || it.len() == 1)?;
            for branch in branches.iter().rev().filter(|it| **it != Node::Bool(true)) {
                pending.push(branch.map()?);
            }
        }
        if let Some(target) = part.get("$ref") {
            let (place, name) = definition_name(target.text()?)?;
            let definition = root.get(place)?.map()?.get(&name)?.map()?;
            if seen.insert((place, name)) {
                pending.push(definition);
            }
        }
    }
    Some(parts)
}

fn can_merge(branch: &Map, keyword: &str, value: &Node) -> bool {
    match keyword {
        "$ref" => branch.keys().all(|it| it == "$ref" || is_annotation(it)),
        "type" => has_type(branch, "object"),
        "properties" => value.map().is_some(),
        "additionalProperties" | "required" => true,
        _ => COMBINATORS.contains(&keyword) || is_annotation(keyword),
    }
}

/// The `additionalProperties` of the merged schema, if it needs one. That keyword sees only the
/// properties beside it, so each part that has it must name all `count` of them, or the result is `None`.
fn rule_for_other_properties<'a>(parts: &[&'a Map], count: usize) -> Option<Option<&'a Node>> {
    let has_patterns = parts.first()?.contains_key("patternProperties");
    let mut merged = None;
    for part in parts {
        let restricts = |rule: &&Node| **rule != Node::Bool(true) && **rule != Node::empty();
        let Some(rule) = part.get("additionalProperties").filter(restricts) else {
            continue;
        };
        let named = part
            .get("properties")
            .and_then(Node::map)
            .map_or(0, Map::len);
        if named != count || has_patterns || rule != *merged.get_or_insert(rule) {
            return None;
        }
    }
    Some(merged)
}
