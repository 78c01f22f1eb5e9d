//! Finding where a name leads. That can wait for servers and dial one, so a request does it once.

use std::sync::Arc;

use mcp_cache::{Catalog, Route};
use mcp_transport::Error;
use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::{ListKind, RpcError};

use super::{Gateway, Origin};
use crate::telemetry::{Denial, note};

/// A name, and the catalog that has the last word on it.
#[derive(Clone)]
pub(crate) struct Lookup {
    pub(super) kind: ListKind,
    pub(super) name: String,
    pub(super) catalog: Arc<Catalog>,
    /// How the server that might have the name refused us, if it was dialled.
    pub(super) refusal: Option<Error>,
}

impl Gateway {
    pub(super) async fn look_up(&self, origin: &Origin, kind: ListKind, name: String) -> Lookup {
        if let Some(earlier) = &origin.lookup
            && earlier.kind == kind
            && earlier.name == name
        {
            return Lookup::clone(earlier);
        }
        let cache = self.cache(origin);
        let mut catalog = cache.for_name(kind, origin.server.as_deref(), &name).await;
        let mut refusal = None;
        if origin.route(&catalog, kind, &name).is_none() {
            match Box::pin(self.catalog_after_sign_in(origin, &catalog, kind, &name)).await {
                Some(Ok(signed_in)) => catalog = signed_in,
                Some(Err(error)) => refusal = Some(error),
                None => {}
            }
        }
        Lookup {
            kind,
            name,
            catalog,
            refusal,
        }
    }

    /// The arguments that the tool `name` mirrors into headers. `origin` keeps what was found, so
    /// the call that follows runs the very tool whose headers were checked.
    pub(crate) async fn mirrored_by<'a>(
        &self,
        origin: &'a mut Origin,
        name: &str,
    ) -> &'a ParamHeaders {
        if self.own_tool(origin, name).is_some() {
            return ParamHeaders::NONE;
        }
        let lookup = self.look_up(origin, ListKind::Tools, name.into()).await;
        origin.lookup = Some(lookup);
        let route = origin.lookup.as_ref().and_then(|found| found.route(origin));
        route.map_or(ParamHeaders::NONE, Route::param_headers)
    }

    /// The route that was found, or what to answer instead.
    pub(super) async fn resolve<'a>(
        &self,
        origin: &Origin,
        lookup: &'a Lookup,
    ) -> Result<&'a Route, RpcError> {
        let Some(route) = lookup.route(origin) else {
            self.note_miss(origin, lookup);
            return Err(Box::pin(self.explain_unknown(origin, lookup)).await);
        };
        self.note_route(&lookup.catalog, route);
        Ok(route)
    }

    fn note_route(&self, catalog: &Catalog, route: &Route) {
        self.note_server(catalog.server_of(route).name());
        note(|call| call.found(route.own_name()));
    }

    /// The caller is not told whether the name exists, but the operator is.
    fn note_miss(&self, origin: &Origin, lookup: &Lookup) {
        let (catalog, kind, name) = (&*lookup.catalog, lookup.kind, &lookup.name);
        let view = match &origin.server {
            Some(server) => catalog.server(server).map(|server| server.view()),
            None => Some(catalog.merged()),
        };
        let ungranted = view.and_then(|view| Some((view.route(kind, name)?, Denial::Grant)));
        let withheld = || {
            let (route, _) = view.filter(|_| kind == ListKind::Tools)?.withheld(name)?;
            Some((route, Denial::Guard))
        };
        if let Some((route, denial)) = ungranted.or_else(withheld) {
            self.note_route(catalog, route);
            note(|call| call.deny(denial));
            return;
        }
        note(|call| call.aims_at(name));
        if let Some(server) = origin.likely_server(catalog, kind, name) {
            self.note_server(server);
        }
    }
}

impl Lookup {
    fn route(&self, origin: &Origin) -> Option<&Route> {
        origin.route(&self.catalog, self.kind, &self.name)
    }
}
