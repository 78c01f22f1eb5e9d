//! What a program asks of a [`Gateway`] on behalf of a caller.

use mcp_cache::search::SearchError;
use mcp_transport::wire::{Object, Outcome, Request, RpcError};
use serde::Serialize;

use super::Gateway;
use crate::failure::outcome_of;
use crate::pipeline::search::{find, prompt};
use crate::pipeline::{Context, tool_call};
use crate::{Failure, HostPrompt, Judgement, Origin, ToolSet};

impl Gateway {
    /// Answers one request of any era, under the same limits as a client's. Dropping the future
    /// cancels it upstream.
    ///
    /// What needs a session or a stream (the handshake, log levels, subscriptions) is the business
    /// of a front.
    pub async fn request(&self, origin: &Origin, request: Request) -> Result<Object, Failure> {
        let (admitted, _permit) = self.pipeline.admit(origin.clone(), request)?;
        Box::pin(admitted.answer()).await
    }

    /// [`Gateway::request`], with a failure as a client would be told it.
    pub async fn handle(&self, origin: &Origin, request: Request) -> Outcome {
        outcome_of(self.request(origin, request).await)
    }

    /// Calls the tool that is listed as `name`. `arguments` must serialize to a JSON object. A tool's
    /// own error is a result, with `isError`.
    pub async fn call_tool(
        &self,
        origin: &Origin,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<Object, Failure> {
        self.request(origin, tool_call(name, arguments)?).await
    }

    /// What `gateway.policy` would make of [`Gateway::call_tool`]. Nothing is run, not even an
    /// interceptor, and nobody is asked.
    pub async fn dry_run(
        &self,
        origin: &Origin,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<Judgement, Failure> {
        tool_call::dry_run(&mut self.context(origin), tool_call(name, arguments)?).await
    }

    /// Every upstream tool that `origin` may use, deferred or not.
    pub async fn tools(&self, origin: &Origin) -> ToolSet {
        find::all(&self.context(origin)).await
    }

    /// Those of [`Gateway::tools`] that a [query](mcp_cache::search::SearchIndex::search) finds. It
    /// works whether or not tool search is on, and promotes nothing.
    pub async fn search_tools(&self, origin: &Origin, query: &str) -> Result<ToolSet, SearchError> {
        find::search(&self.context(origin), query).await
    }

    /// Lets `origin`'s user and thread call these tools directly until the catalog changes. They also
    /// join the list of a legacy client, which is told so.
    pub fn promote(&self, origin: &Origin, found: &mut ToolSet) {
        find::promote(&self.context(origin), found);
    }

    /// The prompt sections for `origin`. Those on tools stay the same for as long as its catalog does.
    /// Given the user's latest `message`, it also promotes the first `auto_promote_top_k` deferred
    /// tools that have a routing keyword in it.
    pub async fn host_prompt(&self, origin: &Origin, message: Option<&str>) -> HostPrompt {
        prompt::host_prompt(&self.context(origin), message).await
    }

    /// A context for work that reaches no server's tool, and so leaves no record.
    pub(crate) fn context(&self, origin: &Origin) -> Box<Context> {
        Context::new(&self.pipeline, origin.clone())
    }
}

pub(crate) fn tool_call(name: &str, arguments: impl Serialize) -> Result<Request, RpcError> {
    let unusable = |error| RpcError::invalid_params(format!("Invalid arguments: {error}"));
    Ok(Request::tool_call(
        name,
        Object::encode(arguments).map_err(unusable)?,
    ))
}
