//! Getting a prompt, reading a resource, and completing an argument of either.

use std::borrow::Cow;
use std::sync::Arc;

use mcp_cache::{Catalog, ServerCatalog};
use mcp_transport::wire::{Json, ListKind, Object, Request, RpcError};

use super::intercept::InterceptedCall;
use super::params::{routing_member, routing_text};
use super::translate::Translation;
use super::{Context, apps, finish, resolve, skills, upstream};
use crate::failure::Reply;
use crate::{Denial, Failure, FailureKind, Origin};

pub(super) async fn get_prompt(context: &mut Context, mut request: Request) -> Reply {
    let name = routing_text(&request.params, "name")?;
    let (catalog, route) = resolve::route(context, ListKind::Prompts, &name).await?;
    resolve::use_own_name(&mut request.params, &route);
    relay(context, &catalog, catalog.server_of(&route), &request).await
}

pub(super) async fn read(context: &mut Context, request: Request) -> Reply {
    let uri = routing_text(&request.params, "uri")?;
    context.record.reads(&uri);
    if let Some(reply) = read_workspace_file(context, &uri).await {
        return reply;
    }
    let catalog = catalog_for_uris(context).await;
    let (server, own_uri, mut result) = ask_owner(context, &catalog, &uri, request).await?;
    apps::note_read(context, server, &own_uri);
    let translation = Translation::of_uris(&catalog, server);
    result = finish::finish(context, translation, InterceptedCall::NONE, Ok(result)).await?;
    if context.origin.server.is_none() {
        rename_contents(&mut result, &catalog.expose_uri(server, &own_uri), &uri);
    }
    Ok(result)
}

/// Sends a `request` about `uri` to its server. Returns that, its own spelling of `uri`, and its result.
pub(super) async fn ask_owner<'a>(
    context: &mut Context,
    catalog: &'a Catalog,
    uri: &'a str,
    mut request: Request,
) -> Result<(&'a ServerCatalog, Cow<'a, str>, Object), Failure> {
    let mut owners = skills::possible_owners(context, catalog, uri, request.method()).into_iter();
    loop {
        let (server, own_uri) = admit_uri(context, owners.next(), uri)?;
        if own_uri != uri {
            request.params.set("uri", &*own_uri);
        }
        match upstream::relay(context, server.name(), &request).await {
            Err(_) if owners.len() > 0 => {}
            reply => return Ok((server, own_uri, reply?)),
        }
    }
}

pub(super) async fn complete(context: &mut Context, mut request: Request) -> Reply {
    let reference = routing_member(&request.params, "ref")?.object();
    let mut reference =
        reference.map_err(|_| RpcError::invalid_params("`ref` must be an object"))?;
    let (catalog, route, uri);
    let server = if routing_text(&reference, "type")? == "ref/prompt" {
        let name = routing_text(&reference, "name")?;
        (catalog, route) = resolve::route(context, ListKind::Prompts, &name).await?;
        resolve::use_own_name(&mut reference, &route);
        catalog.server_of(&route)
    } else {
        uri = routing_text(&reference, "uri")?;
        reference.set("type", "ref/resource");
        catalog = catalog_for_uris(context).await;
        let (server, own_uri) = resolve_uri(context, &catalog, &uri)?;
        reference.set("uri", &*own_uri);
        server
    };
    request.params.set("ref", reference);

    let is_not_found = |error: &RpcError| error.code() == RpcError::METHOD_NOT_FOUND;
    match relay(context, &catalog, server, &request).await {
        // The gateway declared completions, even if this server did not.
        Err(failure) if failure.rpc_error().is_some_and(is_not_found) => {
            let nothing = Object::new().with("values", Json::from_iter::<[Json; 0]>([]));
            Ok(Object::new().with("completion", nothing))
        }
        reply => reply,
    }
}

/// Sends a request that is in `server`'s own words, and exposes the URIs in its result.
async fn relay(
    context: &mut Context,
    catalog: &Catalog,
    server: &ServerCatalog,
    request: &Request,
) -> Reply {
    let reply = upstream::relay(context, server.name(), request).await;
    let translation = Translation::of_uris(catalog, server);
    finish::finish(context, translation, InterceptedCall::NONE, reply).await
}

/// `None` unless `uri` is a virtual path, and the caller has a workspace.
async fn read_workspace_file(context: &Context, uri: &str) -> Option<Reply> {
    let files = context
        .pipeline
        .servers
        .files(&context.snapshot, &context.origin)?;
    let settings = context.snapshot.settings();
    let prefix = &settings.workspaces.virtual_prefix;
    // A link may have gained the fragment that names its server.
    let path = mcp_cache::unmarked(uri);
    let outcome = files.read(path, prefix, settings.limits.max_message_bytes);
    Some(match outcome.await? {
        Ok(mut result) => {
            rename_contents(&mut result, path, uri);
            if let Err(error) = remove_secrets(context, &mut result) {
                return Some(Err(error.into()));
            }
            if context.is_modern() {
                result = result.with("ttlMs", 0).with("cacheScope", "private");
            }
            Ok(result)
        }
        Err(error) if error.code() == RpcError::RESOURCE_NOT_FOUND => {
            let error = not_found(&context.origin, uri);
            Err(Failure::new(FailureKind::Unknown, error))
        }
        Err(error) => Err(error.into()),
    })
}

/// A child may have written the operator's secrets into a file.
fn remove_secrets(context: &Context, result: &mut Object) -> Result<(), RpcError> {
    let (hidden, contents) = (
        context.pipeline.servers.pool.hidden(),
        result.get("contents"),
    );
    let filtered = hidden
        .zip(contents)
        .and_then(|(hidden, it)| hidden.apply(it.as_str().as_bytes()));
    if let Some(filtered) = filtered {
        let contents: Json = serde_json::from_slice(&filtered)
            .map_err(|_| RpcError::internal("The file holds a secret"))?;
        result.set("contents", contents);
    }
    Ok(())
}

/// The caller's catalog, once the servers that are starting have listed their URIs.
pub(super) async fn catalog_for_uris(context: &Context) -> Arc<Catalog> {
    let cache = context.catalog_cache();
    let mut catalog = cache.current();
    for kind in [ListKind::Resources, ListKind::Templates, ListKind::Skills] {
        if catalog.is_pending(kind) {
            catalog = cache.for_list(kind, context.origin.server.as_deref()).await;
        }
    }
    catalog
}

/// The server behind `uri` and its own spelling of it, if the caller may read that.
pub(super) fn resolve_uri<'a>(
    context: &mut Context,
    catalog: &'a Catalog,
    uri: &'a str,
) -> Result<(&'a ServerCatalog, Cow<'a, str>), Failure> {
    let located = context.origin.locate_uri(catalog, uri);
    admit_uri(context, located, uri)
}

/// `located`, which is where `uri` leads, if the caller may read that.
pub(super) fn admit_uri<'a>(
    context: &mut Context,
    located: Option<(&'a ServerCatalog, Cow<'a, str>)>,
    uri: &str,
) -> Result<(&'a ServerCatalog, Cow<'a, str>), Failure> {
    let mut refusal = FailureKind::Unknown;
    if let Some((server, own_uri)) = located {
        context.record_server(server.name());
        context.record.reads(&own_uri);
        if context.origin.may_read(server.name(), &own_uri) {
            skills::refuse_withheld(server, &own_uri)?;
            return Ok((server, own_uri));
        }
        refusal = FailureKind::Denied(Denial::Grant);
    }
    Err(Failure::new(refusal, not_found(&context.origin, uri)))
}

pub(super) fn not_found(origin: &Origin, uri: &str) -> RpcError {
    let code = if origin.client.version.is_modern() {
        RpcError::INVALID_PARAMS
    } else {
        RpcError::RESOURCE_NOT_FOUND
    };
    let uri = format!("{uri:.2000}");
    RpcError::new(code, "Resource not found").with_data(Object::new().with("uri", uri.as_str()))
}

/// A URI can have two spellings, and clients look for the one that they asked for.
fn rename_contents(result: &mut Object, from: &str, to: &str) {
    let contents = result.get("contents").filter(|_| from != to);
    let Some(contents) = contents.and_then(Json::array) else {
        return;
    };
    let renamed = contents.into_iter().map(|content| match content.object() {
        Ok(opened) if opened.text("uri").as_deref() == Some(from) => opened.with("uri", to).into(),
        _ => content,
    });
    result.set("contents", renamed.collect::<Json>());
}
