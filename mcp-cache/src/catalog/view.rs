//! What one kind of client sees: all servers merged, or one alone.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::{Json, ListKind, Object, Version};

use crate::Utility;
use crate::discovery::Hints;
use crate::item::Item;
use crate::uris::UriTable;

/// Four lists, and the way from each name in them to a server.
pub struct View {
    pub(super) lists: Vec<List>,
    /// Only the merged view rewrites URIs.
    pub(super) uris: Option<Arc<UriTable>>,
}

pub(super) struct List {
    routes: Vec<Route>,
    by_name: HashMap<String, usize>,
    hints: Hints,
    fingerprint: u64,
    /// The entries as legacy and as modern clients get them, each written out once.
    rendered: [OnceLock<Json>; 2],
}

/// Where an exposed name leads.
#[derive(Clone, Debug)]
pub struct Route {
    pub(super) name: String,
    pub(super) server: usize,
    pub(crate) item: Arc<Item>,
    /// An unreachable server's entries are not listed, but keep their names, and a call to one gets
    /// the real error.
    pub(super) is_listed: bool,
    pub(super) answers_with_task: bool,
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

    /// The arguments that the tool mirrors into HTTP headers.
    #[doc(hidden)] // For the gateway alone.
    pub fn param_headers(&self) -> &ParamHeaders {
        &self.item.param_headers
    }

    /// Whether a legacy server says that the tool can run as a task.
    #[doc(hidden)] // For the gateway alone.
    pub fn may_be_task(&self) -> bool {
        matches!(
            self.task_support().as_deref(),
            Some("optional" | "required")
        )
    }

    /// Whether a legacy server says that the tool runs only as a task.
    #[doc(hidden)] // For the gateway alone.
    pub fn must_be_task(&self) -> bool {
        self.task_support().as_deref() == Some("required")
    }

    fn task_support(&self) -> Option<String> {
        let execution = self.item.definition.object("execution")?;
        Some(execution.text("taskSupport")?.into())
    }

    /// Set for a tool that the server does not have itself.
    pub fn utility(&self) -> Option<Utility> {
        self.item.utility
    }
}

impl List {
    pub(super) fn new(routes: Vec<Route>, hints: Hints) -> Self {
        let names = routes.iter().map(|route| route.name.clone());
        Self {
            fingerprint: fingerprint(routes.iter().filter(|route| route.is_listed)),
            by_name: names.zip(0..).collect(),
            routes,
            hints,
            rendered: Default::default(),
        }
    }

    pub(super) fn routes(&self) -> &[Route] {
        &self.routes
    }
}

impl View {
    pub(super) fn list(&self, kind: ListKind) -> &List {
        &self.lists[kind as usize]
    }

    /// Where `name` leads.
    pub fn route(&self, kind: ListKind, name: &str) -> Option<&Route> {
        self.find(kind, name).filter(|it| it.withheld.is_none())
    }

    /// The tool that `name` would lead to, and why a guard withholds it.
    #[doc(hidden)] // For the gateway alone.
    pub fn withheld(&self, name: &str) -> Option<(&Route, &'static str)> {
        let route = self.find(ListKind::Tools, name)?;
        Some((route, route.withheld?))
    }

    pub(crate) fn find(&self, kind: ListKind, name: &str) -> Option<&Route> {
        let list = self.list(kind);
        list.routes.get(*list.by_name.get(name)?)
    }

    /// The listed entries, by server in the order of the config and then by the server's own name.
    pub fn entries(&self, kind: ListKind) -> impl Iterator<Item = &Route> {
        self.list(kind)
            .routes
            .iter()
            .filter(|route| route.is_listed)
    }

    /// Changes when an entry of `kind`, its name or its definition does. Not stable across runs.
    pub fn fingerprint(&self, kind: ListKind) -> u64 {
        self.list(kind).fingerprint
    }

    /// Like [`View::fingerprint`], of the entries that `admits`.
    #[doc(hidden)] // For the gateway alone.
    pub fn fingerprint_where(&self, kind: ListKind, admits: impl Fn(&Route) -> bool) -> u64 {
        fingerprint(self.entries(kind).filter(|route| admits(route)))
    }

    /// The whole list as a result for a client of `version`. Many clients read only one page.
    pub fn list_result(&self, kind: ListKind, version: Version) -> Object {
        let rendered = &self.list(kind).rendered[usize::from(version.is_modern())];
        let entries = rendered.get_or_init(|| self.render_all(kind, version, |_| true));
        self.result(kind, version, entries.clone())
    }

    /// Like [`View::list_result`], with only the entries that `admits`.
    pub fn list_result_where(
        &self,
        kind: ListKind,
        version: Version,
        admits: impl Fn(&Route) -> bool,
    ) -> Object {
        self.result(kind, version, self.render_all(kind, version, admits))
    }

    fn result(&self, kind: ListKind, version: Version, entries: Json) -> Object {
        let result = Object::new().with(kind.words().entries, entries);
        if !version.is_modern() {
            return result;
        }
        let hints = self.list(kind).hints;
        let scope = if hints.is_public { "public" } else { "private" };
        result
            .with("resultType", "complete")
            .with("ttlMs", hints.ttl_ms)
            .with("cacheScope", scope)
    }

    fn render_all(
        &self,
        kind: ListKind,
        version: Version,
        admits: impl Fn(&Route) -> bool,
    ) -> Json {
        let admitted = self.entries(kind).filter(|route| admits(route));
        admitted
            .map(|route| self.render(kind, route, version))
            .collect()
    }

    /// The entry as a client of `version` is shown it.
    ///
    /// # Panics
    ///
    /// It may, if `route` is of another catalog.
    pub fn render(&self, kind: ListKind, route: &Route, version: Version) -> Object {
        let mut definition = route.definition().clone();
        if let Some(uris) = &self.uris
            && uris.may_rewrite(route.server)
        {
            uris.expose_within(route.server, &mut definition);
        }
        if route.name != route.item.identity {
            definition.set(kind.words().identity, route.name());
        }
        // The gateway runs the task, and a client that saw this would refuse to make a plain call.
        if route.must_be_task() {
            definition.remove("execution");
        }
        if route.answers_with_task {
            definition.remove("outputSchema");
        }
        // A legacy client refuses the whole list over an output that is not an object.
        let output = definition
            .object("outputSchema")
            .filter(|_| !version.is_modern());
        if output.is_some_and(|schema| schema.text("type").as_deref() != Some("object")) {
            definition.remove("outputSchema");
        }
        definition
    }
}

fn fingerprint<'a>(routes: impl Iterator<Item = &'a Route>) -> u64 {
    let mut hasher = DefaultHasher::new();
    routes.for_each(|route| {
        (&route.name, route.item.fingerprint, route.answers_with_task).hash(&mut hasher)
    });
    hasher.finish()
}
