//! Many calls at once, each followed to its result, also if it becomes a task.

use std::time::Duration;

use anyhow::ensure;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::client::{Client, Endpoint};
use crate::protocol::{Call, CallOptions, Era, Work, excerpt};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    endpoint: Endpoint,
    #[command(flatten)]
    call: CallOptions,
    /// How many calls there are.
    #[arg(long)]
    count: u64,
}

pub(crate) async fn run(mut options: Options) -> anyhow::Result<u64> {
    // Its headers suit a call of any tool.
    options.endpoint.era = Era::Legacy;
    let work = Work::Call(Call::new(&options.call));
    try_join_all((0..options.count).map(|id| follow(&options.endpoint, &work, id))).await?;
    Ok(options.count)
}

async fn follow(endpoint: &Endpoint, work: &Work, id: u64) -> anyhow::Result<()> {
    let mut client = Client::connect(endpoint).await?;
    client.greet(work).await?;
    let reply = client
        .post(work.request(endpoint.era, id))
        .await?
        .into_body();
    if !excerpt(&reply).contains("task_id") {
        return work.check(id, &reply);
    }
    let task = |body: &[u8]| {
        serde_json::from_slice(body).map(|mut it: Value| it["result"]["structuredContent"].take())
    };
    let params =
        json!({"name": "get_background_task", "arguments": {"task_id": task(&reply)?["task_id"]}});
    let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let reply = client.post(request.to_string()).await?.into_body();
        match task(&reply)?["status"].as_str() {
            Some("submitted" | "working") => {}
            status => {
                ensure!(
                    status == Some("completed"),
                    "call {id} gave {}",
                    excerpt(&reply)
                );
                return Ok(());
            }
        }
    }
}
