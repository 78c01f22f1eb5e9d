//! Roots for a legacy server with `forward_roots`.
//!
//! Such a server asks once, after its handshake, and works within the answer from then on. So the
//! client is asked before its call, and the call goes to a connection that has those roots.

use std::sync::Arc;

use mcp_config::Isolation;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, Request};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Origin;
use super::source::Source;

/// A session's roots, until its client says that they have changed.
pub(crate) type RememberedRoots = Arc<Mutex<Option<Json>>>;

pub(super) fn are_forwarded(origin: &Origin, source: &Source) -> bool {
    let server = source.upstream.server();
    server.forward_roots
        && server.isolation != Isolation::Shared
        && origin.client.capabilities.has("roots")
        && source
            .upstream
            .status()
            .peer
            .is_none_or(|peer| !peer.version.is_modern())
}

/// `origin` with its client's roots filled in, if `source` needs them.
pub(super) async fn gather(origin: &Origin, source: &Source) -> Option<Origin> {
    if !are_forwarded(origin, source) {
        return None;
    }
    let remembered = origin.remembered_roots.as_ref();
    let roots = match remembered.and_then(|roots| roots.lock().clone()) {
        Some(roots) => roots,
        None => {
            let asking = origin
                .client
                .channel
                .as_ref()?
                .ask(Request::new(method::LIST_ROOTS, Object::new()));
            let answer = timeout(source.upstream.server().elicitation.timeout, asking).await;
            let roots = answer.ok()?.ok()?.to_json();
            remembered.inspect(|remembered| *remembered.lock() = Some(roots.clone()));
            roots
        }
    };
    let mut origin = origin.clone();
    origin.client.roots = Some(roots);
    Some(origin)
}
