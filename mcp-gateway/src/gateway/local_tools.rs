//! Tools that an embedder runs in its own process.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_cache::Catalog;
use mcp_transport::wire::{Json, Object, Outcome, Request, RpcError};

use super::own_tools::OwnTool;
use super::{Gateway, Origin, Purpose, ToolCall, own_result};

/// The server name under which groups grant such tools, as in `gateway/clock`.
pub(super) const SERVER: &str = "gateway";

/// A tool that runs in the gateway's process. It is always listed, never deferred by search, and wins
/// its name from any server's tool.
#[async_trait]
pub trait LocalTool: Send + Sync {
    /// Its entry in `tools/list`, with at least a `name`. It is read once.
    fn definition(&self) -> Object;

    /// Runs it, and gives a tool result.
    async fn call(&self, call: ToolCall) -> Outcome;
}

pub(super) struct Registered {
    name: String,
    definition: Object,
    tool: Arc<dyn LocalTool>,
}

impl Registered {
    pub(super) fn new(tool: &Arc<dyn LocalTool>) -> Self {
        let mut definition = tool.definition();
        if !definition.has("inputSchema") {
            let schema = Object::new().with("type", "object");
            definition.set("inputSchema", schema.with("properties", Object::new()));
        }
        Self {
            name: definition.text("name").unwrap_or_default().into(),
            definition,
            tool: tool.clone(),
        }
    }
}

#[async_trait]
impl OwnTool for Registered {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_offered(&self, _: &Gateway, origin: &Origin) -> bool {
        origin.server.is_none() && origin.grant.admits(SERVER, &self.name)
    }

    fn definition(&self, _: &Gateway, _: &Origin, _: &Catalog) -> Object {
        self.definition.clone()
    }

    async fn run(&self, gateway: &Gateway, origin: &Origin, mut call: Request) -> Outcome {
        let mut passage = gateway
            .intercept(origin, None, Purpose::Call, None, &mut call)
            .await;
        let arguments = call.params.get("arguments").filter(|a| !a.is_null());
        let outcome = match (
            passage.as_mut().and_then(|p| p.take_answer()),
            arguments.map(Json::object),
        ) {
            (Some(answer), _) => Ok(answer),
            (None, Some(Err(error))) => {
                Err(RpcError::invalid_params(format!("`arguments` {error}")))
            }
            (None, arguments) => {
                let call = ToolCall {
                    caller: origin.caller.clone(),
                    server: None,
                    tool: self.name.clone(),
                    arguments: arguments.and_then(Result::ok).unwrap_or_default(),
                    purpose: Purpose::Call,
                    task_id: None,
                };
                self.tool.call(call).await
            }
        };
        match passage {
            Some(passage) => passage.finish(outcome).await,
            None => outcome.map(|result| own_result(result, origin.client.version)),
        }
    }
}
