//! Taking events from the outbox to the notifier.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::TaskRuntime;
use super::worker::{Lease, Outage, TICK};
use crate::notifier::settlement;
use crate::{Event, NotifyError};

const MAX_DELIVERIES: usize = 64;
const DELIVERY_LIMIT: Duration = Duration::from_secs(15);

impl TaskRuntime {
    pub(super) async fn deliver_events(&self, stopping: &CancellationToken) {
        let slots = Arc::new(Semaphore::new(MAX_DELIVERIES));
        let mut outage = Outage::default();
        loop {
            drop(slots.acquire().await);
            let (claim, lease) = self.next_claim(slots.available_permits());
            let mut is_more_due = false;
            if lease.setup.notifier.is_some() {
                let events = self.0.store.claim_events(&claim).await;
                let events = outage.note("claim task events", events);
                is_more_due = events.len() >= claim.limit;
                for event in events {
                    let slot = slots.clone().try_acquire_owned().ok();
                    let delivery =
                        self.clone()
                            .deliver(event, lease.clone(), slot, stopping.clone());
                    self.0.unfinished.spawn(delivery);
                }
            }
            if !is_more_due {
                let _ = timeout(TICK, self.0.event_due.notified()).await;
            }
        }
    }

    async fn deliver(
        self,
        event: Event,
        lease: Lease,
        _slot: Option<OwnedSemaphorePermit>,
        stopping: CancellationToken,
    ) {
        let Some(notifier) = &lease.setup.notifier else {
            return;
        };
        let deadline = lease.call_until.min(Instant::now() + DELIVERY_LIMIT);
        let sending = timeout_at(deadline, notifier.notify(&event));
        let Some(sent) = stopping.run_until_cancelled(sending).await else {
            return;
        };
        let late = |_| {
            Err(NotifyError::Failed(
                "the receiver did not answer in time".into(),
            ))
        };
        let settlement = settlement(&event, sent.unwrap_or_else(late), &lease.setup.rules);
        if settlement.delivery.status == crate::DeliveryStatus::DeadLetter {
            let error = &settlement.delivery.error;
            tracing::warn!(task = event.task_id, error, "an event is a dead letter");
        }
        // If this fails, the lease runs out and the event is sent again.
        let store = &self.0.store;
        let _ = store.settle_event(&event, &lease.token, &settlement).await;
    }
}
