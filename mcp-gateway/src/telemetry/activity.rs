//! One call or admin change, from its start until it is recorded.
//!
//! It is recorded when it is dropped, so one that is abandoned counts as cancelled. While it runs,
//! the code that learns its server or refuses it says so through [`note`].

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use mcp_auth::Caller;
use mcp_transport::ErrorKind;
use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Outcome, Request};

use super::meter::{InProgress, METHODS, Meter, Sample, failure_label};
use super::record::{Denial, Ending, Kind, Record, Text, bare_uri, clipped};
use super::spans::ServerSpan;
use super::{Telemetry, arguments};
use crate::Origin;

tokio::task_local! {
    static CURRENT: RefCell<Activity>;
}

pub(crate) struct Activity {
    telemetry: Arc<Telemetry>,
    started: Instant,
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
    pub(super) span: Option<Box<ServerSpan>>,
}

enum Server {
    Unknown,
    Called(InProgress),
    Changed(Arc<str>),
}

/// Tells the activity that is running, if there is one, something about itself.
pub(crate) fn note<T>(tell: impl FnOnce(&mut Activity) -> T) -> Option<T> {
    let told = CURRENT.try_with(|activity| tell(&mut activity.borrow_mut()));
    told.ok()
}

impl Activity {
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

    fn new(telemetry: &Arc<Telemetry>, caller: Option<Caller>, action: Text) -> Self {
        Self {
            telemetry: telemetry.clone(),
            started: Instant::now(),
            method: None,
            caller,
            action,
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

    /// Runs `work` as this activity, and has `judge` say how it ended. `work` is borrowed because
    /// it is large, and would be copied.
    pub(crate) fn run<T>(
        self,
        work: Pin<&mut impl Future<Output = T>>,
        judge: impl FnOnce(&mut Self, &T),
    ) -> impl Future<Output = T> {
        CURRENT.scope(RefCell::new(self), async move {
            let output = work.await;
            note(|activity| judge(activity, &output));
            output
        })
    }

    pub(crate) fn calls(&mut self, server: &Arc<Meter>) {
        self.server = Server::Called(InProgress::on(server));
    }

    pub(crate) fn changes(&mut self, server: &str) {
        self.server = Server::Changed(clipped(server).into());
    }

    pub(crate) fn aims_at(&mut self, target: &str) {
        self.target = Some(clipped(target));
    }

    /// Like [`Activity::aims_at`], for a tool or prompt that exists. Only such a name names a span.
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

    /// The server gave no answer.
    pub(crate) fn failed(&mut self, failure: ErrorKind) {
        self.failure = Some(failure);
        if failure == ErrorKind::Denied {
            self.deny(Denial::Credential);
        }
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        self.ending = ending;
    }

    /// An error's message may quote the arguments, so only its code is kept.
    pub(crate) fn answered(&mut self, outcome: &Outcome) {
        self.ending = match ending_of(&self.action, outcome) {
            // The gateway words some of its own failures as tool errors, for the model to read.
            Ending::ToolError if self.failure.is_some() => Ending::Error,
            ending => ending,
        };
        let code = outcome.as_ref().err().map(|error| error.code());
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

impl Drop for Activity {
    fn drop(&mut self) {
        let telemetry = &self.telemetry;
        let kind = self.method.map_or(Kind::Admin, |_| Kind::Call);
        let mut record = Record::new(kind, self.caller.take(), std::mem::take(&mut self.action));
        let duration = self.started.elapsed();
        (record.duration, record.target) = (Some(duration), self.target.take());
        let meter;
        (meter, record.server) = match &self.server {
            Server::Unknown => (&telemetry.own_meter, None),
            Server::Called(InProgress(meter)) => (&**meter, Some(meter.name.clone())),
            Server::Changed(name) => (&telemetry.own_meter, Some(name.clone())),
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
            meter.add(&Sample {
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

pub(super) fn ending_of(name: &str, outcome: &Outcome) -> Ending {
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
    use std::pin::pin;

    use futures_util::FutureExt;
    use mcp_transport::Client;
    use mcp_transport::wire::{Object, Version};

    use super::*;

    #[test]
    fn notes_reach_their_own_call_whether_it_ends_or_is_dropped() {
        let telemetry = Arc::<Telemetry>::default();
        let origin = Origin::new(Caller::local(), Client::new(Version::LEGACY));
        let begin = || {
            let mut request = Request::new(method::CALL_TOOL, Object::new());
            Activity::call(&telemetry, &origin, &mut request)
        };
        let outer = pin!(async {
            let inner = pin!(async {
                note(|call| call.found("inner"));
                Ok(Object::new())
            });
            let _ = begin().run(inner, Activity::answered).await;
            note(|call| call.found("outer"));
            std::future::pending::<Outcome>().await
        });
        assert!(
            begin()
                .run(outer, Activity::answered)
                .now_or_never()
                .is_none()
        );
        assert!(note(|_| ()).is_none());

        let records = telemetry.recent(None, None, 10);
        let told = records.iter().map(|it| (it.target.as_deref(), it.outcome));
        assert!(told.eq([(Some("outer"), "cancelled"), (Some("inner"), "ok")]));
    }
}
