//! Polls a second through one gateway, from the claim through the HTTP call to the commit.

use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use testkit::{Postgres, Setup, eventually};
use tokio::time::{Instant, sleep};

use super::api::Owner;
use super::jobs::{Course, JobServer, Kind, Order};
use super::{Options, database, replicas};
use crate::verdict::Verdict;

/// Each asks for ten polls a second.
const TASKS: usize = 1000;
const AT_ONCE: usize = 64;

/// The least part of a baseline's rate that the gateway must reach.
const LEAST_OF_BASELINE: f64 = 0.9;
/// How often each of the two is measured, in turn.
const ROUNDS: usize = 5;

pub(super) async fn run(
    options: &Options,
    postgres: &Postgres,
    verdict: &mut Verdict,
) -> anyhow::Result<()> {
    let gateways = Vec::from_iter([&options.gateway].into_iter().chain(&options.baseline));
    let rounds = if options.baseline.is_some() {
        ROUNDS
    } else {
        1
    };
    for engine in ["SQLite", "PostgreSQL"] {
        let (mut rates, mut lags) = ([Vec::new(), Vec::new()], Vec::new());
        for round in 0..rounds {
            for (index, gateway) in gateways.iter().enumerate() {
                let name = format!("polls_{}_{round}_{index}", engine.to_lowercase());
                let url = match engine {
                    "SQLite" => None,
                    _ => Some(database::create(postgres, &name).await?),
                };
                let log = options.logs.join(format!("{name}.log"));
                rates[index].push(measure(options, gateway, url, &log, &mut lags).await?);
            }
        }
        if rounds > 1 {
            println!(
                "Rounds on {engine}: {:?}, and the baseline's {:?}",
                rates[0], rates[1]
            );
        }
        let [rate, baseline] = rates.map(|mut rates| {
            rates.sort_unstable();
            rates.get(rounds / 2).copied()
        });
        let (rate, least) = (rate.unwrap_or(0), options.least_polls.unwrap_or(1));
        verdict.check(
            rate >= least,
            format!("{rate} polls a second on {engine} (at least {least})"),
        );
        verdict.none(&format!("of {TASKS} tasks behind those polls"), &lags);
        if let Some(baseline) = baseline {
            let part = rate as f64 / baseline as f64;
            let text = format!(
                "that is {part:.2} of the baseline's {baseline} (at least {LEAST_OF_BASELINE})"
            );
            verdict.check(part >= LEAST_OF_BASELINE, text);
        }
    }
    Ok(())
}

/// Gives the rate, and adds to `lags` each task that has not kept up with it. With no `url`, the gateway
/// uses the SQLite file in its data directory.
async fn measure(
    options: &Options,
    gateway: &Path,
    url: Option<String>,
    log: &Path,
    lags: &mut Vec<String>,
) -> anyhow::Result<u64> {
    let server = JobServer::start(Kind::Plain);
    let settings = json!({"database": url, "tasks": {"max_concurrent_polls": AT_ONCE}});
    let setup = server.add_to(Setup::new(gateway));
    let (client, owner) = (
        &replicas::serve(&setup.settings(settings)).await,
        &Owner::of_task(0),
    );
    let submit = |number: usize| async move {
        let order = Order {
            key: number.to_string(),
            course: Course::Spins,
            time: Duration::ZERO,
            seed: options.seed,
        };
        owner.start(client, "submit", &order).await
    };
    let submits = stream::iter(0..TASKS).map(submit).buffered(AT_ONCE);
    let ids: Vec<String> = submits.try_collect().await?;

    let polls = || Vec::from_iter(server.jobs().iter().map(|job| job.polls));
    let all_polled = || async { Some(polls()).filter(|polls| !polls.contains(&0)) };
    let before = eventually("every task to be polled", all_polled).await;
    let start = Instant::now();
    sleep(Duration::from_secs(options.poll_seconds)).await;
    let (after, elapsed) = (polls(), start.elapsed());
    let count = after.iter().sum::<u64>() - before.iter().sum::<u64>();
    let rate = (count as f64 / elapsed.as_secs_f64()) as u64;

    // The server cannot tell whether what it said was kept. Only the last may still be on its way.
    let keys = Vec::from_iter(server.jobs().iter().map(|job| job.order.key.clone()));
    let lag = |(key, polls): (String, u64)| {
        let ids = &ids;
        async move {
            let detail = owner.show(client, &ids[key.parse::<usize>()?]).await?;
            let stored = detail["result"]["report"].as_u64().unwrap_or_default();
            let is_kept = stored + 1 >= polls && detail["last_poll_error"].is_null();
            anyhow::Ok((!is_kept).then(|| format!("after {polls} polls: {detail}")))
        }
    };
    let found = stream::iter(keys.into_iter().zip(after)).map(lag);
    let found: Vec<_> = found.buffered(AT_ONCE).try_collect().await?;
    lags.extend(found.into_iter().flatten());

    client.gateway().stop().await;
    std::fs::write(log, client.gateway().log())?;
    Ok(rate)
}
