//! Polls a second through one gateway, from the claim through the HTTP call to the commit.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use testkit::{Setup, eventually};
use tokio::time::{Instant, sleep};

use super::api::Owner;
use super::jobs::{Course, JobServer, Order};
use super::{Options, replicas};
use crate::verdict::Verdict;

/// Each asks for ten polls a second.
const TASKS: usize = 1000;
const AT_ONCE: usize = 64;

/// With no `url`, the gateway uses the SQLite file in its data directory.
pub(super) async fn measure(
    options: &Options,
    engine: &str,
    url: Option<String>,
    verdict: &mut Verdict,
) -> anyhow::Result<()> {
    let server = JobServer::start();
    let settings = json!({"database": url, "tasks": {"max_concurrent_polls": AT_ONCE}});
    let setup = server.add_to(Setup::new(&options.gateway));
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
        owner.submit(client, &order).await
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
    let target = (options.least_polls).map(|least| format!(" (at least {least})"));
    verdict.check(
        rate >= options.least_polls.unwrap_or(1),
        format!(
            "{rate} polls a second on {engine}{}",
            target.unwrap_or_default()
        ),
    );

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
    let lags = stream::iter(keys.into_iter().zip(after)).map(lag);
    let lags: Vec<_> = lags.buffered(AT_ONCE).try_collect().await?;
    let lags = Vec::from_iter(lags.into_iter().flatten());
    verdict.none(&format!("of {TASKS} tasks behind those polls"), &lags);

    client.gateway().stop().await;
    let log = options
        .logs
        .join(format!("polls-{}.log", engine.to_lowercase()));
    Ok(std::fs::write(log, client.gateway().log())?)
}
