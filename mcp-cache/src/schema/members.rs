//! Repairs the members of an entry other than its schemas. The SDKs parse a list as one typed value,
//! so one icon or annotation of the wrong type costs every entry.

use std::sync::LazyLock;

use mcp_transport::wire::{Json, ListKind, Object};
use regex::Regex;

use super::tree::{Node, Tree};

/// The members that MCP defines, apart from the identity and the schemas.
const KNOWN: &[&str] = &[
    "_meta",
    "annotations",
    "arguments",
    "description",
    "execution",
    "icons",
    "mimeType",
    "name",
    "size",
    "title",
];

/// The fields of an object, each with the test that its value must pass.
type Fields = &'static [(&'static str, fn(&Node) -> bool)];

const TOOL_ANNOTATIONS: Fields = &[
    ("destructiveHint", Node::is_bool),
    ("idempotentHint", Node::is_bool),
    ("openWorldHint", Node::is_bool),
    ("readOnlyHint", Node::is_bool),
    ("title", Node::is_text),
];
const EXECUTION: Fields = &[("taskSupport", |it| {
    matches!(it.text(), Some("forbidden" | "optional" | "required"))
})];
const ICON: Fields = &[
    ("mimeType", Node::is_text),
    ("sizes", |it| is_list_of(it, Node::is_text)),
    ("src", Node::is_text),
    ("theme", |it| matches!(it.text(), Some("dark" | "light"))),
];
const PROMPT_ARGUMENT: Fields = &[
    ("description", Node::is_text),
    ("name", Node::is_text),
    ("required", Node::is_bool),
    ("title", Node::is_text),
];
const RESOURCE_ANNOTATIONS: Fields = &[
    ("audience", |it| {
        is_list_of(it, |role| matches!(role.text(), Some("assistant" | "user")))
    }),
    ("lastModified", |it| it.text().is_some_and(is_timestamp)),
    ("priority", |it| {
        it.number().is_some_and(|it| (0.0..=1.0).contains(&it))
    }),
];

/// What was taken out of a member.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Removed {
    Nothing,
    /// Only `null`, which many servers write for what is unset. It is not worth a warning.
    Nulls,
    Values,
}

pub(super) fn repair(kind: ListKind, definition: &mut Object, warn: &mut impl FnMut(String)) {
    for key in KNOWN {
        let Some(value) = definition.get(key) else {
            continue;
        };
        match repair_member(kind, key, value, warn) {
            Ok(Some(repaired)) => definition.set(key, repaired),
            Ok(None) => {}
            Err(problem) => {
                if definition.remove(key).is_some_and(|it| !it.is_null()) {
                    warn(format!("is listed without its `{key}`: {problem}"));
                }
            }
        }
    }
    // A member that MCP does not define is relayed as it is, unless its depth would stop a parser.
    // Emptying it where it stands costs less than removing it.
    let mut problem = None;
    for (key, value) in definition.iter_mut() {
        let is_checked = KNOWN.contains(&key)
            || (kind == ListKind::Tools && matches!(key, "inputSchema" | "outputSchema"));
        if !is_checked && let Err(too_deep) = Tree::parse(value) {
            (*value, problem) = (Json::NULL, Some(too_deep));
        }
    }
    if let Some(problem) = problem {
        warn(format!(
            "is listed with `null` for an unknown member: {problem}"
        ));
    }
}

/// The repaired `value` if it needs a repair, or why it is unusable.
fn repair_member(
    kind: ListKind,
    key: &str,
    value: &Json,
    warn: &mut impl FnMut(String),
) -> Result<Option<Json>, String> {
    let Tree { mut root, replaced } = Tree::parse(value)?;
    let removed = match (kind, key) {
        (_, "icons") => clean_list(&mut root, ICON, "src"),
        (ListKind::Tools, "annotations") => clean(&mut root, TOOL_ANNOTATIONS),
        (ListKind::Tools, "execution") => clean(&mut root, EXECUTION),
        (ListKind::Prompts, "arguments") => clean_list(&mut root, PROMPT_ARGUMENT, "name"),
        (ListKind::Resources | ListKind::Templates, "annotations") => {
            clean(&mut root, RESOURCE_ANNOTATIONS)
        }
        (ListKind::Resources, "size") if root.number().is_none_or(|it| it.fract() != 0.0) => {
            return Err("it is not an integer".into());
        }
        _ => Removed::Nothing,
    };
    if removed == Removed::Values {
        warn(format!(
            "is listed without the malformed parts of its `{key}`"
        ));
    } else if let Some(reason) = replaced {
        warn(format!("had its `{key}` repaired: {reason}"));
    }
    let is_changed = removed != Removed::Nothing || replaced.is_some();
    is_changed.then(|| root.to_json()).transpose()
}

/// Takes out of `object` each of its `fields` that fails its test.
fn clean(object: &mut Node, fields: Fields) -> Removed {
    let Some(members) = object.map_mut() else {
        return Removed::Nothing;
    };
    let removed = fields.iter().map(|(name, is_valid)| {
        let is_malformed = members.get(*name).is_some_and(|it| !is_valid(it));
        match is_malformed.then(|| members.shift_remove(*name)).flatten() {
            None => Removed::Nothing,
            Some(Node::Null) => Removed::Nulls,
            Some(_) => Removed::Values,
        }
    });
    removed.fold(Removed::Nothing, Ord::max)
}

/// Cleans each element of `list`, and takes out those that then lack the field `needed`.
fn clean_list(list: &mut Node, fields: Fields, needed: &str) -> Removed {
    let mut removed = Removed::Nothing;
    if let Node::List(items) = list {
        items.retain_mut(|item| {
            removed = removed.max(clean(item, fields));
            let is_usable = item.map().is_some_and(|it| it.contains_key(needed));
            if !is_usable {
                removed = Removed::Values;
            }
            is_usable
        });
    }
    removed
}

fn is_list_of(value: &Node, is_valid: fn(&Node) -> bool) -> bool {
    value.list().is_some_and(|items| items.iter().all(is_valid))
}

/// Whether `text` is an RFC 3339 time with its offset, as the TypeScript SDKs demand.
fn is_timestamp(text: &str) -> bool {
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let clock = r"(?:[01]\d|2[0-3]):[0-5]\d";
        let time = format!(r"{clock}:[0-5]\d(?:\.\d+)?(?:Z|[+-]{clock})");
        Regex::new(&format!(r"(?-u)^(\d{{4}})-(\d\d)-(\d\d)T{time}$")).ok()
    });
    let Some(found) = FORM.as_ref().and_then(|form| form.captures(text)) else {
        return false;
    };
    let [year, month, day] = found
        .extract()
        .1
        .map(|it: &str| it.parse::<u32>().unwrap_or(0));
    let is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + u32::from(is_leap_year),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    (1..=12).contains(&month) && (1..=days).contains(&day)
}
