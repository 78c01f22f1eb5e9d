//! A call as it is stored for another gateway to make, and making it there.

use std::sync::Arc;

use mcp_auth::{GrantBasis, Supplied};
use mcp_tasks::{DriverError, JobKind, NoJob, Snapshot, Submission, TaskSpec, ToolsetDriver};
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Request, Version};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::background;
use super::connection::CallerConnection;
use crate::Failure;
use crate::pipeline::Context;
use crate::servers::{RunningServer, roots};

/// The call as its server will get it, and what chooses its connection. A stored format: a field may
/// be added, with a default, but never renamed.
#[derive(Serialize, Deserialize)]
struct StoredCall {
    /// Otherwise it is a toolset's submit.
    is_background: bool,
    params: Json,
    version: String,
    capabilities: Json,
    session: Option<String>,
    roots: Option<Json>,
    grant_basis: Option<GrantBasis>,
}

/// `None` if the call needs its request's secrets, which are never stored. Without them it could run
/// under another credential.
pub(super) async fn encode(to: &CallerConnection, kind: &JobKind, call: &Request) -> Option<Json> {
    let origin = &to.context.origin;
    // Only now is the client there to be asked.
    roots::gather(origin, &to.server).await;
    if to
        .server
        .chain
        .as_ref()
        .is_some_and(|chain| chain.uses(&origin.supplied))
    {
        return None;
    }
    let stored = StoredCall {
        is_background: *kind == JobKind::Background,
        params: call.params.to_json(),
        version: origin.client.version.as_str().into(),
        capabilities: origin.client.capabilities.to_json(),
        session: origin.session.as_deref().map(Into::into),
        roots: origin.roots.get().cloned().flatten().map(Into::into),
        grant_basis: origin.grant_basis.clone(),
    };
    Json::encode(stored).ok()
}

/// Makes the call that was `stored` with `task`. `context` is its owner's.
pub(in crate::pipeline) async fn resume(
    (mut context, server): (Box<Context>, Arc<RunningServer>),
    task: &TaskSpec,
    stored: Json,
) -> Result<Submission, DriverError> {
    let unreadable = || DriverError::refused("the stored call is unreadable");
    let (is_background, call) = decode(&stored, &mut context).ok_or_else(unreadable)?;
    let is_judged = !context.snapshot.interceptors.all().is_empty();
    let driver_error = |no_job| driver_error(&no_job, is_judged);
    let (mut to, spec) = (CallerConnection::unlisted(context, server), task.clone());
    if is_background {
        return background::queue(to, spec, call, Some(stored))
            .await
            .map_err(driver_error);
    }
    to.find_tool(task).await;
    let toolset = to.server.entry().toolset_of(&task.tool);
    if !to.admits(task, &call) || toolset.is_none_or(|it| it.idempotency_argument.is_none()) {
        let reason = "The outcome of the submit is unknown, and its job may be running: the config \
                      no longer allows it to be sent again.";
        return Ok(Submission::new(spec, Snapshot::unknown(reason)));
    }
    ToolsetDriver::start(to, spec, call, true)
        .await
        .map_err(driver_error)
}

/// Makes `context` that of the caller, under the grant that the config gives now.
fn decode(stored: &Json, context: &mut Context) -> Option<(bool, Request)> {
    let (stored, origin) = (stored.decode::<StoredCall>()?, &mut context.origin);
    origin.client.version = Version::parse(&stored.version)?;
    origin.client.capabilities = stored.capabilities.object().ok()?;
    origin.session = stored.session.map(Into::into);
    origin.roots = OnceCell::from(stored.roots.and_then(|it| it.object().ok())).into();
    // As in its request, so that a secret which that lacked is still missed.
    origin.supplied = Supplied::default();
    origin.grant_basis = stored.grant_basis;
    origin.renew_grant(&context.snapshot);
    let call = Request::new(method::CALL_TOOL, stored.params.object().ok()?);
    Some((stored.is_background, call))
}

/// An error is shown to the task's owner. Where a server's answers are judged, it quotes none.
fn driver_error(no_job: &NoJob<Failure>, is_judged: bool) -> DriverError {
    match no_job {
        NoJob::Failed(failure) | NoJob::Unanswered(failure)
            if failure.upstream_error().is_some() =>
        {
            DriverError::unreachable(no_job.reason())
        }
        _ if is_judged => DriverError::refused("the server refused the repeated submit"),
        _ => DriverError::refused(no_job.reason()),
    }
}
