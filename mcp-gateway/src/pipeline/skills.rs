//! The Skills extension among merged servers. Its list is one of the catalog's, and its files are
//! resources; this is the rest.

use std::borrow::Cow;
use std::collections::BTreeSet;

use mcp_cache::{Catalog, ServerCatalog};
use mcp_transport::wire::names::{SKILLS_EXTENSION, method};
use mcp_transport::wire::{Json, ListKind, Object, Request, RpcError};
use percent_encoding::percent_decode_str;

use super::params::routing_text;
use super::resources::{admit_uri, ask_owner, catalog_for_uris};
use super::translate::Translation;
use super::{Context, finish};
use crate::failure::Reply;
use crate::{Denial, Failure, FailureKind};

/// Answers `skills/get`.
pub(super) async fn get(context: &mut Context, request: Request) -> Reply {
    let (uri, catalog) = (
        routing_text(&request.params, "uri")?,
        catalog_for_uris(context).await,
    );
    context.record.reads(&uri);
    let (server, own_uri, mut result) = ask_owner(context, &catalog, &uri, request).await?;
    let entry = result.get("skill").cloned().unwrap_or(Json::NULL);
    if let Some(reason) = context.catalog_cache().inspect_skill(server.name(), &entry) {
        return Err(withheld(reason));
    }
    if own_uri != uri {
        result.edit("skill", |skill| catalog.move_skill(server, skill));
    }
    finish::without_interceptors(context, Translation::NONE, Ok(result)).await
}

/// Answers `resources/directory/read`.
pub(super) async fn read_directory(context: &mut Context, request: Request) -> Reply {
    let (uri, catalog) = (
        routing_text(&request.params, "uri")?,
        catalog_for_uris(context).await,
    );
    context.record.reads(&uri);
    let owners = possible_owners(context, &catalog, &uri, request.method());
    let (server, own_uri, mut result) = match &owners[..] {
        // We have declared the method for another server's sake.
        [(server, _)] if context.origin.server.is_none() && !reads_directories(server) => {
            let (server, own_uri) = admit_uri(context, owners.into_iter().next(), &uri)?;
            let listing = listing_from_manifest(server, &own_uri)?;
            (server, own_uri, listing)
        }
        _ => ask_owner(context, &catalog, &uri, request).await?,
    };
    if let Some(children) = result.get("resources").and_then(Json::array) {
        let may_read = |child: &Json| {
            let child = child.object().unwrap_or_default();
            (child.text("uri")).is_some_and(|uri| context.origin.may_read(server.name(), &uri))
        };
        result.set(
            "resources",
            children.into_iter().filter(may_read).collect::<Json>(),
        );
    }
    if own_uri != uri {
        catalog.move_skill(server, &mut result);
    }
    finish::without_interceptors(context, Translation::NONE, Ok(result)).await
}

/// The servers to ask about `uri` in turn, each with its own spelling. That is one, unless `uri` is of
/// a skill that no server lists, which each server of skills may have.
pub(super) fn possible_owners<'a>(
    context: &Context,
    catalog: &'a Catalog,
    uri: &'a str,
    asked: &str,
) -> Vec<(&'a ServerCatalog, Cow<'a, str>)> {
    let origin = &context.origin;
    let is_of_skill = asked != method::READ_RESOURCE || uri.starts_with("skill://");
    if origin.server.is_none() && is_of_skill {
        // A directory's URI has no final slash, and a skill is placed by the start of its files'.
        let within = format!("{uri}/");
        let around = || {
            let (server, own) = catalog.place_uri(&within)?;
            Some((server, own.strip_suffix('/')?.to_owned().into()))
        };
        let placed = (asked == method::READ_DIRECTORY).then(around).flatten();
        if let Some(placed) = placed.or_else(|| catalog.place_uri(uri)) {
            return vec![placed];
        }
        let may_have = |it: &&ServerCatalog| has_skills(it) && origin.may_read(it.name(), uri);
        let servers = catalog.servers().iter().filter(may_have);
        let owners = Vec::from_iter(servers.map(|server| (server, uri.into())));
        if !owners.is_empty() {
            return owners;
        }
    }
    Vec::from_iter(origin.locate_uri(catalog, uri))
}

/// Refuses `own_uri` if it is a file of a skill that a guard withholds.
pub(super) fn refuse_withheld(server: &ServerCatalog, own_uri: &str) -> Result<(), Failure> {
    let spellings = [
        format!("{own_uri}/"),
        percent_decode_str(own_uri).decode_utf8_lossy().into(),
    ];
    match spellings
        .iter()
        .find_map(|uri| server.view().withheld_skill(uri))
    {
        Some(reason) => Err(withheld(reason)),
        None => Ok(()),
    }
}

/// The settings of the extension for `servers` together, if any of them has it.
pub(super) fn capability(servers: &[&ServerCatalog]) -> Option<Object> {
    let mut settings = Object::new();
    if servers.iter().any(|server| reads_directories(server)) {
        settings.set("directoryRead", true);
    }
    servers
        .iter()
        .any(|server| has_skills(server))
        .then_some(settings)
}

fn has_skills(server: &ServerCatalog) -> bool {
    server
        .peer()
        .is_some_and(|peer| peer.offers(ListKind::Skills))
}

fn reads_directories(server: &ServerCatalog) -> bool {
    let settings = server
        .peer()
        .and_then(|peer| peer.extension(SKILLS_EXTENSION));
    settings.is_some_and(|it| it.get("directoryRead").is_some_and(Json::is_true))
}

/// The children of `directory`, as far as the entry of the skill around it tells.
fn listing_from_manifest(server: &ServerCatalog, directory: &str) -> Result<Object, RpcError> {
    let start = format!("{directory}/");
    let skill = server.view().skill_of(&start);
    let files = skill.and_then(|it| it.definition().get("resources")?.array());
    let child = |file: &Json| {
        let file = file.object().ok()?;
        let uri = file.text("uri")?;
        let mut steps = uri.strip_prefix(&start)?.split('/');
        Some((steps.next()?.to_owned(), steps.next().is_some()))
    };
    let children = BTreeSet::from_iter(files.iter().flatten().filter_map(child));
    if children.is_empty() {
        return Err(RpcError::invalid_params(
            "The URI is not that of a known directory",
        ));
    }
    let entries = children.into_iter().map(|(name, is_directory)| {
        let mut entry = Object::new().with("uri", format!("{start}{name}").as_str());
        entry.set("name", name.as_str());
        if is_directory {
            entry.set("mimeType", "inode/directory");
        }
        entry
    });
    Ok(Object::new().with("resources", entries.collect::<Json>()))
}

fn withheld(reason: &str) -> Failure {
    let problem =
        format!("The skill is withheld: {reason}. Tell the user, who can ask the gateway's admin.");
    Failure::new(
        FailureKind::Denied(Denial::Guard),
        RpcError::invalid_params(problem),
    )
}
