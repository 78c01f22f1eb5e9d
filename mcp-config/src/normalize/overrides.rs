//! The keys of `tools.NAME` that change a tool.

use std::collections::BTreeMap;

use super::field::Field;
use super::keys;
use super::scalars::parse_flag;
use super::table::Table;
use crate::document::Value;
use crate::{Secret, ToolOverride};

pub(super) const KEYS: [&str; 3] = ["annotations", "description", "fixed_arguments"];
const HINTS: [&str; 4] = [
    "destructiveHint",
    "idempotentHint",
    "openWorldHint",
    "readOnlyHint",
];

/// Call this last of the readers of `tool`. `None` if it changes nothing.
pub(super) fn read(tool: &Table<'_>) -> Option<ToolOverride> {
    let annotations = Table::of(&tool.get("annotations"));
    let hint = |key| Some((String::from(key), annotations.get(key).switch()?));
    let changes = ToolOverride {
        description: tool.get("description").text(),
        title: annotations.get("title").text(),
        hints: HINTS.into_iter().filter_map(hint).collect(),
        fixed_arguments: fixed_arguments(&tool.get("fixed_arguments")),
    };
    // Not mere warnings: what is ignored here was meant to restrain the tool.
    for member in annotations.unknown() {
        member.error(format_args!(
            "unknown key; write `title`, or one of {}",
            HINTS.join(", ")
        ));
    }
    for member in tool.unknown() {
        if let Some(meant) = keys::closest(member.key, &["annotations", "fixed_arguments"]) {
            member.error(format_args!("unknown key; did you mean `{meant}`?"));
        }
    }
    (changes != ToolOverride::default()).then_some(changes)
}

fn fixed_arguments(field: &Field<'_>) -> BTreeMap<String, Secret> {
    let members = field.members().into_iter();
    members
        .map(|it| (it.key.to_owned(), json(&it).into()))
        .collect()
}

/// The value as JSON text, with its variables expanded and its numbers as written.
fn json(field: &Field<'_>) -> String {
    field.note(|asked| asked.is_any_value = true);
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match field.value {
        Value::Null => "null".into(),
        Value::Bool(text) => (parse_flag(text) == Some(true)).to_string(),
        Value::Number(digits) => {
            if digits.parse::<serde_json::Number>().is_err() {
                field.error("not a number of JSON; write plain digits, or put it in quotes");
            }
            digits.clone()
        }
        Value::Text(_) => quoted(&field.whole_text().unwrap_or_default()),
        Value::List(_) => format!(
            "[{}]",
            Vec::from_iter(field.items().iter().map(json)).join(",")
        ),
        Value::Map(_) => {
            let member = |it: &Field<'_>| format!("{}:{}", quoted(it.key), json(it));
            format!(
                "{{{}}}",
                Vec::from_iter(field.members().iter().map(member)).join(",")
            )
        }
    }
}
