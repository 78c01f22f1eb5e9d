//! Programs built on rmcp, the official Rust SDK, that stand on either side of the gateway.
//!
//! They share no code with the gateway, so that a mistake in it cannot cancel itself out.

// rmcp deprecates sampling, roots and logging, which a gateway still has to relay.
#![allow(deprecated)]

mod client;
mod fixture;
mod plain_server;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Program {
    /// Serves what the conformance suite asks of a server, in both eras, on a loopback port.
    Fixture {
        /// The legacy scenarios' tools send their questions as requests, whatever the era.
        #[arg(long)]
        plain_questions: bool,
    },
    /// Serves tools that ask the plain way, in both eras, over stdio.
    PlainServer,
    /// Runs the steps of an interop job and prints what happened.
    Client {
        /// The job's JSON file.
        job: PathBuf,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Fixture { plain_questions } => fixture::serve(plain_questions).await,
        Program::PlainServer => plain_server::serve().await,
        Program::Client { job } => client::run(&job).await,
    }
}
