//! `cargo xtask bench tasks`: tasks under faults, background jobs through a deploy, then polls a second on each engine.
//!
//! The job server and the webhook receiver run in this process, where no fault loses their record.

mod api;
mod audit;
mod database;
mod history;
mod jobs;
mod owners;
mod polls;
mod receiver;
mod replicas;
mod rolling;
mod storm;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use testkit::Postgres;
use tokio::process::Command;
use tokio::time::timeout;

use self::jobs::Kind;
use crate::census::Orphanage;
use crate::verdict::Verdict;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The gateway's binary.
    #[arg(long)]
    gateway: PathBuf,
    /// Another build, whose polls a second the gateway must come near.
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// The directory in which to leave the logs.
    #[arg(long)]
    logs: PathBuf,
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    tasks: usize,
    #[arg(long)]
    kills: usize,
    /// Measures polls a second, and nothing else.
    #[arg(long)]
    only_polls: bool,
    /// For how long polls are counted.
    #[arg(long, default_value_t = 10)]
    poll_seconds: u64,
    /// The polls a second that each engine must reach.
    #[arg(long)]
    least_polls: Option<u64>,
    /// A command to run last, with `DATABASE_URL` naming an empty database.
    #[arg(last = true)]
    then: Vec<OsString>,
}

pub(crate) async fn supervise(options: Options) -> anyhow::Result<()> {
    let _orphanage = Orphanage::open()?;
    println!("The logs are in {}", options.logs.display());
    // Far slower than any machine that the run can pass on. The last command may have to compile.
    let last_command = if options.then.is_empty() { 0 } else { 3600 };
    let seconds = 1200 + options.tasks * 2 / 5 + options.kills * 20 + last_command;
    let limit = Duration::from_secs(seconds as u64);
    // A task, because the test kit reports what it objects to by panicking.
    let mut run = tokio::spawn(run(options));
    let Ok(outcome) = timeout(limit, &mut run).await else {
        // Its database is stopped and removed only if it is dropped before this process ends.
        run.abort();
        let _ = run.await;
        anyhow::bail!("the run took over {limit:?}");
    };
    outcome?
}

async fn run(options: Options) -> anyhow::Result<()> {
    let postgres = Postgres::start().await;
    let mut postgres = postgres.context("this run needs initdb and postgres on PATH")?;
    let mut verdict = Verdict::default();
    if options.only_polls {
        polls::run(&options, &postgres, &mut verdict).await?;
        return verdict.conclude();
    }
    for kind in [Kind::Idempotent, Kind::Plain] {
        let weathered = storm::run(&options, kind, &mut postgres, &mut verdict).await;
        weathered.with_context(|| format!("PostgreSQL logged:\n{}", postgres.log()))?;
    }
    rolling::run(&options, &postgres, &mut verdict).await?;
    polls::run(&options, &postgres, &mut verdict).await?;

    if let [program, arguments @ ..] = &options.then[..] {
        let mut command = Command::new(program);
        command.env("DATABASE_URL", database::create(&postgres, "stores").await?);
        let status = command.args(arguments).kill_on_drop(true).status().await;
        let status = status.with_context(|| format!("cannot start {program:?}"))?;
        ensure!(status.success(), "{:?} ended with {status}", options.then);
    }
    verdict.conclude()
}
