//! The six states of a task. Clients and stored tasks depend on them, so no other will be added.

use serde::{Deserialize, Serialize};

/// Where a task stands. The last three are terminal, and terminal is final.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Stored, and not yet polled.
    #[default]
    Submitted,
    /// The job runs.
    Working,
    /// The job waits for an answer.
    InputRequired,
    /// The job succeeded.
    Completed,
    /// The job failed, or can no longer be tracked.
    Failed,
    /// The job was stopped.
    Cancelled,
}

impl Status {
    /// Whether nothing can change it any more.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    /// Its name in snake case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::InputRequired => "input_required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
