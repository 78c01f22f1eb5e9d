//! `cargo xtask lint`: Biome for the JavaScript and CSS, TypeScript for the console's types, Ruff
//! for the Python.

use std::process::Command;

use anyhow::bail;

use crate::process;
use crate::runtimes::{Node, Python};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Reformat the files and apply safe fixes.
    #[arg(long)]
    fix: bool,
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> anyhow::Result<()> {
    if let Some(need) = Node::missing(20).or_else(Python::missing) {
        bail!("the linters need {need}");
    }
    let node = Node::install(workspace)?;
    let program = |path: &str| {
        let mut command = Command::new("node");
        command.current_dir(workspace.root.join("xtask/node"));
        command.arg(node.directory.join("node_modules").join(path));
        command
    };
    process::run(
        program("@biomejs/biome/bin/biome")
            .args(["check", "--error-on-warnings", "--config-path=biome.json"])
            .args(options.fix.then_some("--write"))
            .args([".", "../../mcp-gateway/console"]),
    )?;
    process::run(program("typescript/bin/tsc").args(["--project", "tsconfig.json"]))?;

    let python = Python::install(workspace, "lint")?;
    let ruff = |subcommand: &str, flag: Option<&str>| {
        let mut ruff = Command::new(&python.interpreter);
        ruff.current_dir(workspace.root.join("xtask/python"));
        process::run(
            ruff.args(["-m", "ruff", subcommand, "--no-cache"])
                .args(flag),
        )
    };
    ruff("format", (!options.fix).then_some("--check"))?;
    ruff("check", options.fix.then_some("--fix"))
}
