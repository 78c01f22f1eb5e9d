//! Many users of one gateway, each of whom is listed a tool of their own.

use anyhow::{Context, ensure};

use crate::client::{Client, Endpoint};
use crate::protocol::{Work, excerpt};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// User N's key is `--key` with N after it.
    #[command(flatten)]
    endpoint: Endpoint,
    /// The number of the first user.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many users there are.
    #[arg(long)]
    count: u64,
    /// How many tools each list must have.
    #[arg(long)]
    list: usize,
}

/// Has each user list the tools, and find the upstream's `personal` one by search.
pub(crate) async fn run(options: &Options) -> anyhow::Result<u64> {
    let (mut endpoint, work) = (
        options.endpoint.clone(),
        Work::List {
            tools: options.list,
        },
    );
    let key = endpoint.key.take().context("--key is needed")?;
    for user in options.first..options.first + options.count {
        endpoint.key = Some(format!("{key}{user}"));
        let mut client = Client::connect(&endpoint).await?;
        client.greet(&work).await?;
        client.perform(&work, user).await?;

        let mut search = endpoint.clone();
        search.url = format!("http://{}/api/mcp/tools", endpoint.address()?).parse()?;
        let mut client = Client::connect(&search).await?;
        client.greet(&work).await?;
        let found = client.post(r#"{"query":"open my diary"}"#.into()).await?;
        let is_found = str::from_utf8(found.body())?.contains("_personal");
        ensure!(is_found, "user {user} found {}", excerpt(found.body()));
    }
    Ok(options.count)
}
