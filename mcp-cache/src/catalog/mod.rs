//! An immutable snapshot of what every server offers.

mod bindings;
mod build;
mod search;
mod view;

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use mcp_config::{Naming, Server};
use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::{Json, ListKind, ListKinds, Object, Peer};

pub(crate) use build::build;
pub(crate) use search::keep_indexed;
pub use view::{Route, View};

use crate::Claims;
use crate::follower::Record;
use crate::guard::Caught;
use crate::uris::UriTable;

/// What every server offered at one moment.
pub struct Catalog {
    servers: Vec<ServerCatalog>,
    merged: View,
    uris: Arc<UriTable>,
    pub(crate) naming: Naming,
    /// The lists that some server has yet to deliver.
    pub(crate) pending: ListKinds,
    pub(crate) contested: Claims,
    /// Whether tool search is on.
    is_searched: bool,
    index: search::IndexCell,
    attachment: OnceLock<Arc<dyn Any + Send + Sync>>,
}

/// One server's part of a [`Catalog`].
pub struct ServerCatalog {
    pub(crate) config: Arc<Server>,
    pub(crate) record: Record,
    place: usize,
    view: View,
    warnings: Vec<String>,
    caught: Caught,
    /// Why its task toolsets cannot work.
    unbound: Option<String>,
}

impl Catalog {
    /// Every server together, under exposed names.
    pub fn merged(&self) -> &View {
        &self.merged
    }

    /// The servers, in the order of the config.
    pub fn servers(&self) -> &[ServerCatalog] {
        &self.servers
    }

    /// The server of this name.
    pub fn server(&self, name: &str) -> Option<&ServerCatalog> {
        self.servers.iter().find(|server| server.name() == name)
    }

    /// Whether some server has yet to deliver its list of `kind`, or to fail.
    pub fn is_pending(&self, kind: ListKind) -> bool {
        self.pending.contains(kind)
    }

    /// A server that would have the exposed `name`, were its list of `kind` known.
    #[doc(hidden)] // For the gateway alone.
    pub fn likely_owner(&self, kind: ListKind, name: &str) -> Option<&ServerCatalog> {
        let mut unheard = self
            .servers
            .iter()
            .filter(|s| !s.record.list(kind).was_read || s.failure(kind).is_some());
        unheard.find(|server| crate::naming::could_produce(&server.config, &self.naming, name))
    }

    /// The names that more than one server wants, to be kept for the next run.
    pub fn contested(&self) -> &Claims {
        &self.contested
    }

    /// The server behind a URI or template of the merged view, and its own spelling of it.
    pub fn resolve_uri<'a>(&self, uri: &'a str) -> Option<(&ServerCatalog, &'a str)> {
        let (server, uri) = self.uris.resolve(uri)?;
        Some((&self.servers[server], uri))
    }

    /// The spelling of `server`'s `uri` that [`Catalog::resolve_uri`] leads back to it.
    ///
    /// # Panics
    ///
    /// It may, if `server` is of another catalog.
    pub fn expose_uri<'a>(&self, server: &ServerCatalog, uri: &'a str) -> Cow<'a, str> {
        self.uris.expose(server.place, uri)
    }

    /// Applies [`Catalog::expose_uri`] throughout a result of `server`.
    ///
    /// # Panics
    ///
    /// It may, if `server` is of another catalog.
    pub fn expose_result(&self, server: &ServerCatalog, result: &mut Object) {
        if self.uris.may_rewrite(server.place) {
            self.uris.expose_within(server.place, result);
        }
    }

    /// Undoes [`Catalog::expose_uri`] in a call's arguments. `None` if there is nothing to undo.
    #[doc(hidden)] // For the gateway alone.
    pub fn restore_uris(&self, arguments: &Json) -> Option<Json> {
        self.uris.restore_within(arguments)
    }

    /// The server that a route leads to.
    ///
    /// # Panics
    ///
    /// It may, if `route` is of another catalog.
    pub fn server_of(&self, route: &Route) -> &ServerCatalog {
        &self.servers[route.server]
    }

    /// A place for what is worked out from this snapshot, and ends with it. Only the first type
    /// that is asked for is kept.
    #[doc(hidden)] // For the gateway alone.
    pub fn attachment<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let attached = self.attachment.get_or_init(|| Arc::new(T::default()));
        attached.clone().downcast().unwrap_or_default()
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog")
            .field("servers", &self.servers)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ServerCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerCatalog")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

impl ServerCatalog {
    /// The server's name.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// Its entry.
    pub fn config(&self) -> &Server {
        &self.config
    }

    /// What it said about itself, once it has been reached.
    pub fn peer(&self) -> Option<&Peer> {
        self.record.peer.as_ref()
    }

    /// The server alone, under its own names.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Whether its list of `kind` has yet to arrive or fail.
    pub fn is_pending(&self, kind: ListKind) -> bool {
        self.record.list(kind).is_pending
    }

    /// The arguments that a tool mirrors into HTTP headers, even if it is filtered out or hidden.
    #[doc(hidden)] // For the gateway alone.
    pub fn param_headers(&self, own_name: &str) -> &ParamHeaders {
        let mut tools = self.record.list(ListKind::Tools).listing.items.iter();
        let tool = tools.find(|tool| tool.identity == own_name);
        tool.map_or(ParamHeaders::NONE, |tool| &tool.param_headers)
    }

    /// Why its list of `kind` has never been read whole, or is unusable, though the server was reached.
    pub fn failure(&self, kind: ListKind) -> Option<&str> {
        let list = self.record.list(kind);
        let unbound = self.unbound.as_deref().filter(|_| kind == ListKind::Tools);
        list.failure
            .as_deref()
            .filter(|_| !list.was_read)
            .or(unbound)
    }

    /// What was withheld, repaired, renamed or cut off, and why.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Those of its warnings that are the guards'.
    #[doc(hidden)] // For the gateway alone.
    pub fn guard_warnings(&self) -> &[String] {
        &self.caught.warnings
    }

    /// Its own names for the tools whose definitions are neither as first seen nor approved.
    pub fn changed_tools(&self) -> impl Iterator<Item = &str> {
        self.caught.changed.iter().map(String::as_str)
    }
}
