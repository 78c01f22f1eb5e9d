//! A name that the caller's catalog does not have: it may be ungranted, withheld, or of a server that
//! does not run or could not be listed.

use std::sync::Arc;

use mcp_cache::{Catalog, Route, named_after};
use mcp_config::Entry;
use mcp_transport::wire::{ListKind, RpcError};
use mcp_transport::{Error, ErrorKind};

use super::{Context, resolve, upstream};
use crate::servers::{RunningServer, Snapshot};
use crate::{Denial, Failure, FailureKind, Origin};

/// Finds `name` if a sign-in in another process has since let its server be listed. Otherwise says why
/// it is unknown.
pub(super) async fn look_again(
    context: &mut Context,
    catalog: Arc<Catalog>,
    kind: ListKind,
    name: &str,
) -> Result<(Route, Arc<Catalog>), Failure> {
    let suspect = context.origin.likely_server(&catalog, kind, name);
    let suspect = suspect.and_then(|name| context.snapshot.server(name).cloned());
    let mut outage = None;
    if let Some(server) = &suspect {
        outage = connection_error(context, server).await;
        if outage.is_none() && server.oauth.is_some() {
            let cache = context.catalog_cache();
            cache.read_again(server.name(), kind).await;
        }
    }
    // The first lists may also have shown that this caller needs a catalog of their own.
    let catalog = resolve::catalog_with(context, kind, name).await?;
    if let Some(route) = context.origin.route(&catalog, kind, name).cloned() {
        return Ok((route, catalog));
    }
    let snapshot = context.snapshot.clone();
    let stopped = stopped_owner(&snapshot, &context.origin, name);
    let denial = record_miss(context, &catalog, kind, name, stopped);
    let (cause, message) = explain(context, &catalog, kind, name, stopped, outage).await;
    let cause = denial.map_or(cause, FailureKind::Denied);
    Err(Failure::new(cause, RpcError::invalid_params(message)))
}

/// The failure for a tool `name` of which the caller is to know nothing.
pub(super) fn tool(name: &str) -> Failure {
    let error = RpcError::invalid_params(format!("Unknown tool: {name:.200}"));
    Failure::new(FailureKind::Unknown, error)
}

/// Why the caller cannot connect to `server`, if they cannot.
async fn connection_error(context: &Context, server: &RunningServer) -> Option<Error> {
    let partition = match context.partition(server) {
        Ok(partition) => partition,
        Err(denial) => return Some(denial),
    };
    // The gateway's own connection says nothing of how a caller's credential would fare.
    if server.chain.is_some() {
        return server.upstream.peer(&partition).await.err();
    }
    let status = server.upstream.status();
    status.last_error.filter(|_| status.state.is_down())
}

/// Records what the caller aimed at, and says why it was refused if it exists. The caller is not told
/// that, but the operator is.
fn record_miss(
    context: &mut Context,
    catalog: &Catalog,
    kind: ListKind,
    name: &str,
    stopped: Option<&Entry>,
) -> Option<Denial> {
    let view = match &context.origin.server {
        Some(server) => catalog.server(server).map(|server| server.view()),
        None => Some(catalog.merged()),
    };
    let ungranted = view.and_then(|view| Some((view.route(kind, name)?, Denial::Grant)));
    let withheld = || {
        let (route, _) = view.filter(|_| kind == ListKind::Tools)?.withheld(name)?;
        Some((route, Denial::Guard))
    };
    if let Some((route, denial)) = ungranted.or_else(withheld) {
        resolve::record(context, catalog, route);
        return Some(denial);
    }
    context.record.aims_at(name);
    let server = context.origin.likely_server(catalog, kind, name);
    if let Some(entry) = stopped {
        context.record.concerns(&entry.name);
    } else if let Some(server) = server.map(str::to_owned) {
        context.record_server(&server);
    }
    None
}

/// The entry that `name` is named after, if that is switched off or held back, and the caller may know
/// of it.
fn stopped_owner<'a>(snapshot: &'a Snapshot, origin: &Origin, name: &str) -> Option<&'a Entry> {
    let entries = &snapshot.config.entries;
    let names = entries.iter().map(|entry| entry.name.as_str());
    let owner = named_after(names, &snapshot.settings().naming, name)?;
    let entry = entries.iter().find(|entry| entry.name == owner);
    entry.filter(|_| snapshot.server(owner).is_none() && origin.addresses(owner))
}

/// What the caller may know of why `name` is unknown. `outage` is why its server is out of reach.
async fn explain(
    context: &Context,
    catalog: &Catalog,
    kind: ListKind,
    name: &str,
    stopped: Option<&Entry>,
    outage: Option<Error>,
) -> (FailureKind, String) {
    let origin = &context.origin;
    let withheld = origin.view(catalog).ok().and_then(|it| it.withheld(name));
    if let Some((route, reason)) = withheld
        && kind == ListKind::Tools
        && origin.admits(catalog, route)
    {
        let advice = "Tell the user, who can ask the gateway's admin.";
        let message = format!("The tool {name:.200} is withheld: {reason}. {advice}");
        return (FailureKind::Denied(Denial::Guard), message);
    }
    let noun = kind.words().entries.trim_end_matches('s');
    let unknown = format!("Unknown {noun}: {name:.200}");
    if let Some(Entry { name, enabled, .. }) = stopped {
        let state = if *enabled {
            "held back"
        } else {
            "switched off"
        };
        let message = format!("{unknown}. The MCP server {name:?} is {state}");
        return (FailureKind::Unknown, message);
    }
    let Some(server) = origin.likely_server(catalog, kind, name) else {
        return (FailureKind::Unknown, unknown);
    };
    let listed = catalog.server(server);
    // A token can die while its connection lives.
    let signed_out = listed.and_then(|it| it.failure_cause(kind)?.downcast_ref::<Error>());
    let signed_out = signed_out.filter(|error| error.kind() == ErrorKind::NeedsLogin);
    if let Some(error) = outage.or(signed_out.cloned()) {
        let reason = upstream::advice(context, server, &error)
            .await
            .unwrap_or_else(|| format!("The MCP server {server:?} is down: {error}"));
        return (FailureKind::Upstream(error), format!("{unknown}. {reason}"));
    }
    match listed.and_then(|it| it.failure(kind)) {
        Some(problem) => (
            FailureKind::Server,
            format!("{unknown}. MCP server {server:?}: {problem}"),
        ),
        None => (FailureKind::Unknown, unknown),
    }
}
