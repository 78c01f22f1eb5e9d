//! A job's questions, and the answers that are on their way to it.

use std::collections::{BTreeMap, BTreeSet};

use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object};
use serde::{Deserialize, Serialize};

use super::snapshot::MAX_PAYLOAD_BYTES;
use super::{Answer, Refusal, form};
use crate::text::compact;

/// An answer that the server turns down this often is dropped, and its question is open again.
const MAX_REFUSALS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Question {
    FreeForm(Json),
    /// MCP requests by key.
    Requests(Json),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Inquiry {
    question: Option<Question>,
    /// Numbers the free-form questions, which have no keys of their own.
    asked: u64,
    unsent: BTreeMap<String, Json>,
    sent: BTreeSet<String>,
    /// A try to send `unsent` failed in a way that the server may yet have acted on.
    is_in_doubt: bool,
    refusals: u32,
    /// The server has repeated a question once since it was answered.
    was_echoed: bool,
}

impl Inquiry {
    /// Takes note of what the server asks now.
    pub(super) fn observe(&mut self, question: Option<Question>) {
        match &question {
            Some(Question::Requests(requests)) => {
                let requests = requests.object().unwrap_or_default();
                self.unsent.retain(|key, _| requests.has(key));
                self.sent.retain(|key| requests.has(key));
            }
            Some(_) if question == self.question && self.sent.is_empty() => {}
            // The first repeat may only mean that the server is slow to act on the answer.
            Some(_) if question == self.question && !self.was_echoed => self.was_echoed = true,
            _ => {
                *self = Self {
                    asked: self.asked + u64::from(question.is_some()),
                    ..Self::default()
                }
            }
        }
        self.question = question;
    }

    /// The unanswered questions as MCP requests by key.
    pub(super) fn open_requests(&self) -> Object {
        let mut requests = match &self.question {
            None => Object::new(),
            Some(Question::Requests(requests)) => requests.object().unwrap_or_default(),
            Some(Question::FreeForm(question)) => {
                Object::new().with(&self.free_form_key(), form::elicitation(question))
            }
        };
        for key in self.unsent.keys().chain(&self.sent) {
            requests.remove(key);
        }
        requests
    }

    /// The unanswered questions as the server put them.
    pub(super) fn open_question(&self) -> Option<Json> {
        let open = Some(self.open_requests()).filter(|open| !open.is_empty())?;
        match self.question.as_ref()? {
            Question::FreeForm(question) => Some(question.clone()),
            Question::Requests(_) => Some(open.into()),
        }
    }

    pub(super) fn free_form_key(&self) -> String {
        format!("input-{}", self.asked)
    }

    /// Keeps `answer` for sending. Responses to what is not asked are ignored.
    pub(super) fn answer(&mut self, answer: Answer) -> Result<(), Refusal> {
        let open = self.open_requests();
        let answers = match (answer, &self.question) {
            _ if open.is_empty() => return Err(Refusal::NotAsking),
            (Answer::Input(input), Some(Question::FreeForm(_))) => {
                Object::new().with(&self.free_form_key(), input)
            }
            (Answer::Input(input), _) => responses_in(&input, &open)?,
            (Answer::Responses(mut responses), Some(Question::FreeForm(question))) => {
                for (_, response) in responses.iter_mut() {
                    *response = form::input(question, response);
                }
                responses
            }
            (Answer::Responses(responses), _) => responses,
        };
        let mut wanted = answers.iter().filter(|(key, _)| open.has(key)).peekable();
        wanted.peek().ok_or(Refusal::NotAsking)?;
        let takes_responses = matches!(self.question, Some(Question::Requests(_)));
        for (key, answer) in wanted {
            let answer = compact(answer);
            if answer.as_str().len() > MAX_PAYLOAD_BYTES {
                let problem = format!("it is over {MAX_PAYLOAD_BYTES} bytes");
                return Err(Refusal::BadAnswer(problem));
            }
            if takes_responses && !answer.is_object() {
                return Err(Refusal::BadAnswer("a response must be an object".into()));
            }
            self.unsent.insert(key.to_owned(), answer);
        }
        Ok(())
    }

    /// What is to be sent to the server.
    pub(super) fn unsent(&self) -> Option<Answer> {
        let (_, first) = self.unsent.first_key_value()?;
        Some(match self.question.as_ref()? {
            Question::FreeForm(_) => Answer::Input(first.clone()),
            Question::Requests(_) => {
                let all = self.unsent.iter();
                Answer::Responses(all.fold(Object::new(), |all, (k, v)| all.with(k, v.clone())))
            }
        })
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    pub(super) fn note_sent(&mut self) {
        self.sent
            .extend(std::mem::take(&mut self.unsent).into_keys());
        (self.is_in_doubt, self.refusals) = (false, 0);
    }

    /// True if the answer has been given up.
    pub(super) fn note_failure(&mut self, was_refused: bool) -> bool {
        self.is_in_doubt = true;
        self.refusals += u32::from(was_refused);
        let is_given_up = self.refusals >= MAX_REFUSALS;
        if is_given_up {
            self.unsent.clear();
            self.asked += 1;
            (self.is_in_doubt, self.refusals) = (false, 0);
        }
        is_given_up
    }
}

/// A person or a model answers with responses by key or, to a lone elicitation, with its content.
fn responses_in(input: &Json, open: &Object) -> Result<Object, Refusal> {
    let members = input.object().ok();
    let is_response = |(key, value): (&str, &Json)| open.has(key) && value.is_object();
    if let Some(responses) = members.clone().filter(|m| m.iter().any(is_response)) {
        return Ok(responses);
    }
    let elicits = |request: &Json| {
        let request = request.object().unwrap_or_default();
        request.text("method").as_deref() == Some(method::ELICIT)
    };
    match (&open.iter().collect::<Vec<_>>()[..], members) {
        ([(key, request)], Some(content)) if elicits(request) => {
            let response = Object::new().with("action", "accept");
            Ok(Object::new().with(key, response.with("content", content)))
        }
        _ => Err(Refusal::BadAnswer(
            "give an object with the form's fields, or with a response under each request's key"
                .into(),
        )),
    }
}
