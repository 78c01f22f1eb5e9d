//! Calls while servers fail and the config changes. The program in `xtask/chaos` does the judging.

use std::process::Command;

use crate::process;
use crate::workspace::Workspace;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Options {
    /// Fixes the calls, the faults and the edits.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many calls the 64 clients make in all.
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(2_000..=10_000_000))]
    calls: u64,
}

pub(super) fn run(workspace: &Workspace, options: Options, is_dev: bool) -> anyhow::Result<()> {
    // Only the gateway is ever optimised: built together, the mocks would add to its features.
    let [mut gateway, chaos] = workspace.build(["mcp-gateway", "chaos"])?;
    if !is_dev {
        [gateway] = workspace.build_release(["mcp-gateway"])?;
    }
    let log = workspace.scratch("chaos")?.join("gateway.log");
    let mut command = Command::new(chaos);
    command.arg("calls");
    command.arg("--gateway").arg(gateway).arg("--log").arg(log);
    command.args(["--seed", &options.seed.to_string()]);
    process::run(command.args(["--calls", &options.calls.to_string()]))
}
