//! Both ends of a benchmark, and a bare proxy to compare with. Each runs on one thread and does as
//! little as it can, so that what stands between the ends is what gets measured.

mod client;
mod cpu;
mod crowd;
mod load;
mod protocol;
mod proxy;
mod results;
mod samples;
mod upstream;
mod users;

use clap::Parser;

use crate::client::{Client, Endpoint};
use crate::protocol::Work;

#[derive(Parser)]
enum Program {
    /// Serves the tool `echo` in both eras: on a loopback port, or on stdin and stdout.
    Upstream(upstream::Options),
    /// Forwards requests to an upstream unread, which is the least that a proxy on hyper can do.
    Proxy(proxy::Options),
    /// Calls `echo` or lists tools, and prints the figures as JSON. Any wrong reply is fatal.
    Load(load::Options),
    /// Runs many clients, well or badly behaved, and prints what became of them as JSON.
    Crowd(crowd::Options),
    /// Makes many calls at once, and follows each to its result.
    Results(results::Options),
    /// Has many users each list and search their tools.
    Users(users::Options),
    /// Begins many sessions on one connection, lists the tools in each, and leaves them idle.
    Sessions {
        #[command(flatten)]
        endpoint: Endpoint,
        /// How many sessions to begin.
        #[arg(long)]
        count: u64,
        /// How many tools each list must have.
        #[arg(long)]
        list: usize,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Upstream(options) => upstream::serve(options).await,
        Program::Proxy(options) => proxy::serve(options).await,
        Program::Load(options) => {
            println!("{}", load::run(options).await?);
            Ok(())
        }
        Program::Crowd(options) => {
            println!("{}", serde_json::to_string(&crowd::run(options).await?)?);
            Ok(())
        }
        Program::Results(options) => {
            println!("{}", results::run(options).await?);
            Ok(())
        }
        Program::Users(options) => {
            println!("{}", users::run(&options).await?);
            Ok(())
        }
        Program::Sessions {
            endpoint,
            count,
            list,
        } => {
            let work = Work::List { tools: list };
            let mut client = Client::connect(&endpoint).await?;
            for id in 1..=count {
                client.greet(&work).await?;
                client.perform(&work, id).await?;
            }
            println!("{count}");
            Ok(())
        }
    }
}
