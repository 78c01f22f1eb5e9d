//! The routes of one list. A personal list holds only those in which it differs from the shared one.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use mcp_transport::wire::Object;
use mcp_transport::wire::headers::ParamHeaders;

use crate::item::Item;
use crate::{AppRole, ToolHints, Utility};

/// Where an exposed name leads.
#[derive(Clone, Debug)]
pub struct Route {
    pub(super) name: String,
    pub(super) server: usize,
    pub(crate) item: Arc<Item>,
    /// An unreachable server's entries are not listed, but keep their names, and a call to one gets
    /// the real error.
    pub(super) is_listed: bool,
    /// Whether a call may be answered with the handle of a task or of a kept result. The SDKs' clients
    /// would refuse that, if they knew the `outputSchema`.
    pub(super) hides_output_schema: bool,
    /// Why a guard withholds it. It keeps its name, so that no other tool gets its calls.
    pub(super) withheld: Option<&'static str>,
}

impl Route {
    /// The name or URI that clients use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name or URI that the server uses.
    pub fn own_name(&self) -> &str {
        &self.item.identity
    }

    /// The definition, under the server's own name.
    pub fn definition(&self) -> &Object {
        &self.item.definition
    }

    /// What the tool's annotations say that it does.
    pub fn hints(&self) -> ToolHints {
        self.item.hints()
    }

    /// A SHA-256 of the definition, in hex, which is the same in every run.
    pub fn digest(&self) -> &str {
        self.item.digest()
    }

    /// The arguments that the tool mirrors into HTTP headers.
    pub fn param_headers(&self) -> &ParamHeaders {
        &self.item.param_headers
    }

    /// Whether a legacy server says that the tool runs only as a task.
    pub fn must_be_task(&self) -> bool {
        let execution = self.item.definition.object("execution");
        execution.is_some_and(|it| it.text("taskSupport").as_deref() == Some("required"))
    }

    /// The tool's part in an MCP App.
    pub fn app_role(&self) -> AppRole {
        self.item.app_role
    }

    /// Set for a tool that the server does not have itself.
    pub fn utility(&self) -> Option<Utility> {
        self.item.utility
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let state = |it: &Self| (it.server, it.is_listed, it.hides_output_schema, it.withheld);
        self.name == other.name && state(self) == state(other) && self.item.is_same_as(&other.item)
    }
}

/// A list of routes, by server. Each has a *place*: those of the shared list keep theirs, and a
/// personal list's own come after them.
#[derive(Default)]
pub(super) struct Routes {
    /// The list that this one is layered over.
    shared: Option<Arc<Routes>>,
    own: Vec<Route>,
    /// The place of each of `own`.
    by_name: HashMap<String, usize>,
    /// The places in the order of the list. No range has both shared and own places.
    order: Vec<Range<usize>>,
    /// The shared places that are not in the list, ascending.
    dropped: Vec<Range<usize>>,
    fingerprint: u64,
}

impl Routes {
    pub(super) fn new(routes: Vec<Route>) -> Arc<Self> {
        let mut list = Self::default();
        list.own.reserve_exact(routes.len());
        routes.into_iter().for_each(|route| list.add(route));
        Arc::new(list)
    }

    /// `shared`, with `routes` in place of those of the `replaced` servers. Both are sorted by server.
    pub(super) fn over(shared: &Arc<Self>, replaced: &[usize], routes: Vec<Route>) -> Arc<Self> {
        let mut list = Self {
            shared: Some(shared.clone()),
            fingerprint: shared.fingerprint,
            ..Self::default()
        };
        let (mut routes, mut next) = (routes.into_iter().peekable(), 0);
        for server in replaced {
            let Range { start, end } = shared.places_of(*server);
            list.keep(next..start);
            next = start;
            while let Some(route) = routes.next_if(|route| route.server == *server) {
                let place = shared.by_name.get(&route.name).copied();
                let is_usable =
                    |it: &usize| (next..end).contains(it) && shared.own[*it].is_same_as(&route);
                match place.filter(is_usable) {
                    Some(place) => {
                        list.leave_out(next..place);
                        next = place + 1;
                        list.keep(place..next);
                    }
                    None => list.add(route),
                }
            }
            list.leave_out(next..end);
            next = end;
        }
        list.keep(next..shared.own.len());
        if list.own.is_empty() && list.dropped.is_empty() {
            return shared.clone();
        }
        Arc::new(list)
    }

    fn add(&mut self, route: Route) {
        let place = self.shared_routes().len() + self.own.len();
        self.fingerprint = self.fingerprint.wrapping_add(fingerprint([&route]));
        self.by_name.insert(route.name.clone(), place);
        self.own.push(route);
        self.keep(place..place + 1);
    }

    fn keep(&mut self, places: Range<usize>) {
        let first_own = self.shared_routes().len();
        match self.order.last_mut() {
            _ if places.is_empty() => {}
            Some(last) if last.end == places.start && last.end != first_own => {
                last.end = places.end
            }
            _ => self.order.push(places),
        }
    }

    fn leave_out(&mut self, places: Range<usize>) {
        if !places.is_empty() {
            let routes = &self.shared_routes()[places.clone()];
            self.fingerprint = self.fingerprint.wrapping_sub(fingerprint(routes));
            self.dropped.push(places);
        }
    }

    fn shared_routes(&self) -> &[Route] {
        self.shared.as_ref().map_or(&[], |shared| &shared.own)
    }

    /// The routes that it does not have from a shared list.
    pub(super) fn own(&self) -> &[Route] {
        &self.own
    }

    /// Where the routes of `server` are, in a list that is not layered.
    pub(super) fn places_of(&self, server: usize) -> Range<usize> {
        let before = |server| self.own.partition_point(|route| route.server < server);
        before(server)..before(server + 1)
    }

    /// Every route with its place, in the order of the list.
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Route)> {
        let shared = self.shared_routes();
        self.order.iter().flat_map(move |places| {
            let routes = match places.start.checked_sub(shared.len()) {
                Some(start) => &self.own[start..start + places.len()],
                None => &shared[places.clone()],
            };
            places.clone().zip(routes)
        })
    }

    /// The route at `place`, unless the list leaves that out.
    pub(super) fn at(&self, place: usize) -> Option<&Route> {
        let shared = self.shared_routes();
        if let Some(own) = place.checked_sub(shared.len()) {
            return self.own.get(own);
        }
        let next = self.dropped.partition_point(|places| places.end <= place);
        let is_dropped = self.dropped.get(next).is_some_and(|it| it.contains(&place));
        (!is_dropped).then(|| &shared[place])
    }

    pub(super) fn place_of(&self, name: &str) -> Option<usize> {
        let shared = || self.shared.as_ref()?.by_name.get(name);
        self.by_name.get(name).or_else(shared).copied()
    }

    pub(super) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

/// A digest of the listed ones of `routes`. It is a sum, so that a layer can adjust the shared one.
pub(super) fn fingerprint<'a>(routes: impl IntoIterator<Item = &'a Route>) -> u64 {
    let listed = routes.into_iter().filter(|route| route.is_listed);
    listed.fold(0, |sum, route| {
        let mut hasher = DefaultHasher::new();
        (
            &route.name,
            route.item.fingerprint,
            route.hides_output_schema,
        )
            .hash(&mut hasher);
        sum.wrapping_add(hasher.finish())
    })
}
