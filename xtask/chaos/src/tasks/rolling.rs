//! Background jobs while every gateway is restarted in turn.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use testkit::{Call, Mock, Postgres, Setup, Upstream, eventually};
use tokio::time::sleep;

use super::api::Owner;
use super::jobs::{Course, Order, SERVER};
use super::owners::Owners;
use super::receiver::Receiver;
use super::replicas::{REPLICAS, Replicas};
use super::{Options, database};
use crate::verdict::Verdict;

/// A gateway runs six at once, so it stops with more queued than running.
const JOBS_PER_RESTART: usize = 48;
const MAX_CONCURRENCY: usize = 8;
/// The gateways have no grace for ordinary calls, so only the drain lets a job last this long.
const JOB_TIME: Duration = Duration::from_secs(3);

/// By the key of each job, how often it was started and whether it is running.
type Runs = Arc<Mutex<HashMap<String, (usize, bool)>>>;

pub(super) async fn run(
    options: &Options,
    postgres: &Postgres,
    verdict: &mut Verdict,
) -> anyhow::Result<()> {
    let (mock, runs) = (Mock::start(SERVER, Upstream::MODERN_HTTP), Runs::default());
    let all = runs.clone();
    mock.script()
        .tool("export", move |call| export(all.clone(), call));
    let receiver = Receiver::start(Rng::with_seed(options.seed)).await?;
    let entry = json!({"background_tools": ["export"], "max_concurrency": MAX_CONCURRENCY});
    let setup = Setup::new(&options.gateway)
        .server_with(&mock, entry)
        .settings(json!({
            "database": database::create(postgres, "rolling").await?,
            "limits": {"shutdown_grace_seconds": 0},
            "tasks": {"webhook": receiver.settings()},
        }));
    let replicas = Replicas::start(setup, File::create(options.logs.join("rolling.log"))?).await;
    let owners = Arc::new(Owners::new(replicas, receiver));
    println!("Background jobs through a rolling restart of {REPLICAS} gateways");

    let (mut tasks, mut is_clean, mut met) = (Vec::new(), true, [0, 0]);
    for _ in 0..REPLICAS {
        let submits = (tasks.len()..).take(JOBS_PER_RESTART).map(|number| {
            let order = Order {
                key: number.to_string(),
                course: Course::Completes,
                time: JOB_TIME,
                seed: 0,
            };
            owners.start(Owner::of_task(number), "export", order)
        });
        tasks.extend(try_join_all(submits).await?);
        let count = async || {
            let runs = runs.lock();
            let running = runs.values().filter(|(_, is_running)| *is_running).count();
            (running > 0).then_some([running, tasks.len() - runs.len()])
        };
        let [running, queued] = eventually("a job to run", count).await;
        met = [met[0] + running, met[1] + queued];
        is_clean &= owners.replicas.restart_oldest().await;
    }
    let [running, queued] = met;
    let text = format!(
        "each gateway stopped cleanly; in all, {running} jobs were running and {queued} queued"
    );
    verdict.check(is_clean && queued > 0, text);

    let mut failed = Vec::new();
    for task in join_all(tasks.into_iter().map(|task| owners.clone().follow(task))).await {
        let detail = task.owner.show(&owners.replicas.next(), &task.id).await?;
        let has_result = detail["result"]["content"][0]["text"] == task.order.key;
        let starts = runs.lock().get(&task.order.key).map_or(0, |run| run.0);
        if detail["status"] != "completed" || !has_result || starts != 1 {
            failed.push(format!("started {starts} times: {detail}"));
        }
    }
    let count = JOBS_PER_RESTART * REPLICAS;
    verdict.none(
        &format!("of {count} background jobs failed or run twice"),
        &failed,
    );
    owners.replicas.stop().await;
    Ok(())
}

async fn export(runs: Runs, call: Call) {
    let order = Order::deserialize(call.arguments()).expect("the arguments as they were sent");
    let note = |starts, is_running| {
        let mut runs = runs.lock();
        let run = runs.entry(order.key.clone()).or_default();
        *run = (run.0 + starts, is_running);
    };
    note(1, true);
    sleep(order.time).await;
    note(0, false);
    call.reply_text(&order.key);
}
