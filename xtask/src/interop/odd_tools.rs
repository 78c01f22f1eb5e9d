//! A gateway in front of tools whose definitions the SDKs refuse as they are.

use std::fs;
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use super::job::Step;
use crate::process::Server;
use crate::runtimes::Node;
use crate::workspace::{Gateway, Workspace};

pub(super) struct OddTools {
    pub(super) gateway: Server,
    /// As the gateway exposes them.
    names: Vec<String>,
}

impl OddTools {
    pub(super) fn start(
        workspace: &Workspace,
        node: &Node,
        gateway: &Path,
    ) -> anyhow::Result<Self> {
        let file = workspace.root.join("xtask/node/odd-tools.json");
        let tools: Vec<Value> = serde_json::from_slice(&fs::read(&file)?)?;
        let names = tools
            .iter()
            .map(|tool| Some(format!("odd_{}", tool["name"].as_str()?)))
            .collect::<Option<_>>()
            .context("an odd tool has no name")?;
        let arguments = [node.directory.join("odd-tools-server.mjs"), file];
        let servers = json!({ "odd": { "command": "node", "args": arguments } });
        let directory = workspace.scratch("interop/odd")?;
        let gateway = Gateway::configure(gateway, &directory, servers)?.serve()?;
        Ok(Self { gateway, names })
    }

    /// Lists the tools, then calls each, because some SDKs compile an `outputSchema` only then.
    pub(super) fn steps(&self) -> Vec<Step> {
        let lists = |step: Step, name: &String| step.lists("/result/tools", "name", name.clone());
        let listing = self
            .names
            .iter()
            .fold(Step::new("tools/list", json!({})), lists);
        let calls = self.names.iter().map(|name| {
            Step::new("tools/call", json!({ "name": name, "arguments": {} }))
                .equals("/result/content/0/text", "Done.")
        });
        [listing].into_iter().chain(calls).collect()
    }
}
