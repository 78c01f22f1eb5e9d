//! The proxies that are compared, each started on the same core.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::process::{self, Process, Server};

/// One worker that keeps its upstream connections, logs nothing and never touches the disk.
const NGINX_CONFIG: &str = include_str!("nginx.conf");

pub(super) fn gateway(rig: &Rig, config: &Value) -> anyhow::Result<Server> {
    rig.gateway(config)?.serve_under(&rig.on_proxy_core())
}

pub(super) fn nginx_version() -> anyhow::Result<String> {
    let version = process::output_of("nginx", &["-v"]);
    let version = version.context("the benchmark needs nginx on PATH; Debian's is in /usr/sbin")?;
    Ok(version.trim().replace("nginx version: nginx/", "nginx "))
}

pub(super) fn nginx(rig: &Rig, upstream: &Server) -> anyhow::Result<Server> {
    let (directory, address) = (rig.place("nginx")?, process::free_address()?);
    let config = NGINX_CONFIG
        .replace("LISTEN", &address.to_string())
        .replace("UPSTREAM", upstream.address());
    fs::write(directory.join("nginx.conf"), config)?;
    let mut command = Command::new("nginx");
    command.arg("-p").arg(&directory).args(["-c", "nginx.conf"]);
    start(rig, &command, &directory, address)
}

/// Another MCP proxy, before a stdio upstream and with its default settings.
#[derive(Clone, Copy)]
pub(super) enum Peer {
    McpProxy,
    FastMcp,
}

impl Peer {
    pub(super) const ALL: [Self; 2] = [Self::McpProxy, Self::FastMcp];

    pub(super) fn program(self) -> &'static str {
        match self {
            Self::McpProxy => "mcp-proxy",
            Self::FastMcp => "fastmcp",
        }
    }

    /// `None` unless it is on PATH.
    pub(super) fn version(self) -> Option<String> {
        process::output_of(self.program(), &["--version"]).map(|text| text.trim().into())
    }

    pub(super) fn start(self, rig: &Rig) -> anyhow::Result<Server> {
        let (directory, address) = (rig.place(self.program())?, process::free_address()?);
        let listen = ["--host", "127.0.0.1", "--port", &address.port().to_string()];
        let mut command = Command::new(self.program());
        match self {
            Self::McpProxy => {
                let upstream = rig.stdio_upstream();
                command.args(listen).arg("--").arg(upstream.get_program());
                command.args(upstream.get_args());
            }
            Self::FastMcp => {
                let file = directory.join("mcp.json");
                let config = json!({ "mcpServers": { "bench": rig.stdio_entry() } });
                fs::write(&file, config.to_string())?;
                command.arg("run").arg(file).args(listen);
                // Like the others it logs no request, and it asks no registry for a newer release.
                command.args(["--transport", "http", "--log-level", "ERROR", "--no-banner"]);
                command.env("FASTMCP_CHECK_FOR_UPDATES", "off");
            }
        }
        start(rig, &command, &directory, address)
    }
}

/// Returns at once, since the load client waits for a port to open.
fn start(
    rig: &Rig,
    command: &Command,
    directory: &Path,
    address: SocketAddr,
) -> anyhow::Result<Server> {
    let mut command = process::wrapped(&rig.on_proxy_core(), command);
    Ok(Server {
        url: format!("http://{address}/mcp"),
        process: Process::spawn(&mut command, &directory.join("proxy"))?,
    })
}
