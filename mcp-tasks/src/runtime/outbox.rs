//! Taking events from the outbox to the notifier.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::TaskRuntime;
use super::receiver::{MAX_DELIVERIES, ReceiverHealth};
use super::worker::{Lease, Outage, TICK};
use crate::notifier::settlement;
use crate::{Event, NotifyError};

const DELIVERY_LIMIT: Duration = Duration::from_secs(15);

impl TaskRuntime {
    pub(super) async fn deliver_events(&self, stopping: &CancellationToken) {
        let slots = Arc::new(Semaphore::new(MAX_DELIVERIES));
        let (mut outage, mut audience) = (Outage::default(), None);
        let mut health = Arc::<Mutex<ReceiverHealth>>::default();
        loop {
            let (mut claim, lease) = self.next_claim(0);
            // A reload has named another receiver.
            if audience != lease.setup.rules.audience {
                (audience, health) = (lease.setup.rules.audience.clone(), Arc::default());
            }
            let in_flight = MAX_DELIVERIES - slots.available_permits();
            claim.limit = health.lock().room().saturating_sub(in_flight);
            // An event that the receiver always refuses would make a poor probe.
            claim.takes_turns = health.lock().is_down();
            if lease.setup.notifier.is_some() && claim.limit > 0 {
                let events = self.0.store.claim_events(&claim).await;
                for event in outage.note("claim task events", events) {
                    let slot = slots.clone().try_acquire_owned().ok();
                    let (runtime, lease) = (self.clone(), lease.clone());
                    let delivery =
                        runtime.deliver(event, lease, health.clone(), slot, stopping.clone());
                    self.0.unfinished.spawn(delivery);
                }
            }
            let _ = timeout(TICK, self.0.event_due.notified()).await;
        }
    }

    async fn deliver(
        self,
        event: Event,
        lease: Lease,
        health: Arc<Mutex<ReceiverHealth>>,
        slot: Option<OwnedSemaphorePermit>,
        stopping: CancellationToken,
    ) {
        let (Some(notifier), rules) = (&lease.setup.notifier, &lease.setup.rules) else {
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
        let outcome = sent.unwrap_or_else(late);
        health.lock().note(&event, &outcome, rules);
        let settlement = settlement(&event, outcome, rules);
        if settlement.delivery.status == crate::DeliveryStatus::DeadLetter {
            let error = &settlement.delivery.error;
            tracing::warn!(task = event.task_id, error, "an event is a dead letter");
        }
        // If this fails, the lease runs out and the event is sent again.
        let store = &self.0.store;
        let _ = store.settle_event(&event, &lease.token, &settlement).await;
        drop(slot);
        self.0.event_due.notify_one();
    }
}
