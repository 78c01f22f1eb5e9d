//! A store that forgets everything when it is dropped.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use mcp_transport::wire::Json;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    Backlog, Change, Claim, Event, Filter, Guard, Next, Settlement, StoreError, TaskStore,
};
use crate::text::cut;
use crate::{Delivery, DeliveryStatus, Handle, Idempotency, Task, TaskSpec};

const FORGET_WORKERS_AFTER: Duration = Duration::from_secs(7 * 86_400);
/// Longer waits are cut to this, so that no sum overflows.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A [`TaskStore`] for tests and experiments. It is **not durable**, and looks at every task to
/// answer a claim or a list.
///
/// It goes by tokio's clock, so a test can pause time. Its clones share their contents.
#[derive(Clone)]
pub struct MemoryTaskStore {
    started: (SystemTime, Instant),
    tables: Arc<Mutex<Tables>>,
}

#[derive(Default)]
struct Tables {
    tasks: BTreeMap<String, Row>,
    workers: HashMap<String, Worker>,
}

struct Row {
    task: Task,
    result: Option<Json>,
    payload: Option<Json>,
    home: Option<String>,
    /// `None` once it has finished.
    due_at: Option<SystemTime>,
    lease: Option<Lease>,
    outbox: Option<Outbox>,
    /// With the version of the event that it was taken on, which may since have been replaced.
    event_lease: Option<(Lease, u64)>,
}

struct Outbox {
    event: Event,
    audience: String,
    queued_at: SystemTime,
    due_at: SystemTime,
}

struct Lease {
    worker: String,
    token: String,
    until: SystemTime,
}

struct Worker {
    serves: Vec<String>,
    alive_until: SystemTime,
    steady: Range<SystemTime>,
}

impl Default for MemoryTaskStore {
    fn default() -> Self {
        let since_epoch = UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            started: (later(UNIX_EPOCH, since_epoch), Instant::now()),
            tables: Arc::default(),
        }
    }
}

impl fmt::Debug for MemoryTaskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryTaskStore").finish_non_exhaustive()
    }
}

impl MemoryTaskStore {
    fn lock(&self) -> (MutexGuard<'_, Tables>, SystemTime) {
        let (time, instant) = self.started;
        (self.tables.lock(), later(time, instant.elapsed()))
    }
}

#[async_trait]
impl TaskStore for MemoryTaskStore {
    async fn insert(
        &self,
        spec: &TaskSpec,
        home: Option<&str>,
        first: &Change,
    ) -> Result<Option<Task>, StoreError> {
        let (mut tables, now) = self.lock();
        let has_key = |key: &Idempotency| tables.matching(&Filter::made_under(key)).count() > 0;
        if tables.tracks_for_another(spec) || spec.idempotency.as_ref().is_some_and(has_key) {
            return Ok(None);
        }
        if tables.tasks.contains_key(&spec.id) {
            return Err(StoreError::new("another task has this id"));
        }
        let mut row = Row {
            task: Task::new(spec.clone(), first.state.clone(), now),
            result: None,
            payload: None,
            home: home.map(Into::into),
            due_at: None,
            lease: None,
            outbox: None,
            event_lease: None,
        };
        row.apply(first, now);
        let task = row.view(now);
        tables.tasks.insert(spec.id.clone(), row);
        Ok(Some(task))
    }

    async fn write(&self, id: &str, guard: Guard<'_>, change: &Change) -> Result<bool, StoreError> {
        let (mut tables, now) = self.lock();
        let is_taken = (change.spec.as_ref()).is_some_and(|spec| tables.tracks_for_another(spec));
        let Some(row) = tables.tasks.get_mut(id).filter(|_| !is_taken) else {
            return Ok(false);
        };
        let is_entitled = match guard {
            Guard::Lease(token) => row.lease.as_ref().is_some_and(|l| l.is_held(token, now)),
            Guard::Revision(revision) => row.task.revision == revision,
        };
        if !is_entitled || row.due_at.is_none() {
            return Ok(false);
        }
        row.apply(change, now);
        row.task.revision += 1;
        Ok(true)
    }

    async fn remove(&self, id: &str, revision: u64) -> Result<bool, StoreError> {
        let (mut tables, _) = self.lock();
        let is_current = |row: &Row| row.task.revision == revision && row.due_at.is_some();
        Ok(tables.tasks.get(id).is_some_and(is_current) && tables.tasks.remove(id).is_some())
    }

    async fn payload(&self, id: &str) -> Result<Option<Json>, StoreError> {
        Ok((self.lock().0.tasks.get(id)).and_then(|row| row.payload.clone()))
    }

    async fn find(&self, filter: &Filter, limit: usize) -> Result<Vec<Task>, StoreError> {
        let (tables, now) = self.lock();
        let mut rows: Vec<_> = tables.matching(filter).collect();
        rows.sort_by_key(|row| row.task.created_at);
        let newest = rows.into_iter().rev().take(limit);
        Ok(newest.map(|row| row.view(now)).collect())
    }

    async fn count(&self, filter: &Filter) -> Result<u64, StoreError> {
        Ok(self.lock().0.matching(filter).count() as u64)
    }

    async fn result(
        &self,
        id: &str,
        max_chars: Option<usize>,
    ) -> Result<Option<String>, StoreError> {
        let (tables, _) = self.lock();
        let result = tables.tasks.get(id).and_then(|row| row.result.as_ref());
        Ok(result.map(|result| cut(result.as_str(), max_chars.unwrap_or(usize::MAX))))
    }

    async fn claim(&self, claim: &Claim) -> Result<Vec<Task>, StoreError> {
        let (mut tables, now) = self.lock();
        let Tables { tasks, workers } = &mut *tables;
        let Some(worker) = workers.get(&claim.worker) else {
            return Ok(Vec::new());
        };
        let is_alive = |id: &String| workers.get(id).is_some_and(|w| w.alive_until > now);
        let is_steady = worker.steady.contains(&now);
        let may_take = |home: &String| *home == claim.worker || (is_steady && !is_alive(home));
        let qualifies = |row: &&mut Row| {
            let upstream = &row.task.spec.upstream;
            row.due_at.is_some_and(|due_at| due_at <= now)
                && !row.is_leased(now)
                && worker.serves.contains(upstream)
                && !claim.except.contains(upstream)
                && row.home.as_ref().is_none_or(may_take)
                && (!claim.is_for_own || row.home.as_ref() == Some(&claim.worker))
                && (claim.is_urgent).is_none_or(|wanted| wanted == row.task.state.is_urgent())
        };
        let mut due: Vec<_> = tasks.values_mut().filter(qualifies).collect();
        due.sort_by_key(|row| row.due_at);
        if claim.takes_turns {
            let mut turns = HashMap::<String, usize>::new();
            due.sort_by_cached_key(|row| {
                let turn = turns.entry(row.task.spec.user.clone()).or_default();
                std::mem::replace(turn, *turn + 1)
            });
        }
        let leased = due.into_iter().take(claim.limit).map(|row| {
            row.lease = Some(Lease::new(claim, now));
            row.home = row.home.take().map(|_| claim.worker.clone());
            row.task.claims = row.task.claims.saturating_add(1);
            row.view(now)
        });
        Ok(leased.collect())
    }

    async fn claim_events(&self, claim: &Claim) -> Result<Vec<Event>, StoreError> {
        let (mut tables, now) = self.lock();
        let Tables { tasks, workers } = &mut *tables;
        let Some(Worker { serves, .. }) = workers.get(&claim.worker) else {
            return Ok(Vec::new());
        };
        let qualifies = |row: &&mut Row| {
            let is_served = |outbox: &Outbox| {
                serves.contains(&outbox.audience) || serves.contains(&row.task.spec.upstream)
            };
            let status = row.task.delivery.status;
            matches!(status, DeliveryStatus::Pending | DeliveryStatus::Retry)
                && (row.event_lease.as_ref()).is_none_or(|(lease, _)| lease.until <= now)
                && (row.outbox.as_ref()).is_some_and(|o| o.due_at <= now && is_served(o))
        };
        let mut due: Vec<_> = tasks.values_mut().filter(qualifies).collect();
        due.sort_by_key(|row| row.outbox.as_ref().map(|outbox| outbox.due_at));
        if claim.takes_turns {
            due.reverse();
            due.sort_by_key(|row| row.task.delivery.failures);
        }
        let leased = due.into_iter().take(claim.limit).filter_map(|row| {
            let outbox = row.outbox.as_ref()?;
            let mut event = outbox.event.clone();
            event.age = now.duration_since(outbox.queued_at).unwrap_or_default();
            event.failures = row.task.delivery.failures;
            row.event_lease = Some((Lease::new(claim, now), event.version));
            Some(event)
        });
        Ok(leased.collect())
    }

    async fn settle_event(
        &self,
        event: &Event,
        token: &str,
        settlement: &Settlement,
    ) -> Result<bool, StoreError> {
        let (mut tables, now) = self.lock();
        let Some(row) = tables.tasks.get_mut(&event.task_id) else {
            return Ok(false);
        };
        let ended = (row.event_lease).take_if(|(lease, _)| lease.is_held(token, now));
        if ended.is_some()
            && let Some(outbox) = &mut row.outbox
            && outbox.event.version == event.version
        {
            outbox.due_at = later(now, settlement.retry_after);
            row.task.delivery = settlement.delivery.clone();
        }
        Ok(ended.is_some())
    }

    async fn redeliver(&self, id: &str, audience: &str) -> Result<bool, StoreError> {
        let (mut tables, now) = self.lock();
        if let Some(row) = tables.tasks.get_mut(id)
            && let Some(outbox) = &mut row.outbox
            && row.task.delivery.status == DeliveryStatus::DeadLetter
        {
            (outbox.audience, outbox.queued_at, outbox.due_at) = (audience.into(), now, now);
            row.task.delivery = pending();
            return Ok(true);
        }
        Ok(false)
    }

    async fn heartbeat(
        &self,
        worker: &str,
        serves: &[String],
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let (mut tables, now) = self.lock();
        let alive_until = later(now, lifetime);
        let steady_from = match tables.workers.get(worker) {
            Some(before) if before.steady.end <= now => alive_until,
            Some(before) => before.steady.start,
            None => now,
        };
        let entry = Worker {
            serves: serves.to_vec(),
            alive_until,
            steady: steady_from..later(now, lifetime / 2),
        };
        tables.workers.insert(worker.into(), entry);
        Ok(())
    }

    async fn leave(&self, worker: &str) -> Result<(), StoreError> {
        let (mut tables, _) = self.lock();
        tables.workers.remove(worker);
        for row in tables.tasks.values_mut() {
            row.lease.take_if(|lease| lease.worker == worker);
            row.event_lease.take_if(|(lease, _)| lease.worker == worker);
        }
        Ok(())
    }

    async fn is_served(&self, upstream: &str) -> Result<bool, StoreError> {
        let (tables, now) = self.lock();
        let mut live = tables.workers.values().filter(|w| w.alive_until > now);
        Ok(live.any(|worker| worker.serves.iter().any(|served| served == upstream)))
    }

    async fn pinned_to(&self, worker: &str) -> Result<Vec<String>, StoreError> {
        let (tables, _) = self.lock();
        let unfinished = tables.tasks.values().filter(|row| row.due_at.is_some());
        let pinned = unfinished.filter(|row| row.home.as_deref() == Some(worker));
        Ok(pinned.map(|row| row.task.spec.id.clone()).collect())
    }

    async fn busy_upstreams(&self) -> Result<Vec<String>, StoreError> {
        let (tables, _) = self.lock();
        let unfinished = tables.tasks.values().filter(|row| row.due_at.is_some());
        let upstreams: BTreeSet<_> = unfinished.map(|row| &row.task.spec.upstream).collect();
        Ok(upstreams.into_iter().cloned().collect())
    }

    async fn backlog(&self) -> Result<Backlog, StoreError> {
        let ((tables, now), mut backlog) = (self.lock(), Backlog::default());
        for row in tables.tasks.values() {
            backlog.unfinished += u64::from(row.due_at.is_some());
            if let Some(due_at) = row.due_at.filter(|_| !row.is_leased(now)) {
                let overdue = now.duration_since(due_at).unwrap_or_default();
                backlog.overdue = backlog.overdue.max(overdue);
            }
            match row.task.delivery.status {
                DeliveryStatus::Pending | DeliveryStatus::Retry => backlog.waiting_events += 1,
                DeliveryStatus::DeadLetter => backlog.dead_letters += 1,
                _ => {}
            }
        }
        Ok(backlog)
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        let (mut tables, now) = self.lock();
        let Tables { tasks, workers } = &mut *tables;
        workers.retain(|_, worker| later(worker.alive_until, FORGET_WORKERS_AFTER) > now);
        let is_expired = |row: &Row| row.task.expires_at.is_some_and(|time| time <= now);
        let expired = tasks.extract_if(.., |_, row| is_expired(row));
        Ok(expired.take(limit).count())
    }
}

impl Tables {
    /// In order of id.
    fn matching(&self, filter: &Filter) -> impl Iterator<Item = &Row> {
        self.tasks.values().filter(|row| row.matches(filter))
    }

    /// Whether another unfinished task of the same user has the job of `spec`.
    fn tracks_for_another(&self, spec: &TaskSpec) -> bool {
        let mut rivals = Filter::user(&spec.user).unfinished();
        rivals.handle = Some(Handle::of(spec));
        self.matching(&rivals)
            .any(|row| row.task.spec.id != spec.id)
    }
}

impl Row {
    fn apply(&mut self, change: &Change, now: SystemTime) {
        let task = &mut self.task;
        (task.state, task.updated_at) = (change.state.clone(), now);
        (task.claims, self.lease) = (0, None);
        (self.due_at, task.expires_at) = match change.next {
            Next::Due(wait) => (Some(later(now, wait)), None),
            Next::Expire(wait) => (None, Some(later(now, wait))),
        };
        if let Some(spec) = &change.spec {
            task.spec = spec.clone();
        }
        change.home.apply_to(&mut self.home);
        change.payload.apply_to(&mut self.payload);
        if change.is_poll {
            task.polled_at = Some(now);
        }
        if change.result.is_some() {
            self.result = change.result.clone();
        }
        if let Some(event) = &change.event {
            task.delivery = pending();
            self.outbox = Some(Outbox {
                event: Event::new(&task.spec.id, event.version, now, event.data.clone()),
                audience: event.audience.clone(),
                queued_at: now,
                due_at: now,
            });
        }
    }

    fn is_leased(&self, now: SystemTime) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.until > now)
    }

    fn view(&self, now: SystemTime) -> Task {
        let mut task = self.task.clone();
        if let (Some(outbox), Some((lease, version))) = (&self.outbox, &self.event_lease)
            && lease.until > now
            && outbox.event.version == *version
        {
            task.delivery.status = DeliveryStatus::Claimed;
        }
        task
    }

    fn matches(&self, filter: &Filter) -> bool {
        let spec = &self.task.spec;
        let allows = |wanted: &Option<String>, value| wanted.as_ref().is_none_or(|w| w == value);
        let key = spec.idempotency.as_ref().map(|it| &it.key);
        let position = (self.task.created_at, &spec.id);
        (filter.ids.as_ref()).is_none_or(|ids| ids.contains(&spec.id))
            && allows(&filter.user, &spec.user)
            && allows(&filter.thread, &spec.thread)
            && allows(&filter.server, &spec.server)
            && (filter.handle.as_ref()).is_none_or(|wanted| *wanted == Handle::of(spec))
            && (filter.idempotency_key.as_ref()).is_none_or(|wanted| Some(wanted) == key)
            && (!filter.is_unfinished || self.due_at.is_some())
            && (filter.after.as_ref()).is_none_or(|last| position < (last.created_at, &last.id))
    }
}

impl Lease {
    fn new(claim: &Claim, now: SystemTime) -> Self {
        Self {
            worker: claim.worker.clone(),
            token: claim.token.clone(),
            until: later(now, claim.lease),
        }
    }

    fn is_held(&self, token: &str, now: SystemTime) -> bool {
        self.token == token && self.until > now
    }
}

fn pending() -> Delivery {
    Delivery {
        status: DeliveryStatus::Pending,
        ..Delivery::default()
    }
}

/// In whole milliseconds, as a database keeps time.
fn later(time: SystemTime, wait: Duration) -> SystemTime {
    time + Duration::from_millis(wait.min(CENTURY).as_millis() as u64)
}
