//! The state machine. It is pure: no clock, no store and no server.

mod event;
mod form;
mod inquiry;
mod phase;
mod snapshot;
mod state;
mod status;

use std::time::Duration;

use mcp_config::Tasks;
use mcp_transport::wire::{Json, Object};

pub use phase::CallStep;
pub(crate) use phase::Phase;
pub use snapshot::{InvalidSnapshot, Snapshot};
pub use state::State;
pub use status::Status;

use crate::text::cut;
use crate::{Change, Next, Task, TaskSpec, Update};
use snapshot::{LONGEST_WAIT, MAX_ERROR_CHARS};
use state::Cancel;

/// Something that happens to a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Transition {
    /// The server reported on the job.
    Polled(Snapshot),
    /// The server could not be asked.
    PollFailed(String),
    /// Its owner wants it stopped.
    CancelRequested,
    /// The server took the cancel, and may have said how the job ended.
    CancelSent(Option<Snapshot>),
    /// The server did not take the cancel.
    CancelFailed(String),
    /// Its owner answered.
    Answered(Answer),
    /// The server took the answer.
    AnswerSent,
    /// The server turned the answer down.
    AnswerRefused(String),
    /// The answer may not have arrived.
    AnswerFailed(String),
    /// There is news of the job, so it should be polled now.
    Nudged,
    /// An admin has given up on the job, without telling its server.
    Abandoned,
    /// The task's own call has moved on.
    Call(CallStep),
}

/// What a job that needs input is told.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// Any value for a free-form question, or the fields of a lone elicitation's form.
    Input(Json),
    /// MCP responses, by the keys of their requests.
    Responses(Object),
}

/// Why a [`Transition`] does not apply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Terminal is final.
    #[error("the task has finished")]
    Finished,
    /// A cancel is under way.
    #[error("the task is being cancelled")]
    Cancelling,
    /// No such question is open.
    #[error("the task is not waiting for this input")]
    NotAsking,
    /// Its driver has no way to pass an answer on.
    #[error("the task cannot be answered, since its toolset has no `input_tool`")]
    TakesNoInput,
    /// The answer has the wrong shape or size.
    #[error("the answer is unusable: {0}")]
    BadAnswer(String),
    /// Its call is past that step, or not yet there.
    #[error("the task has moved on")]
    OutOfTurn,
}

/// What the state machine goes by.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rules {
    /// The pace and the bounds.
    pub settings: Tasks,
    /// Who is told of events. With `None`, none is written.
    pub audience: Option<String>,
    /// The id of the worker that makes the change, which a task may be pinned to.
    pub worker: String,
}

impl Rules {
    /// The wait before a retry that follows `earlier_failures` in a row and one more.
    pub(crate) fn backoff(&self, earlier_failures: u32) -> Duration {
        let delay = self
            .settings
            .poll_interval
            .saturating_mul(1 << earlier_failures.min(16));
        delay.min(self.settings.max_poll_backoff)
    }

    pub(crate) fn pace(&self, state: &State) -> Duration {
        let hint = state.poll_after_ms.map(Duration::from_millis);
        let mut wait = hint.unwrap_or(self.settings.poll_interval);
        if state.status == Status::InputRequired && state.cancel == Cancel::No {
            wait = wait.max(self.settings.input_required_poll_interval);
        }
        wait.min(LONGEST_WAIT)
    }
}

impl TaskSpec {
    /// What is stored of a job that was submitted as `snapshot`. It is due at once.
    pub fn first_change(&self, snapshot: Snapshot, rules: &Rules) -> Change {
        let mut draft = Draft::of(State::default());
        draft.observe(snapshot);
        draft.into_change(self, rules)
    }

    /// What is stored before a job is submitted. With its `call`, another worker can make that.
    pub fn change_before_submit(&self, call: Option<Json>, rules: &Rules) -> Change {
        let mut draft = Draft::of(State::default());
        draft.record(call, rules);
        draft.into_change(self, rules)
    }
}

impl Task {
    /// What is to be stored after `transition`.
    pub fn after(&self, transition: Transition, rules: &Rules) -> Result<Change, Refusal> {
        if self.state.status.is_terminal() {
            return Err(Refusal::Finished);
        }
        let mut draft = Draft::of(self.state.clone());
        let is_poll = matches!(
            transition,
            Transition::Polled(_) | Transition::PollFailed(_)
        );
        let state = &mut draft.state;
        match transition {
            Transition::Call(step) => draft.take(step, rules)?,
            Transition::CancelSent(snapshot) => {
                state.cancel = Cancel::Acknowledged;
                state.cancel_attempts = state.cancel_attempts.saturating_add(1);
                state.last_cancel_error = None;
                snapshot.into_iter().for_each(|it| draft.observe(it));
            }
            Transition::CancelFailed(error) => {
                draft.wait = rules.backoff(state.cancel_attempts);
                state.cancel_attempts = state.cancel_attempts.saturating_add(1);
                state.last_cancel_error = Some(cut(&error, MAX_ERROR_CHARS));
            }
            Transition::Abandoned => {
                let error = "An admin abandoned the task; its job may still be running";
                draft.observe(Snapshot::unknown(error));
            }
            _ if state.must_cancel() => return Err(Refusal::Cancelling),
            Transition::CancelRequested | Transition::Answered(_)
                if state.is_cancel_requested() =>
            {
                return Err(Refusal::Cancelling);
            }
            Transition::CancelRequested => state.cancel = Cancel::Requested,
            Transition::Answered(_) if !self.spec.takes_input => return Err(Refusal::TakesNoInput),
            Transition::Answered(answer) => {
                state.inquiry.answer(answer)?;
                state.follow_inquiry();
            }
            Transition::Polled(snapshot) => {
                draft.observe(snapshot);
                if draft.state.unsent_answer().is_none() {
                    draft.wait = rules.pace(&draft.state);
                }
            }
            Transition::PollFailed(error) => draft.count_failure(&error, rules),
            Transition::AnswerSent => {
                state.inquiry.note_sent();
                state.note_contact();
            }
            Transition::AnswerFailed(error) => {
                state.inquiry.note_failure(false);
                draft.count_failure(&error, rules);
            }
            Transition::AnswerRefused(error) => {
                draft.count_failure(&format!("The server refused the answer: {error}"), rules);
                let state = &mut draft.state;
                if state.inquiry.note_failure(true) {
                    state.message = state.last_poll_error.clone();
                    state.is_degraded = false;
                    state.follow_inquiry();
                    draft.wait = rules.pace(state);
                }
            }
            // It may have fenced off the note that the answer was sent.
            Transition::Nudged if state.unsent_answer().is_some() => {
                state.inquiry.note_failure(false);
            }
            Transition::Nudged => {}
        }
        Ok(Change {
            is_poll,
            ..draft.into_change(&self.spec, rules)
        })
    }
}

/// A [`Change`] in the making.
struct Draft {
    state: State,
    result: Option<Json>,
    spec: Option<TaskSpec>,
    home: Update<String>,
    payload: Update<Json>,
    /// Until the task is due.
    wait: Duration,
}

impl Draft {
    fn of(state: State) -> Self {
        Self {
            state,
            result: None,
            spec: None,
            home: Update::Keep,
            payload: Update::Keep,
            wait: Duration::ZERO,
        }
    }

    fn count_failure(&mut self, error: &str, rules: &Rules) {
        let state = &mut self.state;
        self.wait = rules.backoff(state.poll_errors);
        state.poll_errors = state.poll_errors.saturating_add(1);
        state.last_poll_error = Some(cut(error, MAX_ERROR_CHARS));
        state.is_degraded = state.poll_errors >= rules.settings.tracking_degraded_after_errors;
    }

    fn into_change(mut self, spec: &TaskSpec, rules: &Rules) -> Change {
        self.settle_phase();
        let next = if self.state.status.is_terminal() {
            Next::Expire(rules.settings.expire_after)
        } else {
            Next::Due(self.wait)
        };
        Change {
            event: event::arising(spec, &mut self.state, self.result.as_ref(), rules),
            state: self.state,
            result: self.result,
            spec: self.spec,
            home: self.home,
            payload: self.payload,
            next,
            is_poll: false,
        }
    }
}
