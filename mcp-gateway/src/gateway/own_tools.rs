//! The tools that the gateway runs itself. They are always listed, never deferred by search, and
//! win their names from any upstream's tool.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_cache::Catalog;
use mcp_transport::wire::{Object, Outcome, Request};

use super::sign_in::SignInTool;
use super::{Gateway, Origin};

#[async_trait]
pub(crate) trait OwnTool: Send + Sync {
    fn name(&self) -> &str;

    /// To an origin that is not offered the tool, it does not exist.
    fn is_offered(&self, gateway: &Gateway, origin: &Origin) -> bool;

    /// The entry in `tools/list`. Clients are told when it changes with the config or the catalog.
    fn definition(&self, gateway: &Gateway, origin: &Origin, catalog: &Catalog) -> Object;

    /// Answers a `tools/call`, in the era of `origin`'s client.
    async fn run(&self, gateway: &Gateway, origin: &Origin, call: Request) -> Outcome;
}

/// Every own tool, in the order of the list.
pub(super) fn all() -> Vec<Arc<dyn OwnTool>> {
    vec![Arc::new(SignInTool)]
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
