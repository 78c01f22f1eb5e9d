//! Workers, owners, time and crashes take turns at random, through the real state machine. After
//! every step the database must agree with [`Model`], in which terminal is final, a task has one
//! live lease at most, no stale write lands, and a pinned task stays with its live owner. A key
//! has one task, a queued call has one sender, and a payload lasts exactly as long as it is needed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use mcp_tasks::DeliveryStatus::{DeadLetter, Delivered, Pending, Retry};
use mcp_tasks::{Answer, CallStep, Event, Idempotency, Refusal};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use sqlx::{AnyConnection, AssertSqlSafe};
use tokio::runtime::Handle;

use super::model::{Expected, LIFETIME, Model};
use super::*;
use crate::support::Place;

const WORKERS: usize = 2;

for_each_place!(
    [sqlite, postgres],
    [every_interleaving_agrees_with_the_model]
);

#[derive(Clone, Debug)]
enum Step {
    Submit {
        worker: usize,
        job: u8,
        is_pinned: bool,
    },
    /// A task is stored before its submit is sent.
    Record {
        worker: usize,
        key: Option<u8>,
    },
    /// A worker decides on the next step of a task's own call, as `Decide` does.
    Advance {
        worker: usize,
        task: Index,
        step: Index,
        is_prompt: bool,
    },
    /// No job came of a submit.
    Withdraw(Index),
    Heartbeat(usize),
    Claim {
        worker: usize,
        limit: usize,
        is_urgent: Option<bool>,
        is_for_own: bool,
    },
    /// A remote call that was started under some lease ends. If it failed, there is no snapshot.
    EndCall(Index, Option<Snapshot>),
    /// Someone reads a task, and decides on a change that is written now or by a later `Write`.
    Decide {
        task: Index,
        transition: Transition,
        is_prompt: bool,
    },
    Write(Index),
    ClaimEvents {
        worker: usize,
        limit: usize,
    },
    Settle(Index, DeliveryStatus),
    Redeliver(Index),
    Elapse(u32),
    /// The process starts again under a new id. What it had begun may still arrive.
    Restart {
        worker: usize,
        is_orderly: bool,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let (worker, index) = (|| 0..WORKERS, any::<Index>);
    let snapshots = [
        Snapshot::working(),
        asking(),
        asking(),
        completed("done"),
        Snapshot::cancelled(),
    ];
    let answer = Transition::Answered(Answer::Input("2026".into()));
    let transitions = vec![
        Transition::CancelRequested,
        Transition::CancelRequested,
        answer.clone(),
        answer,
        Transition::Nudged,
        Transition::Abandoned,
    ];
    let outcomes = select(vec![Delivered, Retry, DeadLetter]);
    prop_oneof![
        4 => (worker(), 0..8_u8, any::<bool>())
            .prop_map(|(worker, job, is_pinned)| Step::Submit { worker, job, is_pinned }),
        2 => worker().prop_map(Step::Heartbeat),
        3 => (worker(), proptest::option::of(0..6_u8))
            .prop_map(|(worker, key)| Step::Record { worker, key }),
        12 => (worker(), index(), index(), proptest::bool::weighted(0.7)).prop_map(
            |(worker, task, step, is_prompt)| Step::Advance { worker, task, step, is_prompt }),
        1 => index().prop_map(Step::Withdraw),
        6 => (worker(), 1..4_usize, proptest::option::weighted(0.3, any::<bool>()),
              proptest::bool::weighted(0.15)).prop_map(
            |(worker, limit, is_urgent, is_for_own)| Step::Claim { worker, limit, is_urgent, is_for_own }),
        8 => (index(), proptest::option::weighted(0.8, select(snapshots.to_vec())))
            .prop_map(|(call, snapshot)| Step::EndCall(call, snapshot)),
        4 => (index(), select(transitions), proptest::bool::weighted(0.7))
            .prop_map(|(task, transition, is_prompt)| Step::Decide { task, transition, is_prompt }),
        3 => index().prop_map(Step::Write),
        3 => (worker(), 1..3_usize).prop_map(|(worker, limit)| Step::ClaimEvents { worker, limit }),
        5 => (index(), outcomes).prop_map(|(event, status)| Step::Settle(event, status)),
        4 => index().prop_map(Step::Redeliver),
        2 => (1..3_u32).prop_map(Step::Elapse),
        1 => (worker(), any::<bool>())
            .prop_map(|(worker, is_orderly)| Step::Restart { worker, is_orderly }),
    ]
}

async fn every_interleaving_agrees_with_the_model(place: &Place) {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: 12,
        max_shrink_iters: 200,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(2026),
        ..ProptestConfig::default()
    });
    let seen = RefCell::new(BTreeSet::new());
    let case = |steps: Vec<Step>| {
        let case = tokio::time::timeout(Duration::from_secs(60), World::play(place, steps));
        let sights = Handle::current().block_on(case).unwrap();
        seen.borrow_mut().extend(sights);
        Ok(())
    };
    let steps = proptest::collection::vec(step(), 0..300);
    tokio::task::block_in_place(|| runner.run(&steps, case)).unwrap();
    // Else the steps have drifted away from what matters.
    let wanted = [
        "a cancel fenced a call",
        "a dead letter was redelivered",
        "a final event was left to send",
        "a handle was taken",
        "a key was taken",
        "a queued call was handed over",
        "a queued call was sent",
        "a recorded task was refused a job that another tracks",
        "a recorded task was withdrawn",
        "a result was withheld",
        "a second sender was stopped",
        "a lease was lost",
        "a pinned task was adopted",
        "a revision was stale",
        "an answer was sent",
        "an event's lease was lost",
    ];
    assert_eq!(seen.into_inner(), wanted.into());
}

/// A change, with the task that it was made from and the transition that made it.
type Decision = (Task, Transition, Change);

struct World<'a> {
    place: &'a Place,
    clock: AnyConnection,
    model: Model,
    workers: Vec<(String, Store)>,
    calls: Vec<(Task, String)>,
    decisions: Vec<Decision>,
    sends: Vec<(Event, String)>,
    /// The tasks with an answer that is yet to be sent.
    answered: BTreeSet<String>,
    /// The tasks whose own call someone has been allowed to send, and has not given back.
    sent: BTreeSet<String>,
    serial: usize,
    seen: BTreeSet<&'static str>,
}

impl<'a> World<'a> {
    async fn play(place: &'a Place, steps: Vec<Step>) -> BTreeSet<&'static str> {
        let mut workers = Vec::new();
        for worker in 0..WORKERS {
            workers.push((format!("w{worker}"), place.tasks().await));
        }
        let mut world = Self {
            place,
            clock: place.connect().await,
            model: Model::default(),
            workers,
            calls: Vec::new(),
            decisions: Vec::new(),
            sends: Vec::new(),
            answered: BTreeSet::new(),
            sent: BTreeSet::new(),
            serial: 0,
            seen: BTreeSet::new(),
        };
        world
            .execute("DELETE FROM tasks; DELETE FROM task_workers")
            .await;
        for step in (0..WORKERS).map(Step::Heartbeat).chain(steps) {
            world.serial += 1;
            world.take(step).await;
            world.model.check(&world.tasks().await);
        }
        world.check_the_end().await;
        world.seen
    }

    async fn take(&mut self, step: Step) {
        let name = self.serial.to_string();
        match step {
            Step::Submit {
                worker,
                job,
                is_pinned,
            } => self.submit(worker, job, is_pinned).await,
            Step::Heartbeat(worker) => self.heartbeat(worker).await,
            Step::Record { worker, key } => self.record(worker, key).await,
            Step::Advance {
                worker,
                task,
                step,
                is_prompt,
            } => self.advance(worker, task, step, is_prompt).await,
            Step::Withdraw(task) => self.withdraw(task).await,
            Step::Claim {
                worker,
                limit,
                is_urgent,
                is_for_own,
            } => {
                let (id, store) = &self.workers[worker];
                let mut claim = Claim::new(id, &name, 2 * HOUR, limit);
                (claim.is_urgent, claim.is_for_own) = (is_urgent, is_for_own);
                let tasks = store.claim(&claim).await.unwrap();
                let ids: Vec<_> = tasks.iter().map(|task| task.spec.id.clone()).collect();
                let adopted = self.model.claim(&claim, &ids);
                self.note("a pinned task was adopted", adopted > 0);
                self.calls
                    .extend(tasks.into_iter().map(|task| (task, name.clone())));
            }
            Step::EndCall(call, snapshot) => {
                if let Some((task, token)) = remove(&mut self.calls, call) {
                    self.end_call(&task, &token, snapshot).await;
                }
            }
            Step::Decide {
                task,
                transition,
                is_prompt,
            } => {
                if let Some(task) = remove(&mut self.tasks().await, task) {
                    self.decide(task, transition, &rules(), is_prompt).await;
                }
            }
            Step::Write(decision) => {
                if let Some(decision) = remove(&mut self.decisions, decision) {
                    self.write_decision(decision).await;
                }
            }
            Step::ClaimEvents { worker, limit } => self.claim_events(worker, limit).await,
            Step::Settle(send, status) => {
                if let Some((event, token)) = remove(&mut self.sends, send) {
                    let settlement = settlement(status, HOUR);
                    let is_held = self.model.settle(&event.task_id, &token, &settlement);
                    let settled = self.store().settle_event(&event, &token, &settlement).await;
                    assert_eq!(settled, Ok(is_held));
                    self.note("an event's lease was lost", !is_held);
                }
            }
            Step::Redeliver(task) => {
                if let Some(id) = remove(&mut sorted_ids(&self.tasks().await), task) {
                    let was_dead = self.model.redeliver(&id);
                    assert_eq!(self.store().redeliver(&id, AUDIENCE).await, Ok(was_dead));
                    self.note("a dead letter was redelivered", was_dead);
                }
            }
            Step::Elapse(hours) => self.elapse(hours * HOUR).await,
            Step::Restart { worker, is_orderly } => {
                let successor = (name, self.place.tasks().await);
                let (id, store) = std::mem::replace(&mut self.workers[worker], successor);
                if is_orderly {
                    store.leave(&id).await.unwrap();
                    self.model.leave(&id);
                }
                self.heartbeat(worker).await;
            }
        }
    }

    async fn submit(&mut self, worker: usize, job: u8, is_pinned: bool) {
        let worker = &self.workers[worker].0;
        let (mut spec, home) = (
            spec(&self.serial.to_string()),
            is_pinned.then(|| worker.clone()),
        );
        (spec.remote_id, spec.is_pinned) = (job.to_string(), is_pinned);
        let first = spec.first_change(Snapshot::submitted(), &rules());
        self.insert(spec, home, &first).await;
    }

    async fn insert(&mut self, spec: TaskSpec, home: Option<String>, first: &Change) {
        let stored = self
            .store()
            .insert(&spec, home.as_deref(), first)
            .await
            .unwrap();
        let (has_handle, has_key) = (
            self.model.has_handle(&spec.remote_id),
            self.model.has_key_of(&spec),
        );
        assert_eq!(stored.is_none(), has_handle || has_key);
        self.note("a handle was taken", has_handle);
        self.note("a key was taken", has_key);
        if stored.is_some() {
            let (id, task) = (spec.id.clone(), Expected::new(spec, home));
            self.model.tasks.insert(id.clone(), task);
            self.model.write(&id, first);
        }
    }

    async fn record(&mut self, worker: usize, key: Option<u8>) {
        let mut spec = spec(&self.serial.to_string());
        spec.idempotency = key.map(|key| Idempotency::new("ada", &key.to_string(), &Json::NULL));
        let first = spec.change_before_submit(Some(spec.id.as_str().into()), &rules());
        self.insert(spec, Some(self.workers[worker].0.clone()), &first)
            .await;
    }

    /// Takes one of the steps that the state machine allows one of the tasks that were recorded.
    async fn advance(&mut self, worker: usize, task: Index, step: Index, is_prompt: bool) {
        let mut tasks = self.tasks().await;
        tasks.retain(|task| {
            task.spec.remote_id.starts_with("job-") && !task.state.status().is_terminal()
        });
        let Some(task) = remove(&mut tasks, task) else {
            return;
        };
        let (mut rules, mut job) = (rules(), task.spec.clone());
        rules.worker.clone_from(&self.workers[worker].0);
        job.remote_id = (self.serial % 8).to_string();
        let (sender, call) = (&rules.worker, Some(task.spec.id.as_str().into()));
        let mut steps = Vec::from(
            [
                CallStep::Promised,
                CallStep::Unanswered("no answer".into()),
                CallStep::Accepted(job.into(), Snapshot::submitted()),
                CallStep::Queued,
                CallStep::Queued,
                CallStep::Sending(sender.clone()),
                CallStep::Sending(sender.clone()),
                CallStep::Unsent(sender.clone(), call),
                CallStep::HandedOver(NOW),
                CallStep::Withheld("reply".into()),
            ]
            .map(Transition::Call),
        );
        steps.retain(|step| task.after(step.clone(), &rules).is_ok());
        if let Some(step) = remove(&mut steps, step) {
            self.decide(task, step, &rules, is_prompt).await;
        }
    }

    async fn withdraw(&mut self, task: Index) {
        let mut tasks = self.tasks().await;
        tasks.retain(|task| {
            task.after(Transition::Call(CallStep::Awaited), &rules())
                .is_ok()
        });
        // Its event could be in flight, which the model does not follow past a deletion.
        tasks.retain(|task| task.delivery.status == DeliveryStatus::None);
        if let Some(Task { spec, revision, .. }) = remove(&mut tasks, task) {
            assert_eq!(self.store().remove(&spec.id, revision + 1).await, Ok(false));
            assert_eq!(self.store().remove(&spec.id, revision).await, Ok(true));
            self.model.tasks.remove(&spec.id);
            self.note("a recorded task was withdrawn", true);
        }
    }

    async fn heartbeat(&mut self, worker: usize) {
        let (id, store) = &self.workers[worker];
        serve(store, id, &[UPSTREAM], LIFETIME).await;
        self.model.heartbeat(id);
    }

    /// The call was a cancel, an answer or a poll, as the task demanded when it was claimed.
    async fn end_call(&mut self, task: &Task, token: &str, snapshot: Option<Snapshot>) {
        let (id, error) = (&task.spec.id, "no answer".to_owned());
        let must_cancel = task.after(Transition::Nudged, &rules()) == Err(Refusal::Cancelling);
        let transition = match (snapshot, must_cancel, self.answered.contains(id)) {
            (None, true, _) => Transition::CancelFailed(error),
            (snapshot, true, _) => Transition::CancelSent(snapshot),
            (None, _, true) => Transition::AnswerFailed(error),
            (Some(_), _, true) => Transition::AnswerSent,
            (None, ..) => Transition::PollFailed(error),
            (Some(snapshot), ..) => Transition::Polled(snapshot),
        };
        let is_answer = matches!(transition, Transition::AnswerSent);
        let change = task.after(transition, &rules()).unwrap();
        let is_held = self.model.holds(id, token);
        self.write(task, Guard::Lease(token), &change, is_held)
            .await;

        let is_cancelled =
            (self.model.tasks.get(id)).is_some_and(|it| it.state.is_cancel_requested());
        let is_overtaken = is_cancelled && !task.state.is_cancel_requested();
        assert!(!(is_overtaken && is_held), "the first cancel fences");
        self.note("a cancel fenced a call", is_overtaken);
        self.note("a lease was lost", !is_held);
        let was_sent = is_held && is_answer && self.answered.remove(id);
        self.note("an answer was sent", was_sent);
    }

    async fn decide(&mut self, task: Task, transition: Transition, rules: &Rules, is_prompt: bool) {
        let is_cancel = matches!(transition, Transition::CancelRequested);
        let Ok(change) = task.after(transition.clone(), rules) else {
            return;
        };
        assert!(
            !(is_cancel && task.state.is_cancel_requested()),
            "a second cancel"
        );
        if is_prompt {
            self.write_decision((task, transition, change)).await;
        } else {
            self.decisions.push((task, transition, change));
        }
    }

    async fn write_decision(&mut self, (task, transition, change): Decision) {
        let id = &task.spec.id;
        let is_current = (self.model.tasks.get(id)).is_some_and(|it| it.revision == task.revision);
        let is_taken =
            (change.spec.as_ref()).is_some_and(|it| self.model.has_handle(&it.remote_id));
        let guard = Guard::Revision(task.revision);
        self.write(&task, guard, &change, is_current && !is_taken)
            .await;
        self.note("a revision was stale", !is_current);
        self.note(
            "a recorded task was refused a job that another tracks",
            is_current && is_taken,
        );
        match transition {
            Transition::Call(CallStep::Sending(_)) if !is_current => {
                self.note("a second sender was stopped", true)
            }
            _ if !is_current => {}
            // Unless the same sender asks again, the call leaves the store as it is sent.
            Transition::Call(CallStep::Sending(_)) => {
                let is_first = self.sent.insert(id.clone());
                assert_eq!(
                    is_first,
                    change.state != task.state,
                    "a call was sent twice"
                );
                assert_eq!(self.store().payload(id).await, Ok(None));
                self.note("a queued call was sent", is_first);
            }
            Transition::Call(CallStep::Unsent(..)) => assert!(self.sent.remove(id)),
            Transition::Call(CallStep::HandedOver(_)) => {
                assert!(
                    !self.sent.contains(id),
                    "a call that was sent was handed over"
                );
                assert_eq!(self.store().payload(id).await, Ok(Some(id.as_str().into())));
                self.note("a queued call was handed over", true);
            }
            Transition::Call(CallStep::Withheld(reply)) => {
                assert_eq!(self.store().payload(id).await, Ok(Some(reply)));
                assert_eq!(change.result, None);
                self.note("a result was withheld", true);
            }
            _ => {}
        }
        if is_current && task.state.question().is_some() && change.state.question().is_none() {
            self.answered.insert(task.spec.id.clone());
        }
    }

    async fn write(&mut self, read: &Task, guard: Guard<'_>, change: &Change, is_entitled: bool) {
        let id = &read.spec.id;
        assert_eq!(self.store().write(id, guard, change).await, Ok(is_entitled));
        if is_entitled {
            let task = self.model.tasks.get_mut(id).unwrap();
            assert_eq!(task.revision, read.revision, "a stale write landed");
            task.revision += 1;
            self.model.write(id, change);
        }
    }

    async fn claim_events(&mut self, worker: usize, limit: usize) {
        let (id, store) = &self.workers[worker];
        let claim = Claim::new(id, &self.serial.to_string(), 2 * HOUR, limit);
        let events = store.claim_events(&claim).await.unwrap();
        let ids: Vec<_> = events.iter().map(|event| event.task_id.clone()).collect();
        self.model.claim_events(&claim, &ids);
        for event in events {
            assert_eq!(
                event.version,
                self.model.tasks[&event.task_id].event.version
            );
            self.sends.push((event, claim.token.clone()));
        }
    }

    /// Moves every stored deadline back, which is the same as the clock moving on.
    async fn elapse(&mut self, time: Duration) {
        self.model.now += time;
        let back = |column: &str| format!("{column}_ms = {column}_ms - {}", time.as_millis());
        let leased = ["due", "lease_until"].map(back).join(", ");
        let roll = ["alive_until", "steady_from", "steady_until"]
            .map(back)
            .join(", ");
        let updates = format!(
            "UPDATE tasks SET {leased}; UPDATE task_events SET {leased};
             UPDATE task_workers SET {roll}"
        );
        self.execute(&updates).await;
    }

    /// Once all leases have run out, each final event that nobody settled for good is on offer.
    async fn check_the_end(&mut self) {
        self.elapse(LIFETIME).await;
        self.sends.clear();
        self.claim_events(0, usize::MAX).await;
        let offered = self
            .sends
            .drain(..)
            .map(|(event, _)| (event.task_id, event.data));
        let offered: BTreeMap<_, _> = offered.collect();
        for (id, task) in &self.model.tasks {
            assert_eq!(self.store().result(id, None).await.unwrap(), task.result);
            assert_eq!(self.store().payload(id).await.unwrap(), task.payload);
            let status = task.state.status();
            if status.is_terminal() && !matches!(task.event.status, Delivered | DeadLetter) {
                assert!(matches!(task.event.status, Pending | Retry));
                let data = offered[id].object().unwrap();
                assert_eq!(data.text("status").unwrap(), status.as_str());
                self.seen.insert("a final event was left to send");
            }
        }
    }

    /// Each process in turn.
    fn store(&self) -> &Store {
        &self.workers[self.serial % WORKERS].1
    }

    /// In an order that does not depend on the real clock.
    async fn tasks(&self) -> Vec<Task> {
        let mut tasks = self.store().find(&Filter::default(), 1000).await.unwrap();
        tasks.sort_by(|a, b| a.spec.id.cmp(&b.spec.id));
        tasks
    }

    async fn execute(&mut self, statements: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        statements.execute(&mut self.clock).await.unwrap();
    }

    fn note(&mut self, sight: &'static str, is_seen: bool) {
        self.seen.extend(is_seen.then_some(sight));
    }
}

fn remove<T>(items: &mut Vec<T>, index: Index) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(index.index(items.len())))
}
