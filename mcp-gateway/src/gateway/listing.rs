//! What a caller's lists hold: the part of the catalog that it may see, and the gateway's own tools.

use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_cache::{Catalog, Route};
use mcp_transport::wire::{Json, ListKind, Object, Outcome};

use super::own_tools::OwnTool;
use super::{Gateway, Origin};

/// The tools of one origin at one moment.
struct ToolList<'a> {
    gateway: &'a Gateway,
    origin: &'a Origin,
    catalog: &'a Catalog,
    own: Vec<&'a dyn OwnTool>,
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
        (!own.is_empty()).then_some(ToolList {
            gateway: self,
            origin,
            catalog,
            own,
        })
    }
}

impl ToolList<'_> {
    fn shows(&self, route: &Route) -> bool {
        self.own.iter().all(|own| own.name() != route.name())
            && self.origin.admits(self.catalog, route)
    }

    fn own_definitions(&self) -> impl Iterator<Item = Json> {
        let definition = |own: &&dyn OwnTool| -> Object {
            own.definition(self.gateway, self.origin, self.catalog)
        };
        self.own.iter().map(definition).map(Json::from)
    }

    fn result(&self) -> Outcome {
        let (view, version) = (self.origin.view(self.catalog)?, self.origin.client.version);
        let mut list = view.list_result_where(ListKind::Tools, version, |route| self.shows(route));
        let upstream = list.get("tools").and_then(Json::array).unwrap_or_default();
        let tools: Json = upstream.into_iter().chain(self.own_definitions()).collect();
        list.set("tools", tools);
        Ok(list)
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        if let Ok(view) = self.origin.view(self.catalog) {
            view.fingerprint_where(ListKind::Tools, |route| self.shows(route))
                .hash(&mut hasher);
            self.own_definitions().for_each(|own| own.hash(&mut hasher));
        }
        hasher.finish()
    }
}
