//! The tools that the gateway runs itself. They are always listed, never deferred by search, and
//! win their names from any upstream's tool.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_cache::Catalog;
use mcp_transport::wire::{Object, Outcome, Request};

use super::local_tools::Registered;
use super::search::{CallTool, SearchTool};
use super::sign_in::SignInTool;
use super::tasks::TaskTool;
use super::{Gateway, Options, Origin};

#[async_trait]
pub(crate) trait OwnTool: Send + Sync {
    fn name(&self) -> &str;

    /// To an origin that is not offered the tool, it does not exist.
    fn is_offered(&self, gateway: &Gateway, origin: &Origin) -> bool;

    /// The entry in `tools/list`. Clients are told when it changes with the config or the catalog.
    /// Of `origin`, only the grant and the server may shape it: others with the same share the list.
    fn definition(&self, gateway: &Gateway, origin: &Origin, catalog: &Catalog) -> Object;

    /// Answers a `tools/call`, in the era of `origin`'s client.
    async fn run(&self, gateway: &Gateway, origin: &Origin, call: Request) -> Outcome;
}

/// Every own tool, in the order of the list.
pub(super) fn all(options: &Options) -> Vec<Arc<dyn OwnTool>> {
    let mut tools: Vec<Arc<dyn OwnTool>> = vec![
        Arc::new(SearchTool),
        Arc::new(CallTool),
        Arc::new(SignInTool),
    ];
    tools.extend(TaskTool::ALL.map(|tool| Arc::new(tool) as _));
    for tool in options.local_tools.iter().map(Registered::new) {
        if tool.name().is_empty() || tools.iter().any(|other| other.name() == tool.name()) {
            tracing::warn!(
                name = tool.name(),
                "left out a tool whose name is empty or taken"
            );
        } else {
            tools.push(Arc::new(tool));
        }
    }
    tools
}

impl Gateway {
    /// The own tool that a call of `name` by `origin` runs.
    pub(super) fn own_tool(&self, origin: &Origin, name: &str) -> Option<&dyn OwnTool> {
        let mut tools = self.0.own_tools.iter().map(Arc::as_ref);
        tools.find(|tool| tool.name() == name && tool.is_offered(self, origin))
    }

    pub(super) fn own_tools_for(&self, origin: &Origin) -> Vec<&dyn OwnTool> {
        let tools = self.0.own_tools.iter().map(Arc::as_ref);
        tools.filter(|tool| tool.is_offered(self, origin)).collect()
    }
}
