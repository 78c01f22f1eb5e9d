//! Takes the task worker's requests through the pipeline, in the name of each task's owner.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use dashmap::DashMap;
use mcp_auth::{Caller, Supplied};
use mcp_config::Redactor;
use mcp_tasks::{DriverError, LiveCall, Submission, TaskCall, TaskSpec, TaskTransport};
use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Notification, Object, Outcome, Request, RpcError, Version};
use mcp_transport::{Call, Client, ClientChannel, Error, ErrorKind, Pinned, Responder};

use super::intercept::InterceptedCall;
use super::translate::Translation;
use super::upstream::{self, Via};
use super::{Context, Pipeline, finish, fixed_arguments, jobs, withheld};
use crate::failure::{Reply, outcome_of};
use crate::servers::RunningServer;
use crate::{Failure, Origin, Purpose};

/// The [`TaskTransport`] of a gateway's drivers.
#[derive(Default)]
pub(crate) struct PipelineTransport {
    /// Weak, since the pipeline holds the tasks that hold this.
    pipeline: OnceLock<Weak<Pipeline>>,
    /// The connection in which each pinned task's job lives, by task id.
    pinned: DashMap<String, Arc<Pinned>>,
}

impl PipelineTransport {
    pub(crate) fn attach(&self, pipeline: &Arc<Pipeline>) {
        self.pipeline.get_or_init(|| Arc::downgrade(pipeline));
    }

    pub(super) fn pin(&self, id: &str, pinned: Pinned) {
        self.pinned.insert(id.into(), Arc::new(pinned));
    }

    /// A context for `task`'s owner, and its server.
    fn context_of(
        &self,
        task: &TaskSpec,
    ) -> Result<(Box<Context>, Arc<RunningServer>), DriverError> {
        let gone = || DriverError::unreachable("the task's server is not configured here");
        self.find_context(task).ok_or_else(gone)
    }

    fn find_context(&self, task: &TaskSpec) -> Option<(Box<Context>, Arc<RunningServer>)> {
        let caller = Caller::new(&task.user)
            .ok()?
            .with_thread(&task.thread)
            .ok()?;
        let mut origin = Origin::new(caller, Client::new(Version::MODERN));
        origin.supplied = Supplied::absent();
        let mut context = Context::new(&self.pipeline.get()?.upgrade()?, origin);
        context.purpose = Purpose::TaskUpkeep;
        let server = context.snapshot.by_upstream_id.get(&task.upstream)?.clone();
        Some((context, server))
    }

    /// The server's answer. A job that lives in a process or a session is asked about there.
    async fn ask(
        &self,
        context: &Context,
        (task, server): (&TaskSpec, &RunningServer),
        call: Call<'_>,
    ) -> Result<Reply, Error> {
        let pinned = self.connection_of(context, task, server).await?;
        let via = pinned.as_deref().map_or(Via::Housekeeping, Via::Pinned);
        let reply = upstream::send(context, server, call, via).await;
        let Some(error) = reply.as_ref().err().and_then(Failure::upstream_error) else {
            return Ok(reply);
        };
        // The pinned connection's credential may have been replaced since.
        if error.kind() == ErrorKind::Unauthorized {
            self.pinned.remove(&task.id);
        }
        Err(error.clone())
    }

    /// The connection that `task` is pinned to, or a new one if that has ended.
    async fn connection_of(
        &self,
        context: &Context,
        task: &TaskSpec,
        server: &RunningServer,
    ) -> Result<Option<Arc<Pinned>>, Error> {
        let kept = self.pinned.get(&task.id).map(|pinned| pinned.clone());
        let kept = kept.filter(|pinned| !pinned.has_ended());
        if kept.is_some() || !task.is_pinned {
            return Ok(kept);
        }
        let pinned = Arc::new(server.upstream.pin(&context.partition(server)?).await?);
        self.pinned.insert(task.id.clone(), pinned.clone());
        Ok(Some(pinned))
    }
}

#[async_trait]
impl TaskTransport for PipelineTransport {
    async fn request(&self, task: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError> {
        let (mut context, server) = self.context_of(task)?;
        let (mut request, is_live, is_final) = (call.request, call.live.is_some(), call.is_final);
        let client = call.capabilities.map(|capabilities| match call.live {
            Some(live) => absent_client(capabilities, live),
            None => {
                let mut client = context.origin.client.clone();
                client.capabilities = capabilities;
                client
            }
        });
        let catalog = context.catalog_cache().current();
        let (mut interceptors, mut headers) = (InterceptedCall::NONE, ParamHeaders::NONE);
        if let Some(tool) = request.params.text("name") {
            interceptors = InterceptedCall::of_upkeep(&context, task, &tool);
            let listed = catalog.server(&task.server);
            headers = listed.map_or(headers, |server| server.param_headers(&tool));
        }

        if let Some(verdict) = interceptors.before(&mut request).await.transpose() {
            let reply = finish::finish(&mut context, Translation::NONE, interceptors, verdict);
            return Ok(outcome_of(reply.await));
        }
        // The running server's entry is the one that it was started from, whatever has reloaded since.
        let entry = context
            .snapshot
            .config
            .servers()
            .find(|it| it.name == task.server);
        fixed_arguments::apply_to_upkeep(entry.unwrap_or(server.entry()), &mut request)
            .map_err(|error| DriverError::unreachable(error.to_string()))?;
        let translation = Translation::of_task(&context, &catalog, &server);
        let mut call = Call::new(&request).mirroring(headers).accepting_task();
        (call.client, call.is_patient) = (client.as_ref(), is_live);
        let reply = self.ask(&context, (task, &server), call).await;
        let reply = reply.map_err(|error| DriverError::unreachable(error.to_string()))?;
        let context = &mut context;
        match (request.method(), reply) {
            (method::CALL_TOOL, Ok(result))
                if !interceptors.is_empty() && is_final(task, &result) =>
            {
                Err(withheld::final_report(context, translation, &request, result).await)
            }
            (method::CALL_TOOL, reply) => Ok(outcome_of(
                finish::finish(context, translation, interceptors, reply).await,
            )),
            // Only the driver can tell the job's error from one of the fetch, so it is judged now.
            (method::TASK_RESULT, Err(failure)) => {
                withheld::judge(context, task, &withheld::encode(failure.into_outcome())).await
            }
            (method::TASK_RESULT, reply) => {
                withheld::task_result(context, translation, reply).await
            }
            (method::GET_TASK, Ok(state)) => {
                finish_within(context, translation, state).await.map(Ok)
            }
            (_, reply) => Ok(outcome_of(reply)),
        }
    }

    async fn resume(&self, task: &TaskSpec, call: Json) -> Result<Submission, DriverError> {
        jobs::resume(self.context_of(task)?, task, call).await
    }

    async fn judge(&self, task: &TaskSpec, reply: Object) -> Result<Outcome, DriverError> {
        withheld::judge(&self.context_of(task)?.0, task, &reply).await
    }

    fn release(&self, id: &str) {
        self.pinned.remove(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        match self.find_context(task) {
            Some((context, server)) => server.redactor(&context.origin).await,
            None => Redactor::default(),
        }
    }
}

/// Finishes the outcome that the tasks extension carries inside the `state` of a task that has ended.
async fn finish_within(
    context: &mut Context,
    translation: Translation<'_>,
    state: Object,
) -> Result<Object, DriverError> {
    let error = || RpcError::from_wire(state.get("error")?).map(Failure::of_server);
    let reply = match state.text("status").as_deref() {
        Some("completed") => state.object("result").map(Ok),
        Some("failed") => error().map(Err),
        _ => None,
    };
    let Some(reply) = reply else {
        return Ok(state);
    };
    Ok(
        match withheld::task_result(context, translation, reply).await? {
            Ok(result) => state.with("status", "completed").with("result", result),
            Err(error) => (state.with("status", "failed")).with("error", error.members().clone()),
        },
    )
}

/// Stands in for a task's owner. Being a legacy client, it is asked in the middle of a call, in
/// whichever era the server speaks.
pub(super) fn absent_client(capabilities: Object, live: Arc<LiveCall>) -> Client {
    let mut client = Client::new(Version::LEGACY);
    client.capabilities = capabilities;
    client.channel = Some(Arc::new(ThroughTask(live)));
    client
}

struct ThroughTask(Arc<LiveCall>);

#[async_trait]
impl Responder for ThroughTask {
    async fn ask(&self, request: Request) -> Outcome {
        self.0.ask(request).await
    }
}

impl ClientChannel for ThroughTask {
    fn notify(&self, notification: Notification) {
        let params = &notification.params;
        let count = || match (params.get("progress")?, params.get("total")) {
            (done, Some(total)) => Some(format!("{done} of {total}").into()),
            (done, None) => Some(done.to_string().into()),
        };
        if notification.method() == method::PROGRESS
            && let Some(message) = params.lossy_text("message").or_else(count)
        {
            self.0.report(&message);
        }
    }
}
