//! The call of a background tool, from its queue to its result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_tasks::{DriverError, JobConnection, LiveCall, NoJob, Snapshot, TaskSpec};
use mcp_transport::wire::names::{META, meta};
use mcp_transport::wire::{Json, Request, RpcError};
use mcp_transport::{Call, Error, ErrorKind, Gate};
use tokio::time::{Instant, sleep};

use super::connection::CallerConnection;
use super::{Started, askable};
use crate::Purpose;
use crate::pipeline::task_transport::absent_client;
use crate::pipeline::translate::Translation;
use crate::pipeline::upstream::Via;
use crate::pipeline::withheld;

/// How long a call that was not sent waits before it asks again. While its server is down, the wait
/// grows to the second of these.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A job that consists in making `call`, which is in the store as `stored` until it is sent.
pub(super) async fn queue(
    to: CallerConnection,
    spec: TaskSpec,
    call: Request,
    stored: Option<Json>,
) -> Started {
    let tasks = to.context.pipeline.tasks.clone();
    let unavailable = |problem: String| NoJob::Failed(RpcError::internal(problem).into());
    let driver = tasks.background_driver().await;
    let driver = driver.map_err(|error| unavailable(error.to_string()))?;
    Ok(driver.queue(spec.clone(), |live| run(to, spec, call, stored, live)))
}

/// Makes the call, with its task in the client's place.
async fn run(
    mut to: CallerConnection,
    task: TaskSpec,
    mut request: Request,
    stored: Option<Json>,
    live: Arc<LiveCall>,
) -> Result<Snapshot, DriverError> {
    // The caller's own capabilities still choose the connection.
    let client = absent_client(askable(&to.context), live.clone());
    (to.context.purpose, to.context.origin.client.channel) = (Purpose::TaskResult, None);
    live.keep(to.context.room().clone());
    (request.params).edit(META, |members| members.set(meta::PROGRESS_TOKEN, 1));
    let (mut call, gate) = (
        Call::new(&request).for_client(&client).patient(),
        StoredAsSent(&live),
    );
    call.gate = Some(&gate);
    let not_run = |why: &str| {
        let error = RpcError::internal(format!("The call was not run: {why}"));
        Ok(Snapshot::of_call(Err(error)))
    };
    let mut down_since = None;
    loop {
        to.context.renew_snapshot();
        let Some(server) = to
            .context
            .snapshot
            .by_upstream_id
            .get(&task.upstream)
            .cloned()
        else {
            return not_run("its server was removed");
        };
        to.server = server.clone();
        to.find_tool(&task).await;
        if !to.admits(&task, &request) {
            return not_run(
                "its tool was withdrawn, or a rule came to deny it, while it was queued",
            );
        }
        let catalog = to.context.catalog_cache().current();
        let translation = Translation::of_task(&to.context, &catalog, &server);
        let reply = to.call(call, Via::Queue).await;
        let unanswered = reply
            .as_ref()
            .err()
            .and_then(|it| Some((it, it.upstream_error()?)));
        let Some((failure, error)) = unanswered else {
            let outcome = withheld::task_result(&mut to.context, translation, reply).await;
            return outcome.map(Snapshot::of_call);
        };
        // Nobody is waiting, so it can queue for as long as it takes, and sit out an outage.
        down_since = (!is_lack_of_room(error)).then(|| down_since.unwrap_or_else(Instant::now));
        let down_for = down_since.map_or(Duration::ZERO, |since| since.elapsed());
        if !error.is_retryable() || down_for >= to.context.snapshot.limits().max_call {
            let failed = Snapshot::of_call(failure.outcome().clone());
            let may_have_run = CallerConnection::may_have_started(failure);
            return Ok(if may_have_run {
                failed.with_unknown_outcome()
            } else {
                failed
            });
        }
        live.requeue(stored.clone()).await;
        live.report(&format!("The call is queued: {error}"));
        sleep(down_for.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Whether we had no room for the call, or were replacing its server.
fn is_lack_of_room(error: &Error) -> bool {
    use ErrorKind::{Busy, Overloaded, Stopped};
    matches!(error.kind(), Busy | Overloaded | Stopped)
}

/// Lets the call go once no other gateway can send it.
struct StoredAsSent<'a>(&'a LiveCall);

#[async_trait]
impl Gate for StoredAsSent<'_> {
    async fn pass(&self) -> Result<(), Error> {
        let stored = self.0.before_sending().await;
        stored.map_err(|error| Error::not_sent(ErrorKind::Busy, error.to_string()))
    }
}

impl fmt::Debug for StoredAsSent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoredAsSent")
    }
}
