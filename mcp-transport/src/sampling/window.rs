//! A limit on the requests in any 60 seconds.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const LENGTH: Duration = Duration::from_secs(60);

pub(super) struct Window {
    limit: usize,
    /// Oldest first, and never more than `limit`.
    admitted: Mutex<VecDeque<Instant>>,
}

impl Window {
    pub(super) fn new(limit: usize) -> Self {
        let admitted = Mutex::default();
        Self { limit, admitted }
    }

    /// Takes a place, if there is one. A refusal takes none, so retrying does not prolong it.
    pub(super) fn admit(&self) -> bool {
        let mut admitted = self.admitted.lock();
        let now = Instant::now();
        while admitted.front().is_some_and(|at| now - *at >= LENGTH) {
            admitted.pop_front();
        }
        let has_room = admitted.len() < self.limit;
        if has_room {
            admitted.push_back(now);
        }
        has_room
    }
}
