//! Turns at each server, so that one slow server or job holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

/// A call that has taken this long gives up its slot, and goes on without one.
const SLOW: Duration = Duration::from_secs(1);
/// The most steps for one server, slow ones included.
const MAX_STEPS: usize = 512;

#[derive(Default)]
pub(super) struct Lanes(HashMap<String, Arc<Lane>>);

pub(super) struct Lane {
    size: usize,
    slots: Semaphore,
    load: watch::Sender<Load>,
}

#[derive(Clone, Copy, Default)]
struct Load {
    queued: usize,
    steps: usize,
}

/// A place in a lane, from the claim until the step ends.
pub(super) struct Turn {
    lane: Arc<Lane>,
    is_queued: bool,
}

impl Lanes {
    /// The upstreams for which nothing more should be claimed, since its lease would run in a queue.
    pub(super) fn full(&mut self) -> Vec<String> {
        self.0.retain(|_, lane| lane.load.borrow().steps > 0);
        let full = self.0.iter().filter(|(_, l)| !l.admits(&l.load.borrow()));
        full.map(|(upstream, _)| upstream.clone()).collect()
    }

    /// Waits until one of these `upstreams` is no longer full.
    pub(super) async fn one_has_room(&self, upstreams: &[String]) {
        let lanes = upstreams.iter().filter_map(|upstream| self.0.get(upstream));
        let waits: Vec<_> = lanes.map(|lane| Box::pin(lane.has_room())).collect();
        if waits.is_empty() {
            return std::future::pending().await;
        }
        select_all(waits).await;
    }

    pub(super) fn join(&mut self, upstream: &str, size: usize) -> Turn {
        let kept = self.0.get(upstream).filter(|lane| lane.size == size);
        let lane = kept.cloned().unwrap_or_else(|| {
            let lane = Arc::new(Lane {
                size,
                slots: Semaphore::new(size),
                load: watch::Sender::default(),
            });
            self.0.insert(upstream.into(), lane.clone());
            lane
        });
        lane.load.send_modify(|load| {
            load.queued += 1;
            load.steps += 1;
        });
        let is_queued = true;
        Turn { lane, is_queued }
    }
}

impl Lane {
    fn admits(&self, load: &Load) -> bool {
        load.queued <= self.size && load.steps < MAX_STEPS
    }

    pub(super) async fn has_room(&self) {
        let _ = self
            .load
            .subscribe()
            .wait_for(|load| self.admits(load))
            .await;
    }
}

impl Turn {
    pub(super) fn lane(&self) -> Arc<Lane> {
        self.lane.clone()
    }

    /// Makes `call` once there is a slot.
    pub(super) async fn take<T>(&mut self, call: impl Future<Output = T>) -> T {
        let slot = self.lane.slots.acquire().await;
        self.is_queued = false;
        self.lane.load.send_modify(|load| load.queued -= 1);
        let mut call = std::pin::pin!(call);
        let quick = timeout(SLOW, &mut call).await;
        drop(slot);
        match quick {
            Ok(output) => output,
            Err(_) => call.await,
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.lane.load.send_modify(|load| {
            load.queued -= usize::from(self.is_queued);
            load.steps -= 1;
        });
    }
}
