//! What `task_toolsets` and `background_tools` do to a server's list of tools.

use std::sync::Arc;

use mcp_config::Server;

use crate::item::Item;

/// Takes out the tools that only the gateway may call. A toolset that lacks a tool would start jobs
/// that nothing can follow, so that is an error.
pub(super) fn apply(
    server: &Server,
    tools: &mut Vec<Arc<Item>>,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let is_missing = |name: &&str| tools.iter().all(|tool| tool.identity != *name);
    for toolset in &server.task_toolsets {
        let mut bound = toolset.hidden_tools().chain([toolset.submit_tool.as_str()]);
        if let Some(missing) = bound.find(is_missing) {
            let name = &toolset.name;
            return Err(format!(
                "the task toolset {name:?} needs the tool {missing:?}, which the server does not list"
            ));
        }
    }
    let background = server.background_tools.iter().map(String::as_str);
    warnings.extend(background.filter(is_missing).map(|missing| {
        format!("`background_tools` names {missing:?}, which the server does not list")
    }));
    let hidden = || {
        server
            .task_toolsets
            .iter()
            .flat_map(|set| set.hidden_tools())
    };
    tools.retain(|tool| hidden().all(|name| name != tool.identity));
    Ok(())
}

/// Whether a call of `tool` gives a task's id, so that its own `outputSchema` does not apply.
pub(super) fn answers_with_task(server: &Server, tool: &str) -> bool {
    server.toolset_of(tool).is_some() || server.runs_in_background(tool)
}
