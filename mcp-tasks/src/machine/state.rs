//! The part of a task that changes.

use mcp_transport::wire::{Json, Object};
use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::snapshot::MAX_ERROR_CHARS;
use super::{Answer, Phase, Snapshot, Status};
use crate::StoreError;
use crate::text::cut;

/// All that changes in a task, apart from its result. Only [`Task::after`](crate::Task::after) makes
/// another, and a store keeps it as the text of [`State::encode`].
///
/// That text is a stored format: a field may be added, with a default, but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub(crate) status: Status,
    pub(crate) message: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) rpc_error: Option<Json>,
    pub(crate) result_bytes: Option<usize>,
    pub(crate) is_tool_result: bool,
    pub(crate) artifact: Option<Json>,
    pub(super) inquiry: Inquiry,
    pub(crate) poll_after_ms: Option<u64>,
    pub(crate) poll_errors: u32,
    pub(crate) last_poll_error: Option<String>,
    pub(super) is_degraded: bool,
    pub(super) cancel: Cancel,
    pub(crate) cancel_attempts: u32,
    pub(crate) last_cancel_error: Option<String>,
    pub(super) event_version: u64,
    pub(super) event_fingerprint: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) phase: Phase,
    /// The size of the [payload](crate::Change::payload), while there is one.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) payload_bytes: Option<usize>,
    /// Its id was given out before its submit ended, so it must not be deleted if no job comes of that.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_promised: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_outcome_unknown: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cancel {
    #[default]
    No,
    Requested,
    /// The server has acknowledged it, and polls will tell what came of it.
    Acknowledged,
}

impl State {
    /// Where the task stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Why it failed.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Whether someone has asked for it to be cancelled.
    pub fn is_cancel_requested(&self) -> bool {
        self.cancel != Cancel::No
    }

    /// Whether so many polls in a row have failed that its status may be out of date.
    pub fn is_degraded(&self) -> bool {
        self.is_degraded
    }

    /// Whether it failed with no word from its server, so that its job may have run or still be running.
    pub fn is_outcome_unknown(&self) -> bool {
        self.is_outcome_unknown
    }

    /// Whether a cancel or an answer waits to be sent, which goes before any poll.
    pub fn is_urgent(&self) -> bool {
        self.must_cancel() || self.inquiry.unsent().is_some()
    }

    /// Shows an unfinished task as degraded, because the store cannot be given news of it.
    pub fn note_write_failure(&mut self, failure: &StoreError) {
        if !self.status.is_terminal() {
            (self.is_degraded, self.last_poll_error) = (true, Some(failure.to_string()));
        }
    }

    /// What it waits to be told, as the server put it.
    pub fn question(&self) -> Option<Json> {
        self.inquiry.open_question()
    }

    /// The state as JSON, for a store.
    pub fn encode(&self) -> String {
        // It has no map with keys other than strings, so this cannot fail.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads what [`State::encode`] wrote.
    pub fn decode(text: &str) -> Result<Self, StoreError> {
        serde_json::from_str(text).map_err(|_| StoreError::new("a stored task is unreadable"))
    }

    pub(crate) fn open_requests(&self) -> Object {
        self.inquiry.open_requests()
    }

    pub(crate) fn must_cancel(&self) -> bool {
        self.cancel == Cancel::Requested
    }

    pub(crate) fn unsent_answer(&self) -> Option<Answer> {
        self.inquiry.unsent()
    }

    pub(crate) fn is_answer_in_doubt(&self) -> bool {
        self.inquiry.is_in_doubt()
    }

    /// Whether the job in `snapshot` still waits for the answer that is unsent.
    pub(crate) fn is_answer_wanted(&self, snapshot: &Snapshot) -> bool {
        let mut inquiry = self.inquiry.clone();
        inquiry.observe(snapshot.question.clone());
        inquiry.unsent().is_some()
    }

    /// Takes over what the server reports, and gives back the result, which is stored apart.
    pub(super) fn observe(&mut self, snapshot: Snapshot) -> Option<Json> {
        self.status = snapshot.status;
        self.message = snapshot.message.map(|text| cut(&text, MAX_ERROR_CHARS));
        self.error = snapshot.error.map(|text| cut(&text, MAX_ERROR_CHARS));
        self.rpc_error = snapshot.rpc_error;
        self.result_bytes = snapshot.result.as_ref().map(|result| result.as_str().len());
        self.is_tool_result = snapshot.is_tool_result;
        self.is_outcome_unknown = snapshot.is_outcome_unknown;
        self.artifact = snapshot.artifact;
        self.poll_after_ms = snapshot.poll_after.map(|wait| wait.as_millis() as u64);
        self.inquiry.observe(snapshot.question);
        self.note_contact();
        self.follow_inquiry();
        snapshot.result
    }

    pub(super) fn note_contact(&mut self) {
        (self.poll_errors, self.is_degraded, self.last_poll_error) = (0, false, None);
    }

    /// A task needs input exactly while a question of its is unanswered.
    pub(super) fn follow_inquiry(&mut self) {
        if matches!(self.status, Status::Working | Status::InputRequired) {
            self.status = match self.question() {
                Some(_) => Status::InputRequired,
                None => Status::Working,
            };
        }
    }
}
