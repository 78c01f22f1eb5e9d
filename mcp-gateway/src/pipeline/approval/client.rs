//! Asking a call's own user, through their client.
//!
//! A legacy client is sent a request while its call waits. A modern one gets an `input_required`
//! result, and a ticket is stored for its retry: so the answer works once, and at any replica.

use mcp_auth::approval::{ApprovalError, Question, visible};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Object, Request};
use tokio::time::{sleep, timeout};

use super::{
    ANSWERS, Asked, PROGRESS_INTERVAL, Pending, Refusal, STATE, admit_wait, issue_ticket,
    open_channel, redeem_ticket,
};
use crate::pipeline::Context;
use crate::pipeline::results::own_result;

/// The key of our question among a result's `inputRequests`.
const QUESTION: &str = "approval";
const BY_THE_USER: &str = "by the user";

/// What a modern client has come back with.
pub(super) struct Answer {
    /// Tells this question from others about the same call.
    nonce: String,
    result: Object,
}

impl Answer {
    pub(super) fn verdict(&self) -> Result<(), Refusal> {
        verdict(&self.result)
    }
}

/// If `call` answers a question of ours about the server at `place`, takes that out of it.
pub(super) fn take_answer(call: &mut Request, place: &str) -> Option<Answer> {
    let nonce = call
        .params
        .text(STATE)?
        .strip_prefix(&state_prefix(place))?
        .to_owned();
    let result = call
        .params
        .object(ANSWERS)
        .and_then(|all| all.object(QUESTION));
    call.params.remove(STATE);
    call.params.remove(ANSWERS);
    Some(Answer {
        nonce,
        result: result.unwrap_or_default(),
    })
}

/// `None` if the client cannot be asked.
pub(super) async fn ask(
    context: &Context,
    pending: &Pending,
    place: &str,
    answer: Option<Answer>,
) -> Result<Option<Asked>, Refusal> {
    let client = &context.origin.client;
    if !client.has_forms() {
        return Ok(None);
    }
    if !context.is_modern() {
        return ask_and_wait(context, pending).await;
    }
    let ticket = |nonce: &str| pending.key.at(&["question", nonce]);
    if let Some(answer) = answer.filter(|it| !it.result.is_empty()) {
        let is_fresh = redeem_ticket(context, ticket(&answer.nonce)).await?;
        answer.verdict()?;
        if is_fresh {
            return Ok(Some(Asked::Approved(BY_THE_USER.into())));
        }
    }
    let nonce = mcp_auth::random_id().map_err(ApprovalError::new)?;
    issue_ticket(context, ticket(&nonce)).await?;
    let request = Object::new()
        .with("method", method::ELICIT)
        .with("params", form(&pending.question));
    let result = own_result(Object::new(), client.version)
        .with("resultType", "input_required")
        .with("inputRequests", Object::new().with(QUESTION, request))
        .with(STATE, (state_prefix(place) + &nonce).as_str());
    Ok(Some(Asked::InputRequired(result)))
}

async fn ask_and_wait(context: &Context, pending: &Pending) -> Result<Option<Asked>, Refusal> {
    let Some(channel) = open_channel(context) else {
        return Ok(None);
    };
    let (_permit, limit) = (
        admit_wait(context)?,
        context.snapshot.settings().approvals.expire_after,
    );
    let asking = channel.ask(Request::new(method::ELICIT, form(&pending.question)));
    let reporting = async {
        sleep(PROGRESS_INTERVAL).await;
        pending
            .report_progress(context, "Waiting for the user's approval")
            .await
    };
    let outcome = tokio::select! {
        biased;
        outcome = timeout(limit, asking) => outcome.map_err(|_| Refusal::Unanswered)?,
        () = context.pipeline.shutdown.0.cancelled() => return Err(Refusal::Unanswered),
        never = reporting => match never {},
    };
    match outcome {
        Ok(result) => verdict(&result).map(|()| Some(Asked::Approved(BY_THE_USER.into()))),
        Err(_) if channel.is_closed() => Err(Refusal::Unanswered),
        Err(_) => Ok(None),
    }
}

fn verdict(result: &Object) -> Result<(), Refusal> {
    match result.text("action").as_deref() {
        Some("accept") => Ok(()),
        Some("decline") => Err(Refusal::Denied),
        _ => Err(Refusal::Unanswered),
    }
}

/// A form with no fields, so that accepting it is the approval.
fn form(question: &Question) -> Object {
    let (server, tool) = (visible(&question.server), visible(&question.tool));
    let mut message = format!("Allow this call?\n\nServer: {server}\nTool: {tool}\n");
    if let Some(reason) = &question.reason {
        message += &format!("Reason: {reason}\n");
    }
    message += &format!("Arguments: {}", question.arguments.to_lines());
    let schema = Object::new()
        .with("type", "object")
        .with("properties", Object::new());
    Object::new()
        .with("message", message.as_str())
        .with("requestedSchema", schema)
}

/// A server's own state passes through, and that server may be another gateway, with this same prefix
/// but for the place.
fn state_prefix(place: &str) -> String {
    format!("mcp-gateway-approval.{place:.8}.")
}
