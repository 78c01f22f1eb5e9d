//! What the settings under `tools.NAME` do to a server's list of tools.

use std::sync::Arc;

use mcp_config::{Server, ToolOverride};
use mcp_transport::wire::{Json, Object};

use crate::item::Item;

/// The keywords whose schemas describe the same object as the schema that holds them.
const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Puts the overridden tools in the place of the server's own. The arguments that the gateway fills in,
/// fixed ones and a toolset's idempotency key, leave the schema.
pub(super) fn apply(server: &Server, tools: &mut [Arc<Item>]) {
    for tool in tools {
        let changes = server.tool_overrides.get(&tool.identity);
        let toolset = server.toolset_of(&tool.identity);
        let fixed = changes
            .iter()
            .flat_map(|changes| changes.fixed_arguments.keys());
        let filled =
            Vec::from_iter(fixed.chain(toolset.and_then(|it| it.idempotency_argument.as_ref())));
        if changes.is_none() && filled.is_empty() {
            continue;
        }
        let mut definition = tool.definition.clone();
        changes.inspect(|changes| describe(&mut definition, changes));
        if !filled.is_empty() {
            definition.edit("inputSchema", |schema| remove_arguments(schema, &filled));
        }
        *tool = Arc::new(tool.overridden(definition));
    }
}

/// A warning for each override of a tool that is not among `tools`.
pub(super) fn unused<'a>(
    server: &'a Server,
    tools: &'a [Arc<Item>],
) -> impl Iterator<Item = String> {
    let hidden = || {
        server
            .task_toolsets
            .iter()
            .flat_map(|set| set.hidden_tools())
    };
    let names = server
        .tool_overrides
        .keys()
        .filter(move |name| hidden().all(|it| it != *name));
    let missing = names.filter(|name| tools.iter().all(|tool| tool.identity != **name));
    missing.map(|name| format!("`tools` has settings for {name:?}, which is not listed"))
}

fn describe(definition: &mut Object, changes: &ToolOverride) {
    if let Some(description) = &changes.description {
        definition.set("description", description.as_str());
    }
    definition.edit("annotations", |annotations| {
        if let Some(title) = &changes.title {
            annotations.set("title", title.as_str());
        }
        // Beside the server's `readOnlyHint` it would mean nothing.
        if changes.hints.get("destructiveHint") == Some(&true) {
            annotations.remove("readOnlyHint");
        }
        for (hint, value) in &changes.hints {
            annotations.set(hint, *value);
        }
    });
}

/// The review of a schema has bounded its depth.
fn remove_arguments(schema: &mut Object, names: &[&String]) {
    if let Some(mut properties) = schema.object("properties") {
        names.iter().for_each(|name| drop(properties.remove(name)));
        schema.set("properties", properties);
    }
    if let Some(mut required) = schema.get("required").and_then(Json::array) {
        required.retain(|name| {
            name.text()
                .is_none_or(|name| names.iter().all(|it| **it != name))
        });
        if required.is_empty() {
            schema.remove("required");
        } else {
            schema.set("required", Json::from_iter(required));
        }
    }
    let without_them = |branch: Json| {
        branch.object().map_or(branch, |mut branch| {
            remove_arguments(&mut branch, names);
            branch.into()
        })
    };
    for keyword in BRANCHES {
        if let Some(branches) = schema.get(keyword).and_then(Json::array) {
            schema.set(
                keyword,
                Json::from_iter(branches.into_iter().map(without_them)),
            );
        }
    }
}
