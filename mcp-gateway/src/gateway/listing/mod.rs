//! What a caller's lists hold: the part of the catalog that it may see, and the gateway's own tools.

mod written;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use mcp_cache::{Catalog, Route, View};
use mcp_transport::wire::{Json, ListKind, Outcome, RpcError};

use self::written::{Audience, Written, WrittenLists};
use super::own_tools::OwnTool;
use super::{Gateway, Origin};

/// A list that is not the catalog's as it stands, since a grant narrows it or tools are added.
struct Listing<'a> {
    gateway: &'a Gateway,
    origin: &'a Origin,
    catalog: &'a Catalog,
    view: &'a View,
    own: Vec<&'a dyn OwnTool>,
    audience: Audience,
}

impl Gateway {
    /// The result of listing `kind`, before it is scoped.
    pub(super) fn listing(&self, origin: &Origin, catalog: &Catalog, kind: ListKind) -> Outcome {
        match Listing::new(self, origin, catalog, kind) {
            Some(listing) => listing.result(),
            None => origin.list(catalog, kind),
        }
    }

    /// Changes exactly when [`Gateway::listing`] does.
    pub(crate) fn fingerprint(&self, origin: &Origin, catalog: &Catalog, kind: ListKind) -> u64 {
        match Listing::new(self, origin, catalog, kind) {
            Some(listing) => listing.fingerprint().unwrap_or_default(),
            None => origin.fingerprint(catalog, kind),
        }
    }
}

impl<'a> Listing<'a> {
    /// `None` where the catalog's own answer serves.
    fn new(
        gateway: &'a Gateway,
        origin: &'a Origin,
        catalog: &'a Catalog,
        kind: ListKind,
    ) -> Option<Self> {
        // Read first, so that no list is kept under a later config than it was written from.
        let config = gateway.config();
        let own = match kind {
            ListKind::Tools => gateway.own_tools_for(origin),
            _ => Vec::new(),
        };
        if own.is_empty() && origin.grant.is_everything() {
            return None;
        }
        Some(Self {
            view: origin.view(catalog).ok()?,
            audience: Audience {
                kind,
                is_modern: origin.client.version.is_modern(),
                grant: origin.grant.clone(),
                server: origin.server.clone(),
                own_tools: own.iter().map(|tool| tool.name().into()).collect(),
                config,
            },
            gateway,
            origin,
            catalog,
            own,
        })
    }

    fn result(&self) -> Outcome {
        let (written, promoted) = (self.written()?, self.promoted());
        if promoted.is_empty() {
            return Ok(written.result.clone());
        }
        // Threads are too many to keep a list for each, and these lists are short.
        let version = self.origin.client.version;
        let render = |route| self.view.render(ListKind::Tools, route, version).into();
        let entries = written.tools();
        let (upstream, own) = entries.split_at(entries.len().saturating_sub(self.own.len()));
        let tools = (upstream.iter().cloned())
            .chain(promoted.into_iter().map(render))
            .chain(own.iter().cloned());
        Ok(written.result.clone().with("tools", Json::from_iter(tools)))
    }

    fn fingerprint(&self) -> Result<u64, RpcError> {
        let promoted = self.promoted().into_iter().map(Route::name);
        // A promotion lapses when its tool changes, so its name says all.
        Ok(mix(self.written()?.fingerprint, promoted))
    }

    /// The deferred tools that this thread has found, by name.
    fn promoted(&self) -> Vec<&'a Route> {
        // The specification forbids a modern list to vary with earlier requests.
        if self.own.is_empty() || self.audience.is_modern {
            return Vec::new();
        }
        let is_deferred = self.gateway.is_deferred(self.origin, self.catalog);
        let promoted = self.gateway.promoted(self.origin, self.catalog);
        let route = |name| self.view.route(ListKind::Tools, name);
        let routes = promoted.names().filter_map(route);
        routes
            .filter(|route| is_deferred(route) && self.may_show(route))
            .collect()
    }

    fn may_show(&self, route: &Route) -> bool {
        self.own.iter().all(|own| own.name() != route.name())
            && self.origin.admits(self.catalog, route)
    }

    fn written(&self) -> Result<Arc<Written>, RpcError> {
        let lists = self.catalog.attachment::<WrittenLists>();
        lists.get_or_write(&self.audience, || self.write())
    }

    fn write(&self) -> Result<Written, RpcError> {
        let (origin, catalog, kind) = (self.origin, self.catalog, self.audience.kind);
        if self.own.is_empty() {
            let result = origin.list(catalog, kind)?;
            return Ok(Written::new(result, origin.fingerprint(catalog, kind)));
        }
        let is_deferred = self.gateway.is_deferred(origin, catalog);
        let shows = |route: &Route| !is_deferred(route) && self.may_show(route);
        let define = |own: &&dyn OwnTool| own.definition(self.gateway, origin, catalog).into();
        let own: Vec<Json> = self.own.iter().map(define).collect();
        let fingerprint = mix(self.view.fingerprint_where(kind, shows), &own);

        let result = self
            .view
            .list_result_where(kind, origin.client.version, shows);
        let upstream = result.get("tools").and_then(Json::array);
        let tools: Json = upstream.into_iter().flatten().chain(own).collect();
        Ok(Written::new(result.with("tools", tools), fingerprint))
    }
}

/// With no `parts`, the fingerprint stays as it is.
fn mix(fingerprint: u64, parts: impl IntoIterator<Item = impl Hash>) -> u64 {
    parts.into_iter().fold(fingerprint, |so_far, part| {
        let mut hasher = DefaultHasher::new();
        (so_far, part).hash(&mut hasher);
        hasher.finish()
    })
}

#[cfg(test)]
mod tests {
    use mcp_auth::{Caller, Grant};
    use mcp_config::Config;
    use mcp_transport::Client;
    use mcp_transport::wire::Version;

    use super::*;
    use crate::Options;

    #[tokio::test]
    async fn a_list_with_own_tools_or_a_grant_is_written_once_for_all_its_users() {
        let mut config = Config::default();
        config.settings.tool_search.enabled = true;
        let data_dir = tempfile::tempdir().unwrap();
        let gateway = Gateway::start(config, Options::new(data_dir.path()).unwrap()).unwrap();
        let catalog = gateway.0.cache.current();
        for (kind, is_narrowed) in [
            (ListKind::Tools, false),
            (ListKind::Tools, true),
            (ListKind::Prompts, true),
        ] {
            let [one, other] = ["ada", "bob"].map(|user| {
                let caller = Caller::local().with_user(user).unwrap();
                let mut origin = Origin::new(caller, Client::new(Version::LEGACY));
                if is_narrowed {
                    origin.grant = Grant::of(&Default::default(), &[]);
                }
                let list = gateway.listing(&origin, &catalog, kind).unwrap();
                list.get(kind.words().entries).unwrap().clone()
            });
            assert!(std::ptr::eq(one.as_str(), other.as_str()), "{kind:?}");
        }
        gateway.shutdown().await;
    }
}
