//! The newest records, and those that wait for the audit file. Both are bounded.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};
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

/// Calls that end at once share no lock here.
#[derive(Default)]
pub(super) struct Trail {
    sequence: AtomicU64,
    rings: [Ring; 3],
    queue: Queue,
}

/// The newest records of one kind. Each push takes the next slot.
struct Ring {
    pushes: AtomicUsize,
    slots: Box<[Mutex<Option<Entry>>]>,
}

/// The records that wait for the audit file.
struct Queue {
    is_open: AtomicBool,
    sender: mpsc::Sender<Entry>,
    receiver: Mutex<mpsc::Receiver<Entry>>,
    bytes: AtomicUsize,
    /// How many records have found no room since the last batch.
    overflow: AtomicU64,
    /// Whether `has_records` has been signalled since the last batch.
    is_announced: AtomicBool,
    has_records: Notify,
}

pub(super) struct Batch {
    pub(super) entries: Vec<Entry>,
    /// How many more found no room.
    pub(super) overflow: u64,
}

impl Trail {
    pub(super) fn set_queueing(&self, is_queueing: bool) {
        self.queue.is_open.store(is_queueing, SeqCst);
    }

    pub(super) fn push(&self, record: Record) {
        let ring = &self.rings[record.kind as usize];
        let entry = (self.sequence.fetch_add(1, Relaxed) + 1, Arc::new(record));
        if self.queue.is_open.load(SeqCst) {
            self.queue.offer(&entry);
        }
        let slot = &ring.slots[ring.pushes.fetch_add(1, Relaxed) % KEPT_PER_KIND];
        let _freed_after_unlocking = slot.lock().replace(entry);
    }

    pub(super) fn newest_first(&self, kind: Option<Kind>) -> Vec<Entry> {
        let rings = match kind {
            Some(kind) => std::slice::from_ref(&self.rings[kind as usize]),
            None => &self.rings,
        };
        let slots = rings.iter().flat_map(|ring| &ring.slots);
        let mut entries = Vec::from_iter(slots.filter_map(|slot| slot.lock().clone()));
        entries.sort_by_key(|(sequence, _)| Reverse(*sequence));
        entries
    }

    pub(super) async fn wait_for_batch(&self) {
        self.queue.has_records.notified().await;
        tokio::time::sleep(BATCH_INTERVAL).await;
    }

    pub(super) fn take_batch(&self) -> Batch {
        let queue = &self.queue;
        queue.is_announced.store(false, SeqCst);
        let mut entries = Vec::from_iter(queue.receiver.lock().try_iter());
        entries.sort_by_key(|(sequence, _)| *sequence);
        (queue.bytes).fetch_sub(entries.iter().map(|(_, it)| it.size()).sum(), Relaxed);
        let overflow = queue.overflow.swap(0, Relaxed);
        Batch { entries, overflow }
    }

    pub(super) fn untaken_overflow(&self) -> u64 {
        self.queue.overflow.load(Relaxed)
    }
}

impl Queue {
    fn offer(&self, entry: &Entry) {
        // Any stranger can cause denials, and calls are many, so each leaves room for the next.
        let room = match entry.1.kind {
            Kind::Denial => MAX_QUEUED_BYTES / 2,
            Kind::Call => MAX_QUEUED_BYTES / 16 * 15,
            Kind::Admin => MAX_QUEUED_BYTES,
        };
        let with_it = |bytes| Some(bytes + entry.1.size()).filter(|bytes| *bytes <= room);
        match self.bytes.fetch_update(Relaxed, Relaxed, with_it) {
            Ok(_) => drop(self.sender.send(entry.clone())),
            Err(_) => drop(self.overflow.fetch_add(1, Relaxed)),
        }
        if !self.is_announced.swap(true, SeqCst) {
            self.has_records.notify_one();
        }
    }
}

impl Default for Ring {
    fn default() -> Self {
        Self {
            pushes: AtomicUsize::new(0),
            slots: (0..KEPT_PER_KIND).map(|_| Mutex::default()).collect(),
        }
    }
}

impl Default for Queue {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self {
            is_open: AtomicBool::new(false),
            sender,
            receiver: Mutex::new(receiver),
            bytes: AtomicUsize::new(0),
            overflow: AtomicU64::new(0),
            is_announced: AtomicBool::new(false),
            has_records: Notify::new(),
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
        let bytes: usize = batch.entries.iter().map(|(_, it)| it.size()).sum();
        assert!(bytes <= MAX_QUEUED_BYTES);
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
