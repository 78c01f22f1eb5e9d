//! The real servers behind the gateway.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Map, Value, json};

use super::job::{Era, Step};
use super::sdks::Runtimes;
use super::steps;
use crate::process::{self, Server};
use crate::workspace::{Gateway, Workspace};

const CHECK_LIMIT: Duration = Duration::from_secs(120);

pub(super) struct Upstreams {
    /// In the order of their names, like the config.
    entries: Vec<Upstream>,
    /// The only directory that server-filesystem may touch.
    files: PathBuf,
    /// The HTTP servers run until this is dropped. Each gateway starts its own stdio servers.
    _running: Vec<Server>,
}

struct Upstream {
    name: &'static str,
    era: Era,
    config: Value,
}

impl Upstreams {
    pub(super) fn start(
        workspace: &Workspace,
        runtimes: &Runtimes,
        directory: &Path,
    ) -> anyhow::Result<Self> {
        let files = directory.join("files");
        fs::create_dir(&files)?;
        let (mut entries, mut running) = (Vec::new(), Vec::new());
        let mut add = |name, era, config| entries.push(Upstream { name, era, config });

        if let Some(node) = &runtimes.node {
            for (name, mode, kind, path) in [
                ("everything-http", "streamableHttp", "http", "/mcp"),
                ("everything-sse", "sse", "sse", "/sse"),
            ] {
                let mut command = node.on_loopback("server-everything");
                let server =
                    Server::start(command.arg(mode).env("PORT", "0"), &directory.join(name))?;
                add(
                    name,
                    Era::Legacy,
                    json!({ "url": format!("{}{path}", server.url), "type": kind }),
                );
                running.push(server);
            }
            let stdio = |arguments: Value| json!({ "command": "node", "args": arguments });
            add(
                "everything-stdio",
                Era::Legacy,
                stdio(json!([node.entry_point("server-everything"), "stdio"])),
            );
            add(
                "filesystem",
                Era::Legacy,
                stdio(json!([node.entry_point("server-filesystem"), files])),
            );
            let mut memory = stdio(json!([node.entry_point("server-memory")]));
            memory["env"] = json!({ "MEMORY_FILE_PATH": directory.join("memory.jsonl") });
            add("memory", Era::Legacy, memory);
        }
        if let Some(python) = &runtimes.python2 {
            let server = Server::start(
                &mut python.script(workspace, "modern_server.py"),
                &directory.join("modern"),
            )?;
            add("modern", Era::Modern, json!({ "url": server.url }));
            let pinned = json!({ "url": server.url, "protocol": "modern" });
            add("modern-pinned", Era::Modern, pinned);
            running.push(server);
            let arguments = ["-m", "mcp_server_time", "--local-timezone", "UTC"];
            add(
                "time",
                Era::Modern,
                json!({ "command": python.interpreter, "args": arguments }),
            );
        }
        Ok(Self {
            entries,
            files,
            _running: running,
        })
    }

    /// Only `modern-pinned` has its era set, so that legacy clients cross the era bridge to it.
    pub(super) fn config(&self) -> Value {
        let entries = self
            .entries
            .iter()
            .map(|entry| (entry.name.into(), entry.config.clone()));
        Map::from_iter(entries).into()
    }

    /// Checks that the gateway reaches each server, in the newest era that the server has.
    pub(super) fn check_eras(&self, gateway: &Gateway, directory: &Path) -> anyhow::Result<()> {
        let mut check = gateway.command("check");
        let report = process::json_output(
            check.args(["--json", "--connect"]),
            &directory.join("check"),
            CHECK_LIMIT,
        )?;
        for Upstream { name, era, .. } in &self.entries {
            let server = &report["servers"][name];
            ensure!(
                server["protocol_version"] == era.version(),
                "{name} is not spoken to in {}: {server}",
                era.version()
            );
            println!(
                "upstream {name:<17} {}, {} tools",
                era.version(),
                server["tools"]
            );
        }
        Ok(())
    }

    /// `label` is different for each client, so that none can pass on what another left behind.
    pub(super) fn steps(&self, label: &str, era: Era) -> Vec<Step> {
        let names: Vec<_> = self.entries.iter().map(|entry| entry.name).collect();
        steps::for_servers(&names, label, era, &self.files)
    }
}
