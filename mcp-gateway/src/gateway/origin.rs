//! Where a request comes from, and which connection that entitles it to.

use std::sync::Arc;

use mcp_auth::Caller;
use mcp_cache::{Catalog, View};
use mcp_config::{Endpoint, Isolation, Server};
use mcp_transport::wire::RpcError;
use mcp_transport::{Client, Partition};

use super::Gateway;

/// Who makes a request, through what client, and of which part of the gateway.
#[derive(Clone)]
#[non_exhaustive]
pub struct Origin {
    /// The user and thread.
    pub caller: Caller,
    /// The client, whose era the outcome will be in.
    pub client: Client,
    /// One server to address under its own names, in place of all of them merged.
    pub server: Option<Arc<str>>,
    /// The client's session, for servers with `isolation: session`.
    pub session: Option<Arc<str>>,
}

impl Origin {
    /// A request of all servers, outside any session.
    pub fn new(caller: Caller, client: Client) -> Self {
        Self {
            caller,
            client,
            server: None,
            session: None,
        }
    }

    pub(crate) fn view<'a>(&self, catalog: &'a Catalog) -> Result<&'a View, RpcError> {
        match &self.server {
            None => Ok(catalog.merged()),
            Some(name) => Ok(catalog
                .server(name)
                .ok_or_else(|| no_such_server(name))?
                .view()),
        }
    }
}

pub(super) fn no_such_server(name: &str) -> RpcError {
    RpcError::invalid_params(format!("No server named {name:.128} is running"))
}

impl Gateway {
    /// The local user's default thread uses the connection that discovery has already opened, so a
    /// developer's dozen servers are a dozen processes.
    pub(super) fn partition(&self, origin: &Origin, server: &Server) -> Partition {
        let caller = &origin.caller;
        let (session, thread) = match server.isolation {
            Isolation::Shared => return Partition::home(),
            Isolation::User => (None, None),
            Isolation::Session => (origin.session.as_deref(), caller.thread()),
            _ => (None, caller.thread()),
        };
        if caller.is_local() && session.is_none() && thread.is_none() {
            return Partition::home();
        }
        // No thread id holds a control character.
        let key = [thread.unwrap_or_default(), session.unwrap_or_default()].join("\n");
        let partition = Partition::new(caller.user(), key);
        match self.tree(origin, server) {
            Some(tree) => partition.in_workspace(tree.workspace()),
            None => partition,
        }
    }

    /// The thread's files, where `server` runs a process of its own for the thread.
    pub(super) fn tree(
        &self,
        origin: &Origin,
        server: &Server,
    ) -> Option<crate::workspace::ThreadTree> {
        let is_per_thread = matches!(server.isolation, Isolation::Thread | Isolation::Session);
        let has_workspace = is_per_thread && matches!(server.endpoint, Endpoint::Stdio(_));
        has_workspace.then(|| self.0.workspaces.tree(&origin.caller))?
    }

    /// Closes the connections that only `origin`'s session could use.
    pub(crate) fn end_session(&self, origin: &Origin) {
        for source in self.0.roster.load().sources.values() {
            if source.0.server().isolation == Isolation::Session && origin.session.is_some() {
                source.0.release(&self.partition(origin, source.0.server()));
            }
        }
    }
}
