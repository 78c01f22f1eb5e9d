//! `cargo xtask codegen`: writes the generated files, or says which of them are stale.

mod arity;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, bail, ensure};

use crate::runtimes::{Node, Python};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Change nothing, and fail if a generated file is stale.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> anyhow::Result<()> {
    if let Some(need) = Node::missing(22).or_else(Python::missing) {
        bail!("codegen needs {need}");
    }
    let mut stale = Vec::new();
    let mut update = |name: &'static str, wanted: String| -> anyhow::Result<()> {
        let path = workspace.root.join(name);
        if fs::read_to_string(&path).is_ok_and(|found| found == wanted) {
            println!("{name} is current");
        } else if options.check {
            stale.push(name);
        } else {
            fs::write(&path, wanted).with_context(|| format!("cannot write {name}"))?;
            println!("Wrote {name}");
        }
        Ok(())
    };

    update("mcp-config/src/launch/tables.rs", arity::source(workspace)?)?;
    // Built only now, so that a broken table cannot keep itself from being written again.
    let [describe] = workspace.build(["describe"])?;
    update("docs/openapi.json", described(&describe, "openapi")?)?;
    update(
        "docs/config.schema.json",
        described(&describe, "config-schema")?,
    )?;
    ensure!(
        stale.is_empty(),
        "stale: {}; run `cargo xtask codegen`",
        stale.join(", ")
    );
    Ok(())
}

fn described(program: &Path, document: &str) -> anyhow::Result<String> {
    let output = Command::new(program).arg(document).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "no {document}: {complaint}");
    Ok(String::from_utf8(output.stdout)?)
}
