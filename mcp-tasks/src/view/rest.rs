//! DeerFlow's shapes of a task.

use mcp_transport::wire::Json;
use serde::Serialize;

use super::ResultView;
use crate::text::{cut, timestamp};
use crate::{Status, Task};

const MAX_ERROR_CHARS: usize = 500;

/// A task in a list.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "TaskSummary"))]
#[non_exhaustive]
pub struct Summary {
    /// The gateway's id for it.
    pub task_id: String,
    /// The name of its toolset or tool.
    pub task_name: String,
    /// Where it stands.
    pub status: Status,
    /// When it was submitted, in ISO 8601.
    pub created_at: String,
    /// When it was last written, in ISO 8601.
    pub updated_at: String,
    /// Why it failed, cut to 500 characters.
    pub error: Option<String>,
    /// Whether so many polls in a row have failed that the status may be out of date.
    pub tracking_degraded: bool,
    /// Whether someone has asked for it to be cancelled.
    pub cancel_requested: bool,
    /// There only if it failed with no word from its server, so that its job may have run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outcome_unknown: bool,
}

/// All about a task.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "TaskDetail"))]
#[non_exhaustive]
pub struct Detail {
    /// What a list shows.
    #[serde(flatten)]
    pub summary: Summary,
    /// How the job is doing, in its server's words.
    pub status_message: Option<String>,
    /// When a poll last ended, in ISO 8601.
    pub last_polled_at: Option<String>,
    /// Why the last poll failed, if it did.
    pub last_poll_error: Option<String>,
    /// Why the last try to cancel failed, if it did.
    pub last_cancel_error: Option<String>,
    /// How often the server was asked to cancel.
    pub cancel_attempt_count: u32,
    /// `none`, `pending`, `claimed`, `retry`, `delivered` or `dead_letter`.
    pub notification_status: &'static str,
    /// Why the last try to notify failed, if it did.
    pub notification_error: Option<String>,
    /// The failed tries to notify that count towards giving up.
    pub notification_attempt_count: u32,
    /// What the job produced, unless that is over `max_result_bytes`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<serde_json::Value>"))]
    pub result: Option<Json>,
    /// The beginning of a result that is too large to show.
    pub result_preview: Option<String>,
    /// Whether there is a preview in place of the result.
    pub result_truncated: bool,
    /// The `uri` and `mime_type` of a result that is kept elsewhere.
    #[cfg_attr(feature = "schema", schemars(with = "Option<serde_json::Value>"))]
    pub result_artifact: Option<Json>,
    /// What the job waits to be told.
    #[cfg_attr(feature = "schema", schemars(with = "Option<serde_json::Value>"))]
    pub input_required: Option<Json>,
}

impl From<&Task> for Summary {
    fn from(task: &Task) -> Self {
        Self {
            task_id: task.spec.id.clone(),
            task_name: task.spec.name.clone(),
            status: task.state.status(),
            created_at: timestamp(task.created_at),
            updated_at: timestamp(task.updated_at),
            error: brief(&task.state.error),
            tracking_degraded: task.state.is_degraded(),
            cancel_requested: task.state.is_cancel_requested(),
            outcome_unknown: task.state.is_outcome_unknown(),
        }
    }
}

impl Detail {
    pub(crate) fn new(task: &Task, result: ResultView) -> Self {
        let (state, (result, result_preview)) = (&task.state, result.into_parts());
        Self {
            summary: task.into(),
            status_message: brief(&state.message),
            last_polled_at: task.polled_at.map(timestamp),
            last_poll_error: brief(&state.last_poll_error),
            last_cancel_error: brief(&state.last_cancel_error),
            cancel_attempt_count: state.cancel_attempts,
            notification_status: task.delivery.status.as_str(),
            notification_error: brief(&task.delivery.error),
            notification_attempt_count: task.delivery.failures,
            result,
            result_truncated: result_preview.is_some(),
            result_preview,
            result_artifact: state.artifact.clone(),
            input_required: state.question(),
        }
    }
}

fn brief(text: &Option<String>) -> Option<String> {
    text.as_deref().map(|text| cut(text, MAX_ERROR_CHARS))
}
