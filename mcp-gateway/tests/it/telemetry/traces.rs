//! Spans, as an OTLP receiver decodes them, and the context that reaches a server.

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use http::HeaderMap;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use parking_lot::Mutex;
use prost::Message as _;
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::callers::echo;

const TRACE: &str = "11112222333344445555666677778888";
const CALLER: &str = "1111222233334444";

type Exports = Arc<Mutex<Vec<(HeaderMap, ResourceSpans)>>>;

struct Receiver {
    url: String,
    exports: Exports,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    async fn start() -> Self {
        let exports = Exports::default();
        let kept = exports.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            let export = ExportTraceServiceRequest::decode(body).unwrap();
            let batches = export.resource_spans.into_iter();
            kept.lock().extend(batches.map(|it| (headers.clone(), it)));
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = axum::serve(listener, Router::new().route("/v1/traces", post(receive)));
        Self {
            url,
            exports,
            _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())),
        }
    }

    fn setup(&self, mock: &Mock) -> Setup {
        let setup = setup().server(mock).env("OTEL_BSP_SCHEDULE_DELAY", "20");
        setup.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
    }

    /// In the order in which they ended.
    fn spans(&self) -> Vec<Span> {
        let exports = self.exports.lock();
        let scopes = exports.iter().flat_map(|(_, batch)| &batch.scope_spans);
        scopes.flat_map(|scope| scope.spans.clone()).collect()
    }

    async fn wait_for<const COUNT: usize>(&self) -> [Span; COUNT] {
        eventually("spans", async || self.spans().try_into().ok()).await
    }
}

fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    let value = &attributes.iter().find(|it| it.key == key)?.value;
    match value.as_ref()?.value.as_ref()? {
        any_value::Value::StringValue(text) => Some(text),
        _ => None,
    }
}

fn traceparent(span: &str, flags: &str) -> String {
    format!("00-{TRACE}-{span}-{flags}")
}

#[tokio::test]
async fn the_callers_trace_goes_through_the_gateway_to_the_server() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP];
    each(upstreams.into_iter().flat_map(Route::to), async |route| {
        let (receiver, mock) = (Receiver::start().await, fallible(route.upstream));
        let client = receiver.setup(&mock).connect(route).await;
        let request = echo().meta("traceparent", traceparent(CALLER, "01"));
        let request = request.meta("tracestate", "a=b").meta("baggage", "c=d");
        client.send(request).await;

        let [outgoing, incoming] = receiver.wait_for().await;
        assert_eq!(incoming.kind(), SpanKind::Server);
        assert_eq!(hex::encode(&incoming.parent_span_id), CALLER);
        assert_eq!(outgoing.kind(), SpanKind::Client);
        assert_eq!(outgoing.parent_span_id, incoming.span_id);
        for span in [&incoming, &outgoing] {
            assert_eq!(hex::encode(&span.trace_id), TRACE);
            assert_eq!(span.name, "tools/call echo");
            for (key, wanted) in [
                ("mcp.method.name", Some("tools/call")),
                ("gen_ai.operation.name", Some("execute_tool")),
                ("gen_ai.tool.name", Some("echo")),
                ("mcp_gateway.server", Some("mock")),
                ("error.type", None),
            ] {
                assert_eq!(attribute(&span.attributes, key), wanted);
            }
        }
        let seen = mock.last("tools/call");
        let parent = traceparent(&hex::encode(&outgoing.span_id), "01");
        assert_eq!(seen.meta()["traceparent"], parent);
        assert_eq!(
            [&seen.meta()["tracestate"], &seen.meta()["baggage"]],
            ["a=b", "c=d"]
        );
    })
    .await;
}

#[tokio::test]
async fn a_span_says_how_its_call_failed_and_quotes_nothing() {
    let (receiver, mock) = (Receiver::start().await, fallible(Upstream::MODERN_STREAM));
    let client = any_client(receiver.setup(&mock)).await;
    for tool in ["mock_refuse", "mock_fail", "invented"] {
        client.call(tool, json!({"q": "private"})).await;
    }
    let (exchange, _call) = begin_held(&client, &mock, hold()).await;
    exchange.cancel().await;

    let spans: [Span; 7] = receiver.wait_for().await;
    let mut told = Vec::new();
    for span in &spans {
        assert_eq!(span.status.as_ref().unwrap().code(), StatusCode::Error);
        assert_eq!(
            span.parent_span_id.is_empty(),
            span.kind() == SpanKind::Server
        );
        told.push((
            &*span.name,
            attribute(&span.attributes, "error.type").unwrap(),
        ));
    }
    told.dedup();
    let wanted = [
        ("tools/call refuse", "tool_error"),
        ("tools/call fail", "-32000"),
        ("tools/call", "-32602"),
        ("tools/call hold", "cancelled"),
    ];
    assert_eq!(told, wanted);
    assert_lacks(format!("{spans:?}"), "private");
}

#[tokio::test]
async fn the_standard_variables_name_the_service_and_choose_the_sampler() {
    let (receiver, mock) = (Receiver::start().await, fallible(Upstream::MODERN_HTTP));
    let setup = receiver
        .setup(&mock)
        .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=loses,zone=north")
        .env("OTEL_SERVICE_NAME", "edge")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue")
        .env("OTEL_TRACES_SAMPLER", "parentbased_always_off");
    let client = any_client(setup).await;
    for parent in ["malformed".into(), traceparent(CALLER, "00")] {
        client.send(echo().meta("traceparent", parent)).await;
        let seen = mock.last("tools/call");
        assert!(
            seen.meta()["traceparent"]
                .as_str()
                .unwrap()
                .ends_with("-00")
        );
    }
    let sampled = Request::call("mock_refuse", json!({}));
    client
        .send(sampled.meta("traceparent", traceparent(CALLER, "01")))
        .await;

    let [first, _] = receiver.wait_for().await;
    assert_eq!(first.name, "tools/call refuse");
    let (headers, batch) = receiver.exports.lock()[0].clone();
    assert_eq!(headers["x-tenant"], "blue");
    assert_eq!(headers["content-type"], "application/x-protobuf");
    let resource = batch.resource.unwrap().attributes;
    assert_eq!(attribute(&resource, "service.name"), Some("edge"));
    assert_eq!(attribute(&resource, "zone"), Some("north"));
}

#[tokio::test]
async fn switched_off_or_misconfigured_it_passes_the_context_on_untouched() {
    let (receiver, mock) = (Receiver::start().await, fallible(Upstream::MODERN_HTTP));
    for (name, value, warning) in [
        ("OTEL_SDK_DISABLED", "true", None),
        ("OTEL_TRACES_EXPORTER", "none", None),
        ("OTEL_TRACES_EXPORTER", "zipkin", Some("write otlp or none")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", Some("http/protobuf")),
    ] {
        let client = any_client(receiver.setup(&mock).env(name, value)).await;
        let parent = traceparent(CALLER, "01");
        client.send(echo().meta("traceparent", &*parent)).await;
        assert_eq!(mock.last("tools/call").meta()["traceparent"], parent);
        if let Some(warning) = warning {
            client.gateway().wait_for_log(&["no traces", warning]).await;
        }
        client.gateway().stop().await;
    }
    assert!(receiver.spans().is_empty());
}

#[tokio::test]
async fn a_collector_that_refuses_costs_no_call_and_is_logged() {
    let collector = Mock::start("collector", Upstream::MODERN_HTTP);
    let refuse = |_: &Received| Some(HttpReply::error(400, "no"));
    collector.script().intercept(refuse);
    let mock = fallible(Upstream::MODERN_HTTP);
    let setup = setup().server(&mock).env("OTEL_BSP_SCHEDULE_DELAY", "20");
    let client = any_client(setup.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.url())).await;
    assert_eq!(client.send(echo()).await.text(), "echo");
    client.gateway().wait_for_log(&["ExportError"]).await;
    assert_eq!(client.send(echo()).await.text(), "echo");
}

#[tokio::test]
async fn an_exit_sends_the_last_spans() {
    let (receiver, mock) = (Receiver::start().await, fallible(Upstream::MODERN_HTTP));
    let setup = receiver
        .setup(&mock)
        .env("OTEL_BSP_SCHEDULE_DELAY", "600000");
    assert_eq!(setup.run(&["call", "mock_echo"]).await.code, Some(0));
    assert_eq!(receiver.spans().len(), 2);
}

#[tokio::test]
async fn a_collector_on_loopback_is_not_reached_through_a_proxy() {
    let (receiver, mock) = (Receiver::start().await, fallible(Upstream::MODERN_HTTP));
    let proxy = Proxy::to(&mock);
    let setup = receiver.setup(&mock).env("HTTP_PROXY", proxy.url());
    assert_eq!(setup.run(&["call", "mock_echo"]).await.code, Some(0));
    assert_eq!((proxy.heads().len(), receiver.spans().len()), (0, 2));
}

#[tokio::test]
async fn a_traceparent_header_reaches_the_server_in_meta() {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = setup().server(&mock).serve().await;
    for era in Era::ALL {
        let client = gateway
            .connect(Profile::from(era).header("traceparent", PARENT))
            .await;
        let (_exchange, call) = begin_held(&client, &mock, hold()).await;
        assert_eq!(call.request.message.meta()["traceparent"], PARENT);
    }
}

#[tokio::test]
async fn a_call_that_becomes_a_task_has_its_client_span() {
    use crate::tasks::extension::native_server;
    use crate::tasks::{declaring, job_server, toolset};

    let upstream = Upstream::MODERN_HTTP;
    let background = json!({"background_tools": ["echo"]});
    for (mock, keys, tool) in [
        (native_server(upstream), json!({}), "mock_job"),
        (job_server(upstream), toolset(), "mock_submit"),
        (Mock::start("mock", upstream), background, "mock_echo"),
    ] {
        let receiver = Receiver::start().await;
        let gateway = receiver.setup(&mock).server_with(&mock, keys).serve().await;
        let reply = gateway
            .connect(declaring())
            .await
            .call(tool, json!({}))
            .await;
        assert_eq!(reply.result()["resultType"], "task");

        let mut spans: [Span; 2] = receiver.wait_for().await;
        spans.sort_by_key(Span::kind);
        let [incoming, outgoing] = spans;
        assert_eq!(
            [incoming.kind(), outgoing.kind()],
            [SpanKind::Server, SpanKind::Client]
        );
        assert_eq!(outgoing.parent_span_id, incoming.span_id);
        let seen = &mock.received("tools/call")[0];
        assert_contains(&seen.meta()["traceparent"], &hex::encode(&outgoing.span_id));
    }
}
