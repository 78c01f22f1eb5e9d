//! From each server's lists to a catalog.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use mcp_config::{Naming, Server, Settings};
use mcp_transport::wire::{ListKind, ListKinds, Peer};

use super::view::List;
use super::{Catalog, Route, ServerCatalog, View, bindings};
use crate::claims::{Holder, Holders};
use crate::discovery::{Hints, MAX_WARNINGS};
use crate::follower::Record;
use crate::guard::{Caught, Inspector};
use crate::naming::{self, Applicant};
use crate::uris::UriTable;
use crate::{Claims, Pins, Utility};

/// Returns the catalog, and who holds each name in it.
pub(crate) fn build(
    servers: impl Iterator<Item = (Arc<Server>, Record)>,
    settings: &Settings,
    claims: &Claims,
    pins: &mut Pins,
) -> (Catalog, Claims) {
    let (naming, guards) = (&settings.naming, &settings.guards);
    let mut inspector = Inspector { guards, pins };
    let servers = servers.enumerate();
    let mut merger = Merger {
        servers: servers
            .map(|(place, (config, record))| server_catalog(place, config, record, &mut inspector))
            .collect(),
        naming,
    };
    let (mut held, mut contested) = (Claims::default(), Claims::default());
    let tools = merger.name(
        ListKind::Tools,
        &claims.tools,
        &mut held.tools,
        &mut contested.tools,
    );
    let prompts = merger.name(
        ListKind::Prompts,
        &claims.prompts,
        &mut held.prompts,
        &mut contested.prompts,
    );
    let mut uris = merger.uri_table(
        &claims.resources,
        &mut held.resources,
        &mut contested.resources,
    );
    let name_of = |place: usize| merger.servers[place].name().to_owned();
    held.sole_resource_server = uris
        .only_server()
        .map(name_of)
        .or(claims.sole_resource_server.clone());
    uris.fallback = merger
        .servers
        .iter()
        .position(|s| Some(s.name()) == held.sole_resource_server.as_deref());
    let resources = merger.renamed(ListKind::Resources, |r| {
        uris.expose(r.server, r.own_name()).into()
    });
    let templates = merger.renamed(ListKind::Templates, |r| {
        uris.expose_template(r.server, r.own_name()).into()
    });

    let mut servers = merger.servers;
    servers.iter_mut().for_each(|it| cap(&mut it.warnings));
    let lists = ListKinds::ALL
        .iter()
        .zip([tools, prompts, resources, templates]);
    let lists = lists.map(|(kind, routes)| List::new(routes, merged_hints(&servers, kind)));
    let uris = Arc::new(uris);
    let is_pending = |kind: &ListKind| servers.iter().any(|server| server.is_pending(*kind));
    let catalog = Catalog {
        merged: View {
            lists: lists.collect(),
            uris: Some(uris.clone()),
        },
        pending: ListKinds::ALL.iter().filter(is_pending).collect(),
        naming: naming.clone(),
        servers,
        uris,
        contested,
        is_searched: settings.tool_search.enabled,
        index: Arc::default(),
        attachment: OnceLock::new(),
    };
    (catalog, held)
}

fn server_catalog(
    place: usize,
    config: Arc<Server>,
    record: Record,
    inspector: &mut Inspector<'_>,
) -> ServerCatalog {
    let (mut warnings, mut caught) = (Vec::new(), Caught::default());
    let offers_nothing = |peer: &Peer| {
        ListKinds::ALL
            .iter()
            .all(|kind| !peer.has(kind.words().capability))
    };
    if record.peer.as_ref().is_some_and(offers_nothing) {
        warnings.push("it declares no tools, prompts or resources, so none are asked for".into());
    }
    let (mut lists, mut unbound) = (Vec::new(), None);
    for kind in ListKinds::ALL.iter() {
        let state = record.list(kind);
        warnings.extend(state.failure.iter().chain(&state.listing.warnings).cloned());
        let mut items = state.listing.items.clone();
        if kind == ListKind::Tools {
            if state.was_read || !items.is_empty() {
                unbound = bindings::apply(&config, &mut items, &mut warnings).err();
            }
            items.retain(|_| unbound.is_none());
            let mut utilities = record
                .peer
                .iter()
                .flat_map(|peer| Utility::items(&config, peer))
                .collect::<Vec<_>>();
            utilities.retain(|utility| items.iter().all(|item| item.identity != utility.identity));
            items.retain(|item| config.tools.admits(&item.identity));
            items.extend(utilities);
        }
        let routes = items.into_iter().map(|item| {
            let withheld = match kind {
                ListKind::Tools => inspector.inspect(&config.name, &item, &mut caught),
                _ => None,
            };
            Route {
                name: item.identity.clone(),
                server: place,
                is_listed: state.is_reachable && withheld.is_none(),
                withheld,
                answers_with_task: kind == ListKind::Tools
                    && bindings::answers_with_task(&config, &item.identity),
                item,
            }
        });
        lists.push(List::new(
            routes.collect(),
            state.hints().unwrap_or_default(),
        ));
    }
    caught.warnings.truncate(MAX_WARNINGS);
    warnings.extend_from_slice(&caught.warnings);
    ServerCatalog {
        config,
        record,
        view: View { lists, uris: None },
        place,
        warnings,
        caught,
        unbound,
    }
}

fn cap(warnings: &mut Vec<String>) {
    let more = warnings.len().saturating_sub(2 * MAX_WARNINGS);
    if more > 0 {
        warnings.truncate(2 * MAX_WARNINGS);
        warnings.push(format!("and {more} more warnings"));
    }
}

fn merged_hints(servers: &[ServerCatalog], kind: ListKind) -> Hints {
    let hints = servers
        .iter()
        .filter_map(|server| server.record.list(kind).hints());
    hints.reduce(Hints::strictest).unwrap_or_default()
}

struct Merger<'a> {
    servers: Vec<ServerCatalog>,
    naming: &'a Naming,
}

impl Merger<'_> {
    fn routes(&self, kind: ListKind) -> impl Iterator<Item = &Route> {
        self.servers
            .iter()
            .flat_map(move |server| server.view.list(kind).routes())
    }

    fn renamed(&self, kind: ListKind, mut name: impl FnMut(&Route) -> String) -> Vec<Route> {
        let rename = |route: &Route| Route {
            name: name(route),
            ..route.clone()
        };
        self.routes(kind).map(rename).collect()
    }

    fn holder(&self, route: &Route) -> Holder {
        Holder {
            server: self.servers[route.server].name().to_owned(),
            name: route.own_name().to_owned(),
        }
    }

    /// The claims of servers that are configured but have not been heard from, with their places.
    fn absent<'c>(
        &self,
        kind: ListKind,
        claims: &'c Holders,
    ) -> Vec<(usize, &'c String, &'c Holder)> {
        let unheard: Vec<_> = self
            .servers
            .iter()
            .enumerate()
            .filter(|(_, server)| !server.record.list(kind).was_read)
            .collect();
        let claim = |(name, holder): (&'c String, &'c Holder)| {
            let (place, _) = unheard
                .iter()
                .find(|(_, server)| server.name() == holder.server)?;
            Some((*place, name, holder))
        };
        claims.iter().filter_map(claim).collect()
    }

    fn applicant<'s>(&'s self, kind: ListKind, place: usize, name: &'s str) -> Applicant<'s> {
        let server = &self.servers[place].config;
        let alias = server.aliases.get(name).filter(|_| kind == ListKind::Tools);
        let alias = alias.map(String::as_str);
        Applicant {
            server,
            name,
            alias,
        }
    }

    fn name(
        &mut self,
        kind: ListKind,
        claims: &Holders,
        held: &mut Holders,
        contested: &mut Holders,
    ) -> Vec<Route> {
        let mut reserved = HashSet::new();
        for (place, name, holder) in self.absent(kind, claims) {
            if self
                .applicant(kind, place, &holder.name)
                .first_choice(self.naming)
                == *name
            {
                reserved.insert(name.clone());
                held.insert(name.clone(), holder.clone());
                contested.insert(name.clone(), holder.clone());
            }
        }
        let applicants: Vec<_> = self
            .routes(kind)
            .map(|route| self.applicant(kind, route.server, route.own_name()))
            .collect();
        let holds = |applicant: &Applicant<'_>, name: &str| {
            let holder = claims.get(name);
            holder.is_some_and(|h| h.server == applicant.server.name && h.name == applicant.name)
        };
        let names = naming::assign(&applicants, self.naming, reserved, holds);
        let wanted: Vec<_> = applicants
            .iter()
            .map(|a| a.first_choice(self.naming))
            .collect();
        let mut names = names.into_iter();
        let routes = self.renamed(kind, |_| names.next().unwrap_or_default());
        held.extend(
            routes
                .iter()
                .map(|route| (route.name.clone(), self.holder(route))),
        );

        for (route, wanted) in routes
            .iter()
            .zip(wanted)
            .filter(|(route, wanted)| route.name != *wanted)
        {
            let Some(holder) = held.get(&wanted) else {
                continue;
            };
            self.servers[route.server].warnings.push(format!(
                "{}: {:?} is exposed as {}, since {wanted} is {:?} of server {:?}",
                kind.words().entries,
                format!("{:.200}", route.own_name()),
                route.name,
                format!("{:.200}", holder.name),
                holder.server,
            ));
            contested.insert(wanted, holder.clone());
        }
        routes
    }

    fn uri_table(&self, claims: &Holders, held: &mut Holders, contested: &mut Holders) -> UriTable {
        let has_resources =
            |server: &ServerCatalog| server.peer().map(|peer| peer.has("resources"));
        let names = self
            .servers
            .iter()
            .map(|s| (s.name(), has_resources(s) == Some(true)));
        let may_join =
            |s: &ServerCatalog| has_resources(s).is_none() && s.is_pending(ListKind::Resources);
        let mut table = UriTable::new(names, !self.servers.iter().any(may_join));

        let mut disputed = Vec::new();
        for (place, uri, holder) in self.absent(ListKind::Resources, claims) {
            table.add_resource(place, uri, true);
            held.insert(uri.clone(), holder.clone());
            disputed.push(uri.as_str());
        }
        for route in self.routes(ListKind::Resources) {
            let (uri, holder) = (route.own_name(), self.holder(route));
            let holds = claims.get(uri) == Some(&holder);
            if table.add_resource(route.server, uri, holds) {
                disputed.push(uri);
            }
            if holds || !held.contains_key(uri) {
                held.insert(uri.to_owned(), holder);
            }
        }
        let holders = disputed
            .into_iter()
            .filter_map(|uri| held.get_key_value(uri));
        contested.extend(holders.map(|(uri, holder)| (uri.clone(), holder.clone())));
        for route in self.routes(ListKind::Templates) {
            table.add_template(route.server, route.own_name());
        }
        table
    }
}
