//! Where a request comes from, and what of the catalog it may see. Every path to a tool, prompt or
//! resource asks here.

use std::sync::Arc;

use mcp_auth::{Caller, Grant, Supplied};
use mcp_cache::{Catalog, Route, ServerCatalog, View};
use mcp_transport::Client;
use mcp_transport::wire::{ListKind, Object, RpcError};
use percent_encoding::percent_decode_str;

use crate::telemetry::TraceHeaders;

/// Who makes a request, through what client, and of which part of the gateway.
#[derive(Clone)]
#[non_exhaustive]
pub struct Origin {
    /// The user and thread.
    pub caller: Caller,
    /// What the caller may reach. The rest does not seem to exist.
    pub grant: Grant,
    /// The secrets and headers that came with the request, for the credential chain.
    pub supplied: Supplied,
    /// The client, whose era the outcome will be in.
    pub client: Client,
    /// One server to address under its own names, in place of all of them merged.
    pub server: Option<Arc<str>>,
    /// The client's session, for servers with `isolation: session`.
    pub session: Option<Arc<str>>,
    /// Whether tool search applies, where it is on. Without it, every tool is listed and can be
    /// called at once, which suits a caller that is no model.
    pub uses_tool_search: bool,
    /// Whether a front tells the client when this caller's lists change.
    pub(crate) is_watched: bool,
    /// The trace that the request's HTTP headers name.
    pub(crate) trace_headers: Option<Arc<TraceHeaders>>,
    pub(crate) roots: super::roots::KnownRoots,
    /// Set where the name in this one request has been looked up already.
    pub(super) lookup: Option<super::lookup::Lookup>,
}

impl Origin {
    /// A request of all servers, by a caller who may reach everything, outside any session.
    pub fn new(caller: Caller, client: Client) -> Self {
        Self {
            caller,
            grant: Grant::everything(),
            supplied: Supplied::default(),
            client,
            server: None,
            session: None,
            uses_tool_search: true,
            is_watched: false,
            trace_headers: None,
            roots: Arc::default(),
            lookup: None,
        }
    }

    pub(super) fn server_in<'a>(
        &self,
        catalog: &'a Catalog,
        name: &str,
    ) -> Result<&'a ServerCatalog, RpcError> {
        let server = catalog.server(name).filter(|_| self.grant.touches(name));
        server.ok_or_else(|| no_such_server(name))
    }

    pub(super) fn view<'a>(&self, catalog: &'a Catalog) -> Result<&'a View, RpcError> {
        match &self.server {
            None => Ok(catalog.merged()),
            Some(name) => Ok(self.server_in(catalog, name)?.view()),
        }
    }

    pub(super) fn admits(&self, catalog: &Catalog, route: &Route) -> bool {
        self.grant
            .admits(catalog.server_of(route).name(), route.own_name())
    }

    /// Where `name` leads, if the caller may go there.
    pub(super) fn route<'a>(
        &self,
        catalog: &'a Catalog,
        kind: ListKind,
        name: &str,
    ) -> Option<&'a Route> {
        let route = self.view(catalog).ok()?.route(kind, name);
        route.filter(|route| self.admits(catalog, route))
    }

    /// The server that would have the unknown `name`, if the caller may know of it.
    pub(super) fn likely_server<'a>(
        &'a self,
        catalog: &'a Catalog,
        kind: ListKind,
        name: &str,
    ) -> Option<&'a str> {
        let unread = || Some(catalog.likely_owner(kind, name)?.name());
        self.server
            .as_deref()
            .or_else(unread)
            .filter(|server| self.grant.touches(server))
    }

    pub(super) fn list(&self, catalog: &Catalog, kind: ListKind) -> Result<Object, RpcError> {
        let (view, version) = (self.view(catalog)?, self.client.version);
        Ok(if self.grant.is_everything() {
            view.list_result(kind, version)
        } else {
            view.list_result_where(kind, version, |route| self.admits(catalog, route))
        })
    }

    /// Changes exactly when [`Origin::list`] does.
    pub(super) fn fingerprint(&self, catalog: &Catalog, kind: ListKind) -> u64 {
        match self.view(catalog) {
            Ok(view) if self.grant.is_everything() => view.fingerprint(kind),
            Ok(view) => view.fingerprint_where(kind, |route| self.admits(catalog, route)),
            Err(_) => 0,
        }
    }

    /// The server behind `uri` and its own spelling of it, if the caller may read that.
    pub(super) fn resolve_uri<'a>(
        &self,
        catalog: &'a Catalog,
        uri: &'a str,
    ) -> Option<(&'a ServerCatalog, &'a str)> {
        let resolved = self.locate_uri(catalog, uri);
        resolved.filter(|(server, own_uri)| self.may_read(server.name(), own_uri))
    }

    /// The same whatever the caller may read, so it is for the operator's eyes only.
    pub(super) fn locate_uri<'a>(
        &self,
        catalog: &'a Catalog,
        uri: &'a str,
    ) -> Option<(&'a ServerCatalog, &'a str)> {
        match &self.server {
            Some(name) => catalog
                .server(name)
                .map(|server| (server, own_uri(catalog, server, uri))),
            None => catalog.resolve_uri(uri),
        }
    }

    pub(super) fn may_read(&self, server: &str, own_uri: &str) -> bool {
        let is_admitted = |uri: &str| self.grant.admits(server, uri) && means_what_it_says(uri);
        self.grant.covers(server)
            || (is_admitted(own_uri)
                && is_admitted(&percent_decode_str(own_uri).decode_utf8_lossy()))
    }
}

/// `uri` without the mark of `server`, which it has if it comes from a task or the merged view.
pub(super) fn own_uri<'a>(catalog: &Catalog, server: &ServerCatalog, uri: &'a str) -> &'a str {
    // A server that is itself a gateway has marks of its own.
    let is_listed = server.view().route(ListKind::Resources, uri).is_some();
    match catalog.resolve_uri(uri) {
        Some((owner, bare)) if owner.name() == server.name() && !is_listed => bare,
        _ => uri,
    }
}

/// A pattern matches text, but a URL parser resolves `..` and drops tabs, line breaks and outer spaces.
fn means_what_it_says(uri: &str) -> bool {
    let mut segments = uri.split(['/', '\\', '?', '#']);
    !segments.any(|segment| matches!(segment, "." | ".."))
        && !uri.contains(char::is_control)
        && uri.trim() == uri
}

pub(super) fn no_such_server(name: &str) -> RpcError {
    RpcError::invalid_params(format!("No server named {name:.128} is running"))
}
