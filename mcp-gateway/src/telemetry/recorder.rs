//! The audit record of one call or admin change, from its start until it is kept.

use std::sync::Arc;
use std::time::Instant;

use mcp_auth::Caller;
use mcp_transport::ErrorKind;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, Request, RpcError};

use super::record::{Denial, Ending, Kind, Record, Text, bare_uri, clipped};
use super::server_metrics::{InProgress, METHODS, Sample, ServerMetrics, failure_label};
use super::spans::{ParentSpan, ServerSpan};
use super::{Telemetry, arguments};
use crate::failure::Reply;
use crate::{FailureKind, Origin};

/// Gathers a record, which is kept when this is dropped. One that was never ended counts as cancelled.
pub(crate) struct Recorder {
    /// Where the record goes, and when its work began. `None` if it is discarded.
    begun: Option<(Arc<Telemetry>, Instant)>,
    /// For a call, its index in [`METHODS`].
    method: Option<usize>,
    caller: Option<Caller>,
    action: Text,
    server: Server,
    target: Option<Text>,
    arguments: Option<Json>,
    denial: Option<Denial>,
    failure: Option<ErrorKind>,
    ending: Ending,
    detail: Option<Text>,
    span: Option<Box<ServerSpan>>,
}

enum Server {
    Unknown,
    Called(InProgress),
    Changed(Arc<str>),
}

impl Recorder {
    /// Begins a call, and puts the context of its trace into `request`.
    pub(crate) fn call(telemetry: &Arc<Telemetry>, origin: &Origin, request: &mut Request) -> Self {
        let known = METHODS.iter().position(|name| *name == request.method());
        let action = match known {
            Some(index) => METHODS[index].into(),
            None => clipped(request.method()),
        };
        let method = known.unwrap_or(METHODS.len() - 1);
        let mut call = Self::new(telemetry, Some(origin.caller.clone()), action);
        call.method = Some(method);
        if telemetry.scrubber.load().is_some() {
            call.arguments = request.params.get("arguments").map(arguments::captured);
        }
        if request.method().starts_with("tasks/") {
            call.target = request.params.text("taskId").as_deref().map(clipped);
        }
        call.span = ServerSpan::start(METHODS[method], origin, request);
        call
    }

    /// Begins an admin change.
    pub(crate) fn change(telemetry: &Arc<Telemetry>, caller: Option<Caller>, action: &str) -> Self {
        Self::new(telemetry, caller, clipped(action))
    }

    /// For work that leaves no record.
    pub(crate) fn discarding() -> Self {
        Self {
            begun: None,
            method: None,
            caller: None,
            action: Text::default(),
            server: Server::Unknown,
            target: None,
            arguments: None,
            denial: None,
            failure: None,
            ending: Ending::Cancelled,
            detail: None,
            span: None,
        }
    }

    fn new(telemetry: &Arc<Telemetry>, caller: Option<Caller>, action: Text) -> Self {
        let mut recorder = Self::discarding();
        recorder.begun = Some((telemetry.clone(), Instant::now()));
        (recorder.caller, recorder.action) = (caller, action);
        recorder
    }

    /// The call's span, if traces are on.
    pub(crate) fn span(&self) -> Option<ParentSpan> {
        self.span.as_ref().map(|span| span.as_parent())
    }

    /// Forgets an attempt that was never sent.
    pub(crate) fn begin_again(&mut self) {
        (self.server, self.denial, self.failure) = (Server::Unknown, None, None);
        self.detail = None;
    }

    /// Counts the call as one of `server`'s.
    pub(crate) fn calls(&mut self, server: &Arc<ServerMetrics>) {
        if self.begun.is_some() {
            self.server = Server::Called(InProgress::on(server));
        }
    }

    pub(crate) fn changes(&mut self, server: &str) {
        self.server = Server::Changed(clipped(server).into());
    }

    pub(crate) fn aims_at(&mut self, target: &str) {
        self.target = Some(clipped(target));
    }

    /// Like [`Recorder::aims_at`], for a tool or prompt that exists. Only such a name names a span.
    pub(crate) fn found(&mut self, target: &str) {
        self.aims_at(target);
        if let Some(span) = &mut self.span {
            span.is_target_real = true;
        }
    }

    pub(crate) fn reads(&mut self, uri: &str) {
        self.target = Some(bare_uri(uri));
    }

    pub(crate) fn deny(&mut self, denial: Denial) {
        self.denial = Some(denial);
    }

    pub(crate) fn is_denied(&self) -> bool {
        self.denial.is_some()
    }

    /// `detail` must hold no secret.
    pub(crate) fn explain(&mut self, detail: &str) {
        self.detail = Some(clipped(detail));
    }

    /// Notes a denial, or why the server gave no answer.
    pub(crate) fn failed(&mut self, kind: &FailureKind) {
        match kind {
            FailureKind::Denied(denial) => self.deny(*denial),
            FailureKind::Upstream(error) => {
                self.failure = Some(error.kind());
                if error.kind() == ErrorKind::Denied {
                    self.deny(Denial::Credential);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        self.ending = ending;
    }

    /// Ends a call. An error's message may quote the arguments, so only its code is kept.
    pub(crate) fn answered(&mut self, reply: &Reply) {
        let outcome = reply.as_ref().or_else(|failure| {
            self.failed(failure.kind());
            failure.outcome().as_ref()
        });
        self.ending = match ending_of(&self.action, outcome) {
            // The gateway words some of its own failures as tool errors, for the model to read.
            Ending::ToolError if self.failure.is_some() => Ending::Error,
            ending => ending,
        };
        let code = outcome.err().map(RpcError::code);
        if let Some(span) = &mut self.span {
            span.code = code;
        }
        if self.ending == Ending::Error && !self.is_denied() {
            let code = || Some(format!("JSON-RPC error {}", code?).into());
            self.detail = self
                .failure
                .map(|it| failure_label(it).into())
                .or_else(code);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let Some((telemetry, started)) = &self.begun else {
            return;
        };
        let kind = self.method.map_or(Kind::Admin, |_| Kind::Call);
        let mut record = Record::new(kind, self.caller.take(), std::mem::take(&mut self.action));
        let duration = started.elapsed();
        (record.duration, record.target) = (Some(duration), self.target.take());
        let metrics;
        (metrics, record.server) = match &self.server {
            Server::Unknown => (&telemetry.own_metrics, None),
            Server::Called(InProgress(metrics)) => (&**metrics, Some(metrics.name.clone())),
            Server::Changed(name) => (&telemetry.own_metrics, Some(name.clone())),
        };
        match (self.denial, self.detail.take()) {
            (Some(denial), why) => telemetry.deny(&mut record, denial, &why.unwrap_or_default()),
            (None, detail) => (record.ending, record.detail) = (self.ending, detail),
        }
        if let Some(arguments) = &self.arguments
            && let Some(scrubber) = &*telemetry.scrubber.load()
        {
            record.arguments = Some(scrubber.scrub(arguments, record.server.as_deref()));
        }
        if let Some(method) = self.method {
            metrics.add(&Sample {
                method,
                ending: record.ending,
                failure: self.failure,
                duration,
                at: record.at,
            });
        }
        if let Some(span) = self.span.take() {
            span.end(&record, self.failure);
        }
        telemetry.keep(record);
    }
}

pub(super) fn ending_of(name: &str, outcome: Result<&Object, &RpcError>) -> Ending {
    match outcome {
        Err(_) => Ending::Error,
        Ok(result) if result.get("isError").is_some_and(Json::is_true) => match name {
            method::CALL_TOOL => Ending::ToolError,
            _ => Ending::Ok,
        },
        Ok(_) => Ending::Ok,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_recorded_whether_it_ends_or_is_dropped() {
        let telemetry = Arc::<Telemetry>::default();
        let begin = |target| {
            let mut request = Request::new(method::CALL_TOOL, Object::new());
            let mut call = Recorder::call(&telemetry, &Origin::local(), &mut request);
            call.found(target);
            call
        };
        let dropped = begin("dropped");
        begin("ended").answered(&Ok(Object::new()));
        drop((dropped, Recorder::discarding()));

        let records = telemetry.recent(None, None, 10);
        let told = records.iter().map(|it| (it.target.as_deref(), it.outcome));
        assert!(told.eq([(Some("dropped"), "cancelled"), (Some("ended"), "ok")]));
    }
}
