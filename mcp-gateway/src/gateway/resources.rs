//! Requests that are routed by a URI: reading, and completing a template or prompt.

use std::sync::Arc;

use mcp_cache::{Catalog, ServerCatalog};
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Request, RpcError};

use super::pipeline::{rename, routing_member, routing_text};
use super::{Gateway, Origin, own_result};
use crate::telemetry::{Denial, note};

impl Gateway {
    pub(super) async fn read_resource(&self, origin: &Origin, mut request: Request) -> Outcome {
        let uri = routing_text(&request.params, "uri")?;
        note(|call| call.reads(&uri));
        if let Some(outcome) = self.read_workspace_file(origin, &uri).await {
            return outcome;
        }
        let catalog = self.catalog_for_uris(origin).await;
        let (server, own_uri) = self.route_uri(origin, &catalog, &uri)?;
        if own_uri != uri {
            request.params.set("uri", own_uri);
        }
        let mut result = self.relay(origin, &catalog, server, &request).await?;
        let exposed = catalog.expose_uri(server, own_uri);
        if origin.server.is_none() && exposed != uri {
            respell(&mut result, &exposed, &uri);
        }
        Ok(result)
    }

    /// [`resolve_uri`], which the call's record is told of.
    fn route_uri<'a>(
        &self,
        origin: &Origin,
        catalog: &'a Catalog,
        uri: &'a str,
    ) -> Result<(&'a ServerCatalog, &'a str), RpcError> {
        let resolved = resolve_uri(origin, catalog, uri);
        let located = resolved.as_ref().ok().copied();
        if let Some((server, own_uri)) = located.or_else(|| origin.locate_uri(catalog, uri)) {
            self.note_server(server.name());
            note(|call| call.reads(own_uri));
            if resolved.is_err() {
                note(|call| call.deny(Denial::Grant));
            }
        }
        resolved
    }

    async fn read_workspace_file(&self, origin: &Origin, uri: &str) -> Option<Outcome> {
        let tree = self.0.workspaces.tree(&origin.caller)?;
        let settings = &self.config().settings;
        let (prefix, max_bytes) = (
            &settings.workspaces.virtual_prefix,
            settings.limits.max_message_bytes,
        );
        let version = origin.client.version;
        Some(match tree.read(uri, prefix, max_bytes).await? {
            Ok(result) if version.is_modern() => Ok(own_result(
                result.with("ttlMs", 0).with("cacheScope", "private"),
                version,
            )),
            Err(error) if error.code() == RpcError::RESOURCE_NOT_FOUND => {
                Err(not_found(origin, uri))
            }
            outcome => outcome,
        })
    }

    pub(super) async fn complete(&self, origin: &Origin, mut request: Request) -> Outcome {
        let reference = routing_member(&request.params, "ref")?.object();
        let mut reference =
            reference.map_err(|_| RpcError::invalid_params("`ref` must be an object"))?;
        let (catalog, uri);
        let server = if routing_text(&reference, "type")? == "ref/prompt" {
            let name = routing_text(&reference, "name")?;
            let lookup = self.look_up(origin, ListKind::Prompts, name).await;
            let route = self.resolve(origin, &lookup).await?;
            catalog = lookup.catalog.clone();
            rename(&mut reference, route);
            catalog.server_of(route)
        } else {
            uri = routing_text(&reference, "uri")?;
            reference.set("type", "ref/resource");
            catalog = self.catalog_for_uris(origin).await;
            let (server, own_uri) = self.route_uri(origin, &catalog, &uri)?;
            reference.set("uri", own_uri);
            server
        };
        request.params.set("ref", reference);

        match self.relay(origin, &catalog, server, &request).await {
            // The gateway declared completions, even if this server did not.
            Err(error) if error.code() == RpcError::METHOD_NOT_FOUND => {
                let nothing = Object::new().with("values", Json::from_iter::<[Json; 0]>([]));
                Ok(own_result(
                    Object::new().with("completion", nothing),
                    origin.client.version,
                ))
            }
            outcome => outcome,
        }
    }

    pub(super) async fn catalog_for_uris(&self, origin: &Origin) -> Arc<Catalog> {
        let cache = self.cache(origin);
        let mut catalog = cache.current();
        for kind in [ListKind::Resources, ListKind::Templates] {
            if catalog.is_pending(kind) {
                catalog = cache.for_list(kind, origin.server.as_deref()).await;
            }
        }
        catalog
    }
}

pub(super) fn resolve_uri<'a>(
    origin: &Origin,
    catalog: &'a Catalog,
    uri: &'a str,
) -> Result<(&'a ServerCatalog, &'a str), RpcError> {
    origin
        .resolve_uri(catalog, uri)
        .ok_or_else(|| not_found(origin, uri))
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
fn respell(result: &mut Object, from: &str, to: &str) {
    let Some(contents) = result.get("contents").and_then(Json::array) else {
        return;
    };
    let respelt = contents.into_iter().map(|content| match content.object() {
        Ok(opened) if opened.text("uri").as_deref() == Some(from) => opened.with("uri", to).into(),
        _ => content,
    });
    result.set("contents", respelt.collect::<Json>());
}
