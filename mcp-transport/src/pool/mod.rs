//! Keeping connections: who shares one, how many may exist, and what happens when one fails.

mod breaker;
mod call_queue;
mod connection_limit;
mod divergence;
mod health;
mod partition;
mod slot;
mod upstream;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use mcp_config::{Limits, SecretFilter};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use call_queue::CallQueue;
use connection_limit::ConnectionLimit;
pub use health::{Changes, State, Status};
pub use partition::{Partition, PartitionKey};
pub use upstream::{Pinned, Upstream};

use crate::{Connector, ReplyMemory, StandardConnector};

/// The limits and the lifetime that a set of upstreams share.
pub struct Pool {
    connector: Arc<dyn Connector>,
    limits: ArcSwap<Limits>,
    spawns: ArcSwap<CallQueue>,
    memory: Arc<ReplyMemory>,
    hidden: Arc<ArcSwapOption<SecretFilter>>,
    connection_limit: ConnectionLimit,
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
            spawns: ArcSwap::from_pointee(CallQueue::new(limits.max_concurrent_spawns, true)),
            memory: ReplyMemory::new(&limits),
            hidden: Arc::default(),
            limits: ArcSwap::from_pointee(limits),
            connection_limit: ConnectionLimit::default(),
            divergence: Default::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Applies new limits to whatever is started from now on.
    pub fn set_limits(&self, limits: Limits) {
        self.memory.set_limits(&limits);
        let spawns = limits.max_concurrent_spawns;
        if self.limits.swap(Arc::new(limits)).max_concurrent_spawns != spawns {
            self.spawns.store(Arc::new(CallQueue::new(spawns, true)));
        }
    }

    /// Removes `secrets` from all that any server says from now on. With some, the OAuth token that a
    /// connection sends is removed too, unless it is one user's.
    pub fn hide(&self, secrets: Option<SecretFilter>) {
        self.hidden.store(secrets.map(Arc::new));
    }

    /// What [`Pool::hide`] was last given.
    pub fn hidden(&self) -> Option<Arc<SecretFilter>> {
        self.hidden.load_full()
    }

    /// The memory that the replies of its servers share.
    pub fn memory(&self) -> &Arc<ReplyMemory> {
        &self.memory
    }

    /// Whether a connection of this pool has its workspace at `directory`.
    pub fn works_in(&self, directory: &Path) -> bool {
        self.connection_limit.any(|partition| {
            let workspace = partition.workspace.as_ref();
            workspace.is_some_and(|workspace| workspace.directory == directory)
        })
    }

    /// How many child processes count against `limits.max_processes`.
    pub fn process_count(&self) -> usize {
        self.connection_limit.process_count()
    }

    /// The servers on which some connection of `owner` [has its own lists](Upstream::own_lists).
    pub fn servers_with_own_lists(&self, owner: &str) -> Vec<String> {
        self.divergence.servers_of(owner)
    }

    /// Ticks when a connection comes to have its own lists, or such a connection ends.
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

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("processes", &self.process_count())
            .finish_non_exhaustive()
    }
}
