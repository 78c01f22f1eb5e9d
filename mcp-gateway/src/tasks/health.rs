//! How the task store is doing. Nothing here opens a store that was never needed.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_tasks::{Backlog, Filter, StoreError, TaskStore};
use tokio::time::timeout;

use super::Tasks;
use crate::servers::Snapshot;

/// Shorter than a probe or a scrape waits.
const REPLY_LIMIT: Duration = Duration::from_secs(2);
/// How many of the newest unfinished tasks are looked through for stranded ones.
const MAX_INSPECTED: usize = 10_000;

impl Tasks {
    /// How much work waits in the store. `None` until the store has been needed.
    pub(crate) async fn backlog(&self) -> Result<Option<Backlog>, StoreError> {
        match self.open_store() {
            Some(store) => promptly(store.backlog()).await.map(Some),
            None => Ok(None),
        }
    }

    /// Fails unless the task store answers a read in time and takes writes, or has never been needed.
    pub(crate) async fn ping(&self) -> Result<(), StoreError> {
        let Some(store) = self.open_store() else {
            return self.open_failure.lock().clone().map_or(Ok(()), Err);
        };
        promptly(store.count(&Filter::id(""))).await?;
        store.write_failure().map_or(Ok(()), Err)
    }

    pub(super) fn open_store(&self) -> Option<&dyn TaskStore> {
        Some(self.if_open()?.store())
    }
}

/// An entry that was edited while no gateway ran leaves tasks that would wait without a word.
pub(super) async fn warn_of_stranded_tasks(snapshot: &Snapshot, store: &dyn TaskStore) {
    let is_stranded = |upstream: &String| !snapshot.by_upstream_id.contains_key(upstream);
    let busy = store.busy_upstreams().await.unwrap_or_default();
    if !busy.iter().any(is_stranded) {
        return;
    }
    let unfinished = Filter::default().unfinished();
    let tasks = store.find(&unfinished, MAX_INSPECTED).await;
    let mut counts = BTreeMap::<_, usize>::new();
    for task in tasks.unwrap_or_default() {
        if is_stranded(&task.spec.upstream) {
            *counts.entry(task.spec.server).or_default() += 1;
        }
    }
    for (server, tasks) in counts {
        tracing::warn!(
            server,
            tasks,
            "this gateway cannot follow some unfinished tasks, since no enabled entry has the \
             address that they were submitted to; unless another gateway does, restore the \
             entry or run `mcp-gateway tasks abandon`"
        );
    }
}

async fn promptly<T>(reply: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    let late = || StoreError::new(format!("no answer in {} s", REPLY_LIMIT.as_secs()));
    timeout(REPLY_LIMIT, reply).await.map_err(|_| late())?
}
