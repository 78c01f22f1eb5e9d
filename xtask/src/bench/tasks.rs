//! Tasks while gateways and their database are killed, then polls a second. The program in
//! `xtask/chaos` does the judging.

use std::path::PathBuf;
use std::process::Command;

use crate::process;
use crate::workspace::Workspace;

const LEAST_POLLS_PER_SECOND: &str = "1000";

#[derive(Clone, clap::Args)]
pub(super) struct Options {
    /// Fixes the jobs and the faults.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many tasks are acknowledged.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(200..=1_000_000))]
    tasks: u64,
    /// How often a gateway is killed.
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..=1000))]
    kills: u64,
    /// Another build of the gateway. Polls a second may be at most a tenth below its own.
    #[arg(long, value_name = "BINARY")]
    baseline: Option<PathBuf>,
    /// Measures polls a second, and nothing else.
    #[arg(long)]
    only_polls: bool,
}

pub(super) fn run(workspace: &Workspace, options: Options, is_dev: bool) -> anyhow::Result<()> {
    let [gateway, chaos] = if is_dev {
        workspace.build(["mcp-gateway", "chaos"])?
    } else {
        // The job server shares the cores, so it is optimised too, but apart from the gateway,
        // whose features it would add to.
        let [gateway] = workspace.build_release(["mcp-gateway"])?;
        let [chaos] = workspace.build_release(["chaos"])?;
        [gateway, chaos]
    };
    let mut command = Command::new(chaos);
    command.arg("tasks").arg("--gateway").arg(gateway);
    command.arg("--logs").arg(workspace.scratch("tasks")?);
    command.args(["--seed", &options.seed.to_string()]);
    command.args(["--tasks", &options.tasks.to_string()]);
    command.args(["--kills", &options.kills.to_string()]);
    command.args(options.only_polls.then_some("--only-polls"));
    if let Some(baseline) = options.baseline {
        command
            .arg("--baseline")
            .arg(std::path::absolute(baseline)?);
    }
    if is_dev {
        println!("Unoptimised build: no target for polls, and no benchmark of the stores");
        return process::run(command.args(["--poll-seconds", "2"]));
    }
    command.args(["--least-polls", LEAST_POLLS_PER_SECOND]);

    let mut stores = workspace.cargo("bench");
    stores.args(["--package", "mcp-persistence", "--bench", "tasks"]);
    command.current_dir(&workspace.root);
    for (name, _) in stores.get_envs().filter(|(_, value)| value.is_none()) {
        command.env_remove(name);
    }
    command.arg("--").arg(stores.get_program());
    process::run(command.args(stores.get_args()))
}
