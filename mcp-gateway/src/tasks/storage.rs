//! Where a gateway keeps its tasks, and when that is opened.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_tasks::{StoreError, TaskStore};

type Opening = BoxFuture<'static, Result<Arc<dyn TaskStore>, StoreError>>;

/// Where a gateway keeps its tasks.
#[derive(Clone)]
pub struct TaskStorage {
    pub(super) open: Arc<dyn Fn() -> Opening + Send + Sync>,
    /// Whether the worker starts with the gateway, to take up the tasks that are there already.
    pub(super) resumes: bool,
    pub(super) is_short_lived: bool,
}

impl fmt::Debug for TaskStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskStorage").finish_non_exhaustive()
    }
}

impl TaskStorage {
    /// `store`, whose unfinished tasks are taken up at once.
    pub fn new(store: Arc<dyn TaskStore>) -> Self {
        Self {
            resumes: true,
            ..Self::on_demand(move || std::future::ready(Ok(store.clone())))
        }
    }

    /// The store that `open` gives when a task is first needed, or a reload leaves a server with
    /// task bindings. Until then no worker runs.
    pub fn on_demand<F>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Arc<dyn TaskStore>, StoreError>> + Send + 'static,
    {
        Self {
            open: Arc::new(move || open().boxed()),
            resumes: false,
            is_short_lived: false,
        }
    }

    /// For a gateway that will soon end. It starts no background job that another one queued.
    #[must_use]
    pub fn short_lived(mut self) -> Self {
        self.is_short_lived = true;
        self
    }

    /// Has the store opened with the gateway, and tried until that works.
    #[must_use]
    pub fn opened_at_start(mut self) -> Self {
        self.resumes = true;
        self
    }
}
