//! A store that can be cut off.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mcp_tasks::*;

pub(crate) struct Flaky {
    pub(crate) inner: Arc<MemoryTaskStore>,
    pub(crate) is_down: AtomicBool,
}

macro_rules! passing_on {
    ($($method:ident($($name:ident: $type:ty),*) -> $output:ty;)*) => {
        #[async_trait::async_trait]
        impl TaskStore for Flaky {
            $(async fn $method(&self, $($name: $type),*) -> Result<$output, StoreError> {
                if self.is_down.load(Ordering::SeqCst) {
                    return Err(StoreError::new("cut off"));
                }
                self.inner.$method($($name),*).await
            })*
        }
    };
}

passing_on! {
    insert(spec: &TaskSpec, home: Option<&str>, first: &Change) -> Option<Task>;
    write(id: &str, guard: Guard<'_>, change: &Change) -> bool;
    remove(id: &str, revision: u64) -> bool;
    payload(id: &str) -> Option<Json>;
    find(filter: &Filter, limit: usize) -> Vec<Task>;
    count(filter: &Filter) -> u64;
    result(id: &str, max_chars: Option<usize>) -> Option<String>;
    claim(claim: &Claim) -> Vec<Task>;
    claim_events(claim: &Claim) -> Vec<Event>;
    settle_event(event: &Event, token: &str, settlement: &Settlement) -> bool;
    redeliver(id: &str, audience: &str) -> bool;
    heartbeat(worker: &str, serves: &[String], lifetime: Duration) -> ();
    leave(worker: &str) -> ();
    is_served(upstream: &str) -> bool;
    pinned_to(worker: &str) -> Vec<String>;
    busy_upstreams() -> Vec<String>;
    backlog() -> Backlog;
    purge(limit: usize) -> usize;
}
