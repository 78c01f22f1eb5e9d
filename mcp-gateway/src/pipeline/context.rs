//! What one request carries from stage to stage.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use mcp_cache::{Catalog, CatalogCache};
use mcp_transport::wire::{Json, ListKind, Request};
use mcp_transport::{Error, ErrorKind, Partition, Room};

use super::Pipeline;
use super::approval::Approved;
use crate::origin::no_such_server;
use crate::servers::{RunningServer, Snapshot};
use crate::telemetry::{ParentSpan, Recorder};
use crate::{Failure, FailureKind, Origin, Purpose};

/// One request's caller, snapshot and audit record.
pub(crate) struct Context {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) origin: Origin,
    /// The only config that a stage may read.
    pub(crate) snapshot: Arc<Snapshot>,
    /// Whether a client waits for the reply, or a task does.
    pub(super) purpose: Purpose,
    room: OnceLock<Room>,
    /// The audit record, which is written when the context is dropped.
    pub(super) record: Recorder,
    /// The span under which requests to servers are traced.
    pub(super) span: Option<ParentSpan>,
    /// The `Mcp-Param-*` headers of a modern request that came over HTTP.
    pub(super) param_headers: Option<HeaderMap>,
    /// The arguments of a tool call that has an idempotency key, as its client gave them.
    pub(super) given_arguments: Option<Json>,
    /// The task that the call has made.
    pub(super) task_id: OnceLock<String>,
    /// The approval that the request has spent. It still holds if a reload makes the request begin again.
    pub(super) approved: Option<Box<Approved>>,
}

impl Context {
    /// A context for `origin` under the current snapshot. It records nothing yet.
    pub(crate) fn new(pipeline: &Arc<Pipeline>, origin: Origin) -> Box<Self> {
        Self::under(pipeline.servers.snapshot(), pipeline, origin)
    }

    fn under(snapshot: Arc<Snapshot>, pipeline: &Arc<Pipeline>, mut origin: Origin) -> Box<Self> {
        origin.renew_grant(&snapshot);
        Box::new(Self {
            pipeline: pipeline.clone(),
            origin,
            snapshot,
            purpose: Purpose::Call,
            room: OnceLock::new(),
            record: Recorder::discarding(),
            span: None,
            param_headers: None,
            given_arguments: None,
            task_id: OnceLock::new(),
            approved: None,
        })
    }

    /// The same caller, snapshot and trace, for work that may outlive the request. The record stays
    /// here.
    pub(super) fn detached(&self) -> Box<Self> {
        let mut context = Self::under(self.snapshot.clone(), &self.pipeline, self.origin.clone());
        context.span.clone_from(&self.span);
        context
    }

    /// Starts the audit record and the span of `request`, and puts the trace's context into it.
    pub(super) fn begin_record(&mut self, request: &mut Request) {
        self.record = Recorder::call(&self.pipeline.telemetry, &self.origin, request);
        self.span = self.record.span();
    }

    /// Moves to the current snapshot, for a new attempt. False if there has been no reload.
    pub(super) fn renew_snapshot(&mut self) -> bool {
        let current = self.pipeline.servers.snapshot();
        let is_newer = !Arc::ptr_eq(&current, &self.snapshot);
        if is_newer {
            self.origin.renew_grant(&current);
            self.snapshot = current;
            self.record.begin_again();
        }
        is_newer
    }

    /// Where the reply is counted. Whoever keeps the reply for longer than the context keeps a clone.
    pub(crate) fn room(&self) -> &Room {
        self.room.get_or_init(|| {
            let (memory, user) = (
                self.pipeline.servers.pool.memory(),
                self.origin.caller.shared_user(),
            );
            match self.purpose {
                Purpose::TaskResult => memory.background_room(user),
                _ => memory.room(user),
            }
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        self.origin.client.version.is_modern()
    }

    /// The cache that holds this caller's catalog.
    pub(crate) fn catalog_cache(&self) -> Arc<CatalogCache> {
        self.pipeline.catalogs.of(&self.snapshot, &self.origin)
    }

    /// The catalog from which to answer with the list `kind`.
    pub(super) async fn catalog_for_list(&self, kind: ListKind) -> Arc<Catalog> {
        let (cache, server) = (self.catalog_cache(), self.origin.server.as_deref());
        let catalog = cache.for_list(kind, server).await;
        // The lists that have just been read may show that the caller needs others.
        match self.catalog_cache() {
            now if Arc::ptr_eq(&now, &cache) => catalog,
            other => other.for_list(kind, server).await,
        }
    }

    /// What `read` gets of the caller's cache, from the same config as the snapshot. A catalog holds
    /// that config's filters and aliases, and follows a reload a moment after the snapshot does.
    pub(super) async fn catalog_in_step<Read: Future<Output = Arc<Catalog>>>(
        &self,
        read: impl Fn(Arc<CatalogCache>) -> Read,
    ) -> Result<Arc<Catalog>, Failure> {
        loop {
            let catalog = read(self.catalog_cache()).await;
            match catalog.generation().cmp(&self.snapshot.generation) {
                Ordering::Equal => return Ok(catalog),
                Ordering::Greater => return Err(Failure::outdated()),
                Ordering::Less => {
                    Box::pin(self.catalog_cache().reached(self.snapshot.generation)).await;
                }
            }
        }
    }

    /// The server `name`. A catalog can name one that a reload has just added or removed.
    pub(super) fn server(&self, name: &str) -> Result<&Arc<RunningServer>, Failure> {
        self.snapshot.server(name).ok_or_else(|| {
            let stopped = Error::not_sent(ErrorKind::Stopped, "it is no longer running");
            Failure::new(FailureKind::Upstream(stopped), no_such_server(name))
        })
    }

    /// This caller's connection to `server`. It fails if the caller is denied a credential.
    pub(super) fn partition(&self, server: &RunningServer) -> Result<Partition, Error> {
        (self.pipeline.servers).partition(&self.snapshot, &self.origin, server)
    }

    /// Counts the request as one of the server `name`.
    pub(super) fn record_server(&mut self, name: &str) {
        if let Some(server) = self.snapshot.server(name) {
            self.record.calls(&server.metrics);
        }
    }
}
