//! Clients that each send their next request when the last is answered.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::try_join_all;
use serde_json::Value;

use crate::client::{Client, Endpoint};
use crate::protocol::{Call, CallOptions, Work};
use crate::{cpu, samples};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    endpoint: Endpoint,
    /// Connections, each with one request in flight.
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u64).range(1..=1024))]
    concurrency: u64,
    /// How long to measure, after a warm-up a quarter as long.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Make exactly this many requests, with no warm-up.
    #[arg(long, conflicts_with = "seconds")]
    calls: Option<u64>,
    #[command(flatten)]
    call: CallOptions,
    /// List the tools instead of calling one, and expect this many.
    #[arg(long, conflicts_with = "CallOptions")]
    list: Option<usize>,
    /// A process whose CPU time is reported.
    #[arg(long)]
    watch: Option<u32>,
}

#[derive(Clone, Copy)]
enum Length {
    Time(Duration),
    Requests(u64),
}

struct Worker {
    client: Client,
    next_id: u64,
    latencies: Vec<Duration>,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<Value> {
    let work = Arc::new(match options.list {
        Some(tools) => Work::List { tools },
        None => Work::Call(Call::new(&options.call)),
    });
    let mut workers = Vec::new();
    for number in 1..=options.concurrency {
        let mut client = Client::connect(&options.endpoint).await?;
        client.greet(&work).await?;
        workers.push(Worker {
            client,
            // No two workers share an id, so a reply that crosses between clients is caught.
            next_id: number << 32,
            latencies: Vec::new(),
        });
    }
    let time = Duration::from_secs(options.seconds);
    if options.calls.is_none() {
        workers = round(workers, &work, Length::Time(time / 4)).await?;
    }

    // Nothing is in flight at either reading, so the time between them is that of whole requests.
    let read_cpu = || options.watch.map(cpu::Reading::of).transpose();
    let (before, started) = (read_cpu()?, Instant::now());
    let length = options.calls.map_or(Length::Time(time), Length::Requests);
    let workers = round(workers, &work, length).await?;
    let (elapsed, ended_at) = (started.elapsed(), SystemTime::now());
    let cpu = read_cpu()?.zip(before).map(|(now, then)| now.since(&then));

    let latencies = workers.into_iter().flat_map(|worker| worker.latencies);
    let mut figures = samples::summarize(latencies.collect(), elapsed, cpu)?;
    let since_epoch = ended_at.duration_since(SystemTime::UNIX_EPOCH)?;
    figures["ended_at_seconds"] = since_epoch.as_secs_f64().into();
    Ok(figures)
}

async fn round(
    workers: Vec<Worker>,
    work: &Arc<Work>,
    length: Length,
) -> anyhow::Result<Vec<Worker>> {
    let (count, opened) = (workers.len() as u64, Instant::now());
    let tasks = (0..).zip(workers).map(|(place, mut worker)| {
        let work = work.clone();
        let goes_on = move |done: u64| match length {
            Length::Time(time) => opened.elapsed() < time,
            Length::Requests(total) => done * count + place < total,
        };
        let task = tokio::spawn(async move {
            worker.latencies.clear();
            while goes_on(worker.latencies.len() as u64) {
                let started = Instant::now();
                worker.client.perform(&work, worker.next_id).await?;
                worker.next_id += 1;
                worker.latencies.push(started.elapsed());
            }
            anyhow::Ok(worker)
        });
        async { task.await? }
    });
    try_join_all(tasks).await
}
