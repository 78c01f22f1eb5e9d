//! Which options of npx, uvx and pipx take a value, asked of the pinned releases themselves.

use std::fmt::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::process;
use crate::runtimes::{Node, Python};
use crate::workspace::Workspace;

const LIMIT: Duration = Duration::from_secs(60);
const LINE_WIDTH: usize = 100;
const HEADER: &str = "//! Written by `cargo xtask codegen`; do not edit.

use super::launcher::Table;
";

/// The text of `tables.rs`.
pub(super) fn source(workspace: &Workspace) -> anyhow::Result<String> {
    let node = Node::install(workspace)?;
    let python = Python::install(workspace, "launchers")?;
    let mut npm = Command::new("node");
    npm.current_dir(&node.directory).arg("npx-arity.mjs");
    let ask = |package| {
        let mut command = python.script(workspace, "launcher_arity.py");
        command.arg(package);
        command
    };

    let logs = workspace.scratch("codegen")?;
    let mut source = String::from(HEADER);
    for (constant, package, mut command) in [
        ("NPX", "npm", npm),
        ("UVX", "uv", ask("uv")),
        ("PIPX", "pipx", ask("pipx")),
    ] {
        let table = process::json_output(&mut command, &logs.join(package), LIMIT)?;
        source += &render(constant, package, &table).with_context(|| package.to_owned())?;
    }
    Ok(source)
}

fn render(constant: &str, package: &str, table: &Value) -> anyhow::Result<String> {
    let version = table["version"].as_str().context("no version")?;
    let mut text = format!(
        "\n/// From {package} {version}.\n#[rustfmt::skip]\n\
         pub(super) const {constant}: Table = Table {{\n"
    );
    for class in ["switches", "values", "texts"] {
        let mut names: Vec<String> = serde_json::from_value(table[class].clone())?;
        ensure!(
            class == "texts" || !names.is_empty(),
            "no {class} were found; this release describes its options in another way"
        );
        names.sort();
        writeln!(text, "    {class}: &[{}],", wrapped(&names))?;
    }
    Ok(text + "};\n")
}

fn wrapped(names: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in names.iter().map(|name| format!(" {name:?},")) {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() <= LINE_WIDTH => *line += &item,
            _ => lines.push(format!("\n       {item}")),
        }
    }
    lines.extend((!lines.is_empty()).then(|| "\n    ".to_owned()));
    lines.concat()
}
