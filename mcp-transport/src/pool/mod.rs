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

use arc_swap::ArcSwap;
use mcp_config::Limits;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use call_queue::is_within_share;
use connection_limit::ConnectionLimit;
pub use health::{Changes, State, Status};
pub use partition::{Partition, PartitionKey};
pub use upstream::{Pinned, Upstream};

use crate::{Connector, StandardConnector};

/// The limits and the lifetime that a set of upstreams share.
pub struct Pool {
    connector: Arc<dyn Connector>,
    limits: ArcSwap<Limits>,
    spawns: ArcSwap<Semaphore>,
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
            spawns: ArcSwap::from_pointee(Semaphore::new(limits.max_concurrent_spawns)),
            limits: ArcSwap::from_pointee(limits),
            connection_limit: ConnectionLimit::default(),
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
