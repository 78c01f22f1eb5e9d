//! The keys of a server that is a child process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::field::Field;
use super::table::Table;
use crate::document::Value;
use crate::variables::Definitions;
use crate::{Secret, Stdio, words};

pub(super) fn read(table: &Table<'_>, env: BTreeMap<String, Secret>) -> Option<Stdio> {
    let command = command(&table.get("command"));
    let args = arguments(&table.get("args"));
    let cwd = directory(&table.get("cwd"));
    Some(Stdio {
        command: command?,
        args,
        env,
        cwd,
    })
}

/// Reads `env`, and offers it as variables to the entry's other keys.
pub(super) fn environment(field: &Field<'_>) -> BTreeMap<String, Secret> {
    let mut definitions = Definitions::new();
    for member in field.members() {
        if member.key.is_empty() || member.key.contains(['=', '\0']) {
            let message = r#"not a variable's name; write {"NAME": "value"}"#;
            member.at_unprintable_key(field).error(message);
        } else if member.is_absent() {
            member.warn(r#"has no value, so it is not set; write one, or "" for an empty one"#);
        } else if let Some(expansion) = member.expansion() {
            member.report_gaps(&expansion);
            definitions.insert(member.key.to_owned(), expansion);
        }
    }
    // A value keeps its gaps, so that a header built on half a token still holds the server back.
    let definitions = field.scope.own_variables.get_or_init(|| definitions);
    let variables = definitions.iter();
    variables
        .map(|(name, value)| (name.clone(), value.text.as_str().into()))
        .collect()
}

fn command(field: &Field<'_>) -> Option<String> {
    if let Value::List(_) = field.value {
        field.expected(
            "a string",
            "name the program here, and put the rest in `args`",
        );
        return None;
    }
    field.with_home(&field.word()?)
}

fn arguments(field: &Field<'_>) -> Vec<Secret> {
    let arguments: Vec<String> = match field.value {
        Value::Text(line) => split_arguments(field, line).unwrap_or_default(),
        _ => {
            let items = field.items();
            let items = items
                .iter()
                .map(|item| item.require("write the argument in quotes"));
            items.filter_map(Field::text).collect()
        }
    };
    arguments.into_iter().map(Secret::from).collect()
}

/// Splits before it expands, so that a variable's value is one argument whatever is in it.
fn split_arguments(field: &Field<'_>, line: &str) -> Option<Vec<String>> {
    if line.trim_start().starts_with('[') {
        return field.reject("a list inside a string; remove the quotes around it");
    }
    let Some(words) = words::split(line) else {
        return field.reject("a quote is never closed; close it, or write the arguments as a list");
    };
    let expansions = words.iter().filter_map(|word| field.expand(word));
    let expansions = expansions.inspect(|expansion| field.report_gaps(expansion));
    Some(expansions.map(|expansion| expansion.text).collect())
}

fn directory(field: &Field<'_>) -> Option<PathBuf> {
    let path = field.text().filter(|path| !path.trim().is_empty())?;
    field.resolve(&path)
}
