//! A caller's way to one tool, for a driver that may go on after the caller has left.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::Action;
use mcp_tasks::{JobConnection, TaskSpec};
use mcp_transport::wire::{ListKind, Request};
use mcp_transport::{Call, Delivery, Pinned};

use crate::failure::Reply;
use crate::pipeline::resolve::{ServerTool, Tool};
use crate::pipeline::upstream::{self, Via};
use crate::pipeline::{Context, policy};
use crate::servers::RunningServer;
use crate::tasks::scope_of;
use crate::{Failure, Purpose};

pub(super) struct CallerConnection {
    pub(super) context: Box<Context>,
    pub(super) server: Arc<RunningServer>,
    /// The tool as it is listed, which says what headers a call needs. A stored call may lack it.
    tool: Option<ServerTool>,
    /// The connection that answered the submit.
    pinned: Option<Pinned>,
}

impl CallerConnection {
    pub(super) fn to(context: &Context, tool: &ServerTool) -> Self {
        Self {
            tool: Some(tool.clone()),
            ..Self::unlisted(context.detached(), tool.server.clone())
        }
    }

    pub(super) fn unlisted(context: Box<Context>, server: Arc<RunningServer>) -> Self {
        Self {
            context,
            server,
            tool: None,
            pinned: None,
        }
    }

    /// Looks for the tool of `task` in its server's list, unless that has been found. A server that is
    /// down, or runs on only for its tasks, has none.
    pub(super) async fn find_tool(&mut self, task: &TaskSpec) {
        if self.tool.is_some() {
            return;
        }
        let cache = self.context.catalog_cache();
        let catalog = cache
            .for_name(ListKind::Tools, Some(&task.server), &task.tool)
            .await;
        let listed = catalog.server(&task.server).map(|server| server.view());
        let route = listed.and_then(|view| view.route(ListKind::Tools, &task.tool).cloned());
        let server = self.server.clone();
        self.tool = route.map(|route| ServerTool {
            catalog,
            route,
            server,
        });
    }

    /// Whether the context's config still lets `call` be made for `task`. A rule that has come to ask
    /// for approval does not stop it, since nobody waits for the answer.
    pub(super) fn admits(&self, task: &TaskSpec, call: &Request) -> bool {
        let mut entries = self.context.snapshot.config.servers();
        let entry = entries.find(|entry| entry.name == task.server);
        let passes_rules = |tool: &ServerTool| {
            let judged = policy::judge(&self.context, &Tool::Server(tool.clone()), None, call);
            judged.is_ok_and(|judgement| judgement.action != Action::Deny)
        };
        self.context.origin.grant.admits(&task.server, &task.tool)
            && entry.is_none_or(|entry| entry.tools.admits(&task.tool))
            && self.tool.as_ref().is_none_or(passes_rules)
    }

    /// Calls the tool.
    pub(super) async fn call(&self, call: Call<'_>, via: Via<'_>) -> Reply {
        let Some(mut tool) = self.tool.clone() else {
            return upstream::send(&self.context, &self.server, call, via).await;
        };
        tool.server = self.server.clone();
        upstream::send_tool_call(&self.context, &tool, call, via).await
    }
}

#[async_trait]
impl JobConnection for CallerConnection {
    type Error = Failure;

    async fn submit(&mut self, request: &Request, accepts_task: bool) -> Reply {
        let mut call = Call::new(request).for_client(&self.context.origin.client);
        call.accepts_task = accepts_task;
        let mut pinned = None;
        let reply = self.call(call, Via::QueueAndPin(&mut pinned)).await;
        self.pinned = pinned;
        reply
    }

    fn may_have_started(failure: &Failure) -> bool {
        (failure.upstream_error()).is_some_and(|error| error.delivery() == Delivery::MaybeSent)
    }

    fn scope(&self) -> String {
        let partition = self.context.partition(&self.server);
        partition.map_or(String::new(), |partition| scope_of(partition.key()))
    }

    fn pin(&mut self, id: &str) {
        if let Some(pinned) = self.pinned.take() {
            self.context.pipeline.task_transport.pin(id, pinned);
        }
    }

    async fn wait(&self, request: &Request) -> Result<Reply, Failure> {
        // The job's progress names the call that is over, so none would renew a timeout.
        let call = Call::new(request).for_client(&self.context.origin.client);
        let via = self.pinned.as_ref().map_or(Via::Queue, Via::Pinned);
        match upstream::send(&self.context, &self.server, call.patient(), via).await {
            Err(failure) if failure.upstream_error().is_some() => Err(failure),
            answer => Ok(answer),
        }
    }

    fn send_later(&mut self, request: Request) {
        let (mut context, server) = (self.context.detached(), self.server.clone());
        context.purpose = Purpose::TaskUpkeep;
        let pinned = self.pinned.take();
        self.context.pipeline.shutdown.spawn(async move {
            let via = pinned.as_ref().map_or(Via::Housekeeping, Via::Pinned);
            let _ = upstream::send(&context, &server, Call::new(&request), via).await;
        });
    }
}
