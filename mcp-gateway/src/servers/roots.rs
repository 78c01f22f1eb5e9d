//! Roots for a legacy server with `forward_roots`.
//!
//! Such a server asks once, after its handshake, and works within the answer from then on. So the
//! client is asked before its call, and the call goes to a connection that has exactly those roots.

use std::sync::Arc;

use mcp_config::Isolation;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Object, Request};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::RunningServer;
use crate::Origin;

/// A client's answer, or its failure to give one. A session keeps it until its roots change.
pub(crate) type KnownRoots = Arc<OnceCell<Option<Object>>>;

fn are_forwarded(origin: &Origin, server: &RunningServer) -> bool {
    let entry = server.entry();
    entry.forward_roots
        && entry.isolation != Isolation::Shared
        && origin.client.capabilities.has("roots")
        && server.upstream.is_legacy_for(&origin.client)
}

/// The roots that `origin`'s connection to `server` must have.
pub(super) fn of<'a>(origin: &'a Origin, server: &RunningServer) -> Option<&'a Object> {
    let roots = origin.roots.get()?.as_ref();
    roots.filter(|_| are_forwarded(origin, server))
}

/// Asks the client for its roots, if `server` needs them and they are not known.
pub(crate) async fn gather(origin: &Origin, server: &RunningServer) {
    if are_forwarded(origin, server) {
        Box::pin(server.upstream.try_era_of(&origin.client)).await;
    }
    if let Some(channel) = origin
        .client
        .channel
        .as_ref()
        .filter(|_| are_forwarded(origin, server))
    {
        let ask = async || {
            let asking = channel.ask(Request::new(method::LIST_ROOTS, Object::new()));
            timeout(server.entry().elicitation.timeout, asking)
                .await
                .ok()?
                .ok()
        };
        Box::pin(origin.roots.get_or_init(ask)).await;
    }
}
