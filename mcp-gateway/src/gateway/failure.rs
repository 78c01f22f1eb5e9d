//! What a client is told when its call got no answer.

use mcp_transport::wire::names::method;
use mcp_transport::wire::{ListKind, Object, Outcome, Request, RpcError};
use mcp_transport::{Call, Delivery, Error, ErrorKind};

use super::lookup::Lookup;
use super::results::text_result;
use super::{Gateway, Origin, sign_in};
use crate::telemetry::note;

pub(crate) const RETRY_AFTER_KEY: &str = "retry_after_seconds";

impl Gateway {
    pub(super) fn explain(
        &self,
        origin: &Origin,
        error: &Error,
        server: &str,
        method: &str,
    ) -> Outcome {
        note(|call| call.failed(error.kind()));
        let Some(advice) = self.advice(origin, error, server) else {
            return Err(rpc_error(error, server));
        };
        // A model reads a tool's error, but may never be shown a protocol error.
        match method {
            method::CALL_TOOL => Ok(text_result(&advice, true, origin)),
            _ => Err(rpc_error(error, server).with_message(&advice)),
        }
    }

    /// For the failures about which a model or its user can do something.
    fn advice(&self, origin: &Origin, error: &Error, server: &str) -> Option<String> {
        let remedy = match error.kind() {
            ErrorKind::BreakerOpen(wait) => {
                let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
                format!(
                    "Do not retry it now; use another tool or tell the user. \
                     The server can be tried again in {seconds} seconds."
                )
            }
            ErrorKind::NeedsLogin => sign_in::advice(self, origin, server),
            ErrorKind::Denied => "Do not retry it; tell the user.".into(),
            _ => return None,
        };
        let fate = match error.delivery() {
            Delivery::NotSent => "This call was not sent.",
            Delivery::MaybeSent => "This call had begun, and may have taken effect.",
        };
        Some(format!(
            "The MCP server {server:?} is unavailable: {error}. {fate} {remedy}"
        ))
    }

    /// A name may be unknown only because its server could not be listed, which is worth saying.
    pub(super) async fn explain_unknown(&self, origin: &Origin, lookup: &Lookup) -> RpcError {
        let (catalog, kind, name) = (&*lookup.catalog, lookup.kind, &lookup.name);
        let withheld = origin
            .view(catalog)
            .ok()
            .and_then(|view| view.withheld(name));
        if let Some((route, reason)) = withheld
            && kind == ListKind::Tools
            && origin.admits(catalog, route)
        {
            return RpcError::invalid_params(format!(
                "The tool {name:.200} is withheld: {reason}. Tell the user, who can ask the gateway's admin."
            ));
        }
        let noun = kind.words().entries.trim_end_matches('s');
        let reason = match origin.likely_server(catalog, kind, name) {
            Some(server) => {
                let unreadable = || {
                    Some(format!(
                        "MCP server {server:?}: {}",
                        catalog.server(server)?.failure(kind)?
                    ))
                };
                let refusal = match lookup.refusal.clone() {
                    None => self.why_unlisted(origin, server).await,
                    known => known,
                };
                let down = refusal.map(|error| {
                    note(|call| call.failed(error.kind()));
                    let plain = || format!("The MCP server {server:?} is down: {error}");
                    self.advice(origin, &error, server).unwrap_or_else(plain)
                });
                match (down, unreadable()) {
                    (None, Some(failure)) => {
                        let advice = self.sign_in_to_list(origin, server, kind).await;
                        advice.or(Some(failure))
                    }
                    (reason, _) => reason,
                }
            }
            None => None,
        };
        let reason = reason
            .map(|reason| format!(". {reason}"))
            .unwrap_or_default();
        RpcError::invalid_params(format!("Unknown {noun}: {name:.200}{reason}"))
    }

    /// A token can die while its connection lives. The catalog keeps only the words of a failure,
    /// so the list is asked for again to learn its kind.
    async fn sign_in_to_list(
        &self,
        origin: &Origin,
        server: &str,
        kind: ListKind,
    ) -> Option<String> {
        let source = self
            .source(server)
            .filter(|source| source.oauth.is_some())?;
        let partition = self.partition(origin, &source).ok()?;
        let request = Request::new(kind.words().method, Object::new());
        let reply = source
            .upstream
            .housekeeping(&partition, Call::new(&request))
            .await;
        let error = reply
            .err()
            .filter(|error| error.kind() == ErrorKind::NeedsLogin)?;
        self.advice(origin, &error, server)
    }

    async fn why_unlisted(&self, origin: &Origin, server: &str) -> Option<Error> {
        let source = self.source(server)?;
        match self.partition(origin, &source) {
            Err(denial) => Some(denial),
            // The gateway's own connection says nothing of how this caller's would fare.
            Ok(partition) if source.chain.is_some() => source.upstream.peer(&partition).await.err(),
            Ok(_) => {
                let status = source.upstream.status();
                status.last_error.filter(|_| status.state.is_down())
            }
        }
    }
}

pub(super) fn rpc_error(error: &Error, server: &str) -> RpcError {
    let (outcome, consequence) = match error.delivery() {
        Delivery::NotSent => ("not_sent", "The request was not run."),
        Delivery::MaybeSent => (
            "unknown",
            "The outcome is unknown: the request may have taken effect.",
        ),
    };
    let mut data = Object::new()
        .with("server", server)
        .with("outcome", outcome)
        .with("retryable", error.is_retryable());
    if error.kind() == ErrorKind::Overloaded {
        data.set(RETRY_AFTER_KEY, 1);
    }
    let message = format!("MCP server {server:?}: {error}. {consequence}");
    RpcError::internal(message).with_data(data)
}

/// Whether `error` says that a call was shed because its server has too many.
pub(crate) fn is_shed(error: &RpcError) -> bool {
    let data = error.data().filter(|data| data.mentions(RETRY_AFTER_KEY));
    data.and_then(|data| data.object().ok())
        .is_some_and(|data| {
            data.has(RETRY_AFTER_KEY) && data.text("outcome").as_deref() == Some("not_sent")
        })
}
