//! What a tool's `_meta` says for MCP Apps: whether it has a view, and who may call it.

use mcp_transport::wire::names::META;
use mcp_transport::wire::{Json, Object};

/// A tool's part in an MCP App.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AppRole {
    /// Whether a host draws a view for its calls.
    pub has_view: bool,
    /// Whether a model may be shown it.
    pub is_for_model: bool,
    /// Whether a view of its server may call it.
    pub is_for_views: bool,
}

impl AppRole {
    /// The role of the tool with this `definition`.
    pub fn of(definition: &Object) -> Self {
        let meta = definition.object(META).unwrap_or_default();
        let ui = meta.object("ui").unwrap_or_default();
        let visibility = ui.get("visibility").and_then(Json::decode::<Vec<String>>);
        let is_for = |who| {
            visibility
                .as_ref()
                .is_none_or(|all| all.iter().any(|it| it == who))
        };
        Self {
            has_view: ui.has("resourceUri") || meta.has("ui/resourceUri"),
            is_for_model: is_for("model"),
            is_for_views: is_for("app"),
        }
    }

    /// Whether the tool says anything of MCP Apps at all.
    pub fn is_part_of_app(self) -> bool {
        self.has_view || !self.is_for_model
    }
}
