//! Keeping connections: who shares one, how many may exist, and what happens when one fails.

mod breaker;
mod divergence;
mod health;
mod seats;
mod slot;
mod turns;
mod upstream;

use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use mcp_config::Limits;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use health::{Changes, State, Status};
use seats::Seats;
pub use turns::is_within_share;
pub use upstream::{Pinned, Upstream};

use crate::wire::Object;
use crate::{Connector, HeaderSource, StandardConnector, Workspace};

/// The limits and the lifetime that a set of upstreams share.
pub struct Pool {
    connector: Arc<dyn Connector>,
    limits: ArcSwap<Limits>,
    spawns: ArcSwap<Semaphore>,
    seats: Seats,
    divergence: divergence::Divergence,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Pool {
    /// A pool that connects with the [`StandardConnector`].
    pub fn new(limits: Limits) -> Arc<Self> {
        Self::with_connector(limits, Arc::new(StandardConnector::default()))
    }

    /// A pool that connects with `connector`.
    pub fn with_connector(limits: Limits, connector: Arc<dyn Connector>) -> Arc<Self> {
        Arc::new(Self {
            connector,
            spawns: ArcSwap::from_pointee(Semaphore::new(limits.max_concurrent_spawns)),
            limits: ArcSwap::from_pointee(limits),
            seats: Seats::default(),
            divergence: Default::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Applies new limits to whatever is started from now on.
    pub fn set_limits(&self, limits: Limits) {
        let spawns = limits.max_concurrent_spawns;
        if self.limits.swap(Arc::new(limits)).max_concurrent_spawns != spawns {
            self.spawns.store(Arc::new(Semaphore::new(spawns)));
        }
    }

    /// Whether a connection of this pool has its workspace at `directory`.
    #[doc(hidden)] // For the gateway's workspaces.
    pub fn works_in(&self, directory: &Path) -> bool {
        self.seats.any(|partition| {
            let workspace = partition.workspace.as_ref();
            workspace.is_some_and(|workspace| workspace.directory == directory)
        })
    }

    /// How many child processes count against `limits.max_processes`.
    pub fn process_count(&self) -> usize {
        self.seats.process_count()
    }

    /// The servers on which some connection of `owner` [has its own lists](Upstream::own_lists).
    #[doc(hidden)] // For the gateway's personal catalogs.
    pub fn servers_with_own_lists(&self, owner: &str) -> Vec<String> {
        self.divergence.servers_of(owner)
    }

    /// Ticks when a connection comes to have its own lists, or such a connection ends.
    #[doc(hidden)] // For the gateway's personal catalogs.
    pub fn own_lists_changed(&self) -> watch::Receiver<()> {
        self.divergence.changed.subscribe()
    }

    /// Fails the calls in progress, and returns when every process and session has ended.
    pub async fn shutdown(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.connector.finish().await;
    }
}

/// Says which calls may share a connection. The pool reads no meaning into its text.
#[derive(Clone, Default)]
pub struct Partition {
    owner: Arc<str>,
    key: Arc<str>,
    workspace: Option<Workspace>,
    headers: Option<Arc<dyn HeaderSource>>,
    capabilities: Option<Object>,
    roots: Option<Object>,
}

impl Partition {
    /// The connection that is supervised and that reads the server's lists.
    pub fn home() -> Self {
        Self::default()
    }

    /// A connection for the calls with this `key`, counted against `owner`, who must not be empty.
    pub fn new(owner: impl Into<Arc<str>>, key: impl Into<Arc<str>>) -> Self {
        Self {
            owner: owner.into(),
            key: key.into(),
            workspace: None,
            headers: None,
            capabilities: None,
            roots: None,
        }
    }

    /// Runs the partition's child process in `workspace`.
    pub fn in_workspace(mut self, workspace: Workspace) -> Self {
        self.workspace = Some(workspace);
        self
    }

    /// Has the partition's connection send `headers`. It is never shared with another `credential`.
    pub fn with_credential(mut self, credential: &str, headers: Arc<dyn HeaderSource>) -> Self {
        self.key = format!("{credential}\n{}", self.key).into();
        self.headers = Some(headers);
        self
    }

    /// Has a legacy session declare the `capabilities` of its one client.
    pub fn declaring(mut self, capabilities: Object) -> Self {
        self.capabilities = Some(capabilities);
        self
    }

    /// Has a legacy session answer `roots/list` with `roots`. The key must tell them from any others.
    pub fn with_roots(mut self, roots: Object) -> Self {
        self.roots = Some(roots);
        self
    }

    fn is_home(&self) -> bool {
        self.owner.is_empty() && self.headers.is_none()
    }

    /// Its owner and key, which tell it from every other partition.
    #[doc(hidden)] // For the gateway's personal catalogs.
    pub fn identity(&self) -> (Arc<str>, Arc<str>) {
        (self.owner.clone(), self.key.clone())
    }
}
