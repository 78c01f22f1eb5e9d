//! What the settings under `tools.NAME` do to a server's list of tools.

use std::sync::Arc;

use mcp_config::{Server, ToolOverride};
use mcp_transport::wire::{Json, Object};

use crate::item::Item;

/// The keywords whose schemas describe the same object as the schema that holds them.
const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Puts the overridden tools in the place of the server's own.
pub(super) fn apply(server: &Server, tools: &mut [Arc<Item>]) {
    for tool in tools {
        if let Some(changes) = server.tool_overrides.get(&tool.identity) {
            *tool = Arc::new(tool.overridden(changed(tool.definition.clone(), changes)));
        }
    }
}

/// A warning for each override of a tool that is not among `tools`.
pub(super) fn unused<'a>(
    server: &'a Server,
    tools: &'a [Arc<Item>],
) -> impl Iterator<Item = String> {
    let names = server.tool_overrides.keys();
    let missing = names.filter(|name| tools.iter().all(|tool| tool.identity != **name));
    missing.map(|name| format!("`tools` has settings for {name:?}, which is not listed"))
}

fn changed(mut definition: Object, changes: &ToolOverride) -> Object {
    if let Some(description) = &changes.description {
        definition.set("description", description.as_str());
    }
    definition.edit("annotations", |annotations| {
        if let Some(title) = &changes.title {
            annotations.set("title", title.as_str());
        }
        for (hint, value) in &changes.hints {
            annotations.set(hint, *value);
        }
    });
    if !changes.fixed_arguments.is_empty() {
        definition.edit("inputSchema", |schema| remove_fixed(schema, changes));
    }
    definition
}

/// The review of a schema has bounded its depth.
fn remove_fixed(schema: &mut Object, changes: &ToolOverride) {
    let fixed = &changes.fixed_arguments;
    if let Some(mut properties) = schema.object("properties") {
        fixed.keys().for_each(|name| drop(properties.remove(name)));
        schema.set("properties", properties);
    }
    if let Some(mut required) = schema.get("required").and_then(Json::array) {
        required.retain(|name| name.text().is_none_or(|name| !fixed.contains_key(&*name)));
        if required.is_empty() {
            schema.remove("required");
        } else {
            schema.set("required", Json::from_iter(required));
        }
    }
    let without_fixed = |branch: Json| {
        branch.object().map_or(branch, |mut branch| {
            remove_fixed(&mut branch, changes);
            branch.into()
        })
    };
    for keyword in BRANCHES {
        if let Some(branches) = schema.get(keyword).and_then(Json::array) {
            schema.set(
                keyword,
                Json::from_iter(branches.into_iter().map(without_fixed)),
            );
        }
    }
}
