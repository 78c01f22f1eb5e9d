//! The job server. It numbers each job's reports, and sends some of them late.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use testkit::{Call, Mock, Setup, Upstream};
use tokio::time::{Instant, sleep};

pub(super) const LEASE: Duration = Duration::from_secs(5);
pub(super) const SERVER: &str = "jobs";

/// The arguments of a submit.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Order {
    /// Tells it from all others, and is its client's idempotency key.
    pub(super) key: String,
    pub(super) course: Course,
    /// How long the job runs before it ends or asks, or before its owner cancels it.
    pub(super) time: Duration,
    /// Fixes which reports are late.
    pub(super) seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) enum Course {
    Completes,
    Fails,
    /// It completes once it is answered.
    Asks,
    /// It runs until it is cancelled.
    IsCancelled,
    /// It never ends, is never late, and wants polls as often as the gateway allows.
    Spins,
}

/// What the server makes of a submit that it has had before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// It gives the same job, which it knows by `request_id`.
    Idempotent,
    /// It starts another.
    Plain,
}

pub(super) struct Job {
    pub(super) order: Order,
    request_id: Option<Value>,
    /// How often its submit came again.
    pub(super) repeats: usize,
    /// The number of the latest report, which is in that report's `result`.
    pub(super) reports: u64,
    pub(super) polls: u64,
    pub(super) answers: Vec<Value>,
    pub(super) cancels: usize,
    /// The reports that were held for longer than a lease lasts.
    pub(super) expired_reports: Vec<u64>,
    /// How many went to a gateway that still waited for them, after a newer one had gone out.
    pub(super) overtaken_reports: usize,
    newest_sent: u64,
    started: Instant,
    random: Rng,
}

pub(super) struct JobServer {
    kind: Kind,
    mock: Mock,
    jobs: Jobs,
}

/// A job's id is its index.
type Jobs = Arc<Mutex<Vec<Job>>>;

impl JobServer {
    pub(super) fn start(kind: Kind) -> Self {
        let (mock, jobs) = (Mock::start(SERVER, Upstream::MODERN_HTTP), Jobs::default());
        let mut script = mock.script();
        script.keeps_record = false;
        let all = jobs.clone();
        script.tool("submit", move |call| submit(all.clone(), call));
        for tool in ["status", "cancel", "answer"] {
            let all = jobs.clone();
            script.tool(tool, move |call| report(all.clone(), tool, call));
        }
        drop(script);
        Self { kind, mock, jobs }
    }

    pub(super) fn add_to(&self, setup: Setup) -> Setup {
        let mut toolset = json!({
            "name": "job",
            "submit_tool": "submit",
            "status_tool": "status",
            "cancel_tool": "cancel",
            "input_tool": "answer",
        });
        if self.kind == Kind::Idempotent {
            toolset["idempotency_argument"] = "request_id".into();
        }
        setup.server_with(&self.mock, json!({"task_toolsets": [toolset]}))
    }

    pub(super) fn jobs(&self) -> MutexGuard<'_, Vec<Job>> {
        self.jobs.lock()
    }
}

async fn submit(jobs: Jobs, call: Call) {
    let order = Order::deserialize(call.arguments()).expect("the arguments as they were sent");
    let mut random = Rng::with_seed(order.seed);
    // The time in which a kill loses the reply.
    let delay = Duration::from_millis(random.u64(..40));
    let id = {
        let (mut jobs, request_id) = (jobs.lock(), call.arguments().get("request_id"));
        let known = request_id.and_then(|_| {
            jobs.iter()
                .rposition(|job| job.request_id.as_ref() == request_id)
        });
        match known {
            Some(id) => jobs[id].repeats += 1,
            None => jobs.push(Job::start(order, request_id.cloned(), random)),
        }
        known.unwrap_or(jobs.len() - 1)
    };
    sleep(delay).await;
    reply(&call, json!({"status": "running"}), id);
}

async fn report(jobs: Jobs, tool: &str, call: Call) {
    let id = call.arguments()["task_id"].as_str();
    let id: usize = id.and_then(|id| id.parse().ok()).expect("a job's id");
    let (report, number, delay) = {
        let job = &mut jobs.lock()[id];
        job.reports += 1;
        let mut delay = Duration::ZERO;
        match tool {
            "cancel" => job.cancels += 1,
            "answer" => job.answers.push(call.arguments()["input"].clone()),
            _ => delay = job.note_poll(),
        }
        (job.report(), job.reports, delay)
    };
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let job = &mut jobs.lock()[id];
    job.overtaken_reports += usize::from(number < job.newest_sent && !call.is_cancelled());
    job.newest_sent = job.newest_sent.max(number);
    reply(&call, report, id);
}

fn reply(call: &Call, mut content: Value, id: usize) {
    content["task_id"] = id.to_string().into();
    call.reply(json!({"content": [], "structuredContent": content}));
}

impl Job {
    fn start(order: Order, request_id: Option<Value>, random: Rng) -> Self {
        Self {
            order,
            request_id,
            repeats: 0,
            reports: 0,
            polls: 0,
            answers: Vec::new(),
            cancels: 0,
            expired_reports: Vec::new(),
            overtaken_reports: 0,
            newest_sent: 0,
            started: Instant::now(),
            random,
        }
    }

    /// Returns how long its report is held.
    fn note_poll(&mut self) -> Duration {
        self.polls += 1;
        match (self.order.course, self.random.u8(..100)) {
            (Course::Spins, _) => Duration::ZERO,
            (_, 0..2) => {
                self.expired_reports.push(self.reports);
                LEASE + Duration::from_secs(1)
            }
            // So that a poll is in flight when the cancel comes, or when a gateway is frozen.
            (Course::IsCancelled, _) => Duration::from_secs(3),
            (_, 2..20) => Duration::from_millis(self.random.u64(..1000)),
            _ => Duration::ZERO,
        }
    }

    fn report(&self) -> Value {
        let key = &self.order.key;
        let is_due = self.started.elapsed() >= self.order.time;
        let mut report = match self.order.course {
            _ if self.cancels > 0 => json!({"status": "cancelled"}),
            _ if !self.answers.is_empty() => json!({"status": "completed"}),
            Course::Completes if is_due => json!({"status": "completed"}),
            Course::Fails if is_due => json!({"status": "failed", "error": key}),
            Course::Asks if is_due => {
                json!({"status": "input_required", "input_required": {"about": key}})
            }
            Course::Spins => json!({"status": "running", "poll_after_seconds": 0.1}),
            _ => json!({"status": "running"}),
        };
        let answer = self.answers.first();
        report["result"] = json!({"key": key, "report": self.reports, "answer": answer});
        report
    }
}
