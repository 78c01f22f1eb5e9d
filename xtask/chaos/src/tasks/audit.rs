//! The guarantees, judged from what the owners, the server, the receiver and the database saw.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use super::history::{History, Write, is_terminal};
use super::jobs::{Course, Job, Kind};
use super::owners::Acknowledged;
use super::receiver::Inbox;
use crate::run::tally;
use crate::verdict::Verdict;

pub(super) struct Evidence<'a> {
    pub(super) tasks: &'a [Acknowledged],
    /// What a gateway says of each of those at the end.
    pub(super) details: &'a [anyhow::Result<Value>],
    pub(super) kind: Kind,
    /// The most submits that the faults can have met on their way.
    pub(super) most_cut: usize,
    pub(super) jobs: &'a [Job],
    pub(super) inbox: &'a Inbox,
    pub(super) history: &'a History,
}

impl Evidence<'_> {
    pub(super) fn audit(&self, verdict: &mut Verdict) {
        let mut jobs = HashMap::<&str, Vec<&Job>>::new();
        for job in self.jobs {
            jobs.entry(&job.order.key).or_default().push(job);
        }
        self.none_lost(verdict);
        self.none_submitted_twice(&jobs, verdict);
        self.none_untracked(&jobs, verdict);
        self.no_stale_write(&jobs, verdict);
        self.all_delivered(verdict);
    }

    fn none_lost(&self, verdict: &mut Verdict) {
        let mut courses = BTreeMap::new();
        for task in self.tasks {
            *courses.entry(task.order.course).or_default() += 1;
        }
        let ends = self.tasks.iter().zip(self.details).map(|(task, detail)| {
            let judged = match detail {
                Ok(detail) if self.lost_its_submit(detail) => Ok(()),
                Ok(detail) => has_right_end(task, &detail["status"], detail),
                Err(error) => Err(anyhow::anyhow!("cannot be read: {error:#}")),
            };
            (&task.id, judged)
        });
        let (count, courses) = (self.tasks.len(), tally(courses));
        let what = format!("of {count} acknowledged tasks lost or with a wrong end ({courses})");
        verdict.none(&what, &offences(ends));
    }

    fn none_submitted_twice(&self, jobs: &HashMap<&str, Vec<&Job>>, verdict: &mut Verdict) {
        let doubled = jobs.iter().filter(|(_, jobs)| jobs.len() > 1);
        let doubled = doubled.map(|(key, jobs)| format!("{key} ran {} times", jobs.len()));
        let what = format!("of {} jobs submitted twice", jobs.len());
        verdict.none(&what, &Vec::from_iter(doubled));

        let retried = self.tasks.iter().filter(|task| task.attempts > 1).count();
        let repeats: usize = self.jobs.iter().map(|job| job.repeats).sum();
        verdict.check(
            retried > 0,
            format!(
                "the faults cut {retried} submits short, and the server knew {repeats} repeats"
            ),
        );
    }

    /// Whether a task ended without learning of a job, which only a plain server excuses.
    fn lost_its_submit(&self, shown: &Value) -> bool {
        let error = shown["error"].as_str().unwrap_or_default();
        self.kind == Kind::Plain
            && [
                "The outcome of the submit is unknown",
                "The job was not started",
            ]
            .iter()
            .any(|it| error.starts_with(it))
    }

    /// Each job's task has followed it to its end, or else says that its outcome is unknown.
    fn none_untracked(&self, jobs: &HashMap<&str, Vec<&Job>>, verdict: &mut Verdict) {
        let details = self.tasks.iter().zip(self.details);
        let details =
            details.filter_map(|(task, detail)| Some((&*task.order.key, detail.as_ref().ok()?)));
        let details: HashMap<_, _> = details.collect();
        let is_tracked = |key: &&&str| {
            details.get(**key).is_some_and(|detail| {
                detail["result"]["key"] == ***key
                    || self.kind == Kind::Plain && detail["outcome_unknown"] == true
            })
        };
        let orphans = Vec::from_iter(
            jobs.keys()
                .filter(|key| !is_tracked(key))
                .map(ToString::to_string),
        );
        verdict.none(
            &format!("of {} jobs without a record", jobs.len()),
            &orphans,
        );

        let lost = Vec::from_iter(
            details
                .iter()
                .filter(|(_, detail)| self.lost_its_submit(detail)),
        );
        let with_job = lost
            .iter()
            .filter(|(key, _)| jobs.contains_key(*key))
            .count();
        let (lost, most) = (lost.len(), self.most_cut);
        if self.kind == Kind::Plain {
            verdict.check(
                lost <= most,
                format!("{lost} tasks never had a reply to their submit (at most {most}); {with_job} of them have a job"),
            );
        }
    }

    fn no_stale_write(&self, jobs: &HashMap<&str, Vec<&Job>>, verdict: &mut Verdict) {
        let judged = self.history.iter();
        let mut stale = offences(judged.map(|(id, writes)| (id, is_in_order(writes, jobs))));
        // Without this, triggers that no longer fit the schema would find nothing and pass.
        for (task, detail) in self.tasks.iter().zip(self.details) {
            let mut writes = self.history.get(&task.id).into_iter().flatten();
            let last = writes.clone().rev().find_map(|it| it.result.as_ref());
            let has_end = writes.any(|it| it.status.as_deref().is_some_and(is_terminal));
            let result = detail.as_ref().ok().map(|detail| &detail["result"]);
            if !has_end || last != result.filter(|result| !result.is_null()) {
                stale.push(format!("{}: the history lacks its end", task.id));
            }
        }
        let writes = self.history.values().flatten();
        let writes = writes.filter(|write| write.status.is_some()).count();
        verdict.none(
            &format!("tasks with a stale write ({writes} writes)"),
            &stale,
        );

        let expired: usize = self.jobs.iter().map(|job| job.expired_reports.len()).sum();
        let overtaken: usize = self.jobs.iter().map(|job| job.overtaken_reports).sum();
        verdict.check(
            expired > 0 && overtaken > 0,
            format!("{expired} reports came after their lease, and {overtaken} after a newer one"),
        );
    }

    fn all_delivered(&self, verdict: &mut Verdict) {
        let judged = (self.tasks.iter()).map(|task| (&task.id, self.has_final_event(task)));
        verdict.none("tasks without one right final event", &offences(judged));
        let events = || self.inbox.events.values().flat_map(BTreeMap::values);
        let tries: usize = events().map(|event| event.tries).sum();
        let what = format!("webhooks with a wrong signature, time or id ({tries} were right)");
        verdict.none(&what, &self.inbox.invalid);
        verdict.none("webhooks changed between tries", &self.inbox.unstable);
        let retried = events().filter(|event| event.tries > 1).count();
        let repeated = events().filter(|event| event.acceptances > 1).count();
        verdict.check(
            retried > 0,
            format!("{retried} events were sent again, {repeated} of them after being accepted"),
        );
    }

    fn has_final_event(&self, task: &Acknowledged) -> anyhow::Result<()> {
        let events: Vec<_> = self.inbox.final_events(&task.id).collect();
        let [event] = events[..] else {
            bail!("{} final events", events.len());
        };
        ensure!(event.acceptances > 0, "not sent again after a refusal");
        let (body, data) = (&event.body, &event.body["data"]);
        let kind = format!("task.{}", data["status"].as_str().unwrap_or_default());
        let is_owners =
            data["user_id"] == task.owner.user && data["thread_id"] == task.owner.thread;
        ensure!(is_owners && body["type"] == kind, "{body}");
        if self.lost_its_submit(&data["untrusted"]) {
            return Ok(());
        }
        has_right_end(task, &data["status"], &data["untrusted"])
    }
}

fn has_right_end(task: &Acknowledged, status: &Value, shown: &Value) -> anyhow::Result<()> {
    let key = &task.order.key;
    let (end, error) = match task.order.course {
        Course::Fails => ("failed", Some(key)),
        Course::IsCancelled => ("cancelled", None),
        _ => ("completed", None),
    };
    let result = &shown["result"];
    let expected = json!([end, error, key, task.answer()]);
    let found = json!([status, shown["error"], result["key"], result["answer"]]);
    ensure!(found == expected, "expected {expected}, found {shown}");
    Ok(())
}

/// Reports are stored in the order in which they were made, each within its lease, and none after
/// the end.
fn is_in_order(writes: &[Write], jobs: &HashMap<&str, Vec<&Job>>) -> anyhow::Result<()> {
    let (mut newest, mut ended_in, mut keys) = (0, None, HashSet::new());
    for write in writes {
        let is_after_end = ended_in.is_some_and(|it| it != write.transaction);
        ensure!(!is_after_end, "{write:?} came after its end");
        if write.status.as_deref().is_some_and(is_terminal) {
            ended_in = Some(write.transaction);
        }
        let Some(result) = &write.result else {
            continue;
        };
        let key = result["key"].as_str().context("a result without a key")?;
        let report = result["report"].as_u64().context("an unnumbered result")?;
        keys.insert(key);
        ensure!(keys.len() == 1, "it has results of the jobs {keys:?}");
        ensure!(report > newest, "report {report} was stored after {newest}");
        let job = jobs.get(key).context("a result of no job")?[0];
        let was_expired = job.expired_reports.contains(&report);
        ensure!(!was_expired, "report {report} was stored after its lease");
        newest = report;
    }
    Ok(())
}

fn offences<'a>(judged: impl Iterator<Item = (&'a String, anyhow::Result<()>)>) -> Vec<String> {
    let describe =
        |(id, judged): (_, anyhow::Result<()>)| Some(format!("{id}: {:#}", judged.err()?));
    judged.filter_map(describe).collect()
}
