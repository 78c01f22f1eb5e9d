//! What a store should hold, on a clock that moves only when it is told to.

use std::collections::BTreeMap;

use mcp_tasks::{Change, Claim, DeliveryStatus, Next, Settlement, State, Task};

use super::*;

#[derive(Default)]
pub(super) struct Model {
    pub(super) now: Duration,
    pub(super) tasks: BTreeMap<String, Expected>,
    pub(super) workers: BTreeMap<String, Worker>,
}

pub(super) struct Expected {
    pub(super) spec: TaskSpec,
    pub(super) state: State,
    pub(super) revision: u64,
    pub(super) home: Option<String>,
    pub(super) result: Option<String>,
    pub(super) payload: Option<Json>,
    claims: u32,
    due: Option<Duration>,
    lease: Option<Lease>,
    pub(super) event: Outbox,
}

impl Expected {
    pub(super) fn new(spec: TaskSpec, home: Option<String>) -> Self {
        Self {
            spec,
            state: State::default(),
            revision: 0,
            home,
            result: None,
            payload: None,
            claims: 0,
            due: None,
            lease: None,
            event: Outbox::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    pub(super) version: u64,
    pub(super) status: DeliveryStatus,
    due: Option<Duration>,
    lease: Option<Lease>,
    leased_version: u64,
}

struct Lease {
    claim: Claim,
    until: Duration,
}

pub(super) struct Worker {
    last_beat: Duration,
    steady_from: Duration,
}

pub(super) const LIFETIME: Duration = Duration::from_secs(4 * 3600);

impl Model {
    pub(super) fn heartbeat(&mut self, worker: &str) {
        let steady_from = match self.workers.get(worker) {
            None => self.now,
            Some(before) if self.now < before.last_beat + LIFETIME / 2 => before.steady_from,
            Some(_) => self.now + LIFETIME,
        };
        let entry = Worker {
            last_beat: self.now,
            steady_from,
        };
        self.workers.insert(worker.into(), entry);
    }

    pub(super) fn leave(&mut self, worker: &str) {
        self.workers.remove(worker);
        for task in self.tasks.values_mut() {
            for lease in [&mut task.lease, &mut task.event.lease] {
                lease.take_if(|lease| lease.claim.worker == worker);
            }
        }
    }

    pub(super) fn has_handle(&self, remote_id: &str) -> bool {
        let mut unfinished = self.tasks.values().filter(|task| task.due.is_some());
        unfinished.any(|task| task.spec.remote_id == remote_id)
    }

    pub(super) fn has_key_of(&self, spec: &TaskSpec) -> bool {
        let mut keys = self.tasks.values().map(|task| &task.spec.idempotency);
        spec.idempotency.is_some() && keys.any(|key| *key == spec.idempotency)
    }

    pub(super) fn holds(&self, id: &str, token: &str) -> bool {
        (self.tasks.get(id)).is_some_and(|task| self.live(&task.lease) == Some(token))
    }

    pub(super) fn write(&mut self, id: &str, change: &Change) {
        let (task, now) = (self.tasks.get_mut(id).unwrap(), self.now);
        assert!(!task.state.status().is_terminal(), "terminal is final");
        (task.state, task.claims, task.lease) = (change.state.clone(), 0, None);
        task.due = match change.next {
            Next::Due(wait) => Some(now + wait),
            Next::Expire(_) => None,
        };
        task.spec = change.spec.clone().unwrap_or(task.spec.clone());
        change.home.apply_to(&mut task.home);
        change.payload.apply_to(&mut task.payload);
        assert!(
            task.due.is_some() || task.payload.is_none(),
            "a payload outlived its task"
        );
        if let Some(result) = &change.result {
            task.result = Some(result.as_str().into());
        }
        if let Some(event) = &change.event {
            assert_eq!(event.version, task.event.version + 1);
            (task.event.version, task.event.due) = (event.version, Some(now));
            task.event.status = DeliveryStatus::Pending;
        }
    }

    /// Checks that `claim` should have got the tasks `ids`, and says how many changed their home.
    pub(super) fn claim(&mut self, claim: &Claim, ids: &[String]) -> usize {
        let is_steady = self.workers.get(&claim.worker).is_some_and(|worker| {
            (worker.steady_from..worker.last_beat + LIFETIME / 2).contains(&self.now)
        });
        let is_alive =
            |id| (self.workers.get(id)).is_some_and(|w| self.now < w.last_beat + LIFETIME);
        let free = self.tasks.values().filter(|task| {
            let home = task.home.as_ref();
            self.live(&task.lease).is_none()
                && (!claim.is_for_own || home == Some(&claim.worker))
                && (claim.is_urgent).is_none_or(|wanted| wanted == task.state.is_urgent())
                && home.is_none_or(|home| *home == claim.worker || is_steady && !is_alive(home))
        });
        self.check_choice(claim, ids, free.map(|task| (&task.spec.id, task.due)));
        let mut adopted = 0;
        for id in ids {
            let lease = self.lease(claim);
            let task = self.tasks.get_mut(id).unwrap();
            (task.lease, task.claims) = (lease, task.claims + 1);
            if let Some(home) = task.home.as_mut().filter(|home| **home != claim.worker) {
                (*home, adopted) = (claim.worker.clone(), adopted + 1);
            }
        }
        adopted
    }

    /// Checks that `claim` should have got the events of the tasks `ids`.
    pub(super) fn claim_events(&mut self, claim: &Claim, ids: &[String]) {
        let free = (self.tasks.values()).filter(|task| self.live(&task.event.lease).is_none());
        self.check_choice(claim, ids, free.map(|task| (&task.spec.id, task.event.due)));
        for id in ids {
            let lease = self.lease(claim);
            let event = &mut self.tasks.get_mut(id).unwrap().event;
            (event.lease, event.leased_version) = (lease, event.version);
        }
    }

    /// Whether `token` still held the event.
    pub(super) fn settle(&mut self, id: &str, token: &str, settlement: &Settlement) -> bool {
        if self.live(&self.tasks[id].event.lease) != Some(token) {
            return false;
        }
        let event = &mut self.tasks.get_mut(id).unwrap().event;
        event.lease = None;
        if event.leased_version == event.version {
            event.status = settlement.delivery.status;
            let is_retried = event.status == DeliveryStatus::Retry;
            event.due = is_retried.then_some(self.now + settlement.retry_after);
        }
        true
    }

    /// Whether there was a dead letter.
    pub(super) fn redeliver(&mut self, id: &str) -> bool {
        let event = &mut self.tasks.get_mut(id).unwrap().event;
        let is_dead = event.status == DeliveryStatus::DeadLetter;
        if is_dead {
            (event.status, event.due) = (DeliveryStatus::Pending, Some(self.now));
        }
        is_dead
    }

    pub(super) fn check(&self, stored: &[Task]) {
        assert!(sorted_ids(stored).iter().eq(self.tasks.keys()));
        for task in stored {
            let expected = &self.tasks[&task.spec.id];
            let event = &expected.event;
            let is_sending =
                self.live(&event.lease).is_some() && event.leased_version == event.version;
            let delivery = if is_sending {
                DeliveryStatus::Claimed
            } else {
                event.status
            };
            assert_eq!((&task.spec, &task.state), (&expected.spec, &expected.state));
            assert_eq!(
                (task.revision, task.claims, task.delivery.status),
                (expected.revision, expected.claims, delivery)
            );
        }
    }

    /// As many as it could, of those that have been due longest. Among equals it is free to choose.
    fn check_choice<'a>(
        &self,
        claim: &Claim,
        chosen: &[String],
        free: impl Iterator<Item = (&'a String, Option<Duration>)>,
    ) {
        let is_known = self.workers.contains_key(&claim.worker);
        let due = free.filter_map(|(id, due)| Some((id, due.filter(|due| *due <= self.now)?)));
        let due: BTreeMap<_, _> = due.filter(|_| is_known).collect();
        let mut oldest: Vec<_> = due.values().map(Some).collect();
        oldest.sort();
        oldest.truncate(claim.limit);
        let got: Vec<_> = chosen.iter().map(|id| due.get(id)).collect();
        assert_eq!(got, oldest, "{chosen:?} of {due:?}");
    }

    fn lease(&self, claim: &Claim) -> Option<Lease> {
        Some(Lease {
            claim: claim.clone(),
            until: self.now + claim.lease,
        })
    }

    /// The token of a lease that has not expired.
    fn live<'a>(&self, lease: &'a Option<Lease>) -> Option<&'a str> {
        let live = lease.as_ref().filter(|lease| lease.until > self.now);
        live.map(|lease| &*lease.claim.token)
    }
}
