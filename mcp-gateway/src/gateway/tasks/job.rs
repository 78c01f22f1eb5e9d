//! Starting each kind of job at its server.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcp_cache::Route;
use mcp_config::{Endpoint, Server, TaskToolset};
use mcp_tasks::{
    ExtensionDriver, InvalidSnapshot, LegacyDriver, LiveCall, Submission, TaskSpec, ToolsetDriver,
};
use mcp_transport::wire::names::{META, meta, method};
use mcp_transport::wire::{Json, Object, Outcome, Request, RpcError};
use mcp_transport::{Call, Error, ErrorKind, Pinned};
use sha2::{Digest, Sha256};

use super::access::thread_of;
use super::carrier::absent_client;
use super::upstream_id;
use crate::gateway::failure::rpc_error;
use crate::gateway::results::text_result;
use crate::gateway::{Gateway, Origin, roots};

const BUSY_PAUSE: Duration = Duration::from_secs(1);

/// A call with all that it needs to go on without its caller.
pub(super) struct Job {
    gateway: Gateway,
    origin: Origin,
    route: Route,
    pub(super) request: Request,
    pub(super) spec: TaskSpec,
}

pub(super) type Started = Result<Submission, Unstarted>;

/// What the caller is answered where there is no job.
#[derive(Debug, thiserror::Error)]
#[error("the server started no job")]
pub(super) struct Unstarted(pub(super) Outcome);

impl Job {
    pub(super) fn new(
        gateway: &Gateway,
        origin: &Origin,
        (server, route): (&Server, &Route),
        request: Request,
    ) -> Result<Self, RpcError> {
        let spec = TaskSpec::new(origin.caller.user(), &upstream_id(server), "");
        let mut spec = spec.map_err(|error| RpcError::internal(error.to_string()))?;
        spec.thread = thread_of(&origin.caller).into();
        spec.server.clone_from(&server.name);
        spec.tool = route.own_name().into();
        spec.name = format!("{:.255}", route.own_name());
        spec.is_pinned = matches!(server.endpoint, Endpoint::Stdio(_));
        Ok(Self {
            gateway: gateway.clone(),
            origin: origin.clone(),
            route: route.clone(),
            request,
            spec,
        })
    }

    /// The task of a job that has been started. Each process or session may count its jobs from 1,
    /// so a pinned one is scoped to its connection.
    fn scoped_spec(&self) -> TaskSpec {
        let mut spec = self.spec.clone();
        let source = self.gateway.source(&spec.server).filter(|_| spec.is_pinned);
        let partition = source.and_then(|it| self.gateway.partition(&self.origin, &it).ok());
        if let Some((owner, key)) = partition.map(|partition| partition.identity()) {
            spec.scope = hex::encode(&Sha256::digest(format!("{owner}\0{key}"))[..16]);
        }
        spec
    }

    pub(super) async fn start_toolset(self, toolset: TaskToolset) -> Started {
        let (result, pinned) = self.call(false).await?;
        if is_no_job(&result) {
            return Err(Unstarted(Ok(result)));
        }
        let submission = ToolsetDriver::submission(self.scoped_spec(), &toolset, &result);
        self.started(submission, pinned).await
    }

    pub(super) async fn start_legacy(mut self) -> Started {
        // Such a server may keep a task in its session.
        self.spec.is_pinned = true;
        self.request.params.set("task", Object::new());
        let (result, pinned) = self.call(false).await?;
        if !result.has("task") {
            return Err(Unstarted(Ok(result)));
        }
        let submission = LegacyDriver::submission(self.scoped_spec(), &self.askable(), &result);
        self.started(submission, pinned).await
    }

    pub(super) async fn start_extension(self) -> Started {
        let (result, pinned) = self.call(true).await?;
        if result.text("resultType").as_deref() != Some("task") {
            return Err(Unstarted(Ok(result)));
        }
        let submission = ExtensionDriver::submission(self.scoped_spec(), &self.askable(), &result);
        self.started(submission, pinned).await
    }

    pub(super) async fn start_background(self) -> Started {
        let (gateway, spec) = (self.gateway.clone(), self.spec.clone());
        let running = gateway.running_tasks().await;
        let running = running.map_err(|e| Unstarted(Err(RpcError::internal(e.to_string()))))?;
        // Only now is the client there to be asked.
        if let Some(source) = gateway.source(&spec.server) {
            roots::gather(&self.origin, &source).await;
        }
        Ok(running
            .background
            .submission(spec, |live| self.run_in_background(live)))
    }

    async fn run_in_background(mut self, live: Arc<LiveCall>) -> Outcome {
        let gateway = &self.gateway;
        // The caller's own capabilities still choose the connection.
        let client = absent_client(self.askable(), live);
        self.origin.client.channel = None;
        let params = &mut self.request.params;
        params.edit(META, |members| members.set(meta::PROGRESS_TOKEN, 1));
        let call = Call::new(&self.request).for_client(&client);
        let call = call.mirroring(self.route.param_headers()).patient();
        loop {
            let source = gateway
                .roster()
                .task_sources
                .get(&self.spec.upstream)
                .cloned();
            let source = source.ok_or_else(|| RpcError::internal("The server was removed"))?;
            let began = SystemTime::now();
            let sent = async {
                let partition = gateway.partition(&self.origin, &source)?;
                source.upstream.call(&partition, call).await
            };
            match sent.await {
                Ok(outcome) => {
                    return gateway
                        .finish((&self.origin, &source, began), &self.spec, outcome)
                        .await;
                }
                // Nobody is waiting, so it can queue for as long as it takes.
                Err(error) if is_turned_away(&error) => tokio::time::sleep(BUSY_PAUSE).await,
                Err(error) => return Err(rpc_error(&error, &self.spec.server)),
            }
        }
    }

    /// The server's result and the connection that gave it, or what to answer instead.
    async fn call(&self, accepts_task: bool) -> Result<(Object, Pinned), Unstarted> {
        let mut call = Call::new(&self.request).for_client(&self.origin.client);
        call = call.mirroring(self.route.param_headers());
        call.accepts_task = accepts_task;
        let (gateway, server) = (&self.gateway, &self.spec.server);
        match gateway.call_and_pin(&self.origin, server, call).await {
            Ok((Ok(result), pinned)) => Ok((result, pinned)),
            Ok((Err(error), _)) => Err(Unstarted(Err(error))),
            Err(error) => Err(Unstarted(gateway.explain(
                &self.origin,
                &error,
                server,
                method::CALL_TOOL,
            ))),
        }
    }

    async fn started(
        self,
        submission: Result<Submission, InvalidSnapshot>,
        pinned: Pinned,
    ) -> Started {
        let submission = submission.map_err(|problem| {
            let text = format!("No task was made, and a job may be running: {problem}.");
            Unstarted(Ok(text_result(&text, true, &self.origin)))
        })?;
        if self.spec.is_pinned
            && let Ok(running) = self.gateway.running_tasks().await
        {
            running.carrier.pin(&self.spec.id, pinned);
        }
        Ok(submission)
    }

    /// What the job may ask. Any client can answer a form, through `answer_background_task`.
    fn askable(&self) -> Object {
        if self.origin.client.has_tasks() {
            return self.origin.client.capabilities.clone();
        }
        let modes = Object::new().with("form", Object::new());
        Object::new().with("elicitation", modes.with("url", Object::new()))
    }
}

/// An error, or a question that comes before the job.
fn is_no_job(result: &Object) -> bool {
    result.get("isError").is_some_and(Json::is_true)
        || result.text("resultType").as_deref() == Some("input_required")
}

/// We had no room for it, or were replacing its server.
fn is_turned_away(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Busy | ErrorKind::Overloaded | ErrorKind::Stopped
    ) && error.is_retryable()
}
