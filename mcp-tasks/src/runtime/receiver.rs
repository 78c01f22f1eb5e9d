//! Whether the receiver of events is up, so that one which is down costs a probe now and then.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Event, NotifyError, Rules};

pub(super) const MAX_DELIVERIES: usize = 64;
/// So many events that fail in a row show that the receiver is at fault, and not one of them.
const FAILURES_OF_AN_OUTAGE: usize = 3;
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(30);

/// What this worker's latest deliveries showed.
#[derive(Default)]
pub(super) struct ReceiverHealth {
    has_accepted: bool,
    /// The tasks whose events have failed since the last success.
    failed: Vec<String>,
    outage: Option<Outage>,
}

struct Outage {
    probes: u32,
    next_probe: Instant,
}

impl ReceiverHealth {
    /// How many deliveries may be in flight now.
    pub(super) fn room(&self) -> usize {
        match &self.outage {
            Some(outage) => usize::from(outage.next_probe <= Instant::now()),
            None if self.has_accepted => MAX_DELIVERIES,
            None => FAILURES_OF_AN_OUTAGE,
        }
    }

    pub(super) fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    /// Takes note of how `event` fared.
    pub(super) fn note(&mut self, event: &Event, outcome: &Result<(), NotifyError>, rules: &Rules) {
        let (error, wanted) = match outcome {
            Err(error @ NotifyError::Failed(_)) => (error, None),
            Err(error @ NotifyError::Throttled(wanted)) => (error, *wanted),
            // Even an answer that turns one event away shows that the receiver is there.
            _ => {
                if self.outage.take().is_some() {
                    tracing::info!("the receiver of events is back");
                }
                self.failed.clear();
                return self.has_accepted = true;
            }
        };
        let now = Instant::now();
        let probes = match &self.outage {
            Some(outage) if outage.next_probe <= now => outage.probes.saturating_add(1),
            // It was in flight when the outage began.
            Some(_) => return,
            // One that has failed before may be at fault itself.
            None if self.has_accepted && event.failures > 0 => return,
            None => {
                if !self.failed.contains(&event.task_id) {
                    self.failed.push(event.task_id.clone());
                }
                if self.failed.len() < FAILURES_OF_AN_OUTAGE {
                    return;
                }
                tracing::warn!("events wait, and one is tried now and then: {error}");
                0
            }
        };
        let wanted = wanted
            .unwrap_or_default()
            .min(rules.settings.max_poll_backoff);
        let pause = rules.backoff(probes).min(LONGEST_PROBE_INTERVAL);
        let next_probe = now + pause.max(wanted);
        self.outage = Some(Outage { probes, next_probe });
    }
}
