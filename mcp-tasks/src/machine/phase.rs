//! What a task goes through before its job runs, and after its result has arrived.
//!
//! ```text
//! Submitting --+--> Following <--------+
//!              |        |              |
//!              |        v              |
//!              |     Judging ----------+--> finished
//!              v        ^
//!           Queued <-> Sent
//! ```

use std::time::Duration;

use mcp_transport::wire::Json;
use serde::{Deserialize, Serialize};

use super::state::Cancel;
use super::{Draft, Refusal, Rules, Snapshot};
use crate::{TaskSpec, Update};

/// The home of a task that was handed over: no worker, so that the first to claim it becomes that.
const NOBODY: &str = "";

/// How far a task's call has got. Its owner sees only the [`Status`](super::Status).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// Its submit may be on its way, and no reply is stored. The payload is that call, if it is safe
    /// to send again.
    Submitting,
    /// Its call is the job, and has surely not been sent. The payload is that call, if it can be stored.
    Queued,
    /// Its call is the job, and the sender of this name may have sent it.
    Sent(String),
    /// Its server has the job.
    #[default]
    Following,
    /// Its job has ended. The payload is the reply, which may not be shown yet.
    Judging,
}

/// A [`Transition`](super::Transition) about a task's own call, rather than about a job that a server has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CallStep {
    /// The submit is still on its way.
    Awaited,
    /// A client that repeated the submit was given the task's id.
    Promised,
    /// The server accepted the job that this spec refers to, which stands as the snapshot.
    Accepted(Box<TaskSpec>, Snapshot),
    /// The call is itself the job, and waits for its turn.
    Queued,
    /// The submit failed in a way that the server may yet have acted on, and will be sent again.
    Unanswered(String),
    /// The submit gave no job to follow, and the task ends as this snapshot.
    Ended(Snapshot),
    /// The sender of this name is about to send the queued call. No other may from then on.
    Sending(String),
    /// That sender surely did not send it, and gives it back if it can be stored.
    Unsent(String, Option<Json>),
    /// Its worker leaves the queued call to another, which may claim it after this long.
    HandedOver(Duration),
    /// The job ended with this reply, which is kept unseen until it has been judged.
    Withheld(Json),
}

impl Draft {
    /// A task whose submit is about to be sent by this worker.
    pub(super) fn record(&mut self, call: Option<Json>, rules: &Rules) {
        self.enter(Phase::Submitting, call);
        // Until then, nobody need look at it.
        self.wait = rules.settings.poll_interval;
    }

    pub(super) fn take(&mut self, step: CallStep, rules: &Rules) -> Result<(), Refusal> {
        let here = Update::Set(rules.worker.clone());
        match (self.state.phase.clone(), step) {
            (Phase::Submitting, CallStep::Awaited) => self.wait = rules.settings.poll_interval,
            (Phase::Submitting, CallStep::Promised) => self.state.is_promised = true,
            (Phase::Submitting, CallStep::Accepted(spec, snapshot)) => {
                self.enter(Phase::Following, None);
                self.observe(snapshot);
                self.home = if spec.is_pinned { here } else { Update::Clear };
                self.spec = Some(*spec);
            }
            (Phase::Submitting, CallStep::Queued) => {
                (self.state.phase, self.home) = (Phase::Queued, here);
                self.state.note_contact();
            }
            (Phase::Submitting, CallStep::Unanswered(error)) => self.count_failure(&error, rules),
            (Phase::Submitting | Phase::Queued, CallStep::Ended(snapshot)) => {
                self.observe(snapshot)
            }
            (Phase::Queued, CallStep::Sending(_)) if self.state.is_cancel_requested() => {
                return Err(Refusal::Cancelling);
            }
            (Phase::Queued, CallStep::Sending(sender)) => {
                self.enter(Phase::Sent(sender), None);
                self.home = here;
            }
            // The first write landed, though its sender heard an error.
            (Phase::Sent(named), CallStep::Sending(sender)) if named == sender => {}
            (Phase::Sent(named), CallStep::Unsent(sender, call)) if named == sender => {
                self.enter(Phase::Queued, call);
            }
            (Phase::Queued, CallStep::HandedOver(wait)) if self.state.payload_bytes.is_some() => {
                (self.home, self.wait) = (Update::Set(NOBODY.into()), wait);
            }
            (Phase::Following | Phase::Sent(_), CallStep::Withheld(reply)) => {
                self.observe(Snapshot::working().with_message(
                    "The job has ended, and its result waits for the interceptors to judge it",
                ));
                self.enter(Phase::Judging, Some(reply));
            }
            _ => return Err(Refusal::OutOfTurn),
        }
        Ok(())
    }

    fn enter(&mut self, phase: Phase, payload: Option<Json>) {
        let had_payload = self.state.payload_bytes.is_some();
        self.state.phase = phase;
        self.state.payload_bytes = payload.as_ref().map(|payload| payload.as_str().len());
        match payload {
            Some(payload) => self.payload = Update::Set(payload),
            None if had_payload => self.payload = Update::Clear,
            None => {}
        }
    }

    /// Takes over what the server reports. That ends the wait for a verdict, if there was one.
    pub(super) fn observe(&mut self, snapshot: Snapshot) {
        self.result = self.state.observe(snapshot);
        if self.state.phase == Phase::Judging {
            self.enter(Phase::Following, None);
        }
    }

    /// What holds after any transition: a task that has finished keeps no payload, and a job that has
    /// ended needs no cancel.
    pub(super) fn settle_phase(&mut self) {
        if self.state.status.is_terminal() {
            self.enter(Phase::Following, None);
        } else if self.state.phase == Phase::Judging && self.state.must_cancel() {
            self.state.cancel = Cancel::Acknowledged;
        }
    }
}
