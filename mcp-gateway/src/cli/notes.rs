//! What `check` says of a config that is right, but may not do what its writer expects.

use mcp_config::launch::has_workspace_dot;
use mcp_config::{Config, Endpoint, Isolation};

/// Variables that give access to keys or to the machine, so that no child inherits them.
const WITHHELD: [&str; 2] = ["DOCKER_HOST", "SSH_AUTH_SOCK"];

pub(super) fn about(config: &Config) -> Vec<String> {
    let children = config
        .servers()
        .filter_map(|server| match &server.endpoint {
            Endpoint::Stdio(entry) => Some((server, entry)),
            _ => None,
        });
    let children = Vec::from_iter(children);
    let mut notes = Vec::new();
    for (server, entry) in &children {
        if matches!(server.isolation, Isolation::Thread | Isolation::Session)
            && has_workspace_dot(entry)
        {
            notes.push(format!(
                "server {:?}: for a client that names a thread, `.` is that thread's workspace; \
                 to mean the project, write ${{workspaceFolder}} or set `cwd`",
                server.name
            ));
        }
    }
    for name in WITHHELD
        .into_iter()
        .filter(|it| std::env::var_os(it).is_some())
    {
        if children
            .iter()
            .any(|(_, entry)| !entry.env.contains_key(name))
        {
            notes.push(format!(
                "servers do not inherit {name}; give one that needs it \"env\": {{\"{name}\": \"${{{name}}}\"}}"
            ));
        }
    }
    notes
}
