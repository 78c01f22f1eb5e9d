//! A job's result on its way through the interceptors. It is stored, unseen, before they are asked, so
//! that neither an outage of theirs nor a crash of ours loses it.

use mcp_tasks::{DriverError, TaskSpec};
use mcp_transport::wire::{Object, Outcome, Request, RpcError};

use super::intercept::InterceptedCall;
use super::translate::Translation;
use super::{Context, finish};
use crate::failure::{Reply, outcome_of};

/// The outcome of a job that was a tool call. It may come hours after that, so it is withheld for the
/// interceptors that the config lists now.
pub(super) async fn task_result(
    context: &mut Context,
    translation: Translation<'_>,
    reply: Reply,
) -> Result<Outcome, DriverError> {
    context.renew_snapshot();
    let outcome = outcome_of(finish::without_interceptors(context, translation, reply).await);
    if context.snapshot.interceptors.all().is_empty() {
        return Ok(outcome);
    }
    Err(DriverError::withheld(encode(outcome)))
}

/// Withholds the last `result` of a toolset's job, which the worker's `call` has fetched.
pub(super) async fn final_report(
    context: &mut Context,
    translation: Translation<'_>,
    call: &Request,
    result: Object,
) -> DriverError {
    let reply = finish::without_interceptors(context, translation, Ok(result)).await;
    DriverError::withheld(encode(outcome_of(reply)).with("call", call.params.clone()))
}

/// Shows what was withheld to the interceptors. It fails if one of them gives no verdict.
pub(super) async fn judge(
    context: &Context,
    task: &TaskSpec,
    withheld: &Object,
) -> Result<Outcome, DriverError> {
    let error = || RpcError::from_wire(withheld.get("error")?).map(Err);
    let outcome = withheld.object("result").map(Ok).or_else(error);
    let outcome = outcome.ok_or_else(|| DriverError::refused("the stored result is unreadable"))?;
    let interceptors = InterceptedCall::of_ended(context, task, withheld.object("call"));
    interceptors
        .judge(outcome)
        .await
        .map_err(DriverError::unreachable)
}

/// A stored format.
pub(super) fn encode(outcome: Outcome) -> Object {
    match outcome {
        Ok(result) => Object::new().with("result", result),
        Err(error) => Object::new().with("error", error.members().clone()),
    }
}
