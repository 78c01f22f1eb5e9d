//! The OAuth run: sign-in, refresh and inbound JWTs against npm's oidc-provider.

use std::process::Command;
use std::time::Duration;

use anyhow::ensure;

use crate::process::Process;
use crate::runtimes::Node;
use crate::workspace::Workspace;

const LIMIT: Duration = Duration::from_secs(180);

pub(crate) fn run(workspace: &Workspace, no_skip: bool) -> anyhow::Result<()> {
    if let Some(need) = Node::missing(22) {
        let skip = format!("the tests against oidc-provider, which need {need}");
        ensure!(!no_skip, "--no-skip forbids skipping {skip}");
        println!("SKIPPED in the OAuth run: {skip}");
        return Ok(());
    }
    let [gateway] = workspace.build(["mcp-gateway"])?;
    let (node, directory) = (Node::install(workspace)?, workspace.scratch("oauth")?);
    let mut command = Command::new("node");
    command.current_dir(&node.directory).arg("oauth-run.mjs");
    command.arg(gateway).arg(&directory);
    let mut run = Process::spawn(&mut command, &directory.join("run"))?;
    ensure!(
        run.wait(LIMIT)?.success(),
        "the OAuth run failed; {}",
        run.evidence()
    );
    println!("oauth: passed");
    Ok(())
}
