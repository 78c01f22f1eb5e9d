//! The way of one request: resolve its name, pick its connection, call, and translate the reply.

use std::pin::pin;
use std::sync::Arc;

use mcp_cache::{Catalog, Route, ServerCatalog};
use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, ListKind, Notification, Object, Outcome, Request, RpcError};
use mcp_transport::{Call, Error, ErrorKind, Partition, Pinned};

use super::origin::no_such_server;
use super::roots;
use super::source::Source;
use super::{Gateway, Origin, Purpose, own_result};
use crate::telemetry::{Activity, ClientSpan, Denial, note};

impl Gateway {
    /// Answers one request of any era. Dropping the future cancels it upstream.
    ///
    /// What needs a session or a stream (the handshake, log levels, subscriptions) is the business
    /// of a front.
    pub async fn handle(&self, origin: &Origin, mut request: Request) -> Outcome {
        if let Some(kind) = ListKind::read_by(request.method()) {
            return Box::pin(self.list(origin, kind, &request.params)).await;
        }
        if request.method() == method::DISCOVER && origin.client.version.is_modern() {
            return Box::pin(self.describe(origin)).await;
        }
        let call = Activity::call(self.telemetry(), origin, &mut request);
        let answer = pin!(self.answer(origin, request));
        call.run(answer, Activity::answered).await
    }

    /// A future is as large as its largest branch, and is copied whole, so the rare ones are boxed.
    async fn answer(&self, origin: &Origin, request: Request) -> Outcome {
        match (request.method(), &origin.server) {
            (method::CALL_TOOL, _) => self.call_tool(origin, request).await,
            (method::GET_PROMPT, _) => Box::pin(self.get_prompt(origin, request)).await,
            (method::READ_RESOURCE, _) => Box::pin(self.read_resource(origin, request)).await,
            (method::COMPLETE, _) => Box::pin(self.complete(origin, request)).await,
            (name, _) if name.starts_with("tasks/") => {
                Box::pin(self.serve_task_request(origin, &request)).await
            }
            (unknown, Some(server)) if !belongs_to_a_hop(unknown) => {
                self.note_server(server);
                if !origin.grant.covers(server) {
                    note(|call| call.deny(Denial::Grant));
                    return Err(RpcError::method_not_found(unknown));
                }
                Box::pin(self.send(origin, server, &request, ParamHeaders::NONE)).await
            }
            (unknown, _) => Err(RpcError::method_not_found(unknown)),
        }
    }

    async fn list(&self, origin: &Origin, kind: ListKind, params: &Object) -> Outcome {
        if params.has("cursor") && params.text("cursor").as_deref() != Some("") {
            return Err(RpcError::invalid_params(
                "Invalid cursor: the list has one page",
            ));
        }
        let catalog = self
            .cache(origin)
            .for_list(kind, origin.server.as_deref())
            .await;
        let list = self.scoped(origin, self.listing(origin, &catalog, kind)?);
        Ok(own_result(list, origin.client.version))
    }

    /// Whatever auth or a user's credential may have shaped must stay out of shared caches.
    pub(super) fn scoped(&self, origin: &Origin, mut result: Object) -> Object {
        let roster = self.0.roster.load();
        let is_shaped = !roster.authenticator.is_open()
            || !origin.grant.is_everything()
            || !roster.personal_sources.is_empty();
        if is_shaped && result.has("cacheScope") {
            result.set("cacheScope", "private");
        }
        result
    }

    pub(super) async fn call_tool(&self, origin: &Origin, mut request: Request) -> Outcome {
        let name = routing_text(&request.params, "name")?;
        if let Some(own) = self.own_tool(origin, &name) {
            note(|call| call.found(&name));
            return own.run(self, origin, request).await;
        }
        let lookup = self.look_up(origin, ListKind::Tools, name).await;
        let (catalog, route) = (&*lookup.catalog, self.resolve(origin, &lookup).await?);
        if let Some(advice) = self.refuse_unfound(origin, catalog, route, &request) {
            return Ok(advice);
        }
        let server = catalog.server_of(route);
        rename(&mut request.params, route);
        let mut passage = self
            .intercept(
                origin,
                Some(server.name()),
                Purpose::Call,
                None,
                &mut request,
            )
            .await;
        let outcome = match passage.as_mut().and_then(|passage| passage.take_answer()) {
            Some(answer) => Ok(answer),
            None => self.run_tool(origin, catalog, route, request).await,
        };
        match passage {
            Some(passage) => Box::pin(passage.finish(outcome)).await,
            None => outcome,
        }
    }

    async fn run_tool(
        &self,
        origin: &Origin,
        catalog: &Catalog,
        route: &Route,
        mut request: Request,
    ) -> Outcome {
        let server = catalog.server_of(route);
        if let Some(utility) = route.utility() {
            return Box::pin(self.run_utility(origin, server, utility, request)).await;
        }
        // We declare no legacy tasks, so the specification has us ignore a request for one.
        request.params.remove("task");
        let tree = self
            .tree(origin, server.config())
            .map(|tree| (tree, self.config()));
        let tree = tree
            .as_ref()
            .map(|(tree, config)| (tree, &config.settings.workspaces.virtual_prefix));
        if let Some(arguments) = request.params.get("arguments").filter(|a| !a.is_null()) {
            if !arguments.is_object() {
                return Err(RpcError::invalid_params("`arguments` must be an object"));
            }
            let arguments = catalog
                .restore_uris(arguments)
                .unwrap_or_else(|| arguments.clone());
            let restored = tree.and_then(|(tree, prefix)| tree.restore(&arguments, prefix));
            request
                .params
                .set("arguments", restored.unwrap_or(arguments));
        }

        let mut result = match self.task_kind(origin, server, route) {
            Some(kind) => {
                Box::pin(self.call_as_task(kind, origin, (server.config(), route), request)).await?
            }
            None => {
                self.send(origin, server.name(), &request, route.param_headers())
                    .await?
            }
        };
        if let Some((tree, prefix)) = tree {
            Box::pin(tree.translate(&mut result, prefix)).await;
        }
        Ok(expose(origin, catalog, server, result))
    }

    async fn get_prompt(&self, origin: &Origin, mut request: Request) -> Outcome {
        let name = routing_text(&request.params, "name")?;
        let lookup = self.look_up(origin, ListKind::Prompts, name).await;
        let (catalog, route) = (&*lookup.catalog, self.resolve(origin, &lookup).await?);
        rename(&mut request.params, route);
        self.relay(origin, catalog, catalog.server_of(route), &request)
            .await
    }

    /// Sends a request that is already in `server`'s own words, and exposes the URIs in its result.
    pub(super) async fn relay(
        &self,
        origin: &Origin,
        catalog: &Catalog,
        server: &ServerCatalog,
        request: &Request,
    ) -> Outcome {
        let result = self
            .send(origin, server.name(), request, ParamHeaders::NONE)
            .await?;
        Ok(expose(origin, catalog, server, result))
    }

    async fn send(
        &self,
        origin: &Origin,
        server: &str,
        request: &Request,
        headers: &ParamHeaders,
    ) -> Outcome {
        let source = self.source(server).ok_or_else(|| no_such_server(server))?;
        let mut span = ClientSpan::start(source.upstream.server(), request);
        let call = Call::new(span.as_ref().map_or(request, |span| &span.request))
            .for_client(&origin.client)
            .counted_against(origin.caller.user())
            .mirroring(headers);
        let send = |source: Arc<Source>, partition| async move {
            source.upstream.call(&partition, call).await
        };
        let reply = self.on_current(origin, source, send).await;
        if let Some(span) = &mut span {
            span.end(&reply);
        }
        match reply {
            Ok(outcome) => outcome.map(|result| self.scoped(origin, result)),
            Err(error) => self.explain(origin, &error, server, request.method()),
        }
    }

    /// Makes a call that may start a job, and keeps the connection that has it.
    pub(super) async fn call_and_pin(
        &self,
        origin: &Origin,
        server: &str,
        call: Call<'_>,
    ) -> Result<(Outcome, Pinned), Error> {
        let call = call.counted_against(origin.caller.user());
        let removed = || Error::not_sent(ErrorKind::Stopped, "it is no longer running");
        let send = |source: Arc<Source>, partition| async move {
            source.upstream.call_and_pin(&partition, call).await
        };
        self.on_current(origin, self.source(server).ok_or_else(removed)?, send)
            .await
    }

    /// A reload may replace an upstream between finding it and calling it.
    async fn on_current<T, Sent: Future<Output = Result<T, Error>>>(
        &self,
        origin: &Origin,
        mut source: Arc<Source>,
        send: impl Fn(Arc<Source>, Partition) -> Sent,
    ) -> Result<T, Error> {
        roots::gather(origin, &source).await;
        loop {
            let error = match send(source.clone(), self.partition(origin, &source)?).await {
                Err(error) if error.kind() == ErrorKind::Stopped && error.is_retryable() => error,
                reply => return reply,
            };
            let successor = self.source(source.name());
            source = successor
                .filter(|it| !Arc::ptr_eq(it, &source))
                .ok_or(error)?;
        }
    }

    /// Counts the call that is running as one of `server`'s.
    pub(super) fn note_server(&self, server: &str) {
        if let Some(source) = self.0.roster.load().sources.get(server) {
            note(|call| call.calls(&source.meter));
        }
    }

    /// Passes on a notification that we do not know, where there is one server that it can be for.
    pub(crate) fn relay_notification(&self, origin: &Origin, notification: Notification) {
        if let Some(server) = origin
            .server
            .as_ref()
            .filter(|server| origin.grant.covers(server))
            && let Some(source) = self.source(server)
            && let Ok(partition) = self.partition(origin, &source)
        {
            source.upstream.notify(&partition, notification);
        }
    }
}

/// Relaying one of these would change a connection that other clients share.
fn belongs_to_a_hop(name: &str) -> bool {
    use method::*;
    [
        INITIALIZE,
        DISCOVER,
        PING,
        SET_LOG_LEVEL,
        SUBSCRIBE,
        UNSUBSCRIBE,
        LISTEN,
    ]
    .contains(&name)
        || name.starts_with("notifications/")
}

/// Whether `key` is also there in another spelling. Some servers match keys
/// without case, even `ſ` to `s`, and could be made to run what we did not check.
pub(super) fn is_respelt(params: &Object, key: &str) -> bool {
    let matches = |other: &str| {
        if other.is_ascii() {
            return other.eq_ignore_ascii_case(key);
        }
        let folded = other.chars().flat_map(char::to_uppercase);
        folded
            .flat_map(char::to_lowercase)
            .eq(key.to_ascii_lowercase().chars())
    };
    params
        .iter()
        .any(|(other, _)| other != key && matches(other))
}

/// A member that decides where a request goes.
pub(super) fn routing_member<'a>(params: &'a Object, key: &str) -> Result<&'a Json, RpcError> {
    let member = params.get(key).filter(|_| !is_respelt(params, key));
    member.ok_or_else(|| {
        RpcError::invalid_params(format!("`{key}` must be given once, in lower case"))
    })
}

pub(super) fn routing_text(params: &Object, key: &str) -> Result<String, RpcError> {
    let text = routing_member(params, key)?.text().map(Into::into);
    text.ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string")))
}

pub(super) fn rename(params: &mut Object, route: &Route) {
    if route.name() != route.own_name() {
        params.set("name", route.own_name());
    }
}

fn expose(
    origin: &Origin,
    catalog: &Catalog,
    server: &ServerCatalog,
    mut result: Object,
) -> Object {
    if origin.server.is_none() {
        catalog.expose_result(server, &mut result);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_respelt_by_any_letter_that_folds_to_one_of_its_own() {
        let has = |other| is_respelt(&Object::new().with(other, 1), "tasks");
        assert_eq!(["Tasks", "taſks", "tas\u{212a}s"].map(has), [true; 3]);
        assert_eq!(["tasks", "täsks", "task"].map(has), [false; 3]);
    }
}
