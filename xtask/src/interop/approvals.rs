//! A gateway that asks its client's user before server-filesystem does anything destructive.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::job::Step;
use crate::process::Server;
use crate::runtimes::Node;
use crate::workspace::{Gateway, Workspace};

pub(super) struct Approvals {
    pub(super) gateway: Server,
    files: PathBuf,
}

impl Approvals {
    pub(super) fn start(
        workspace: &Workspace,
        node: &Node,
        gateway: &Path,
    ) -> anyhow::Result<Self> {
        let directory = workspace.scratch("interop/approvals")?;
        let files = directory.join("files");
        fs::create_dir(&files)?;
        let config = json!({
            "mcpServers": { "files": { "command": "node", "args": [node.entry_point("server-filesystem"), files] } },
            "gateway": { "policy": [{ "tools": ["*"], "when": "tool.destructive", "action": "ask" }] },
        });
        let gateway = Gateway::with_config(gateway, &directory, &config)?.serve()?;
        Ok(Self { gateway, files })
    }

    /// Writes a file, which needs approval, and reads it, which needs none and shows whether it was written.
    pub(super) fn steps(&self, label: &str, declines: bool) -> Vec<Step> {
        let (path, content) = (self.files.join(label), format!("Written by {label}"));
        let call = |name, arguments| {
            Step::new(
                "tools/call",
                json!({ "name": name, "arguments": arguments }),
            )
        };
        let write = call(
            "files_write_file",
            json!({ "path": path, "content": content }),
        )
        .asks("/asked/0/message", "Server: files\nTool: write_file")
        .contains("/asked/0/message", &content);
        let read = call("files_read_text_file", json!({ "path": path }));
        if declines {
            vec![
                write.refused_with("a person denied it"),
                read.refused_with("ENOENT"),
            ]
        } else {
            vec![write, read.equals("/result/content/0/text", content)]
        }
    }
}
