//! Both ends of a benchmark. Each runs on one thread and does as little as it can, so that what
//! stands between them is what gets measured.

mod http_load;
mod protocol;
mod samples;
mod stdio_load;
mod upstream;

use std::time::Duration;

use clap::{Args, Parser};

use crate::protocol::Era;
use crate::samples::Window;

#[derive(Parser)]
enum Program {
    /// Serves one tool, `echo`, in both eras: on a loopback port, or on stdin and stdout.
    Upstream {
        #[arg(long)]
        stdio: bool,
    },
    /// Calls `echo` for a while and prints the figures as JSON. Any wrong reply is fatal.
    Load(Load),
}

#[derive(Args)]
struct Load {
    /// A loopback endpoint. Without it, calls go to an `upstream --stdio` child.
    #[arg(long)]
    url: Option<http::Uri>,
    #[arg(long)]
    era: Era,
    /// Calls in flight. At the limit, all of them still fit in a pipe's buffer.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=128))]
    concurrency: u8,
    /// How long to measure, after a warm-up a quarter as long.
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Program::parse() {
        Program::Upstream { stdio: true } => upstream::serve_stdio(),
        Program::Upstream { stdio: false } => upstream::serve_http().await,
        Program::Load(load) => {
            let window = Window::after_warm_up(Duration::from_secs(load.seconds));
            let latencies = match &load.url {
                Some(url) => http_load::run(url, load.era, load.concurrency, window).await?,
                None => stdio_load::run(load.era, load.concurrency, window)?,
            };
            println!("{}", window.summarize(latencies)?);
            Ok(())
        }
    }
}
