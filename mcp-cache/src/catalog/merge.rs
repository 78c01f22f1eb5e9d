//! Gives the entries of many servers distinct names and URIs.
//!
//! In a personal layer, the shared catalog's names and URIs stand, and only what it lacks is named.
//! The exception is a name that a personal entry held first.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mcp_config::Naming;
use mcp_transport::wire::ListKind;

use super::server::ServerLists;
use super::{Catalog, Route, ServerCatalog};
use crate::claims::Holder;
use crate::naming::{self, Applicant};
use crate::schema::TakenIds;
use crate::uris::UriTable;
use crate::{Claims, skills};

pub(super) struct Merger<'a> {
    /// The servers whose entries need names, by place.
    servers: Vec<ServerLists>,
    /// The same, once they are finished.
    finished: Vec<ServerCatalog>,
    shared: Option<&'a Catalog>,
    naming: &'a Naming,
    claims: &'a Claims,
    /// Who holds each name that has been given.
    pub(super) held: Claims,
    /// Who holds each name that another wanted too.
    pub(super) contested: Claims,
}

impl<'a> Merger<'a> {
    pub(super) fn new(
        servers: Vec<ServerLists>,
        shared: Option<&'a Catalog>,
        naming: &'a Naming,
        claims: &'a Claims,
    ) -> Self {
        Self {
            servers,
            finished: Vec::new(),
            shared,
            naming,
            claims,
            held: Claims {
                are_lost: claims.are_lost,
                ..Claims::default()
            },
            contested: Claims::default(),
        }
    }

    /// The servers' tools or prompts under their exposed names.
    pub(super) fn name(&mut self, kind: ListKind) -> Vec<Route> {
        let (naming, claims, shared) = (self.naming, self.claims.of(kind), self.shared);
        let mut reserved = HashSet::new();
        for (server, name, holder) in absent(self.servers.iter(), kind, self.claims) {
            if applicant(server, kind, &holder.name).first_choice(naming) == *name {
                reserved.insert(name.clone());
                self.held.of_mut(kind).insert(name.clone(), holder.clone());
                (self.contested.of_mut(kind)).insert(name.clone(), holder.clone());
            }
        }
        // Each route, and for those that the shared catalog has not named, their indexes and servers'.
        let (mut routes, mut unnamed, mut applicants) = (Vec::new(), Vec::new(), Vec::new());
        for (index, server) in self.servers.iter().enumerate() {
            for (_, route) in server.view.routes(kind).iter() {
                let name = shared.and_then(|shared| shared_name(shared, kind, route));
                let is_free = |name: &&str| {
                    claims
                        .get(*name)
                        .is_none_or(|it| *it == holder(server, route))
                };
                let name = name.filter(is_free);
                if name.is_none() {
                    unnamed.push((routes.len(), index));
                    applicants.push(applicant(server, kind, route.own_name()));
                }
                routes.push(renamed(route, name.unwrap_or_default()));
            }
        }
        if self.claims.are_lost {
            reserved.extend(self.names_in_doubt(kind, &applicants));
        }
        let holds = |it: &Applicant<'_>, name: &str| claims.get(name).is_some_and(|h| it.is(h));
        let shared_holder = |name: &str| holder_in(shared?, kind, name);
        let is_taken = |it: &Applicant<'_>, name: &str| {
            !holds(it, name) && shared_holder(name).is_some_and(|h| !it.is(&h))
        };
        let names = naming::assign(&applicants, naming, reserved, holds, is_taken);
        let wanted = Vec::from_iter(applicants.iter().map(|it| it.first_choice(naming)));

        let held = self.held.of_mut(kind);
        for ((route, server), name) in unnamed.iter().zip(names) {
            let holder = holder(&self.servers[*server], &routes[*route]);
            held.insert(name.clone(), holder);
            routes[*route].name = name;
        }
        for ((route, server), wanted) in unnamed.into_iter().zip(wanted) {
            let route = &routes[route];
            let rival = || {
                held.get(&wanted)
                    .cloned()
                    .or_else(|| shared_holder(&wanted))
            };
            let Some(rival) = (route.name != wanted).then(rival).flatten() else {
                continue;
            };
            self.servers[server].warnings.push(format!(
                "{}: {:?} is exposed as {}, since {wanted} is {:?} of server {:?}",
                kind.words().entries,
                format!("{:.200}", route.own_name()),
                route.name,
                format!("{:.200}", rival.name),
                rival.server,
            ));
            self.contested.of_mut(kind).insert(wanted, rival);
        }
        routes
    }

    /// The names that more than one server wants, or may want once it has been heard from. An alias
    /// outranks any claim, and so is never in doubt.
    fn names_in_doubt(&self, kind: ListKind, applicants: &[Applicant<'_>]) -> Vec<String> {
        let unheard = Vec::from_iter(
            self.servers
                .iter()
                .filter(|it| !it.record.list(kind).was_read),
        );
        let mut wishes = HashMap::<_, Vec<_>>::new();
        for applicant in applicants {
            wishes
                .entry(applicant.first_choice(self.naming))
                .or_default()
                .push(applicant);
        }
        wishes.retain(|name, wanting| {
            let may_want = |it: &&ServerLists| naming::could_produce(&it.config, self.naming, name);
            wanting.iter().all(|it| it.alias.is_none())
                && (wanting.len() > 1 || unheard.iter().any(may_want))
        });
        wishes.into_keys().collect()
    }

    /// Takes the `outputSchema` from each of `tools` that has an `$id` of an earlier or a shared tool.
    pub(super) fn drop_clashing_outputs(&mut self, tools: &mut [Route]) {
        if tools.iter().all(|tool| tool.item.output_ids().is_none()) {
            return;
        }
        let mut taken = TakenIds::default();
        let shared = self
            .shared
            .iter()
            .flat_map(|it| it.merged.routes(ListKind::Tools).iter());
        for (_, tool) in shared {
            if let Some(ids) = tool.item.output_ids()
                && self.servers.iter().all(|it| it.place != tool.server)
            {
                taken.admit(ids);
            }
        }
        for tool in tools {
            if tool.item.output_ids().is_none_or(|ids| taken.admit(ids)) {
                continue;
            }
            tool.item = Arc::new(tool.item.without_output_schema());
            if let Some(server) = self.servers.iter_mut().find(|it| it.place == tool.server) {
                server.warnings.push(format!(
                    "tools: {:?} is listed without its `outputSchema`: another tool's has the same `$id`",
                    format!("{:.200}", tool.own_name()),
                ));
            }
        }
    }

    /// The servers, which get no more warnings.
    pub(super) fn finish_servers(&mut self) -> Vec<ServerCatalog> {
        self.finished = self.servers.drain(..).map(ServerLists::finish).collect();
        self.finished.clone()
    }

    /// The table of URIs among `all` servers, and the finished ones' resources, templates and skills as they
    /// are exposed.
    pub(super) fn place_uris(&mut self, all: &[ServerCatalog]) -> (Arc<UriTable>, [Vec<Route>; 3]) {
        const KIND: ListKind = ListKind::Resources;
        let has_resources = |it: &ServerCatalog| it.peer().map(|peer| peer.has("resources"));
        let servers = all
            .iter()
            .map(|it| (it.name(), has_resources(it) == Some(true)));
        let may_join = |it: &ServerCatalog| has_resources(it).is_none() && it.is_pending(KIND);
        let shared = self.shared.map(|shared| shared.uris.clone());
        let mut table = UriTable::new(servers, !all.iter().any(may_join), shared);

        let own = || self.finished.iter().map(|server| &*server.0);
        let routes = |kind| {
            own().flat_map(move |it| {
                it.view
                    .routes(kind)
                    .iter()
                    .map(move |(_, route)| (it, route))
            })
        };
        let (held, mut disputed) = (&mut self.held.resources, Vec::new());
        for (server, uri, holder) in absent(own(), KIND, self.claims) {
            table.add_resource(server.place, uri, true);
            held.insert(uri.clone(), holder.clone());
            disputed.push(uri.as_str());
        }
        for (server, route) in routes(KIND) {
            let (uri, holder) = (route.own_name(), holder(server, route));
            if table.is_shared(uri) {
                continue;
            }
            let holds = self.claims.resources.get(uri) == Some(&holder);
            if table.add_resource(route.server, uri, holds) {
                disputed.push(uri);
            }
            if holds || !held.contains_key(uri) {
                held.insert(uri.to_owned(), holder);
            }
        }
        let holders = disputed.into_iter().filter_map(|it| held.get_key_value(it));
        (self.contested.resources).extend(holders.map(|(uri, it)| (uri.clone(), it.clone())));
        for (_, route) in routes(ListKind::Templates) {
            table.add_template(route.server, route.own_name());
        }
        for (_, route) in routes(ListKind::Skills) {
            table.add_template(route.server, skills::root(route.own_name()));
        }

        let only = table.only_server().map(|it| all[it].name().to_owned());
        self.held.sole_resource_server = only.or(self.claims.sole_resource_server.clone());
        let is_sole =
            |it: &ServerCatalog| Some(it.name()) == self.held.sole_resource_server.as_deref();
        let table = table.finish(all.iter().position(is_sole));
        let resources =
            routes(KIND).map(|(_, it)| renamed(it, &table.expose(it.server, it.own_name())));
        let templates = routes(ListKind::Templates)
            .map(|(_, it)| renamed(it, &table.expose_template(it.server, it.own_name())));
        let skills = routes(ListKind::Skills).map(|(_, it)| {
            if table.moves_skill(it.server, it.own_name()) {
                renamed(it, &skills::moved(table.tag(it.server), it.own_name()))
            } else {
                it.clone()
            }
        });
        let lists = [resources.collect(), templates.collect(), skills.collect()];
        (table, lists)
    }
}

/// The claims of those of `servers` that have not been heard from.
fn absent<'s, 'c>(
    servers: impl Iterator<Item = &'s ServerLists>,
    kind: ListKind,
    claims: &'c Claims,
) -> Vec<(&'s ServerLists, &'c String, &'c Holder)> {
    let unheard = Vec::from_iter(servers.filter(|it| !it.record.list(kind).was_read));
    let claim = |(name, holder): (&'c String, &'c Holder)| {
        let server = unheard.iter().find(|it| it.config.name == holder.server)?;
        Some((*server, name, holder))
    };
    claims.of(kind).iter().filter_map(claim).collect()
}

fn applicant<'a>(server: &'a ServerLists, kind: ListKind, name: &'a str) -> Applicant<'a> {
    let alias = (server.config.aliases.get(name)).filter(|_| kind == ListKind::Tools);
    Applicant {
        server: &server.config,
        name,
        alias: alias.map(String::as_str),
    }
}

fn holder(server: &ServerLists, route: &Route) -> Holder {
    Holder {
        server: server.config.name.clone(),
        name: route.own_name().to_owned(),
    }
}

/// Who has `name` in `catalog`, or has it kept for them while their server is away.
fn holder_in(catalog: &Catalog, kind: ListKind, name: &str) -> Option<Holder> {
    match catalog.merged.find(kind, name) {
        Some(route) => Some(holder(&catalog.server_of(route).0, route)),
        None => catalog.contested.of(kind).get(name).cloned(),
    }
}

/// The exposed name that `shared` has for the entry of `route`.
fn shared_name<'a>(shared: &'a Catalog, kind: ListKind, route: &Route) -> Option<&'a str> {
    // The merged list has each server's entries in that server's own order.
    let (merged, alone) = (shared.merged.routes(kind), shared.server_of(route).view());
    let offset = alone.routes(kind).place_of(route.own_name())?;
    Some(
        merged
            .at(merged.places_of(route.server).start + offset)?
            .name(),
    )
}

fn renamed(route: &Route, name: &str) -> Route {
    Route {
        name: name.to_owned(),
        item: route.item.clone(),
        ..*route
    }
}
