//! One server's counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use mcp_transport::ErrorKind;
use mcp_transport::wire::names::method;
use parking_lot::Mutex;

use super::record::Ending;
use super::window::Window;

/// A client can invent methods, so any other counts as the last of these.
pub(super) const METHODS: [&str; 8] = [
    method::CALL_TOOL,
    method::GET_PROMPT,
    method::READ_RESOURCE,
    method::COMPLETE,
    method::GET_TASK,
    method::UPDATE_TASK,
    method::CANCEL_TASK,
    "other",
];

/// The upper bounds of the latency histogram, in seconds.
pub(super) const BOUNDS: [f64; 16] = [
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    15.0,
    60.0,
    300.0,
    f64::INFINITY,
];

#[derive(Default)]
pub(crate) struct ServerMetrics {
    pub(super) name: Arc<str>,
    in_progress: AtomicUsize,
    /// One short lock costs less than an atomic for each figure, and a scrape sees them agree.
    pub(super) counts: Mutex<(Totals, Window)>,
}

#[derive(Clone, Default)]
pub(super) struct Totals {
    /// By method and ending.
    pub(super) calls: [[u64; Ending::ALL.len()]; METHODS.len()],
    pub(super) errors: Vec<(&'static str, u64)>,
    pub(super) latencies: [u64; BOUNDS.len()],
    pub(super) seconds: f64,
}

/// One call that has ended.
pub(super) struct Sample {
    /// An index into [`METHODS`].
    pub(super) method: usize,
    pub(super) ending: Ending,
    /// Why no answer came, if none did.
    pub(super) failure: Option<ErrorKind>,
    pub(super) duration: Duration,
    pub(super) at: SystemTime,
}

/// A call's place among those in progress on its server.
pub(super) struct InProgress(pub(super) Arc<ServerMetrics>);

impl ServerMetrics {
    pub(super) fn of(name: Arc<str>) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    pub(super) fn in_progress(&self) -> usize {
        self.in_progress.load(Ordering::Acquire)
    }

    pub(super) fn add(&self, sample: &Sample) {
        let seconds = sample.duration.as_secs_f64();
        let bucket = BOUNDS.partition_point(|bound| *bound < seconds);
        let (totals, window) = &mut *self.counts.lock();
        totals.calls[sample.method][sample.ending as usize] += 1;
        match sample.ending {
            // It says nothing of how fast the server is.
            Ending::Denied => return,
            Ending::Error => totals.add_error(sample.failure.map_or("rpc_error", failure_label)),
            _ => {}
        }
        totals.latencies[bucket] += 1;
        totals.seconds += seconds;
        window.add(sample.at, sample.duration, is_error(sample.ending));
    }
}

impl Totals {
    fn add_error(&mut self, kind: &'static str) {
        match self.errors.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => self.errors.push((kind, 1)),
        }
    }

    /// The calls that were not denied.
    pub(super) fn served(&self) -> u64 {
        self.latencies.iter().sum()
    }

    pub(super) fn failed(&self) -> u64 {
        let counts = self.calls.iter().flatten().zip(Ending::ALL.iter().cycle());
        let failed = counts.filter(|(_, ending)| is_error(**ending));
        failed.map(|(count, _)| count).sum()
    }
}

impl InProgress {
    pub(super) fn on(metrics: &Arc<ServerMetrics>) -> Self {
        metrics.in_progress.fetch_add(1, Ordering::Relaxed);
        Self(metrics.clone())
    }
}

impl Drop for InProgress {
    fn drop(&mut self) {
        self.0.in_progress.fetch_sub(1, Ordering::Release);
    }
}

fn is_error(ending: Ending) -> bool {
    matches!(ending, Ending::ToolError | Ending::Error)
}

pub(super) fn failure_label(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Setup => "setup",
        ErrorKind::Unreachable => "unreachable",
        ErrorKind::Closed => "closed",
        ErrorKind::Timeout => "timeout",
        ErrorKind::Unauthorized => "unauthorized",
        ErrorKind::NeedsLogin => "needs_login",
        ErrorKind::Denied | ErrorKind::NoCredential => "no_credential",
        ErrorKind::SessionLost => "session_lost",
        ErrorKind::Rejected => "rejected",
        ErrorKind::Throttled => "throttled",
        ErrorKind::Faulted => "faulted",
        ErrorKind::BadReply => "bad_reply",
        ErrorKind::Busy | ErrorKind::Overloaded => "busy",
        ErrorKind::Stopped => "stopped",
        ErrorKind::BreakerOpen(_) => "breaker_open",
        _ => "other",
    }
}
