//! Whether a server lists other tools to a client that draws MCP Apps than to one that does not.
//!
//! Connections declare MCP Apps, so the shared lists have every view. Most servers have none, and
//! most of the rest list the same to everyone. Only the few that differ need a second connection.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use mcp_cache::AppRole;
use mcp_transport::wire::{Json, Object};
use tokio::sync::watch;

pub(super) struct AppLists {
    differ: AtomicBool,
    /// A digest of the latest page with an app on it that has been compared.
    compared: AtomicU64,
    /// Set once the lists of any server differ, so that a request need not ask each.
    any_differ: Arc<AtomicBool>,
    changed: watch::Sender<()>,
}

impl AppLists {
    pub(super) fn new(any_differ: Arc<AtomicBool>, changed: watch::Sender<()>) -> Self {
        Self {
            differ: AtomicBool::new(false),
            compared: AtomicU64::new(0),
            any_differ,
            changed,
        }
    }

    /// If the lists differ, a number that changes when they do.
    pub(super) fn difference(&self) -> Option<u64> {
        self.differ
            .load(Relaxed)
            .then(|| self.compared.load(Relaxed))
    }

    /// Learns from a `page` of tools. If that has an app and is new, `without_apps` reads the first page
    /// as a client with none would. `is_shared_start` is whether `page` is the first of the shared list.
    pub(super) async fn compare(
        &self,
        page: &Object,
        is_shared_start: bool,
        without_apps: impl Future<Output = Option<Object>>,
    ) {
        let Some(tools) = page.get("tools").filter(|it| it.mentions("resourceUri")) else {
            return;
        };
        let mut hasher = DefaultHasher::new();
        tools.hash(&mut hasher);
        let digest = hasher.finish();
        let has_view = |tool: &Json| tool.object().is_ok_and(|it| AppRole::of(&it).has_view);
        // Later pages, and other users' lists, would make the number change at every reading.
        let is_settled = self.differ.load(Relaxed) && !is_shared_start;
        if is_settled
            || digest == self.compared.load(Relaxed)
            || !tools.array().iter().flatten().any(has_view)
        {
            return;
        }
        if !self.differ.load(Relaxed) {
            let Some(other) = without_apps.await else {
                return;
            };
            // Cursors belong to a connection, so longer lists are taken to differ.
            let is_longer = other.get("nextCursor").is_some_and(|it| !it.is_null());
            self.differ
                .fetch_or(is_longer || other.get("tools") != Some(tools), Relaxed);
        }
        self.compared.store(digest, Relaxed);
        if self.differ.load(Relaxed) {
            self.any_differ.store(true, Relaxed);
            self.changed.send_replace(());
        }
    }
}
