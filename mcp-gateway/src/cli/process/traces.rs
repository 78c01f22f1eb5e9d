//! Sending spans over OTLP, as the standard `OTEL_*` variables ask.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::bail;
use mcp_config::http_client::{self, TlsOptions};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Protocol, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::SdkTracerProvider;
use reqwest::blocking::ClientBuilder;

/// A collector that is down must not hold up an exit for long.
const LONGEST_FLUSH: Duration = Duration::from_secs(3);
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// Does nothing unless a variable names an endpoint or the exporter.
pub(super) fn start() -> anyhow::Result<()> {
    if !is_wanted()? {
        return Ok(());
    }
    let protocol = match otlp_variable("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => bail!(
            "the OTLP protocol {other:?} is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to \
             http/protobuf, and use the collector's HTTP port, usually 4318"
        ),
    };
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol);
    let exporter = exporter.with_http_client(http_client()?);
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter.build()?)
        .with_resource(resource())
        .build();
    opentelemetry::global::set_tracer_provider(PROVIDER.get_or_init(|| provider).clone());
    mcp_gateway::enable_traces();
    Ok(())
}

/// A client under the gateway's rules for TLS and proxies. The exporter has a thread of its own, and
/// needs a blocking one.
fn http_client() -> anyhow::Result<reqwest::blocking::Client> {
    let endpoint = otlp_variable("ENDPOINT");
    let url = endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT).parse()?;
    let millis = otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok());
    let timeout = millis.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    // Neither step may run inside a runtime.
    let build = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let builder = runtime.block_on(http_client::builder(&url, TlsOptions::default()))?;
        Ok(ClientBuilder::from(builder).timeout(timeout).build()?)
    };
    let built = std::thread::spawn(build).join();
    built.unwrap_or_else(|_| bail!("cannot set up HTTP"))
}

pub(super) fn flush() {
    if let Some(provider) = PROVIDER.get()
        && let Err(error) = provider.shutdown_with_timeout(LONGEST_FLUSH)
    {
        tracing::warn!("the last spans may be lost: {error}");
    }
}

fn is_wanted() -> anyhow::Result<bool> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    let exporters = variable("OTEL_TRACES_EXPORTER").map(|it| it.to_lowercase());
    match exporters.as_deref() {
        None => Ok(otlp_variable("ENDPOINT").is_some()),
        Some("none") => Ok(false),
        Some(listed) if listed.split(',').any(|it| it.trim() == "otlp") => Ok(true),
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}; write otlp or none"),
    }
}

/// Each step overrides the one before.
fn resource() -> Resource {
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let name = variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    Resource::builder_empty()
        .with_service_name(env!("CARGO_PKG_NAME"))
        .with_attribute(version)
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(name)
        .build()
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// OpenTelemetry reads an empty variable as an unset one.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
