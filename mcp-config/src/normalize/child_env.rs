//! The variables of an entry: `envFile`, `env_vars`, and `env` or `environment`, weakest first.

use std::collections::BTreeMap;

use super::field::Field;
use super::table::Table;
use crate::variables::{Definitions, Expansion};
use crate::{Secret, dotenv};

/// Reads them, and offers them as variables to the entry's other keys.
pub(super) fn read(table: &Table<'_>) -> BTreeMap<String, Secret> {
    let mut definitions = from_file(&table.get("envFile")).unwrap_or_default();
    definitions.extend(
        table
            .get("env_vars")
            .one_or_many()
            .iter()
            .filter_map(passed_on),
    );
    for key in ["environment", "env"] {
        let field = table.get(key);
        let members = field.members();
        definitions.extend(members.iter().filter_map(|member| written(member, &field)));
    }
    // A value keeps its gaps, so that a header built on half a token still holds the server back.
    let definitions = table.field.scope.own_variables.get_or_init(|| definitions);
    let own = definitions
        .iter()
        .map(|(name, value)| (name.as_str(), &value.text));
    let of_client = table.field.scope.source.child_variables.iter();
    let mut variables = BTreeMap::new();
    for (name, value) in of_client.map(|(name, value)| (*name, value)).chain(own) {
        variables.insert(name.to_owned(), value.as_str().into());
    }
    variables
}

fn written(member: &Field<'_>, map: &Field<'_>) -> Option<(String, Expansion)> {
    if !is_legal_name(member.key) {
        let message = r#"not a variable's name; write {"NAME": "value"}"#;
        return member.at_unprintable_key(map).reject(message);
    }
    if member.is_absent() {
        member.warn(r#"has no value, so it is not set; write one, or "" for an empty one"#);
    }
    let expansion = member.expansion()?;
    member.report_gaps(&expansion);
    Some((member.key.to_owned(), expansion))
}

fn is_legal_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0'])
}

fn from_file(field: &Field<'_>) -> Option<Definitions> {
    let path = field.written()?.word()?;
    let path = field.resolve_in_project(&path)?;
    let text = match field.scope.source.variables.read(&path) {
        Ok(Ok(text)) if text.contains('\0') => return field.reject("the file is not text"),
        Ok(Ok(text)) => text,
        Ok(Err(problem)) => {
            field.hold_back(problem);
            return None;
        }
        Err(overflow) => return field.reject(overflow),
    };
    let assignments = dotenv::assignments(&text).into_iter();
    let assignments = assignments.filter(|(name, _)| is_legal_name(name));
    Some(
        assignments
            .map(|(name, value)| (name.to_owned(), Expansion::of(value)))
            .collect(),
    )
}

/// One of the gateway's own variables, named alone or as `{name, source}`.
fn passed_on(item: &Field<'_>) -> Option<(String, Expansion)> {
    let (name, value) = if item.value.is_map() {
        item.table(|table| {
            // The gateway runs every child itself, so there is only one environment to take from.
            table.get("source").choice(&[("local", ()), ("remote", ())]);
            table
                .get("name")
                .require("name the variable")
                .named_variable()
        })??
    } else {
        item.named_variable()?
    };
    item.report_gaps(&value);
    value.gaps.is_empty().then_some((name, value))
}
