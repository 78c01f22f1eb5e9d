//! A worker's upkeep: telling the store that it lives, and letting go of what is over.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::worker::Outage;
use super::{Setup, TaskRuntime};
use crate::StoreError;

/// How long after its last heartbeat a worker is dead, unless leases are shorter.
const LIFETIME: Duration = Duration::from_secs(30);
const HEARTBEATS_PER_LIFETIME: u32 = 10;
const PURGE_BATCH: usize = 500;
const SHORTEST_PURGE_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_PURGE_INTERVAL: Duration = Duration::from_secs(60);

impl Setup {
    fn lifetime(&self) -> Duration {
        self.rules.settings.lease.min(LIFETIME)
    }
}

impl TaskRuntime {
    pub(super) async fn stay_present(&self) {
        let mut outage = Outage::default();
        loop {
            let upkeep = async {
                self.announce(|_| true).await?;
                self.release_what_has_gone().await
            };
            outage.note("show that this task worker lives", upkeep.await);
            let pause = self.0.setup.load().lifetime() / HEARTBEATS_PER_LIFETIME;
            let _ = timeout(pause, self.0.reconfigured.notified()).await;
        }
    }

    /// For what must not overtake the first heartbeat, or the first under a new setup.
    pub(super) async fn announce_if_needed(&self) -> Result<(), StoreError> {
        if self.0.setup.load().upstreams.is_empty() {
            return Ok(());
        }
        self.announce(|is_news| is_news).await
    }

    async fn announce(&self, is_wanted: impl FnOnce(bool) -> bool) -> Result<(), StoreError> {
        let mut announced = self.0.announced.lock().await;
        let setup = self.0.setup.load_full();
        let is_news = !announced.as_ref().is_some_and(|a| Arc::ptr_eq(a, &setup));
        if !is_wanted(is_news) {
            return Ok(());
        }
        let serves = setup.upstreams.iter().chain(&setup.rules.audience);
        let serves: Vec<_> = serves.cloned().collect();
        let store = &self.0.store;
        store
            .heartbeat(&self.0.worker, &serves, setup.lifetime())
            .await?;
        *announced = Some(setup);
        if is_news {
            self.0.task_due.notify_one();
            self.0.urgent_task_due.notify_one();
            self.0.event_due.notify_one();
        }
        Ok(())
    }

    /// Another process may have abandoned a task that is pinned here, or taken it over.
    async fn release_what_has_gone(&self) -> Result<(), StoreError> {
        let held = self.pinned_ids();
        if !held.is_empty() {
            let ours = self.0.store.pinned_to(&self.0.worker).await?;
            let ours: HashSet<_> = ours.into_iter().collect();
            let gone = held.iter().filter(|id| !ours.contains(*id));
            gone.for_each(|id| self.release(id));
        }
        Ok(())
    }

    pub(super) async fn expire_tasks(&self) {
        let mut outage = Outage::default();
        loop {
            let purged = self.0.store.purge(PURGE_BATCH).await;
            if outage.note("delete expired tasks", purged) < PURGE_BATCH {
                let pause = self.0.setup.load().rules.settings.expire_after / 4;
                sleep(pause.clamp(SHORTEST_PURGE_INTERVAL, LONGEST_PURGE_INTERVAL)).await;
            }
        }
    }
}
