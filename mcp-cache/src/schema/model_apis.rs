//! What Anthropic's, OpenAI's and Google's APIs rule out in a tool's parameters, outside their strict
//! modes.

use super::flatten::COMBINATORS;
use super::keywords::{Dialect, first_invalid, has_type, walk};
use super::quoted;
use super::references::definition_name;
use super::tree::{Map, Node};

const MAX_NAME_LENGTH: usize = 64;
const MAX_GEMINI_DEPTH: usize = 32;
/// How many property names one warning gives.
const MAX_NAMES_SHOWN: usize = 3;

/// Each form in `root` that an API rules out, and whose API that is.
pub(super) fn objections(root: &Map) -> Vec<String> {
    let mut found = Vec::new();
    for (keywords, apis) in [
        (COMBINATORS, "Anthropic, OpenAI"),
        (["const", "enum", "not"], "OpenAI"),
    ] {
        let present = keywords.into_iter().filter(|it| root.contains_key(*it));
        found.extend(present.map(|keyword| format!("`{keyword}` at the root ({apis})")));
    }
    let names = root
        .get("properties")
        .and_then(Node::map)
        .into_iter()
        .flat_map(Map::keys);
    let names = names.filter_map(|name| {
        let apis = apis_against(name)?;
        Some(format!("the property name {} ({apis})", quoted(name)))
    });
    found.extend(names.take(MAX_NAMES_SHOWN));
    if let Some(keyword) = first_invalid(root, Dialect::Draft2020) {
        found.push(format!(
            "`{keyword}` is not valid in JSON Schema 2020-12 (Anthropic)"
        ));
    }

    let (mut lacks_items, mut odd_reference, mut deepest) = (false, None, 0);
    walk(root, |schema, depth| {
        lacks_items |= has_type(schema, "array") && !schema.contains_key("items");
        let target = schema.get("$ref").and_then(Node::text);
        odd_reference = odd_reference.or(target.filter(|it| !is_defined(root, it)));
        deepest = deepest.max(depth);
    });
    if lacks_items {
        found.push("an array with no `items` (OpenAI, Gemini)".into());
    }
    if let Some(target) = odd_reference.map(quoted) {
        found.push(format!(
            "the `$ref` {target} names none of its definitions (Gemini)"
        ));
    }
    if deepest > MAX_GEMINI_DEPTH {
        found.push(format!(
            "schemas nested more than {MAX_GEMINI_DEPTH} deep (Gemini)"
        ));
    }
    found
}

/// The APIs that refuse `name` for a property of the root.
fn apis_against(name: &str) -> Option<&'static str> {
    let has_only = |signs: &[u8]| {
        name.bytes()
            .all(|it| it.is_ascii_alphanumeric() || signs.contains(&it))
    };
    if name.is_empty() || name.len() > MAX_NAME_LENGTH || !has_only(b"_.-") {
        Some("Anthropic, Gemini")
    } else if name.starts_with(|it: char| it.is_ascii_digit()) || !has_only(b"_") {
        Some("Gemini")
    } else {
        None
    }
}

fn is_defined(root: &Map, target: &str) -> bool {
    let definition =
        definition_name(target).and_then(|(place, name)| root.get(place)?.map()?.get(&name));
    definition.is_some()
}
