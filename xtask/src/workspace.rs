//! Where things are, and how the workspace's programs get built.

use std::env::consts::EXE_SUFFIX;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::process;

/// The programs that are example targets. Their manifests say why.
const EXAMPLES: [&str; 1] = ["chaos"];

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    target: PathBuf,
    locked: bool,
}

impl Workspace {
    pub(crate) fn locate(locked: bool) -> anyhow::Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"))
            .parent()
            .context("xtask has no parent")?;
        // This program is TARGET/debug/xtask, wherever Cargo was told to put TARGET.
        let program = env::current_exe()?;
        let target = program
            .ancestors()
            .nth(2)
            .context("run this as `cargo xtask`")?;
        Ok(Self {
            root: root.into(),
            target: target.into(),
            locked,
        })
    }

    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Self::cargo_in(&self.root, subcommand);
        cargo.args(self.locked.then_some("--locked"));
        cargo
    }

    pub(crate) fn cargo_in(directory: &Path, subcommand: &str) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.current_dir(directory).arg(subcommand);
        // `cargo run` gives this program its own package's variables. Some build scripts watch
        // them, and would rebuild at every switch between `cargo xtask` and plain `cargo`.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        cargo
    }

    /// Builds programs unoptimised, from the same artifacts as `cargo test --workspace`.
    pub(crate) fn build<const N: usize>(&self, names: [&str; N]) -> anyhow::Result<[PathBuf; N]> {
        // Cargo unifies features over the selected packages, and counts dev-dependencies only when
        // a target that may use them is asked for. `--examples` is the cheapest such request.
        let mut cargo = self.cargo("build");
        cargo.args(["--workspace", "--examples"]);
        let binaries = names.iter().filter(|name| !EXAMPLES.contains(name));
        process::run(cargo.args(binaries.flat_map(|name| ["--bin", name])))?;
        Ok(names.map(|name| self.program("debug", name)))
    }

    /// The gateway and `rmcp-peers`. If a gateway is given, only the peers are built.
    pub(crate) fn gateway_and_peers(&self, given: Option<&Path>) -> anyhow::Result<[PathBuf; 2]> {
        let Some(gateway) = given else {
            return self.build(["mcp-gateway", "rmcp-peers"]);
        };
        ensure!(gateway.is_file(), "{} is no file", gateway.display());
        process::run(self.cargo("build").args(["--package", "rmcp-peers"]))?;
        Ok([
            path::absolute(gateway)?,
            self.program("debug", "rmcp-peers"),
        ])
    }

    /// Builds programs optimised, with only the features that their own packages ask for.
    pub(crate) fn build_release<const N: usize>(
        &self,
        names: [&str; N],
    ) -> anyhow::Result<[PathBuf; N]> {
        let mut cargo = self.cargo("build");
        for name in names {
            let kind = if EXAMPLES.contains(&name) {
                "--example"
            } else {
                "--bin"
            };
            cargo.args(["--package", name, kind, name]);
        }
        process::run(cargo.arg("--release"))?;
        Ok(names.map(|name| self.program("release", name)))
    }

    /// Builds a package optimised for a target, and returns the directory of its programs.
    pub(crate) fn build_release_for(&self, package: &str, triple: &str) -> anyhow::Result<PathBuf> {
        let mut cargo = self.cargo("build");
        process::run(cargo.args(["--release", "--package", package, "--target", triple]))?;
        Ok(self.target.join(triple).join("release"))
    }

    /// A place under `target/` that outlives the run.
    pub(crate) fn cache(&self, name: &str) -> PathBuf {
        self.target.join("xtask").join(name)
    }

    /// An emptied directory for one run's configs and logs, which stay there to be read.
    pub(crate) fn scratch(&self, name: &str) -> anyhow::Result<PathBuf> {
        let directory = self.cache("runs").join(name);
        empty_directory(&directory)?;
        Ok(directory)
    }

    fn program(&self, profile: &str, name: &str) -> PathBuf {
        let mut path = self.target.join(profile);
        path.extend(EXAMPLES.contains(&name).then_some("examples"));
        path.join(format!("{name}{EXE_SUFFIX}"))
    }
}

pub(crate) fn empty_directory(directory: &Path) -> anyhow::Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory)
            .with_context(|| format!("cannot empty {}", directory.display()))?;
    }
    fs::create_dir_all(directory).with_context(|| format!("cannot make {}", directory.display()))
}

/// The gateway's binary together with a config and a data directory of its own.
pub(crate) struct Gateway {
    program: PathBuf,
    directory: PathBuf,
}

impl Gateway {
    /// Writes the config. JSON objects are sorted here, so servers come in the order of their names.
    pub(crate) fn configure(
        program: &Path,
        directory: &Path,
        servers: Value,
    ) -> anyhow::Result<Self> {
        Self::with_config(program, directory, &json!({ "mcpServers": servers }))
    }

    pub(crate) fn with_config(
        program: &Path,
        directory: &Path,
        config: &Value,
    ) -> anyhow::Result<Self> {
        fs::write(directory.join("config.json"), format!("{config:#}"))?;
        Ok(Self {
            program: program.into(),
            directory: directory.into(),
        })
    }

    pub(crate) fn has_database(&self) -> bool {
        self.directory.join("data/gateway.db").exists()
    }

    pub(crate) fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(subcommand).env("MCP_GATEWAY_OSV", "off");
        command
            .arg("--config")
            .arg(self.directory.join("config.json"));
        command.arg("--data-dir").arg(self.directory.join("data"));
        command
    }

    pub(crate) fn serve(&self) -> anyhow::Result<process::Server> {
        self.serve_under(&[])
    }

    /// Serves under a program such as `taskset`, unless `wrapper` is empty.
    pub(crate) fn serve_under(&self, wrapper: &[&str]) -> anyhow::Result<process::Server> {
        let mut command = self.command("serve");
        command.args(["--listen", "127.0.0.1:0"]);
        if !wrapper.is_empty() {
            command = process::wrapped(wrapper, &command);
        }
        process::Server::start(&mut command, &self.directory.join("gateway"))
    }
}
