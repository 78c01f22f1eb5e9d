//! What a tool's annotations say that it does.

use mcp_transport::wire::{Json, Object};

/// A tool's annotations, with the specification's defaults for those that it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolHints {
    /// It changes nothing. The default is false.
    pub is_read_only: bool,
    /// It may delete or overwrite. The default is true, unless it is read-only.
    pub is_destructive: bool,
    /// It has `destructiveHint: true`, and is not merely taken to be destructive.
    pub declares_destructive: bool,
    /// It reaches things outside its server. The default is true.
    pub is_open_world: bool,
}

impl ToolHints {
    /// The hints in a tool's `definition`.
    pub fn of(definition: &Object) -> Self {
        let annotations = definition.object("annotations").unwrap_or_default();
        let hint = |key| annotations.get(key).and_then(Json::decode::<bool>);
        let (is_read_only, destructive) =
            (hint("readOnlyHint") == Some(true), hint("destructiveHint"));
        Self {
            is_read_only,
            is_destructive: !is_read_only && destructive != Some(false),
            declares_destructive: destructive == Some(true),
            is_open_world: hint("openWorldHint") != Some(false),
        }
    }
}
