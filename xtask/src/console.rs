//! `cargo xtask console`: the console in headless Chromium.

use crate::workspace::Workspace;

pub(crate) fn run(_workspace: &Workspace, _no_skip: bool) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
