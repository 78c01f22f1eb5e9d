//! What a caller's lists hold: the part of the catalog that it may see, and the gateway's own tools.

use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_cache::{Catalog, Route};
use mcp_transport::wire::{Json, ListKind, Object, Outcome};

use super::own_tools::OwnTool;
use super::search::{Deferral, Promoted};
use super::{Gateway, Origin};

/// The tools of one origin at one moment.
struct ToolList<'a> {
    gateway: &'a Gateway,
    origin: &'a Origin,
    catalog: &'a Catalog,
    own: Vec<&'a dyn OwnTool>,
    deferral: Option<Deferral>,
    promoted: Promoted,
}

impl Gateway {
    /// The result of listing `kind`, before it is scoped.
    pub(super) fn listing(&self, origin: &Origin, catalog: &Catalog, kind: ListKind) -> Outcome {
        match self.tool_list(origin, catalog, kind) {
            Some(tools) => tools.result(),
            None => origin.list(catalog, kind),
        }
    }

    /// Changes exactly when [`Gateway::listing`] does.
    pub(crate) fn fingerprint(&self, origin: &Origin, catalog: &Catalog, kind: ListKind) -> u64 {
        match self.tool_list(origin, catalog, kind) {
            Some(tools) => tools.fingerprint(),
            None => origin.fingerprint(catalog, kind),
        }
    }

    /// `None` where the catalog's own list serves as it is.
    fn tool_list<'a>(
        &'a self,
        origin: &'a Origin,
        catalog: &'a Catalog,
        kind: ListKind,
    ) -> Option<ToolList<'a>> {
        let own = (kind == ListKind::Tools).then(|| self.own_tools_for(origin))?;
        (!own.is_empty()).then(|| ToolList {
            gateway: self,
            origin,
            catalog,
            own,
            deferral: self.deferral(origin),
            // The specification forbids a modern list to vary with earlier requests.
            promoted: if origin.client.version.is_modern() {
                Promoted::default()
            } else {
                self.promoted(origin, catalog)
            },
        })
    }
}

impl ToolList<'_> {
    fn shows(&self, route: &Route) -> bool {
        let defers = |deferral: &Deferral| deferral.defers(self.catalog, route);
        (!self.deferral.as_ref().is_some_and(defers) || self.promoted.contains(route.name()))
            && self.own.iter().all(|own| own.name() != route.name())
            && self.origin.admits(self.catalog, route)
    }

    /// If so, the list that the catalog has rendered already will do.
    fn leaves_nothing_out(&self) -> bool {
        let clashes = |own: &&dyn OwnTool| {
            let route = self.origin.route(self.catalog, ListKind::Tools, own.name());
            route.is_some()
        };
        self.deferral.is_none() && !self.own.iter().any(clashes)
    }

    fn own_definitions(&self) -> impl Iterator<Item = Json> {
        let definition = |own: &&dyn OwnTool| -> Object {
            own.definition(self.gateway, self.origin, self.catalog)
        };
        self.own.iter().map(definition).map(Json::from)
    }

    fn result(&self) -> Outcome {
        let (view, version) = (self.origin.view(self.catalog)?, self.origin.client.version);
        let mut list = if self.leaves_nothing_out() {
            self.origin.list(self.catalog, ListKind::Tools)?
        } else {
            view.list_result_where(ListKind::Tools, version, |route| self.shows(route))
        };
        let upstream = list.get("tools").and_then(Json::array).unwrap_or_default();
        let tools: Json = upstream.into_iter().chain(self.own_definitions()).collect();
        list.set("tools", tools);
        Ok(list)
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        if let Ok(view) = self.origin.view(self.catalog) {
            let upstream = if self.leaves_nothing_out() {
                self.origin.fingerprint(self.catalog, ListKind::Tools)
            } else {
                view.fingerprint_where(ListKind::Tools, |route| self.shows(route))
            };
            upstream.hash(&mut hasher);
            self.own_definitions().for_each(|own| own.hash(&mut hasher));
        }
        hasher.finish()
    }
}
