//! Between a client's words and a server's: virtual paths for real ones, and URIs that name their
//! server.

use mcp_cache::{Catalog, ServerCatalog};
use mcp_transport::ThreadTree;
use mcp_transport::wire::{Object, Request, RpcError};

use super::Context;
use super::resolve::Tool;
use crate::Purpose;
use crate::servers::RunningServer;

/// How the paths and URIs of one request, and of its result, are translated.
pub(super) struct Translation<'a> {
    /// The server whose URIs they are.
    uris: Option<(&'a Catalog, &'a ServerCatalog)>,
    /// The thread's files, as they stood before the call.
    files: Option<ThreadTree>,
}

impl<'a> Translation<'a> {
    /// For a result that no server wrote, which is in the client's words already.
    pub(super) const NONE: Self = Self {
        uris: None,
        files: None,
    };

    pub(super) fn of_tool(context: &Context, tool: &'a Tool) -> Self {
        match tool {
            // A utility speaks its server's own URIs.
            Tool::Server(tool) if tool.route.utility().is_none() => Self {
                uris: Some((&tool.catalog, tool.listed_by())),
                files: Self::files(context, &tool.server),
            },
            _ => Self::NONE,
        }
    }

    /// For a request about a task, whose server may no longer be in `catalog`.
    pub(super) fn of_task(context: &Context, catalog: &'a Catalog, server: &RunningServer) -> Self {
        Self {
            uris: catalog.server(server.name()).map(|it| (catalog, it)),
            files: Self::files(context, server),
        }
    }

    /// For a prompt, a resource or a completion, in which paths stay as they are.
    pub(super) fn of_uris(catalog: &'a Catalog, server: &'a ServerCatalog) -> Self {
        Self {
            uris: Some((catalog, server)),
            files: None,
        }
    }

    fn files(context: &Context, server: &RunningServer) -> Option<ThreadTree> {
        (context.pipeline.servers).files_on(&context.snapshot, &context.origin, server.entry())
    }

    /// Puts the arguments of `call` into the server's words.
    pub(super) fn restore_arguments(
        &self,
        context: &Context,
        call: &mut Request,
    ) -> Result<(), RpcError> {
        let given = call.params.get("arguments").filter(|it| !it.is_null());
        let Some(((catalog, _), given)) = self.uris.zip(given) else {
            return Ok(());
        };
        if !given.is_object() {
            return Err(RpcError::invalid_params("`arguments` must be an object"));
        }
        let with_uris = catalog.restore_uris(given);
        let with_paths = self.files.as_ref().and_then(|files| {
            files.restore(with_uris.as_ref().unwrap_or(given), virtual_prefix(context))
        });
        if let Some(restored) = with_paths.or(with_uris) {
            call.params.set("arguments", restored);
        }
        Ok(())
    }

    /// Puts `result` into the client's words.
    pub(super) async fn expose(&self, context: &Context, result: &mut Object) {
        if let Some(files) = &self.files {
            Box::pin(files.translate(result, virtual_prefix(context))).await;
        }
        // A server that is addressed alone keeps its own URIs, but a task can be read at any endpoint.
        let is_merged = context.origin.server.is_none() || context.purpose != Purpose::Call;
        if let Some((catalog, server)) = self.uris.filter(|_| is_merged) {
            catalog.expose_result(server, result);
        }
    }
}

fn virtual_prefix(context: &Context) -> &str {
    &context.snapshot.settings().workspaces.virtual_prefix
}
