//! The catalog and its search, for the search tool and for hosts.

use std::sync::Arc;

use mcp_cache::search::SearchError;
use mcp_cache::{Catalog, Route};
use mcp_transport::wire::{ListKind, Notification, Object};

use super::catalog_hash;
use crate::gateway::{Gateway, Origin};

/// Upstream tools that one caller may use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolSet {
    /// In the order of the list, or for a search best first.
    pub tools: Vec<ToolEntry>,
    /// The servers whose tools have yet to arrive.
    pub loading: Vec<String>,
    /// The names after `select:` that were not found.
    pub unknown: Vec<String>,
    /// Whether `select:` named too many tools, or a regular expression ran out of time.
    pub is_cut_short: bool,
    catalog_hash: u64,
}

/// One tool of a [`ToolSet`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolEntry {
    /// The name by which to call it.
    pub name: String,
    /// The server that has it.
    pub server: String,
    /// Its entry in `tools/list`.
    pub definition: Object,
    /// Whether tool search leaves it out of the list, and has not promoted it for this thread.
    pub is_deferred: bool,
    /// Whether it would be deferred if it were not promoted.
    needs_promotion: bool,
}

impl Gateway {
    /// Every upstream tool that `origin` may use, deferred or not.
    pub async fn tools(&self, origin: &Origin) -> ToolSet {
        let catalog = self.catalog_of_tools(origin).await;
        self.tool_set(origin, &catalog, self.usable(origin, &catalog))
    }

    /// Those of [`Gateway::tools`] that a [query](mcp_cache::search::SearchIndex::search) finds. It
    /// works whether or not tool search is on, and promotes nothing.
    pub async fn search_tools(&self, origin: &Origin, query: &str) -> Result<ToolSet, SearchError> {
        let catalog = self.catalog_of_tools(origin).await;
        let (gateway, asker) = (self.clone(), origin.clone());
        let admits = move |catalog: &Catalog, merged: &Route| {
            let route = as_seen_by(&asker, catalog, merged);
            route.is_some_and(|route| gateway.own_tool(&asker, route.name()).is_none())
        };
        let found = catalog.search(query, admits).await?;
        let routes = found.tools.iter();
        let routes = routes.filter_map(|merged| as_seen_by(origin, &catalog, merged));
        Ok(ToolSet {
            unknown: found.unknown,
            is_cut_short: found.is_cut_short,
            ..self.tool_set(origin, &catalog, routes)
        })
    }

    /// Lets `origin`'s user and thread call these tools directly until the catalog changes. They also
    /// join the list of a legacy client, which is told so.
    pub fn promote(&self, origin: &Origin, found: &mut ToolSet) {
        let mut names = Vec::new();
        for tool in found.tools.iter_mut().filter(|tool| tool.needs_promotion) {
            tool.is_deferred = false;
            names.push(tool.name.as_str());
        }
        self.promote_names(origin, found.catalog_hash, &names);
    }

    pub(super) fn promote_names(&self, origin: &Origin, catalog_hash: u64, names: &[&str]) {
        let is_news = self.deferral(origin).is_some()
            && self.0.promotions.add(&origin.caller, catalog_hash, names);
        if is_news
            && !origin.client.version.is_modern()
            && !origin.is_watched
            && let Some(channel) = &origin.client.channel
        {
            let changed = ListKind::Tools.words().changed;
            channel.notify(Notification::new(changed, Object::new()));
        }
    }

    pub(super) async fn catalog_of_tools(&self, origin: &Origin) -> Arc<Catalog> {
        let cache = self.cache(origin);
        cache
            .for_list(ListKind::Tools, origin.server.as_deref())
            .await
    }

    fn tool_set<'a>(
        &self,
        origin: &Origin,
        catalog: &'a Catalog,
        routes: impl Iterator<Item = &'a Route>,
    ) -> ToolSet {
        let is_deferred = self.is_deferred(origin, catalog);
        let promoted = self.promoted(origin, catalog);
        let view = origin.view(catalog).unwrap_or(catalog.merged());
        let entry = |route: &Route| ToolEntry {
            name: route.name().to_owned(),
            server: catalog.server_of(route).name().to_owned(),
            definition: view.render(ListKind::Tools, route, origin.client.version),
            is_deferred: is_deferred(route) && !promoted.contains(route.name()),
            needs_promotion: is_deferred(route),
        };
        let servers = catalog.servers().iter();
        let loading = servers
            .filter(|server| server.is_pending(ListKind::Tools))
            .map(|server| server.name().to_owned())
            .filter(|name| origin.grant.touches(name))
            .filter(|name| origin.server.as_deref().is_none_or(|only| only == name));
        ToolSet {
            tools: routes.map(entry).collect(),
            loading: loading.collect(),
            unknown: Vec::new(),
            is_cut_short: false,
            catalog_hash: catalog_hash(catalog),
        }
    }
}

/// A tool of the merged view in `origin`'s own view, if the caller may use it.
fn as_seen_by<'a>(origin: &Origin, catalog: &'a Catalog, merged: &'a Route) -> Option<&'a Route> {
    match origin.server.as_deref() {
        None => origin.admits(catalog, merged).then_some(merged),
        Some(only) if only == catalog.server_of(merged).name() => {
            origin.route(catalog, ListKind::Tools, merged.own_name())
        }
        Some(_) => None,
    }
}
