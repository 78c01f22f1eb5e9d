//! Spans, named as OpenTelemetry's conventions for MCP name them: a server span for each call, and
//! inside it a client span for the request that goes upstream.

use std::collections::HashMap;
use std::sync::OnceLock;

use mcp_config::{Endpoint, Server};
use mcp_transport::wire::names::{META, method};
use mcp_transport::wire::{Object, Outcome, Request};
use mcp_transport::{Error, ErrorKind};
use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Link, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::record::{Ending, Record, bare_uri, clipped, shown};
use super::recorder::ending_of;
use super::server_metrics::failure_label;
use super::trace_headers::{TRACEPARENT, TRACESTATE, TraceHeaders, is_traceparent, set_context};
use crate::Origin;

static TRACER: OnceLock<BoxedTracer> = OnceLock::new();

/// Has every gateway in this process record its calls as OpenTelemetry spans.
///
/// They go to the global tracer provider of the `opentelemetry` crate, which must be set first.
/// Each version of that crate has its own, so use the one that this crate depends on.
/// Without this, a caller's trace context still reaches the server.
pub fn enable_traces() {
    let scope = InstrumentationScope::builder(env!("CARGO_PKG_NAME"));
    let scope = scope.with_version(env!("CARGO_PKG_VERSION")).build();
    TRACER.get_or_init(|| global::tracer_with_scope(scope));
}

pub(super) struct ServerSpan {
    span: Span,
    /// Whether the target is something that a server has, and not just what a client wrote.
    pub(super) is_target_real: bool,
    pub(super) code: Option<i64>,
}

/// A call's span, as the parent of those of its requests to servers. It can outlive the call.
#[derive(Clone)]
pub(crate) struct ParentSpan(Context);

/// Ends as cancelled if it is dropped before [`ClientSpan::end`].
pub(crate) struct ClientSpan {
    span: Span,
    /// The request to send in place of the one that was given, which names this span as its parent.
    pub(crate) request: Request,
    is_over: bool,
}

struct Span {
    context: Context,
    method: &'static str,
}

impl ServerSpan {
    /// Leaves in `request` the context that its server should see, whether or not spans are on.
    pub(super) fn start(
        method: &'static str,
        origin: &Origin,
        request: &mut Request,
    ) -> Option<Box<Self>> {
        let headers = origin.trace_headers.as_deref();
        let Some(tracer) = TRACER.get() else {
            headers.inspect(|headers| headers.pass_to(request));
            return None;
        };
        let (parent, link) = lineage(request, headers);
        let span = Span::start(tracer, (method, SpanKind::Server), &parent, link);
        span.set("mcp.protocol.version", origin.client.version.as_str());
        span.become_parent_of(request);
        Some(Box::new(Self {
            span,
            is_target_real: false,
            code: None,
        }))
    }

    pub(super) fn as_parent(&self) -> ParentSpan {
        ParentSpan(self.span.context.clone())
    }

    pub(super) fn end(self, record: &Record, failure: Option<ErrorKind>) {
        let span = &self.span;
        if let Some(server) = &record.server {
            span.set("mcp_gateway.server", server.clone());
        }
        if let Some(target) = &record.target {
            span.aim_at(shown(target), self.is_target_real);
        }
        span.end(record.ending, failure, self.code);
    }
}

impl ClientSpan {
    pub(crate) fn start(
        parent: &ParentSpan,
        server: &Server,
        request: &Request,
    ) -> Option<Box<Self>> {
        let tracer = TRACER.get()?;
        let mut known = super::server_metrics::METHODS.into_iter();
        let method = known.find(|it| *it == request.method()).unwrap_or("other");
        let span = Span::start(tracer, (method, SpanKind::Client), &parent.0, None);
        span.set("mcp_gateway.server", server.name.clone());
        let transport = match server.endpoint {
            Endpoint::Stdio(_) => "pipe",
            _ => "tcp",
        };
        span.set("network.transport", transport);
        let target = match method {
            method::READ_RESOURCE => request.params.text("uri").as_deref().map(bare_uri),
            _ => request.params.text("name").as_deref().map(clipped),
        };
        if let Some(target) = &target {
            span.aim_at(shown(target), true);
        }
        let mut request = request.clone();
        span.become_parent_of(&mut request);
        Some(Box::new(Self {
            span,
            request,
            is_over: false,
        }))
    }

    pub(crate) fn end(&mut self, reply: &Result<Outcome, Error>) {
        self.is_over = true;
        match reply {
            Ok(outcome) => {
                let code = outcome.as_ref().err().map(|error| error.code());
                let ending = ending_of(self.span.method, outcome.as_ref());
                self.span.end(ending, None, code);
            }
            Err(error) => self.span.end(Ending::Error, Some(error.kind()), None),
        }
    }
}

impl Drop for ClientSpan {
    fn drop(&mut self) {
        if !self.is_over {
            self.span.end(Ending::Cancelled, None, None);
        }
    }
}

impl Span {
    fn start(
        tracer: &BoxedTracer,
        (method, kind): (&'static str, SpanKind),
        parent: &Context,
        link: Option<Link>,
    ) -> Self {
        let mut attributes = vec![KeyValue::new("mcp.method.name", method)];
        if method == method::CALL_TOOL {
            attributes.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
        }
        let builder = tracer.span_builder(method).with_kind(kind);
        let builder = builder.with_attributes(attributes);
        let span = builder
            .with_links(Vec::from_iter(link))
            .start_with_context(tracer, parent);
        let context = parent.with_span(span);
        Self { context, method }
    }

    fn set(&self, key: &'static str, value: impl Into<opentelemetry::Value>) {
        self.context.span().set_attribute(KeyValue::new(key, value));
    }

    /// Backends group spans by name, so a name holds nothing that a client can vary at will.
    fn aim_at(&self, target: String, is_real: bool) {
        let key = match self.method {
            method::CALL_TOOL => "gen_ai.tool.name",
            method::GET_PROMPT => "gen_ai.prompt.name",
            method::READ_RESOURCE => return self.set("mcp.resource.uri", target),
            _ => return,
        };
        if is_real {
            let name = format!("{} {target}", self.method);
            self.context.span().update_name(name);
        }
        self.set(key, target);
    }

    fn become_parent_of(&self, request: &mut Request) {
        let mut fields = HashMap::<String, String>::new();
        TraceContextPropagator::new().inject_context(&self.context, &mut fields);
        let mut context = Object::new();
        for key in [TRACEPARENT, TRACESTATE] {
            if let Some(value) = fields.get(key).filter(|value| !value.is_empty()) {
                context.set(key, value.as_str());
            }
        }
        if !context.is_empty() {
            set_context(request, &context);
        }
    }

    /// An error's message may quote the arguments, so the status has no description.
    fn end(&self, ending: Ending, failure: Option<ErrorKind>, code: Option<i64>) {
        if let Some(code) = code {
            self.set("rpc.response.status_code", code.to_string());
        }
        if ending != Ending::Ok {
            let kind = match (ending, failure, code) {
                (Ending::Error, Some(failure), _) => failure_label(failure).into(),
                (Ending::Error, None, Some(code)) => code.to_string(),
                _ => ending.as_str().into(),
            };
            self.set("error.type", kind);
            self.context.span().set_status(Status::error(""));
        }
        self.context.span().end();
    }
}

/// The parent of a request's span, and what else it links to. One HTTP request may carry many
/// messages, so a message's own context wins.
fn lineage(request: &Request, headers: Option<&TraceHeaders>) -> (Context, Option<Link>) {
    let own = request.params.object(META).as_ref().and_then(extract);
    let transport = headers.and_then(|headers| extract(&headers.to_meta()));
    let link = |other: Context| Link::with_context(other.span().span_context().clone());
    match own {
        Some(own) => (own, transport.map(link)),
        None => (transport.unwrap_or_else(Context::current), None),
    }
}

/// The remote span that `meta` names.
fn extract(meta: &Object) -> Option<Context> {
    meta.text(TRACEPARENT).filter(|it| is_traceparent(it))?;
    let field = |key: &str| Some((key.to_owned(), meta.text(key)?.into_owned()));
    let fields = [TRACEPARENT, TRACESTATE].into_iter().filter_map(field);
    let fields: HashMap<_, _> = fields.collect();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &fields);
    context.has_active_span().then_some(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_the_parent_unless_the_message_names_one() {
        let [in_header, in_meta] = ["1111111111111111", "2222222222222222"];
        let naming = |span| format!("00-11112222333344445555666677778888-{span}-01");
        let mut headers = http::HeaderMap::new();
        headers.insert(TRACEPARENT, naming(in_header).parse().unwrap());
        let headers = TraceHeaders::of(&headers);
        for (own, wanted, linked) in [
            ("malformed", in_header, None),
            (in_meta, in_meta, Some(in_header)),
        ] {
            let meta = Object::new().with(TRACEPARENT, naming(own).as_str());
            let request = Request::new(method::CALL_TOOL, Object::new().with(META, meta));
            let (parent, link) = lineage(&request, headers.as_deref());
            assert_eq!(parent.span().span_context().span_id().to_string(), wanted);
            let link = link.map(|link| link.span_context.span_id().to_string());
            assert_eq!(link.as_deref(), linked);
        }
    }
}
