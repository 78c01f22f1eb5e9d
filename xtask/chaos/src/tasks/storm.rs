//! The course of the run under faults: load, the faults at seeded points of it, and the audit.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::json;
use testkit::{Postgres, Setup};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::audit::Evidence;
use super::jobs::{JobServer, Kind, LEASE};
use super::owners::{Acknowledged, Owners, SUBMITS_AT_ONCE};
use super::receiver::Receiver;
use super::replicas::{REPLICAS, Replicas};
use super::{Options, database, history};
use crate::run::tally;
use crate::verdict::Verdict;

const MOST_UNFINISHED: usize = 500;
const KILLS_PER_FREEZE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    DatabaseCrash,
}

/// Keeps load and faults in step, so that every fault meets unfinished tasks on any machine.
#[derive(Default)]
struct Pace {
    /// How many tasks may be begun.
    allowed: watch::Sender<usize>,
    acknowledged: watch::Sender<usize>,
}

pub(super) async fn run(
    options: &Options,
    kind: Kind,
    postgres: &mut Postgres,
    verdict: &mut Verdict,
) -> anyhow::Result<()> {
    let mut random = Rng::with_seed(options.seed);
    let name = format!("{kind:?}").to_lowercase();
    let url = database::create(postgres, &name).await?;
    let (server, receiver) = (
        JobServer::start(kind),
        Receiver::start(random.fork()).await?,
    );
    let setup = server.add_to(Setup::new(&options.gateway)).settings(json!({
        "database": url,
        "tasks": {
            "lease_seconds": LEASE.as_secs(),
            "poll_interval_seconds": 1,
            "max_poll_backoff_seconds": 4,
            "webhook": receiver.settings(),
        },
    }));
    let replicas = Replicas::start(
        setup,
        File::create(options.logs.join(format!("{name}.log")))?,
    )
    .await;
    history::record(&url).await?;
    let owners = Arc::new(Owners::new(replicas, receiver));
    println!(
        "Seed {}: {} tasks through {REPLICAS} gateways on one PostgreSQL; the server is {name}",
        options.seed, options.tasks
    );

    let (start, pace) = (Instant::now(), Arc::<Pace>::default());
    let (faults, tasks) = tokio::try_join!(
        inflict(options, &owners.replicas, postgres, &pace, random.fork()),
        load(options.tasks, &owners, &pace, random.fork()),
    )?;
    let most_cut = SUBMITS_AT_ONCE * faults.values().sum::<usize>();
    println!("Faults under load: {}", tally(faults));
    println!("The tasks took {:.0?}", start.elapsed());

    let mut reads = Vec::new();
    for task in &tasks {
        let client = owners.replicas.next();
        reads.push(async move { task.owner.show(&client, &task.id).await });
    }
    let details: Vec<_> = stream::iter(reads).buffered(16).collect().await;
    // Before the history is read, so that no late write can follow it.
    owners.replicas.stop().await;
    let history = history::read(&url).await?;
    let evidence = Evidence {
        tasks: &tasks,
        details: &details,
        kind,
        most_cut,
        jobs: &server.jobs(),
        inbox: &owners.receiver.inbox(),
        history: &history,
    };
    evidence.audit(verdict);
    Ok(())
}

async fn load(
    count: usize,
    owners: &Arc<Owners>,
    pace: &Arc<Pace>,
    mut random: Rng,
) -> anyhow::Result<Vec<Acknowledged>> {
    let (mut running, mut tasks) = (JoinSet::new(), Vec::new());
    for number in 0..count {
        (pace.allowed.subscribe().wait_for(|it| *it > number)).await?;
        if running.len() == MOST_UNFINISHED
            && let Some(ended) = running.join_next().await
        {
            tasks.push(ended??);
        }
        let (owners, pace, random) = (owners.clone(), pace.clone(), random.fork());
        running.spawn(async move {
            let task = owners.submit(number, random).await;
            // A failure counts too, or it would leave the faults waiting and never be reported.
            pace.acknowledged.send_modify(|count| *count += 1);
            anyhow::Ok(owners.follow(task?).await)
        });
    }
    while let Some(ended) = running.join_next().await {
        tasks.push(ended??);
    }
    Ok(tasks)
}

/// Gives each fault an equal share of the tasks, and inflicts it while they are being submitted.
async fn inflict(
    options: &Options,
    replicas: &Replicas,
    postgres: &mut Postgres,
    pace: &Pace,
    mut random: Rng,
) -> anyhow::Result<BTreeMap<Fault, usize>> {
    let mut faults = vec![Fault::Kill; options.kills];
    faults.extend(vec![
        Fault::Freeze;
        options.kills.div_ceil(KILLS_PER_FREEZE)
    ]);
    faults.push(Fault::DatabaseCrash);
    random.shuffle(&mut faults);
    let mut inflicted = BTreeMap::new();
    for (index, fault) in faults.iter().enumerate() {
        let [from, to] = [index, index + 1].map(|share| options.tasks * share / faults.len());
        pace.allowed.send_replace(to);
        let point = random.usize((3 * from + to) / 4..=(from + 3 * to) / 4);
        (pace.acknowledged.subscribe().wait_for(|it| *it >= point)).await?;
        match fault {
            Fault::Kill => replicas.kill_and_replace(random.usize(..REPLICAS)).await,
            Fault::Freeze => replicas.freeze(random.usize(..REPLICAS)).await,
            Fault::DatabaseCrash => {
                postgres.crash();
                // Every lease runs out meanwhile.
                sleep(LEASE + Duration::from_secs(1)).await;
                postgres.recover().await;
            }
        }
        *inflicted.entry(*fault).or_default() += 1;
    }
    Ok(inflicted)
}
