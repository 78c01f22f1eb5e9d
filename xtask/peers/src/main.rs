//! Programs built on rmcp, the official Rust SDK, that stand on either side of the gateway.
//!
//! They share no code with the gateway, so that a mistake in it cannot cancel itself out.

// rmcp deprecates sampling, roots and logging, which a gateway still has to relay.
#![allow(deprecated)]

mod client;
mod fixture;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Program {
    /// Serves what the conformance suite asks of a server, in both eras, on a loopback port.
    Fixture,
    /// Runs the steps of an interop job and prints what happened.
    Client {
        /// The job's JSON file.
        job: PathBuf,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Fixture => fixture::serve().await,
        Program::Client { job } => client::run(&job).await,
    }
}
