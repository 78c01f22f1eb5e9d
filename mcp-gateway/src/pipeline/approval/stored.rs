//! Asking an admin, by a request in the store.

use std::time::Duration;

use mcp_auth::approval::{ApprovalStore, Decision, Standing, Terms};
use mcp_tasks::{Notifier, WebhookNotifier};
use tokio::time::{Instant, timeout_at};

use super::{Pending, Refusal, admit_wait, open_channel};
use crate::pipeline::Context;

/// How often a waiting call looks for a decision that was made in another process.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Waits up to `approvals.wait_seconds` for the call's request to be approved, and says which that was.
pub(super) async fn ask(context: &Context, pending: &Pending) -> Result<String, Refusal> {
    let channel = open_channel(context);
    let store = context.pipeline.approvals.store().await?;
    let Standing { id, decision } = match store.standing(&pending.key).await? {
        Some(standing) => standing,
        None => file(context, &*store, pending).await?,
    };
    if decision.is_none() {
        // Past the limit a call does not wait, though its request does.
        let _permit = admit_wait(context).map_err(|_| Refusal::Waiting(id.clone()))?;
        let message = format!("Waiting for approval of the request {id}");
        tokio::select! {
            biased;
            waited = wait(context, &*store, pending, &id) => waited?,
            () = context.pipeline.shutdown.0.cancelled() => return Err(Refusal::Waiting(id)),
            never = pending.report_progress(context, &message) => match never {},
        }
    }
    // Its result would be lost, so the answer is left for the client's next call.
    if channel.is_some_and(|it| it.is_closed()) {
        return Err(Refusal::Waiting(id));
    }
    match store.spend(&id).await? {
        Some(Decision::Approved) => Ok(format!("by an admin, as the request {id}")),
        Some(Decision::Denied) => Err(Refusal::Denied),
        None => Err(Refusal::Gone(id)),
    }
}

async fn file(
    context: &Context,
    store: &dyn ApprovalStore,
    pending: &Pending,
) -> Result<Standing, Refusal> {
    let (settings, question) = (context.snapshot.settings(), &pending.question);
    let receiver = settings
        .tasks
        .webhook
        .as_ref()
        .and_then(|it| WebhookNotifier::new(it).ok());
    let terms = Terms {
        lifetime: settings.approvals.expire_after,
        limit: settings.limits.max_approvals_per_user,
        audience: receiver.as_ref().map(Notifier::audience),
    };
    store.file(&pending.key, question, terms).await?;
    let standing = store
        .standing(&pending.key)
        .await?
        .ok_or(Refusal::TooMany)?;
    context.pipeline.approvals.filed.notify_one();
    let (user, server, tool) = (&question.user, &question.server, &question.tool);
    tracing::info!(
        request = standing.id,
        user,
        server,
        tool,
        "a call waits for approval; see `mcp-gateway approvals list`"
    );
    Ok(standing)
}

/// Returns once the request `id` no longer waits. An outage of the store only delays that.
async fn wait(
    context: &Context,
    store: &dyn ApprovalStore,
    pending: &Pending,
    id: &str,
) -> Result<(), Refusal> {
    let deadline = Instant::now() + context.snapshot.settings().approvals.wait;
    while Instant::now() < deadline {
        let decided = context.pipeline.approvals.decided.notified();
        let _ = timeout_at(deadline.min(Instant::now() + POLL_INTERVAL), decided).await;
        let is_over =
            |now: Option<Standing>| now.is_none_or(|it| it.id != id || it.decision.is_some());
        if store.standing(&pending.key).await.is_ok_and(is_over) {
            return Ok(());
        }
    }
    Err(Refusal::Waiting(id.into()))
}
