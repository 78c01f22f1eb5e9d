//! The one way back from a server, for clients' calls, tasks' results and polls alike.

use mcp_tasks::TaskSpec;
use mcp_transport::wire::{Object, fit_content};

use super::Context;
use super::intercept::InterceptedCall;
use super::results::own_result;
use super::translate::Translation;
use crate::failure::Reply;

/// Puts a reply into the client's words, and shows it to the interceptors. A change to every result
/// goes here.
pub(super) async fn finish(
    context: &mut Context,
    translation: Translation<'_>,
    interceptors: InterceptedCall,
    mut reply: Reply,
) -> Reply {
    match &mut reply {
        Ok(result) => translation.expose(context, result).await,
        // The record keeps it even if an interceptor puts a result in its place.
        Err(failure) => context.record.failed(failure.kind()),
    }
    interceptors.after(reply).await
}

/// [`finish`] for the outcome of `task`. That may come hours after its call, so it is shown to the
/// interceptors that the config lists now.
pub(super) async fn task_result(
    context: &mut Context,
    translation: Translation<'_>,
    task: &TaskSpec,
    reply: Reply,
) -> Reply {
    context.renew_snapshot();
    let interceptors = InterceptedCall::of_task_result(context, task);
    finish(context, translation, interceptors, reply).await
}

/// The last stage of a client's request: completes the reply for its era, and ends the record.
pub(super) fn for_client(context: &mut Context, mut reply: Reply) -> Reply {
    let result = match &mut reply {
        Ok(result) => Some(result),
        Err(failure) => failure.outcome_mut().as_mut().ok(),
    };
    if let Some(result) = result {
        complete(context, result);
    }
    context.record.answered(&reply);
    reply
}

fn complete(context: &Context, result: &mut Object) {
    // Neither an interceptor nor a tool of ours need know the client's era.
    if context.is_modern() && !result.has("resultType") {
        *result = own_result(std::mem::take(result), context.origin.client.version);
    }
    fit_content(result, context.origin.client.version);
    // Whatever auth or a user's credential may have shaped must stay out of shared caches.
    let is_shaped = context.snapshot.tells_callers_apart() || !context.origin.grant.is_everything();
    if is_shaped && result.has("cacheScope") {
        result.set("cacheScope", "private");
    }
}
