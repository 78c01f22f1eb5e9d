//! Tool search: most tools are left out of the list until a search has found them.
//!
//! That saves a model's context and protects nothing. What a caller may use is its grant's business.

pub(crate) mod find;
pub(crate) mod prompt;

use mcp_cache::search::{CALL_TOOL, Promoted, SEARCH_TOOL};
use mcp_cache::{Catalog, Route};
use mcp_transport::wire::{ListKind, Request};

use super::{Context, apps, own_tools, unknown};
use crate::{Failure, FailureKind};

/// Whether tool search applies to the caller. One server addressed alone is shown as it is.
pub(super) fn applies(context: &Context) -> bool {
    let origin = &context.origin;
    let is_on = context.snapshot.settings().tool_search.enabled;
    is_on && origin.uses_tool_search && origin.server.is_none()
}

/// Whether `route` is left out of the caller's list until it is found.
pub(super) fn is_deferred(context: &Context, catalog: &Catalog, route: &Route) -> bool {
    let (search, server) = (
        &context.snapshot.settings().tool_search,
        catalog.server_of(route),
    );
    applies(context)
        && !search.always_lists(route.name(), server.name(), route.own_name())
        && !apps::is_needed_by_host(context, catalog, route)
}

/// The deferred tools that the caller's thread has found in `catalog`.
pub(super) fn promoted(context: &Context, catalog: &Catalog) -> Promoted {
    let promotions = &context.pipeline.catalogs.promotions;
    promotions.of(&context.origin.caller, catalog_hash(context, catalog))
}

/// Refuses a direct call of a tool whose schema the model has not been shown.
pub(super) fn require_loaded(
    context: &Context,
    catalog: &Catalog,
    route: &Route,
    call: &Request,
) -> Result<(), Failure> {
    let name = route.name();
    if !is_deferred(context, catalog, route)
        || promoted(context, catalog).contains(name)
        // A call that has begun goes on, though its promotion has lapsed or is on another replica.
        || call.params.has("requestState")
        || call.params.has("inputResponses")
    {
        return Ok(());
    }
    if !route.app_role().is_for_model {
        return Err(unknown::tool(name));
    }
    let advice = format!(
        "The tool `{name}` is not loaded, and was not run. Search first: call `{SEARCH_TOOL}` with \
         the query `select:{name}` to get its parameters. Then retry, or use `{CALL_TOOL}`."
    );
    Err(Failure::tool_error(FailureKind::Invalid, &advice))
}

/// The upstream tools that the caller's model may use, deferred or not.
pub(super) fn usable<'a>(
    context: &'a Context,
    catalog: &'a Catalog,
) -> impl Iterator<Item = &'a Route> {
    let (origin, own) = (&context.origin, own_tools::offered(context));
    let view = origin.view(catalog).into_iter();
    let routes = view.flat_map(|view| view.entries(ListKind::Tools));
    routes.filter(move |route| {
        route.app_role().is_for_model
            && origin.admits(catalog, route)
            && own.iter().all(|own| own.name() != route.name())
    })
}

/// What promotions are tied to: the tools in the caller's grant.
fn catalog_hash(context: &Context, catalog: &Catalog) -> u64 {
    let origin = &context.origin;
    if origin.grant.is_everything() {
        return catalog.merged().fingerprint(ListKind::Tools);
    }
    catalog.fingerprint_for(ListKind::Tools, &origin.grant, |it| {
        origin.admits(catalog, it)
    })
}
