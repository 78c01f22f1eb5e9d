//! The newest records, and those that wait for the audit file. Both are bounded.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::record::{Kind, Record};

/// Each kind has a ring of its own, so that no flood of calls or denials hides an admin change.
pub(crate) const KEPT_PER_KIND: usize = 1000;
const MAX_QUEUED_BYTES: usize = 16 * 1024 * 1024;
/// Records gather for this long, so that a call pays for no write and rarely for a wake-up.
const BATCH_INTERVAL: Duration = Duration::from_millis(100);

/// A record and its sequence number.
pub(super) type Entry = (u64, Arc<Record>);

#[derive(Default)]
pub(super) struct Trail {
    state: Mutex<State>,
    has_queued: Notify,
}

#[derive(Default)]
struct State {
    sequence: u64,
    rings: [VecDeque<Entry>; 3],
    is_queueing: bool,
    queue: Batch,
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) entries: Vec<Entry>,
    bytes: usize,
    /// How many more found no room.
    pub(super) overflow: u64,
}

impl Trail {
    pub(super) fn set_queueing(&self, is_queueing: bool) {
        self.state.lock().is_queueing = is_queueing;
    }

    pub(super) fn push(&self, record: Record) {
        let record = Arc::new(record);
        let mut state = self.state.lock();
        state.sequence += 1;
        let entry = (state.sequence, record);
        let opens_batch = state.is_queueing && state.queue.entries.is_empty();
        if state.is_queueing {
            state.queue.offer(&entry);
        }
        let ring = &mut state.rings[entry.1.kind as usize];
        let _freed_after_unlocking = (ring.len() == KEPT_PER_KIND).then(|| ring.pop_front());
        ring.push_back(entry);
        drop(state);
        if opens_batch {
            self.has_queued.notify_one();
        }
    }

    pub(super) fn newest_first(&self, kind: Option<Kind>) -> Vec<Entry> {
        let state = self.state.lock();
        let mut entries: Vec<_> = match kind {
            Some(kind) => state.rings[kind as usize].iter().cloned().collect(),
            None => state.rings.iter().flatten().cloned().collect(),
        };
        drop(state);
        entries.sort_by_key(|(sequence, _)| Reverse(*sequence));
        entries
    }

    pub(super) async fn wait_for_batch(&self) {
        self.has_queued.notified().await;
        tokio::time::sleep(BATCH_INTERVAL).await;
    }

    pub(super) fn take_batch(&self) -> Batch {
        std::mem::take(&mut self.state.lock().queue)
    }

    pub(super) fn untaken_overflow(&self) -> u64 {
        self.state.lock().queue.overflow
    }
}

impl Batch {
    fn offer(&mut self, entry: &Entry) {
        // Any stranger can cause denials, and calls are many, so each leaves room for the next.
        let room = match entry.1.kind {
            Kind::Denial => MAX_QUEUED_BYTES / 2,
            Kind::Call => MAX_QUEUED_BYTES / 16 * 15,
            Kind::Admin => MAX_QUEUED_BYTES,
        };
        let bytes = self.bytes + entry.1.size();
        if bytes <= room {
            self.bytes = bytes;
            self.entries.push(entry.clone());
        } else {
            self.overflow += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push_many(trail: &Trail, kind: Kind, count: usize) {
        for _ in 0..count {
            trail.push(Record::new(kind, None, "x".repeat(8000).into()));
        }
    }

    #[test]
    fn a_flood_of_one_kind_displaces_no_other() {
        let trail = Trail::default();
        trail.set_queueing(true);
        push_many(&trail, Kind::Denial, 3000);
        push_many(&trail, Kind::Call, 3000);
        push_many(&trail, Kind::Admin, 1);

        let kept = trail.newest_first(None);
        assert_eq!(kept.len(), 2 * KEPT_PER_KIND + 1);
        assert_eq!((kept[0].0, kept[0].1.kind), (6001, Kind::Admin));

        let batch = trail.take_batch();
        let mut kinds: Vec<_> = batch.entries.iter().map(|(_, it)| it.kind).collect();
        kinds.dedup();
        assert_eq!(kinds, [Kind::Denial, Kind::Call, Kind::Admin]);
        assert!(batch.bytes <= MAX_QUEUED_BYTES);
        assert_eq!(batch.entries.len() as u64 + batch.overflow, 6001);
        assert_eq!(trail.take_batch().overflow, 0);
    }

    #[test]
    fn nothing_is_queued_without_a_file() {
        let trail = Trail::default();
        push_many(&trail, Kind::Call, 1);
        assert!(trail.take_batch().entries.is_empty());
    }
}
