//! What a gateway tells of its work: audit records, metrics and spans.
//!
//! A [`Recorder`] follows one call or admin change. When it ends it adds to its server's [`ServerMetrics`]
//! and leaves a compact record in the trail. Nothing is rendered until somebody reads it.

mod arguments;
mod exposition;
mod file;
mod log;
mod record;
mod recorder;
mod server_metrics;
mod spans;
mod trace_headers;
mod trail;
mod window;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use mcp_auth::Caller;
use mcp_config::Config;
use parking_lot::Mutex;

pub(crate) use exposition::{CONTENT_TYPE, Gauges, ServerGauges};
pub(crate) use file::check_audit_file;
pub use record::Denial;
pub(crate) use record::{AuditRecord, Ending, Kind, timestamp};
pub(crate) use recorder::Recorder;
pub(crate) use server_metrics::ServerMetrics;
pub use spans::enable_traces;
pub(crate) use spans::{ClientSpan, ParentSpan};
pub(crate) use trace_headers::{TRACEPARENT, TraceHeaders};
pub(crate) use trail::KEPT_PER_KIND;
pub(crate) use window::Stats;

use record::Record;

/// How long a stopping gateway waits for the records of the calls that it has just failed.
const LAST_RECORDS: Duration = Duration::from_secs(1);
/// How long it waits for a disk that does not answer.
const LAST_WRITE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Telemetry {
    /// By name, so that a server's totals outlast its restarts.
    servers: Mutex<BTreeMap<Arc<str>, Arc<ServerMetrics>>>,
    /// For the gateway's own tools, and names that lead nowhere.
    own_metrics: ServerMetrics,
    denials: [AtomicU64; Denial::ALL.len()],
    trail: trail::Trail,
    log: log::AuditLog,
    file: file::AuditFile,
    /// Set while records hold arguments.
    scrubber: ArcSwapOption<arguments::Scrubber>,
}

impl Telemetry {
    pub(crate) fn configure(&self, config: &Config) {
        let audit = &config.settings.audit;
        self.file.set_path(audit.file.as_deref());
        self.trail.set_queueing(audit.file.is_some());
        let scrubber = audit.arguments.then(|| arguments::Scrubber::of(config));
        self.scrubber.store(scrubber.map(Arc::new));
        let names: HashSet<&str> = config.entries.iter().map(|it| &*it.name).collect();
        self.servers
            .lock()
            .retain(|name, _| names.contains(&**name));
    }

    pub(crate) fn server_metrics(&self, server: &str) -> Arc<ServerMetrics> {
        let mut servers = self.servers.lock();
        let metrics = servers.entry(server.into());
        let metrics = metrics.or_insert_with_key(|name| Arc::new(ServerMetrics::of(name.clone())));
        metrics.clone()
    }

    fn servers(&self) -> Vec<Arc<ServerMetrics>> {
        self.servers.lock().values().cloned().collect()
    }

    /// Records a request that was refused before its record was begun.
    /// `action` is its MCP method, or its HTTP method and route. `why` must hold no secret.
    pub(crate) fn denied(&self, denial: Denial, caller: Option<&Caller>, action: &str, why: &str) {
        let mut record = Record::new(Kind::Denial, caller.cloned(), record::clipped(action));
        self.deny(&mut record, denial, why);
        self.keep(record);
    }

    fn deny(&self, record: &mut Record, denial: Denial, why: &str) {
        self.denials[denial as usize].fetch_add(1, Ordering::Relaxed);
        (record.kind, record.ending) = (Kind::Denial, Ending::Denied);
        record.detail = Some(match why {
            "" => denial.as_str().into(),
            why => record::clipped(&[denial.as_str(), why].join(": ")),
        });
    }

    fn keep(&self, record: Record) {
        self.log.write(&record);
        self.trail.push(record);
    }

    /// The newest records of `kind` and `server`, where those are given.
    pub(crate) fn recent(
        &self,
        kind: Option<Kind>,
        server: Option<&str>,
        limit: usize,
    ) -> Vec<AuditRecord> {
        let entries = self.trail.newest_first(kind).into_iter();
        let wanted = entries.filter(|(_, it)| server.is_none() || it.server.as_deref() == server);
        let rendered = wanted.map(|(sequence, record)| record.render(sequence));
        rendered.take(limit).collect()
    }

    /// Appends records to the audit file as they come, for ever.
    pub(crate) async fn write_behind(self: Arc<Self>) {
        loop {
            self.trail.wait_for_batch().await;
            self.write_queued().await;
        }
    }

    /// Writes the last records of a gateway that has stopped.
    pub(crate) async fn finish(self: &Arc<Self>) {
        if !self.file.has_path() {
            return;
        }
        let calls_ended = async {
            while self
                .servers()
                .iter()
                .any(|metrics| metrics.in_progress() > 0)
            {
                tokio::time::sleep(LAST_RECORDS / 100).await;
            }
        };
        let _ = tokio::time::timeout(LAST_RECORDS, calls_ended).await;
        let written = tokio::time::timeout(LAST_WRITE, self.write_queued()).await;
        if written.is_err() {
            tracing::error!("the audit file does not answer, so its last records may be lost");
        }
    }

    async fn write_queued(self: &Arc<Self>) {
        let this = self.clone();
        let _ = tokio::task::spawn_blocking(move || this.file.append_from(&this.trail)).await;
    }
}
