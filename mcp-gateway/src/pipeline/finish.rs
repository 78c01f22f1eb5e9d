//! The one way back from a server, for clients' calls, tasks' results and polls alike.

use mcp_transport::wire::{Json, Object, fit_content};

use super::Context;
use super::intercept::InterceptedCall;
use super::results::{add_text, own_result};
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
    let mut reply = interceptors.after(reply).await;
    if let Some(id) = context.task_id.get() {
        name_task(&mut reply, id);
    }
    reply
}

/// [`finish`] for a reply that no interceptor is to see here.
pub(super) async fn without_interceptors(
    context: &mut Context,
    translation: Translation<'_>,
    reply: Reply,
) -> Reply {
    finish(context, translation, InterceptedCall::NONE, reply).await
}

/// A call that has left a task must say so, even if it failed or an interceptor withheld its handle.
fn name_task(reply: &mut Reply, id: &str) {
    let note = format!("The task {id} is the record of this call; read it before you call again.");
    let result = match reply {
        Ok(result) => result,
        Err(failure) => match failure.outcome_mut() {
            Ok(result) => result,
            Err(error) => {
                let data = error.data().map_or(Ok(Object::new()), Json::object);
                *error = error
                    .clone()
                    .with_message(&format!("{} {note}", error.message()));
                if let Ok(data) = data {
                    *error = error.clone().with_data(data.with("task_id", id));
                }
                return;
            }
        },
    };
    if !result.iter().any(|(_, member)| member.mentions(id)) {
        add_text(result, &note);
    }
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
