//! The course of a run: load under faults, recovery, and then a count of what is left.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::bail;
use fastrand::Rng;
use futures_util::future::join_all;
use testkit::{Gateway, Postgres, Setup};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::census::{self, Process};
use crate::clients::{CLIENTS, Caller, THREADS, USERS};
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::verdict::{Sample, Verdict};
use crate::{database, edits, faults};

/// The longest backoff, and then some.
const RECOVERY_LIMIT: Duration = Duration::from_secs(90);
const RELEASE_LIMIT: Duration = Duration::from_secs(20);

pub(crate) async fn run(
    empty: Setup,
    gateway: Gateway,
    mut postgres: Postgres,
    seed: u64,
    calls: usize,
) -> anyhow::Result<()> {
    let pid = gateway.pid();
    let descriptors_at_start = census::descriptors(pid)?.len();
    let ledger = Arc::<Ledger>::default();
    let fleet = Arc::new(Fleet::start(empty.clone(), &ledger)?);
    edits::apply(&fleet.setup, &gateway).await;
    let connect = |index| Caller::connect(index, &gateway, fleet.clone(), ledger.clone());
    let callers = join_all((0..CLIENTS).map(connect)).await;
    println!(
        "Seed {seed}: {calls} calls from {CLIENTS} clients (both eras, {USERS} users with \
         {THREADS} threads each) to {} servers",
        fleet.servers.len()
    );

    let (mut random, done) = (Rng::with_seed(seed), CancellationToken::new());
    let (faults, edits, outages, samples) = tokio::try_join!(
        faults::inflict(&fleet, &gateway, random.fork(), &done),
        edits::inflict(&fleet, &gateway, random.fork(), &done),
        database::inflict(&mut postgres, &gateway, random.fork(), &done),
        load(&callers, random.fork(), calls, (pid, &ledger), &done),
    )?;
    println!("Faults under load: {}", tally(faults));
    println!("Edits under load: {}", tally(edits));

    let mut verdict = Verdict::default();
    let unserved = recover(&callers, &fleet, calls).await;
    verdict.none("callers that a server never served again", &unserved);
    outages.judge(&mut verdict);
    verdict.memory(&samples, calls);

    // Nothing may hide behind the exit: the gateway must let go of everything while it still runs.
    drop(callers);
    edits::apply(&empty, &gateway).await;
    let processes = leftover_processes(pid).await?;
    verdict.none("processes or zombies with no server left", &processes);
    let (since, count) = (Instant::now(), || census::descriptors(pid));
    let descriptors = census::settle(descriptors_at_start, RELEASE_LIMIT, count).await?;
    verdict.descriptors(descriptors_at_start, &descriptors, since.elapsed());

    edits::apply(&fleet.setup, &gateway).await;
    for server in fleet.servers.iter().filter(|server| server.is_wrapped) {
        (gateway.wait_for_status(server.mock.name(), |it| it["state"] == "ready")).await;
    }
    gateway.stop().await;
    let processes = leftover_processes(pid).await?;
    verdict.none("processes after a stop with servers running", &processes);

    // Last, so that a call which ran long after its answer is in the books too.
    verdict.calls(&ledger.books(), calls, &fleet);
    verdict.conclude()
}

/// Makes all the calls, and samples the gateway meanwhile.
async fn load(
    callers: &[Caller],
    mut random: Rng,
    calls: usize,
    (pid, ledger): (u32, &Ledger),
    done: &CancellationToken,
) -> anyhow::Result<Vec<Sample>> {
    let (mut calling, mut listening) = (JoinSet::new(), JoinSet::new());
    for caller in callers {
        listening.spawn(caller.clone().listen());
        calling.spawn(caller.clone().make_calls(random.fork(), calls));
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    let (mut most_processes, mut most_descriptors) = (0, 0);
    while !calling.is_empty() {
        sleep(Duration::from_millis(200)).await;
        let answered = ledger.books().answers.len();
        let kibibytes = census::anonymous_kibibytes(pid)?;
        samples.push(Sample {
            answered,
            kibibytes,
        });
        let processes = spawn_blocking(move || census::servers(pid)).await?;
        most_processes = processes.len().max(most_processes);
        most_descriptors = census::descriptors(pid)?.len().max(most_descriptors);
        while let Some(ended) = calling.try_join_next() {
            ended?;
        }
        if let Some(ended) = listening.try_join_next() {
            bail!("a client stopped listening: {ended:?}");
        }
    }
    done.cancel();
    println!(
        "The calls took {:.0?}, with up to {most_processes} processes and {most_descriptors} \
         descriptors",
        start.elapsed()
    );
    Ok(samples)
}

/// With the faults over, has every client call every server until it works. Says which never did.
async fn recover(callers: &[Caller], fleet: &Fleet, calls: usize) -> Vec<String> {
    let (next_number, deadline) = (AtomicUsize::new(calls), Instant::now() + RECOVERY_LIMIT);
    let next = || next_number.fetch_add(1, Ordering::Relaxed);
    let visit_all = async |(client, caller): (usize, &Caller)| {
        for (index, server) in fleet.servers.iter().enumerate() {
            let served = async {
                while !caller.is_served_by(index, next()).await {
                    sleep(Duration::from_millis(200)).await;
                }
            };
            if timeout(deadline - Instant::now(), served).await.is_err() {
                return Some(format!("client {client} of {}", server.mock.name()));
            }
        }
        None
    };
    let mut visits = Vec::new();
    for caller in callers.iter().enumerate() {
        visits.push(visit_all(caller));
    }
    join_all(visits).await.into_iter().flatten().collect()
}

async fn leftover_processes(gateway: u32) -> anyhow::Result<Vec<String>> {
    let left = census::settle(0, RELEASE_LIMIT, || Ok(census::servers(gateway))).await?;
    Ok(left.iter().map(Process::describe).collect())
}

pub(crate) fn tally(counts: impl IntoIterator<Item = (impl Debug, usize)>) -> String {
    let counts = counts.into_iter();
    let counts: Vec<_> = (counts.map(|(kind, count)| format!("{kind:?} {count}"))).collect();
    counts.join(", ")
}
