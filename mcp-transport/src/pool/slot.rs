//! The life of one connection. A slot is never reused, so a failure can only ever retire the
//! connection that failed, and not its replacement.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Partition, Pool};
use crate::{Connection, Error};

pub(super) struct Slot {
    pub(super) partition: Partition,
    pub(super) opened: SetOnce<Result<Arc<dyn Connection>, Error>>,
    /// Cancelled once the slot gives out no more leases.
    pub(super) retired: CancellationToken,
    /// Whether it has served a client, as opposed to only reading lists.
    pub(super) has_served: AtomicBool,
    /// Whether it replaces a home connection, and nothing of ours has been asked of it since.
    pub(super) is_unlisted: AtomicBool,
    is_blamed: AtomicBool,
    usage: Mutex<Usage>,
    fell_idle: Notify,
}

struct Usage {
    leases: usize,
    last_used: Instant,
    is_retired: bool,
    /// Until when it also serves the calls that are meant for its variants.
    stands_in_until: Option<Instant>,
}

/// Keeps a connection from being evicted or expired.
pub(super) struct Lease {
    pub(super) slot: Arc<Slot>,
    pool: Arc<Pool>,
}

impl Slot {
    /// A slot is born leased, so that nothing evicts it before its first call.
    pub(super) fn leased(partition: Partition, pool: &Arc<Pool>) -> Lease {
        let slot = Arc::new(Self {
            partition,
            opened: SetOnce::new(),
            retired: CancellationToken::new(),
            has_served: AtomicBool::new(false),
            is_unlisted: AtomicBool::new(false),
            is_blamed: AtomicBool::new(false),
            usage: Mutex::new(Usage {
                leases: 1,
                last_used: Instant::now(),
                is_retired: false,
                stands_in_until: None,
            }),
            fell_idle: Notify::new(),
        });
        let pool = pool.clone();
        Lease { slot, pool }
    }

    pub(super) fn lease(self: &Arc<Self>, pool: &Arc<Pool>) -> Option<Lease> {
        let mut usage = self.usage.lock();
        if usage.is_retired || self.has_failed() {
            return None;
        }
        usage.leases += 1;
        let (slot, pool) = (self.clone(), pool.clone());
        Some(Lease { slot, pool })
    }

    pub(super) fn has_failed(&self) -> bool {
        let opened = self.opened.get();
        opened.is_some_and(|opened| opened.as_ref().map_or(true, |c| c.end_reason().is_some()))
    }

    /// One crash fails every call in flight, but is one failure. True for the first to ask.
    pub(super) fn take_blame(&self) -> bool {
        !self.is_blamed.swap(true, Ordering::Relaxed)
    }

    pub(super) fn stand_in_until(&self, end: Instant) {
        self.usage.lock().stands_in_until = Some(end);
    }

    pub(super) fn stands_in(&self) -> bool {
        self.usage.lock().stands_in_until > Some(Instant::now())
    }

    /// Since when an open connection has had no lease.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        self.unleased_since().filter(|_| self.opened.initialized())
    }

    fn unleased_since(&self) -> Option<Instant> {
        let usage = self.usage.lock();
        (usage.leases == 0).then_some(usage.last_used)
    }

    pub(super) fn retire(&self) {
        self.usage.lock().is_retired = true;
        self.retired.cancel();
    }

    pub(super) fn retire_if_idle(&self) -> bool {
        let mut usage = self.usage.lock();
        let applies = usage.leases == 0 && !usage.is_retired;
        if applies {
            usage.is_retired = true;
            self.retired.cancel();
        }
        applies
    }

    /// Waits until no lease is out, and says since when.
    pub(super) async fn unleased(&self) -> Instant {
        loop {
            let mut fell_idle = pin!(self.fell_idle.notified());
            fell_idle.as_mut().enable();
            if let Some(since) = self.unleased_since() {
                return since;
            }
            fell_idle.await;
        }
    }

    /// Retires the slot once it has been idle for `idle_limit`, or is idle at `end_of_life`.
    pub(super) async fn expire(
        &self,
        idle_limit: impl Fn() -> Option<Duration>,
        end_of_life: Option<Instant>,
    ) {
        loop {
            let idle_since = self.unleased().await;
            let idle_until = idle_limit().map(|limit| idle_since + limit);
            match idle_until.into_iter().chain(end_of_life).min() {
                None => return std::future::pending().await,
                Some(due) if due > Instant::now() => sleep_until(due).await,
                Some(_) if self.retire_if_idle() || self.retired.is_cancelled() => return,
                Some(_) => {}
            }
        }
    }
}

impl Lease {
    pub(super) async fn connection(&self) -> Result<&Arc<dyn Connection>, Error> {
        let opened = match self.slot.opened.get() {
            Some(opened) => opened,
            None => Box::pin(self.slot.opened.wait()).await,
        };
        opened.as_ref().map_err(Error::clone)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.slot.usage.lock();
        usage.leases -= 1;
        usage.last_used = Instant::now();
        if usage.leases == 0 {
            drop(usage);
            self.slot.fell_idle.notify_waiters();
            self.pool.connection_limit.holder_fell_idle();
        }
    }
}
