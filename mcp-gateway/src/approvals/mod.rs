//! The calls that wait for an admin: their store, and telling the webhook of them.

mod announcer;
mod view;

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_auth::approval::{ApprovalError, ApprovalStore};
use tokio::sync::Notify;

pub use self::view::ApprovalRequest;
use crate::servers::Servers;
use crate::shutdown::Shutdown;

type Opened = Result<Arc<dyn ApprovalStore>, ApprovalError>;

/// Where a gateway keeps the calls that wait for a person.
#[derive(Clone)]
pub struct ApprovalStorage {
    open: Arc<dyn Fn() -> BoxFuture<'static, Opened> + Send + Sync>,
    exists: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl ApprovalStorage {
    /// `store`.
    pub fn new(store: Arc<dyn ApprovalStore>) -> Self {
        Self::on_demand(move || std::future::ready(Ok(store.clone())), || true)
    }

    /// The store that `open` gives each time that it is needed. Until it `exists`, it is taken to be
    /// empty, and is opened only to store something.
    pub fn on_demand<F: Future<Output = Opened> + Send + 'static>(
        open: impl Fn() -> F + Send + Sync + 'static,
        exists: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            open: Arc::new(move || open().boxed()),
            exists: Arc::new(exists),
        }
    }
}

impl fmt::Debug for ApprovalStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApprovalStorage").finish_non_exhaustive()
    }
}

/// The store of approvals, and the signals that spare this process a wait for its next look at it.
pub(crate) struct Approvals {
    storage: ApprovalStorage,
    pub(crate) filed: Notify,
    pub(crate) decided: Notify,
}

impl Approvals {
    pub(crate) fn start(
        storage: ApprovalStorage,
        servers: Arc<Servers>,
        shutdown: &Shutdown,
    ) -> Arc<Self> {
        let approvals = Arc::new(Self {
            storage,
            filed: Notify::new(),
            decided: Notify::new(),
        });
        shutdown.spawn(announcer::run(approvals.clone(), servers));
        approvals
    }

    pub(crate) async fn store(&self) -> Opened {
        (self.storage.open)().await
    }

    /// The store, unless nothing can be in it.
    pub(crate) async fn existing_store(
        &self,
    ) -> Result<Option<Arc<dyn ApprovalStore>>, ApprovalError> {
        if (self.storage.exists)() {
            self.store().await.map(Some)
        } else {
            Ok(None)
        }
    }
}
