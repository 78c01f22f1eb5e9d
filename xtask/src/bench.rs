//! `cargo xtask bench`: one module for each kind of run, over the programs that they share.

mod calls;
mod chaos;
mod search;
mod tasks;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;

use crate::process::{self, Server};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use unoptimised builds: quick to try, but the figures mean nothing.
    #[arg(long, global = true)]
    dev: bool,
    /// The length of each measurement.
    #[arg(long, global = true, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    #[command(subcommand)]
    run: Option<Run>,
}

#[derive(clap::Subcommand)]
enum Run {
    /// Small tool calls, direct and through the gateway (the default).
    Calls,
    /// Calls while servers are killed, hung and restarted and the config is rewritten.
    Chaos(chaos::Options),
    /// How well and how fast tools are found, and how many the description scan flags.
    Search {
        /// A directory of folders, each with a `tools.jsonl` and a `dev.jsonl`.
        data: PathBuf,
    },
    /// Tasks while gateways and their database are killed, then polls a second.
    Tasks(tasks::Options),
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> anyhow::Result<()> {
    match options.run.as_ref().unwrap_or(&Run::Calls) {
        Run::Calls => calls::run(&rig(workspace, options)?),
        Run::Chaos(chaos) => chaos::run(workspace, *chaos, options.dev),
        Run::Search { data } => search::run(workspace, data, options.dev),
        Run::Tasks(tasks) => tasks::run(workspace, *tasks, options.dev),
    }
}

fn rig(workspace: &Workspace, options: &Options) -> anyhow::Result<Rig> {
    let names = ["mcp-gateway", "loadgen"];
    let [gateway, loadgen] = if options.dev {
        workspace.build(names)?
    } else {
        workspace.build_release(names)?
    };
    let rig = Rig {
        gateway,
        loadgen,
        directory: workspace.scratch("bench")?,
        seconds: options.seconds,
    };
    println!(
        "{} build, {} cores shared by client, gateway and upstream, {} s a row, every reply checked",
        if options.dev {
            "Unoptimised"
        } else {
            "Release"
        },
        std::thread::available_parallelism()?,
        options.seconds,
    );
    Ok(rig)
}

/// The built programs, and how to put load on whatever they are arranged into.
struct Rig {
    gateway: PathBuf,
    loadgen: PathBuf,
    directory: PathBuf,
    seconds: u64,
}

struct Figures {
    calls_per_second: f64,
    p50_microseconds: f64,
    p99_microseconds: f64,
}

impl Rig {
    fn http_upstream(&self, log: &Path) -> anyhow::Result<Server> {
        Server::start(Command::new(&self.loadgen).arg("upstream"), log)
    }

    /// Loads `url`, or with none a stdio upstream of the load client's own.
    fn measure(&self, url: Option<&str>, era: &str, concurrency: u8) -> anyhow::Result<Figures> {
        let mut load = Command::new(&self.loadgen);
        load.args([
            "load",
            "--era",
            era,
            "--concurrency",
            &concurrency.to_string(),
        ]);
        load.args(["--seconds", &self.seconds.to_string()]);
        load.args(url.into_iter().flat_map(|url| ["--url", url]));
        let limit = Duration::from_secs(self.seconds * 2 + 30);
        let figures = process::json_output(&mut load, &self.directory.join("load"), limit)?;
        let figure = |name: &str| {
            figures[name]
                .as_f64()
                .with_context(|| format!("no figure {name}"))
        };
        Ok(Figures {
            calls_per_second: figure("calls_per_second")?,
            p50_microseconds: figure("p50_microseconds")?,
            p99_microseconds: figure("p99_microseconds")?,
        })
    }
}
