//! Calls to a modern server, which asks for input by returning and being called again.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::Session;
use super::inputs::MAX_QUESTIONS;
use super::pending::{Deadline, Reply};
use crate::wire::names::method;
use crate::wire::{Json, ListKind, Object, Outcome, Request, RpcError};
use crate::{Call, Client, Error, ErrorKind};

/// The most rounds of one call that ask a question.
const MAX_ROUNDS: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The pace of rounds that ask nothing, in which the server only wants to be called again.
struct Polling {
    pause: Duration,
    limit: Duration,
    started: Instant,
}

impl Polling {
    fn new(deadline: Deadline) -> Self {
        Self {
            pause: FIRST_PAUSE,
            limit: match deadline {
                Deadline::Unlimited => Duration::MAX,
                Deadline::Fixed(limit, _) | Deadline::Renewed { quiet: limit, .. } => limit,
            },
            started: Instant::now(),
        }
    }

    async fn pause(&mut self) -> Result<(), Error> {
        let left = self.limit.saturating_sub(self.started.elapsed());
        if left.is_zero() {
            let problem = format!(
                "timed out: it still asks to be called again after {:?} (`tool_call_timeout`)",
                self.limit
            );
            return Err(Error::maybe_sent(ErrorKind::Timeout, problem));
        }
        sleep(self.pause.min(left)).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}

impl Session {
    pub(super) async fn call_modern(&self, call: Call<'_>) -> Reply {
        let mut retry: Option<Request> = None;
        let (mut rounds_done, mut polling) = (0, None);
        loop {
            let request = retry.as_ref().unwrap_or(call.request);
            let round = self.round(Call { request, ..call }).await;
            // An earlier round may have done part of the work, so the call as a whole was sent.
            let round = round.map_err(|error| match retry {
                Some(_) => error.with_delivery(crate::Delivery::MaybeSent),
                None => error,
            });
            let result = match round? {
                Ok(result) if result.text("resultType").as_deref() == Some("input_required") => {
                    result
                }
                outcome => return Ok(outcome),
            };
            let questions = match self.admit_questions(&result, call.client) {
                Ok(questions) => questions,
                Err(error) => return Ok(Err(error)),
            };
            let target = self.channel.target();
            let is_for_client_alone = questions.iter().all(|(_, q)| target.samples(q).is_none());
            if is_for_client_alone && call.client.is_some_and(|client| client.version.is_modern()) {
                return Ok(Ok(result));
            }
            if questions.is_empty() {
                let polling = polling.get_or_insert_with(|| Polling::new(self.deadline(&call)));
                Box::pin(polling.pause()).await?;
            } else if rounds_done == MAX_ROUNDS {
                break;
            } else {
                (rounds_done, polling) = (rounds_done + 1, None);
            }
            match Box::pin(self.answer_all(questions, call.client)).await {
                Ok(answers) => retry = Some(with_answers(call.request, &result, answers)),
                Err(error) => return Ok(Err(error)),
            }
        }
        let problem = format!("The server still asks for input after {MAX_ROUNDS} rounds");
        Ok(Err(RpcError::internal(problem)))
    }

    /// One request. Errors about this hop would mislead the client, whose own hop was sound.
    async fn round(&self, call: Call<'_>) -> Reply {
        let deadline = self.deadline(&call);
        let outcome = self
            .channel
            .request(call, self.peer.version, deadline)
            .await?;
        let target = self.channel.target();
        let refused =
            |kind, error: &RpcError| Error::not_sent(kind, target.quote(&error.to_string()));
        match outcome {
            Err(error) if error.code() == RpcError::UNSUPPORTED_VERSION => {
                Err(self.router().end(refused(ErrorKind::SessionLost, &error)))
            }
            Err(error) if error.code() == RpcError::HEADER_MISMATCH => {
                // The tool's schema, which names the headers, has probably changed.
                target.lists_changed(ListKind::Tools.into());
                Err(refused(ErrorKind::HeaderMismatch, &error))
            }
            outcome => Ok(outcome),
        }
    }

    /// The requests in an `input_required` result, by key, if every one of them may be asked.
    fn admit_questions(
        &self,
        result: &Object,
        client: Option<&Client>,
    ) -> Result<Vec<(String, Request)>, RpcError> {
        let malformed =
            || RpcError::internal("The server's `inputRequests` are malformed or too many");
        let requests = match result.get("inputRequests").filter(|r| !r.is_null()) {
            Some(requests) => requests.object().map_err(|_| malformed())?,
            None => Object::new(),
        };
        let admit = |(index, (key, request)): (usize, (&str, &Json))| {
            let request = request.object().ok().filter(|_| index < MAX_QUESTIONS);
            let request = request.ok_or_else(malformed)?;
            let method = request.text("method").ok_or_else(malformed)?;
            let request = Request::new(&method, request.object("params").unwrap_or_default());
            let checked = self.channel.target().check_question(&request, client);
            checked.map_err(|error| match error.code() {
                RpcError::METHOD_NOT_FOUND => RpcError::internal(format!(
                    "The server asked for {method:.64}, which it may not use"
                )),
                _ => error,
            })?;
            Ok((key.to_owned(), request))
        };
        requests.iter().enumerate().map(admit).collect()
    }

    async fn answer_all(
        &self,
        questions: Vec<(String, Request)>,
        client: Option<&Client>,
    ) -> Outcome {
        let answer = |(key, mut request): (String, Request)| async move {
            let is_url = request.method() == method::ELICIT && request.params.has("url");
            if is_url && !request.params.has("elicitationId") {
                // The legacy era requires one, though nothing will refer to it.
                let id = format!("{:032x}", fastrand::u128(..));
                request.params.set("elicitationId", id.as_str());
            }
            let answer = self.channel.target().answer(request, client).await;
            // Its own code would read as the fate of the call: "method not found", say.
            let answer = answer.map_err(|error| {
                RpcError::internal(format!("The server's request for input failed: {error}"))
            })?;
            Ok::<_, RpcError>((key, answer))
        };
        let answers = try_join_all(questions.into_iter().map(answer)).await?;
        let answers = answers.into_iter();
        Ok(answers.fold(Object::new(), |all, (key, answer)| all.with(&key, answer)))
    }
}

fn with_answers(original: &Request, result: &Object, answers: Object) -> Request {
    let mut retry = original.clone();
    retry.params.remove("inputResponses");
    retry.params.remove("requestState");
    if !answers.is_empty() {
        retry.params.set("inputResponses", answers);
    }
    if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
        retry.params.set("requestState", state.clone());
    }
    retry
}
