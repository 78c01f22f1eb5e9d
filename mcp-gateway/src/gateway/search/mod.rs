//! Tool search: most tools are left out of the list until a search has found them.
//!
//! That saves a model's context and protects nothing. What a caller may use is its grant's business.

mod find;
mod promotions;
mod prompt;
mod search_tool;
mod wrapper;

use std::sync::Arc;

use mcp_cache::search::{CALL_TOOL, SEARCH_TOOL};
use mcp_cache::{Catalog, Route};
use mcp_config::Config;
use mcp_transport::wire::{ListKind, Object, Request};

pub use self::find::{ToolEntry, ToolSet};
use self::promotions::Promoted;
pub(crate) use self::promotions::Promotions;
pub use self::prompt::HostPrompt;
pub(super) use self::search_tool::SearchTool;
pub(super) use self::wrapper::CallTool;
pub(crate) use self::wrapper::wrapped_name;
use super::results::text_result;
use super::{Gateway, Origin};

/// Which tools are deferred, for an origin to which tool search applies.
struct Deferral(Arc<Config>);

impl Deferral {
    fn defers(&self, catalog: &Catalog, route: &Route) -> bool {
        let (search, server) = (&self.0.settings.tool_search, catalog.server_of(route));
        !search.always_lists(route.name(), server.name(), route.own_name())
    }
}

/// What promotions are tied to.
fn catalog_hash(catalog: &Catalog) -> u64 {
    catalog.merged().fingerprint(ListKind::Tools)
}

impl Gateway {
    /// One server addressed alone is shown as it is.
    fn deferral(&self, origin: &Origin) -> Option<Deferral> {
        let config = &self.0.roster.load().config;
        (config.settings.tool_search.enabled && origin.uses_tool_search && origin.server.is_none())
            .then(|| Deferral(config.clone()))
    }

    pub(super) fn promoted(&self, origin: &Origin, catalog: &Catalog) -> Promoted {
        self.0.promotions.of(&origin.caller, catalog_hash(catalog))
    }

    /// The answer to a direct call of a tool whose schema the model has not been shown.
    pub(super) fn refuse_unfound(
        &self,
        origin: &Origin,
        catalog: &Catalog,
        route: &Route,
        call: &Request,
    ) -> Option<Object> {
        let name = route.name();
        if !self.deferral(origin)?.defers(catalog, route)
            || self.promoted(origin, catalog).contains(name)
            // A call that has begun goes on, though its promotion has lapsed or is on another replica.
            || call.params.has("requestState")
            || call.params.has("inputResponses")
        {
            return None;
        }
        let advice = format!(
            "The tool `{name}` is not loaded, and was not run. Search first: call `{SEARCH_TOOL}` with \
             the query `select:{name}` to get its parameters. Then retry, or use `{CALL_TOOL}`."
        );
        Some(text_result(&advice, true, origin))
    }

    /// The upstream tools that `origin` may use, deferred or not.
    fn usable<'a>(
        &'a self,
        origin: &'a Origin,
        catalog: &'a Catalog,
    ) -> impl Iterator<Item = &'a Route> {
        let own = self.own_tools_for(origin);
        let view = origin.view(catalog).into_iter();
        let routes = view.flat_map(|view| view.entries(ListKind::Tools));
        routes.filter(move |route| {
            origin.admits(catalog, route) && own.iter().all(|own| own.name() != route.name())
        })
    }

    /// Tells whether a tool is deferred for `origin`, which none is while tool search does not apply.
    pub(super) fn is_deferred<'a>(
        &self,
        origin: &Origin,
        catalog: &'a Catalog,
    ) -> impl Fn(&Route) -> bool + use<'a> {
        let deferral = self.deferral(origin);
        move |route| {
            deferral
                .as_ref()
                .is_some_and(|it| it.defers(catalog, route))
        }
    }
}
