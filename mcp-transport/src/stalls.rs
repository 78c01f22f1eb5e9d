//! The count of a server's connections that are stalled.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Default)]
pub(crate) struct Stalls(Arc<AtomicUsize>);

/// One connection's stall, which ends when this is dropped.
pub(crate) struct Stall(Stalls);

impl Stalls {
    pub(crate) fn begin(&self) -> Stall {
        self.0.fetch_add(1, Ordering::Relaxed);
        Stall(self.clone())
    }

    pub(crate) fn any(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}
