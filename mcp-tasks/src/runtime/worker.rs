//! Claiming what is due. Each claimed task is then a step of its own, which waits for no other.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::lanes::Lanes;
use super::{Setup, TaskRuntime};
use crate::{Claim, StoreError};

/// How soon the work that another process has stored is noticed.
pub(super) const TICK: Duration = Duration::from_millis(500);
/// A claim that must pass over a busy server's backlog is slow, so it is first given this long.
const CATCH_UP: Duration = Duration::from_millis(50);
/// A claim in which users take turns reads the whole backlog. The next follows after this many times
/// what it took, which is at once behind a slow server, and costs little behind a fast one.
const TURNS_PAUSE_FACTOR: u32 = 20;
const LONGEST_TURNS_PAUSE: Duration = Duration::from_secs(2);
/// How long a stop waits for writes and submissions, and then for the store to hear of it.
const STOP_LIMIT: Duration = Duration::from_secs(2);

/// The right to write to what one claim got.
#[derive(Clone)]
pub(super) struct Lease {
    pub(super) setup: Arc<Setup>,
    pub(super) token: String,
    /// When a remote call is given up, so that its failure can still be written.
    pub(super) call_until: Instant,
    pub(super) until: Instant,
}

impl TaskRuntime {
    /// Polls, cancels, answers, notifies and expires until `stop` is ready. It then drops the remote
    /// calls in progress and hands its tasks to the other workers.
    pub async fn work(&self, stop: impl Future<Output = ()>) {
        let stopping = CancellationToken::new();
        let _stops_when_dropped = stopping.clone().drop_guard();
        let duties = async {
            tokio::join!(
                self.stay_present(),
                self.claim_tasks(true, &stopping),
                self.claim_tasks(false, &stopping),
                self.deliver_events(&stopping),
                self.expire_tasks(),
            )
        };
        tokio::select! {
            _ = duties => {}
            () = stop => stopping.cancel(),
        }
        self.0.unfinished.close();
        let _ = timeout(STOP_LIMIT, self.0.unfinished.wait()).await;
        self.0.stopped.cancel();
        self.pinned_ids().iter().for_each(|id| self.release(id));
        // Otherwise its leases run out by themselves.
        let _ = timeout(STOP_LIMIT, self.0.store.leave(&self.0.worker)).await;
    }

    /// Cancels and answers have claims and lanes of their own, so that no backlog of polls delays them.
    async fn claim_tasks(&self, is_urgent: bool, stopping: &CancellationToken) {
        let mut lanes = Lanes::default();
        let mut outage = Outage::default();
        let (mut has_backlog, mut next_turns) = (false, Instant::now());
        loop {
            let slots = self.0.setup.load().rules.settings.max_concurrent_polls;
            let (mut claim, lease) = self.next_claim(slots * 2);
            claim.except = lanes.full();
            (claim.is_urgent, claim.is_for_own) = (Some(is_urgent), self.is_draining());
            let start = Instant::now();
            claim.takes_turns = has_backlog && next_turns <= start;
            let claimed = outage.note("claim tasks", self.0.store.claim(&claim).await);
            if claim.takes_turns {
                next_turns = start + LONGEST_TURNS_PAUSE.min(start.elapsed() * TURNS_PAUSE_FACTOR);
            }
            let is_more_due = claimed.len() >= claim.limit;
            has_backlog = is_more_due || !claim.except.is_empty();
            let mut used = None;
            for task in claimed {
                let turn = lanes.join(&task.spec.upstream, slots);
                used = Some(turn.lane());
                let step = self
                    .clone()
                    .step(task, lease.clone(), turn, stopping.clone());
                self.0.unfinished.spawn(step);
            }
            match used.filter(|_| is_more_due) {
                Some(lane) => drop(timeout(CATCH_UP, lane.has_room()).await),
                // A rival may have been taking the same turns.
                None if claim.takes_turns && !has_backlog => {}
                None => tokio::select! {
                    _ = timeout(TICK, self.due(is_urgent).notified()) => {}
                    () = lanes.one_has_room(&claim.except) => {}
                },
            }
        }
    }

    /// The times are taken before the store's, so ours run out first.
    pub(super) fn next_claim(&self, limit: usize) -> (Claim, Lease) {
        let setup = self.0.setup.load_full();
        let serial = self.0.claims.fetch_add(1, Ordering::Relaxed);
        let token = format!("{}.{serial}", self.0.worker);
        let (now, length) = (Instant::now(), setup.rules.settings.lease);
        let claim = Claim::new(&self.0.worker, &token, length, limit);
        let lease = Lease {
            setup,
            token,
            call_until: now + length * 9 / 10,
            until: now + length,
        };
        (claim, lease)
    }
}

/// Logs a failing store when it begins to fail, and not at every try.
#[derive(Default)]
pub(super) struct Outage(bool);

impl Outage {
    pub(super) fn note<T: Default>(&mut self, purpose: &str, outcome: Result<T, StoreError>) -> T {
        let was_failing = std::mem::replace(&mut self.0, outcome.is_err());
        match &outcome {
            Err(error) if !was_failing => tracing::warn!("cannot {purpose}: {error}"),
            Ok(_) if was_failing => tracing::info!("can {purpose} again"),
            _ => {}
        }
        outcome.unwrap_or_default()
    }
}
