//! The program behind `cargo xtask bench chaos`, `bench tasks` and a part of `bench overload`. It needs
//! Linux, for `/proc` and for adopting orphans.
//!
//! The servers are the test kit's mocks, so every side effect is recorded in this process, where
//! no fault can lose the record. The seed fixes the calls and the faults, but not how they interleave.

mod census;
mod clients;
mod database;
mod edits;
mod faults;
mod fleet;
mod ledger;
mod run;
mod tasks;
mod tenants;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use serde_json::json;
use testkit::{Postgres, Setup};

#[derive(Parser)]
enum Program {
    /// Calls through one gateway while its servers and its config are broken.
    Calls(Options),
    /// Tasks through three gateways while they and their database are killed.
    Tasks(tasks::Options),
    /// One user takes all that they can of each shared thing.
    Tenants(tenants::Options),
}

#[derive(clap::Args)]
struct Options {
    /// The gateway's binary.
    #[arg(long)]
    gateway: PathBuf,
    /// Where to leave the gateway's log.
    #[arg(long)]
    log: PathBuf,
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    calls: usize,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Program::parse() {
        Program::Calls(options) => supervise(options).await,
        Program::Tasks(options) => tasks::supervise(options).await,
        Program::Tenants(options) => tenants::run(options).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn supervise(options: Options) -> anyhow::Result<()> {
    let _orphanage = census::Orphanage::open()?;
    let mut postgres = Postgres::start()
        .await
        .context("this run needs `initdb` on PATH")?;
    // It starts with no servers and no database, which shows how many descriptors it needs for itself.
    postgres.crash();
    let setup = Setup::new(&options.gateway).settings(json!({"database": postgres.url()}));
    let gateway = setup.serve().await;

    // Far slower than any machine that the run can pass on.
    let limit = Duration::from_secs(360 + options.calls as u64 / 50);
    let run = run::run(
        setup,
        gateway.clone(),
        postgres,
        options.seed,
        options.calls,
    );
    // A task, because the test kit reports what it objects to by panicking.
    let outcome = tokio::time::timeout(limit, tokio::spawn(run)).await;
    std::fs::write(&options.log, gateway.log())?;
    println!("The gateway's log is {}", options.log.display());
    outcome.with_context(|| format!("the run took over {limit:?}"))??
}
