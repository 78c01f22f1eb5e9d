//! Tools that stand in for resources and prompts, for clients that know only tools.

use std::sync::Arc;

use mcp_config::Server;
use mcp_transport::wire::{Json, Peer};
use serde_json::json;

use crate::item::Item;

/// A tool that the gateway adds to a server and runs itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Utility {
    /// `list_resources()`
    ListResources,
    /// `read_resource(uri)`
    ReadResource,
    /// `list_prompts()`
    ListPrompts,
    /// `get_prompt(name, arguments?)`
    GetPrompt,
}

impl Utility {
    /// The ones that `server`'s entry asks for and that its capabilities can back.
    pub(crate) fn items(server: &Server, peer: &Peer) -> Vec<Arc<Item>> {
        let mut wanted = Vec::new();
        if server.resource_tools && peer.has("resources") {
            wanted.extend([Self::ListResources, Self::ReadResource]);
        }
        if server.prompt_tools && peer.has("prompts") {
            wanted.extend([Self::ListPrompts, Self::GetPrompt]);
        }
        let item = |utility: Self| Arc::new(utility.item(&server.name));
        wanted.into_iter().map(item).collect()
    }

    fn item(self, server: &str) -> Item {
        let no_arguments = json!({"type": "object", "properties": {}});
        let (name, purpose, schema) = match self {
            Self::ListResources => ("list_resources", "Lists the resources", no_arguments),
            Self::ListPrompts => ("list_prompts", "Lists the prompts", no_arguments),
            Self::ReadResource => (
                "read_resource",
                "Reads a resource",
                json!({
                    "type": "object",
                    "properties": {"uri": {"type": "string", "description": "The resource's URI"}},
                    "required": ["uri"],
                }),
            ),
            Self::GetPrompt => (
                "get_prompt",
                "Fills in a prompt",
                json!({
                    "type": "object",
                    "properties": {
                        "name": {"type": "string", "description": "The prompt's name"},
                        "arguments": {
                            "type": "object",
                            "description": "The prompt's arguments, by name",
                            "properties": {},
                            "additionalProperties": {"type": "string"},
                        },
                    },
                    "required": ["name"],
                }),
            ),
        };
        let definition = Json::from(json!({
            "name": name,
            "description": format!("{purpose} of the MCP server {server}."),
            "inputSchema": schema,
            "annotations": {"readOnlyHint": true},
        }));
        let mut item = Item::new(name.into(), definition.object().unwrap_or_default());
        item.utility = Some(self);
        item
    }
}
