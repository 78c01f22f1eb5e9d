//! The workspace's own tests, and naming those that the machine cannot run.

use std::env;
use std::process::Command;

use anyhow::ensure;

use crate::process;
use crate::workspace::Workspace;

const POSTGRES_TESTS: &str = "the PostgreSQL tests, which need DATABASE_URL, or initdb on PATH";

pub(crate) fn run(workspace: &Workspace, no_skip: bool) -> anyhow::Result<()> {
    let has_postgres = has_postgres();
    ensure!(
        has_postgres || !no_skip,
        "--no-skip forbids skipping {POSTGRES_TESTS}"
    );
    let mut cargo = workspace.cargo("test");
    process::run(cargo.args(["--workspace", "--no-fail-fast"]))?;
    if !has_postgres {
        println!("SKIPPED in the workspace's tests: {POSTGRES_TESTS}");
    }
    Ok(())
}

/// The same two things that the tests of `mcp-persistence` look for.
fn has_postgres() -> bool {
    env::var("DATABASE_URL").is_ok_and(|url| !url.is_empty())
        || (cfg!(unix) && Command::new("initdb").arg("--version").output().is_ok())
}
