//! `cargo xtask package`: each crate alone, the dependency rules, and installing from packages.

use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Options {}

pub(crate) fn run(_workspace: &Workspace, _options: &Options) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
