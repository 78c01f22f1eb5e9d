//! The audit record of one call or admin change, from its start until it is kept.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use mcp_auth::Caller;
use mcp_transport::ErrorKind;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object, Request, RpcError};

use super::Telemetry;
use super::archive::Whole;
use super::arguments::{MAX_BYTES, MAX_RECORDED_BYTES, Scrubber, beginning, captured, omitted};
use super::record::{Denial, Ending, Kind, Record, Text, bare_uri, clipped};
use super::server_metrics::{InProgress, METHODS, Sample, ServerMetrics, failure_label};
use super::spans::{ParentSpan, ServerSpan};
use crate::failure::Reply;
use crate::pipeline::results::first_text;
use crate::{FailureKind, Origin};

/// Gathers a record, which is kept when this is dropped. One that was never ended counts as cancelled.
pub(crate) struct Recorder {
    /// Where the record goes, when its work began, and the secrets of that time. `None` if it is
    /// discarded.
    begun: Option<(Arc<Telemetry>, Instant, Arc<Scrubber>)>,
    /// For a call, its index in [`METHODS`].
    method: Option<usize>,
    caller: Option<Caller>,
    client: Option<Text>,
    action: Text,
    server: Server,
    target: Option<Text>,
    name: Option<Text>,
    /// As the client gave them.
    arguments: Option<Json>,
    /// What the client was told of a failure, with any secrets still in it.
    told: Option<String>,
    /// The `result` or the `error`, while its server's calls are recorded whole.
    answer: Option<(&'static str, Json)>,
    denial: Option<Denial>,
    failure: Option<ErrorKind>,
    ending: Ending,
    detail: Option<Text>,
    span: Option<Box<ServerSpan>>,
}

enum Server {
    Unknown,
    Called(InProgress),
    /// One that is changed, or is called though it does not run.
    Named(Arc<str>),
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
        call.client = origin.client.info.as_ref().and_then(client_name);
        call.takes(request);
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
            client: None,
            action: Text::default(),
            server: Server::Unknown,
            target: None,
            name: None,
            arguments: None,
            told: None,
            answer: None,
            denial: None,
            failure: None,
            ending: Ending::Cancelled,
            detail: None,
            span: None,
        }
    }

    fn new(telemetry: &Arc<Telemetry>, caller: Option<Caller>, action: Text) -> Self {
        let mut recorder = Self::discarding();
        recorder.begun = Some((
            telemetry.clone(),
            Instant::now(),
            telemetry.scrubber.load_full(),
        ));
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

    /// Notes the arguments of `request`, which may have come inside another.
    pub(crate) fn takes(&mut self, request: &Request) {
        self.arguments = request.params.get("arguments").cloned();
    }

    /// Counts the call as one of `server`'s.
    pub(crate) fn calls(&mut self, server: &Arc<ServerMetrics>) {
        if self.begun.is_some() {
            self.server = Server::Called(InProgress::on(server));
        }
    }

    /// Names the server without counting a call of it.
    pub(crate) fn concerns(&mut self, server: &str) {
        self.server = Server::Named(clipped(server).into());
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

    /// Notes the name by which the client knows the target.
    pub(crate) fn known_as(&mut self, name: &str) {
        self.name = (self.target.as_deref() != Some(name)).then(|| clipped(name));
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

    /// Notes what the caller was told of a failure.
    pub(crate) fn told(&mut self, reason: &str) {
        self.told = Some(beginning(reason));
    }

    /// Ends a call.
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
            let kind: Option<Text> = self
                .failure
                .map(|it| failure_label(it).into())
                .or_else(code);
            // A call that failed may have run, so who approved it still matters.
            self.detail = match (kind, self.detail.take()) {
                (Some(kind), Some(approval)) => Some(format!("{kind}; {approval}").into()),
                (kind, approval) => kind.or(approval),
            };
        }
        match outcome {
            Err(error) => self.told(&error.message()),
            Ok(result) if self.ending != Ending::Ok => self.told = first_words(result),
            Ok(_) => {}
        }
        if self.is_recorded_whole() {
            self.answer = Some(match outcome {
                Ok(result) if result.size() > MAX_RECORDED_BYTES => {
                    ("result", omitted(result.size()))
                }
                Ok(result) => ("result", result.to_json()),
                Err(error) => (
                    "error",
                    captured(&error.members().to_json(), MAX_RECORDED_BYTES),
                ),
            });
        }
    }

    fn is_recorded_whole(&self) -> bool {
        let (Some((telemetry, ..)), Server::Called(InProgress(server))) =
            (&self.begun, &self.server)
        else {
            return false;
        };
        self.action == method::CALL_TOOL && telemetry.archive.records_whole(&server.name)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let Some((telemetry, started, scrubber)) = &self.begun else {
            return;
        };
        let whole = self.is_recorded_whole().then(|| Whole {
            scrubber: scrubber.clone(),
            arguments: (self.arguments.as_ref()).map(|it| captured(it, MAX_RECORDED_BYTES)),
            answer: self.answer.take(),
        });
        let kind = self.method.map_or(Kind::Admin, |_| Kind::Call);
        let mut record = Record::new(kind, self.caller.take(), std::mem::take(&mut self.action));
        let duration = started.elapsed();
        (record.duration, record.target) = (Some(duration), self.target.take());
        (record.client, record.name) = (self.client.take(), self.name.take());
        let metrics;
        (metrics, record.server) = match &self.server {
            Server::Unknown => (&telemetry.own_metrics, None),
            Server::Called(InProgress(metrics)) => (&**metrics, Some(metrics.name.clone())),
            Server::Named(name) => (&telemetry.own_metrics, Some(name.clone())),
        };
        match (self.denial, self.detail.take()) {
            (Some(denial), why) => telemetry.deny(&mut record, denial, &why.unwrap_or_default()),
            (None, detail) => (record.ending, record.detail) = (self.ending, detail),
        }
        let (server, arguments) = (record.server.as_deref(), self.arguments.as_ref());
        record.reason = (self.told.as_ref()).map(|told| scrubber.reason(told, server, arguments));
        if telemetry.has_arguments.load(Relaxed) {
            record.arguments =
                arguments.map(|it| scrubber.scrub(&captured(it, MAX_BYTES), server, Some(it)));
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
        telemetry.keep(record, whole);
    }
}

/// The name in a client's `clientInfo`, and its version.
pub(crate) fn client_name(info: &Json) -> Option<Text> {
    let info = info.object().ok()?;
    let (name, version) = (info.text("name")?, info.text("version").unwrap_or_default());
    Some(clipped([name, version].join(" ").trim()))
}

/// How the first text of a tool error begins.
fn first_words(result: &Object) -> Option<String> {
    let text = first_text(result)?;
    text.text_pieces().next().as_deref().map(beginning)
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

        let records = Vec::from_iter(telemetry.trail.records());
        let told = records.iter().map(|it| (it.target.as_deref(), it.ending));
        assert!(told.eq([
            (Some("ended"), Ending::Ok),
            (Some("dropped"), Ending::Cancelled)
        ]));
    }
}
