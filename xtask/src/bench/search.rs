//! Tool search and the description scan, on labelled data. An example of `mcp-cache` measures.

use std::path::{Path, absolute};

use crate::process;
use crate::workspace::Workspace;

pub(super) fn run(workspace: &Workspace, data: &Path, is_dev: bool) -> anyhow::Result<()> {
    let mut cargo = workspace.cargo("run");
    cargo.args(["--package", "mcp-cache", "--example", "search_bench"]);
    cargo.args((!is_dev).then_some("--release"));
    process::run(cargo.arg("--").arg(absolute(data)?))
}
