//! What a driver reports of a job. The bounds are checked here, so that no driver can forget one.

use std::borrow::Cow;
use std::time::Duration;

use mcp_config::Redactor;
use mcp_transport::wire::{Json, Object, Outcome, RpcError};

use super::Status;
use super::inquiry::Question;
use crate::text::{compact, cut, first_text};

pub(crate) const MAX_ERROR_CHARS: usize = 4000;
/// What is held until it has been redacted, since half a secret could not be recognised.
const MAX_UNREDACTED_CHARS: usize = 4 * MAX_ERROR_CHARS;
/// Of a question, an answer or an artifact, as compact JSON.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 65_536;
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// A smaller hint would have one task keep a worker and its database busy.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

/// A job at one moment. Every value of this type is valid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub(super) status: Status,
    pub(super) message: Option<String>,
    pub(super) error: Option<String>,
    pub(super) rpc_error: Option<Json>,
    pub(super) result: Option<Json>,
    pub(super) is_tool_result: bool,
    pub(crate) is_outcome_unknown: bool,
    pub(super) artifact: Option<Json>,
    pub(super) question: Option<Question>,
    pub(super) poll_after: Option<Duration>,
}

/// What a server reported breaks the contract. Cutting it to fit would change its meaning.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSnapshot(pub(crate) String);

impl Snapshot {
    fn of(status: Status) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    /// A job that has just been accepted.
    pub fn submitted() -> Self {
        Self::of(Status::Submitted)
    }

    /// A job that runs.
    pub fn working() -> Self {
        Self::of(Status::Working)
    }

    /// A job that succeeded.
    pub fn completed() -> Self {
        Self::of(Status::Completed)
    }

    /// A job that was stopped.
    pub fn cancelled() -> Self {
        Self::of(Status::Cancelled)
    }

    /// A job that failed for good.
    pub fn failed(error: &str) -> Self {
        Self::of(Status::Failed).with_error(error)
    }

    /// A job of which nothing more can be learned, for this `reason`. It may have run, or still be running.
    pub fn unknown(reason: &str) -> Self {
        Self::failed(reason).with_unknown_outcome()
    }

    /// A job that asks for input in a form of its own.
    pub fn asking(question: &Object) -> Result<Self, InvalidSnapshot> {
        Ok(Self {
            question: Some(Question::FreeForm(bounded("input_required", question)?)),
            ..Self::of(Status::InputRequired)
        })
    }

    /// A job that waits for the responses to MCP requests, each under a key that it never reuses.
    /// With none, it is working.
    pub fn requesting(requests: &Object) -> Result<Self, InvalidSnapshot> {
        let is_request =
            |request: &Json| request.object().is_ok_and(|r| r.text("method").is_some());
        if !requests.iter().all(|(_, request)| is_request(request)) {
            return Err(InvalidSnapshot("an input request has no `method`".into()));
        }
        if requests.is_empty() {
            return Ok(Self::working());
        }
        Ok(Self {
            question: Some(Question::Requests(bounded("inputRequests", requests)?)),
            ..Self::of(Status::InputRequired)
        })
    }

    /// A job that was a tool call, and ended as `outcome`.
    pub fn of_call(outcome: Outcome) -> Self {
        let result = match outcome {
            Ok(result) => result,
            Err(error) => {
                let mut members = error.members().clone();
                if members.size() > MAX_PAYLOAD_BYTES {
                    let message = cut(&error.message(), MAX_UNREDACTED_CHARS);
                    let brief = RpcError::new(error.code(), message);
                    members = brief.members().clone();
                }
                return Self {
                    rpc_error: Some(members.into()),
                    ..Self::failed(&error.message())
                };
            }
        };
        let snapshot = if result.get("isError").is_some_and(Json::is_true) {
            Self::failed(&first_text(&result))
        } else {
            Self::completed()
        };
        Self {
            is_tool_result: true,
            ..snapshot.with_result(result.into())
        }
    }

    /// With what the job has produced. It is stored whole.
    pub fn with_result(mut self, result: Json) -> Self {
        self.result = Some(result).filter(|result| !result.is_null());
        self
    }

    /// With a pointer to a result that is kept elsewhere.
    pub fn with_artifact(mut self, uri: &str, mime_type: &str) -> Result<Self, InvalidSnapshot> {
        let artifact = Object::new().with("uri", uri).with("mime_type", mime_type);
        self.artifact = Some(bounded("result_artifact", &artifact)?);
        Ok(self)
    }

    /// For a job that failed with no word from its server, and may have taken effect.
    pub fn with_unknown_outcome(mut self) -> Self {
        self.is_outcome_unknown = self.status == Status::Failed;
        self
    }

    /// With what went wrong, cut to 4,000 characters.
    pub fn with_error(mut self, error: &str) -> Self {
        self.error = Some(cut(error, MAX_UNREDACTED_CHARS));
        self
    }

    /// With a few words on how the job is doing, cut to 4,000 characters.
    pub fn with_message(mut self, message: &str) -> Self {
        self.message = Some(cut(message, MAX_UNREDACTED_CHARS));
        self
    }

    /// With the server's hint for the next poll, which is kept between 0.1 seconds and a day.
    pub fn poll_after(mut self, seconds: f64) -> Result<Self, InvalidSnapshot> {
        if !(seconds.is_finite() && seconds > 0.0) {
            let problem = "the hint for the next poll is not a finite, positive number";
            return Err(InvalidSnapshot(problem.into()));
        }
        let seconds = seconds.clamp(SHORTEST_WAIT.as_secs_f64(), LONGEST_WAIT.as_secs_f64());
        self.poll_after = Some(Duration::from_secs_f64(seconds));
        Ok(self)
    }

    /// Where the job stands.
    pub fn status(&self) -> Status {
        self.status
    }

    pub(crate) fn has_words(&self) -> bool {
        self.error.is_some() || self.message.is_some()
    }

    /// Without secrets in what it says of a failure. The result of a job that did not fail is
    /// left as it is.
    pub(crate) fn redacted(mut self, redactor: &Redactor) -> Self {
        for text in self.error.iter_mut().chain(&mut self.message) {
            *text = redactor.redact(text).into_owned();
        }
        if let Some(error) = self.rpc_error.as_ref().and_then(RpcError::from_wire) {
            let message = cut(&redactor.redact(&error.message()), MAX_ERROR_CHARS);
            self.rpc_error = Some(error.with_message(&message).members().clone().into());
        }
        let failed_result = self
            .result
            .as_mut()
            .filter(|_| self.status == Status::Failed);
        for json in self.rpc_error.iter_mut().chain(failed_result) {
            if let Cow::Owned(text) = redactor.redact_known(json.as_str()) {
                // A secret that was not inside a string leaves no JSON behind.
                *json = Json::parse(text.as_str()).unwrap_or_else(|_| text.as_str().into());
            }
        }
        self
    }
}

impl From<InvalidSnapshot> for Snapshot {
    fn from(problem: InvalidSnapshot) -> Self {
        Self::failed(&format!("The server broke the task contract: {problem}"))
    }
}

fn bounded(name: &str, payload: &Object) -> Result<Json, InvalidSnapshot> {
    let payload = compact(&payload.to_json());
    if payload.as_str().len() > MAX_PAYLOAD_BYTES {
        let problem = format!("`{name}` is over {MAX_PAYLOAD_BYTES} bytes");
        return Err(InvalidSnapshot(problem));
    }
    Ok(payload)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::State;

    #[test]
    fn a_secret_that_crosses_the_cut_leaves_no_beginning() {
        let redactor = Redactor::default().with(&"open-sesame".into());
        let padding = ".".repeat(MAX_ERROR_CHARS - 5);
        let mut state = State::default();
        state.observe(Snapshot::failed(&format!("{padding}open-sesame")).redacted(&redactor));
        assert_eq!(state.error, Some(format!("{padding}[REDA")));
    }

    #[test]
    fn the_message_of_a_protocol_error_is_redacted_as_any_other_whatever_its_size() {
        let redactor = Redactor::default().with(&"open-sesame".into());
        let padding = ".".repeat(MAX_ERROR_CHARS - 5);
        for message in [
            "refused Bearer open-door-0123456789".to_owned(),
            format!("{padding}open-sesame{}", ".".repeat(MAX_PAYLOAD_BYTES)),
        ] {
            let snapshot = Snapshot::of_call(Err(RpcError::internal(message)));
            let stored = snapshot.redacted(&redactor).rpc_error.unwrap().to_string();
            assert!(stored.contains("[REDA") && !stored.contains("open"));
        }
    }
}
