//! Takes the worker's requests to a task's server, as the task's owner.

use std::sync::{Arc, Weak};
use std::time::SystemTime;

use async_trait::async_trait;
use dashmap::DashMap;
use mcp_auth::{Caller, Supplied};
use mcp_config::Redactor;
use mcp_tasks::{DriverError, LiveCall, TaskCall, TaskSpec, TaskTransport};
use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Notification, Object, Outcome, Request, RpcError, Version};
use mcp_transport::{Call, Client, ClientChannel, Error, ErrorKind, Pinned, Responder};

use crate::gateway::source::Source;
use crate::gateway::{Gateway, Inner, Origin, Purpose};

/// Whose request it was, to which server, and when it was sent.
type Sent<'a> = (&'a Origin, &'a Source, SystemTime);

pub(super) struct Carrier {
    gateway: Weak<Inner>,
    /// By task id.
    pins: DashMap<String, Arc<Pinned>>,
}

impl Carrier {
    pub(super) fn new(gateway: &Gateway) -> Self {
        Self {
            gateway: Arc::downgrade(&gateway.0),
            pins: DashMap::new(),
        }
    }

    pub(super) fn pin(&self, id: &str, pinned: Pinned) {
        self.pins.insert(id.into(), Arc::new(pinned));
    }

    fn way_to(&self, task: &TaskSpec) -> Option<(Gateway, Arc<Source>, Origin)> {
        let gateway = Gateway(self.gateway.upgrade()?);
        let source = gateway.roster().task_sources.get(&task.upstream)?.clone();
        let caller = Caller::local().with_user(&task.user).ok()?;
        let caller = caller.with_thread(&task.thread).ok()?;
        let mut origin = Origin::new(caller, Client::new(Version::MODERN));
        origin.supplied = Supplied::absent();
        Some((gateway, source, origin))
    }

    /// A job that lives in a process or a session is asked about there, for as long as that lasts.
    async fn call(
        &self,
        task: &TaskSpec,
        (gateway, source, origin): (&Gateway, &Source, &Origin),
        call: Call<'_>,
    ) -> Result<Outcome, Error> {
        // Also for a pinned connection: an owner who has lost their credential is not served.
        let partition = gateway.partition(origin, source)?;
        if !task.is_pinned {
            return source.upstream.housekeeping(&partition, call).await;
        }
        let kept = self.pins.get(&task.id).map(|pinned| pinned.clone());
        let pinned = match kept.filter(|pinned| !pinned.has_ended()) {
            Some(pinned) => pinned,
            None => {
                let pinned = Arc::new(source.upstream.pin(&partition).await?);
                self.pins.insert(task.id.clone(), pinned.clone());
                pinned
            }
        };
        let reply = pinned.call(call).await;
        // Its credential may have been replaced since.
        if reply
            .as_ref()
            .is_err_and(|e| e.kind() == ErrorKind::Unauthorized)
        {
            self.pins.remove(&task.id);
        }
        reply
    }
}

#[async_trait]
impl TaskTransport for Carrier {
    async fn request(&self, task: &TaskSpec, call: TaskCall) -> Result<Outcome, DriverError> {
        let gone = || DriverError::unreachable("the task's server is not configured here");
        let (gateway, source, origin) = self.way_to(task).ok_or_else(gone)?;
        let (mut request, is_live) = (call.request, call.live.is_some());
        let client = call.capabilities.map(|capabilities| match call.live {
            Some(live) => absent_client(capabilities, live),
            None => {
                let mut client = origin.client.clone();
                client.capabilities = capabilities;
                client
            }
        });

        let tool = request.params.text("name").map(String::from);
        let mut passage = None;
        if tool.is_some() {
            let server = Some(task.server.as_str());
            let purpose = Purpose::TaskUpkeep;
            passage = gateway
                .intercept(&origin, server, purpose, Some(&task.id), &mut request)
                .await;
        }
        let catalog = gateway.cache(&origin).current();
        let listed = catalog.server(&task.server).zip(tool.as_deref());
        let headers = listed.map_or(ParamHeaders::NONE, |(server, tool)| {
            server.param_headers(tool)
        });
        let mut call = Call::new(&request).mirroring(headers).accepting_task();
        (call.client, call.is_patient) = (client.as_ref(), is_live);

        let sent = (&origin, &*source, SystemTime::now());
        let mut outcome = match passage.as_mut().and_then(|passage| passage.take_answer()) {
            Some(answer) => Ok(answer),
            None => {
                let reply = self.call(task, (&gateway, &source, &origin), call).await;
                reply.map_err(|error| DriverError::unreachable(error.to_string()))?
            }
        };
        match (request.method(), &mut outcome) {
            (method::CALL_TOOL, Ok(result)) => gateway.present(sent, result).await,
            (method::TASK_RESULT, _) => outcome = gateway.finish(sent, task, outcome).await,
            (method::GET_TASK, Ok(state)) => gateway.finish_within(sent, task, state).await,
            _ => {}
        }
        Ok(match passage {
            Some(passage) => passage.finish(outcome).await,
            None => outcome,
        })
    }

    fn release(&self, id: &str) {
        self.pins.remove(id);
    }

    async fn redactor(&self, task: &TaskSpec) -> Redactor {
        let Some((_, source, origin)) = self.way_to(task) else {
            return Redactor::default();
        };
        let redactor = Redactor::for_server(source.upstream.server());
        let chain = source.chain.as_ref().filter(|_| source.oauth.is_some());
        let credential =
            chain.and_then(|chain| chain.choose(&origin.caller, &origin.supplied).ok());
        let tokens = match credential {
            Some(credential) => credential.added_headers().await.unwrap_or_default(),
            None => return redactor,
        };
        tokens.values().fold(redactor, Redactor::with)
    }
}

impl Gateway {
    /// Puts the paths and URIs in a tool's result into the words that clients use.
    async fn present(&self, (origin, source, began): Sent<'_>, result: &mut Object) {
        if let Some(tree) = self.tree(origin, source.upstream.server()) {
            let prefix = &self.config().settings.workspaces.virtual_prefix;
            tree.since(began).translate(result, prefix).await;
        }
        let catalog = self.cache(origin).current();
        if let Some(server) = catalog.server(source.name()) {
            catalog.expose_result(server, result);
        }
    }

    /// Does for the end of a task what the pipeline does for the end of a call.
    pub(super) async fn finish(
        &self,
        sent: Sent<'_>,
        task: &TaskSpec,
        mut outcome: Outcome,
    ) -> Outcome {
        if let Ok(result) = &mut outcome {
            self.present(sent, result).await;
        }
        self.intercept_task_result(sent.0, task, outcome).await
    }

    /// [`Gateway::finish`] for the outcome that the extension carries inside a task's `state`.
    async fn finish_within(&self, sent: Sent<'_>, task: &TaskSpec, state: &mut Object) {
        let error = || state.get("error").and_then(RpcError::from_wire).map(Err);
        let outcome = match state.text("status").as_deref() {
            Some("completed") => state.object("result").map(Ok),
            Some("failed") => error(),
            _ => None,
        };
        let Some(outcome) = outcome else {
            return;
        };
        let (status, key, value) = match self.finish(sent, task, outcome).await {
            Ok(result) => ("completed", "result", result),
            Err(error) => ("failed", "error", error.members().clone()),
        };
        state.set("status", status);
        state.set(key, value);
    }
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
            && let Some(message) = params.text("message").or_else(count)
        {
            self.0.report(&message);
        }
    }
}
