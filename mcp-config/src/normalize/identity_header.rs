//! Hermes's `identity_header`: one header that tells a remote server who is calling.

use std::path::Path;

use super::field::Field;
use super::remote::{NOT_A_HEADER_NAME, header_value, is_header_name};
use super::table::Table;
use crate::Secret;

#[derive(Clone, Copy)]
enum ValueFrom {
    Static,
    Profile,
}

/// The header's name, in lower case, and its value. Hermes connects without a faulty one.
pub(super) fn read(field: &Field<'_>) -> Option<(String, Secret)> {
    field.unless_faulty("the header is not sent", || {
        field.written()?.table(header)?
    })
}

fn header(block: &Table<'_>) -> Option<(String, Secret)> {
    let (name, value) = (block.get("name"), block.get("value"));
    let sources = [
        ("static", ValueFrom::Static),
        ("profile", ValueFrom::Profile),
    ];
    let text = match block.get("value_from").choice(&sources) {
        Some(ValueFrom::Profile) => Some(profile(&block.field.scope.source.directory).to_owned()),
        _ if value.is_absent() => value.reject("missing; write one, or `value_from: profile`"),
        _ if value.is_blank() => value.reject("empty; give it a value"),
        _ => value.whole_text(),
    };
    let header = name.require("write the header's name").word()?;
    if !is_header_name(&header) {
        return name.reject(NOT_A_HEADER_NAME);
    }
    Some((header.to_ascii_lowercase(), header_value(&value, text?)?))
}

/// The Hermes profile whose config is in `directory`. Named ones are kept in `profiles/NAME`.
fn profile(directory: &Path) -> &str {
    let is_named = directory
        .parent()
        .is_some_and(|parent| parent.ends_with("profiles"));
    let name = directory.file_name().and_then(|name| name.to_str());
    name.filter(|_| is_named).unwrap_or("default")
}
