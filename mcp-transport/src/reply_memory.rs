//! The memory that large replies take, from their first byte to their last being passed on.
//!
//! A reader stops until there is room. One that does not know how long its message is grows by steps
//! only while that leaves room for a whole message, and otherwise takes a whole one's room at once.
//! So some reader can always finish, and none waits for another that waits.

use std::collections::HashMap;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mcp_config::Limits;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// What each user's replies hold of `limits.max_buffered_bytes`.
#[derive(Debug, Default)]
pub struct ReplyMemory {
    ledger: Mutex<Ledger>,
    /// Changed only under the lock.
    total: AtomicUsize,
    freed: Notify,
}

#[derive(Debug, Default)]
struct Ledger {
    limit: usize,
    largest_message: usize,
    by_user: HashMap<Arc<str>, usize>,
}

/// Bytes that count against a user until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Arc<ReplyMemory>,
    user: Arc<str>,
    bytes: usize,
}

/// Where the reply to one request is counted, until the last clone is dropped.
#[derive(Clone)]
pub struct Room(Arc<Mutex<Reservation>>);

impl ReplyMemory {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        let memory = Arc::<Self>::default();
        memory.set_limits(limits);
        memory
    }

    pub(crate) fn set_limits(&self, limits: &Limits) {
        let mut ledger = self.ledger.lock();
        ledger.largest_message = limits.max_message_bytes;
        ledger.limit = (limits.max_buffered_bytes).max(limits.max_message_bytes.saturating_mul(2));
        self.freed.notify_waiters();
    }

    /// A room for a request of `user`, to go into its [`Call`](crate::Call).
    pub fn room(self: &Arc<Self>, user: Arc<str>) -> Room {
        Room(Arc::new(Mutex::new(self.nothing_for(user))))
    }

    /// How many bytes all replies hold.
    pub fn total(&self) -> usize {
        self.total.load(Relaxed)
    }

    /// Whether `user` holds more than waiting for room would have given them. Only replies that came
    /// from no server, such as lists, can do that.
    pub fn is_overdrawn_by(&self, user: &str) -> bool {
        self.total() > 0 && {
            let ledger = self.ledger.lock();
            let is_over = |own: &usize| {
                self.total() > ledger.limit.saturating_add(ledger.largest_message)
                    || *own > ledger.limit - ledger.largest_message
            };
            ledger.by_user.get(user).is_some_and(is_over)
        }
    }

    pub(crate) fn nothing_for(self: &Arc<Self>, user: Arc<str>) -> Reservation {
        let (memory, bytes) = (self.clone(), 0);
        Reservation {
            memory,
            user,
            bytes,
        }
    }
}

impl Reservation {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Waits until there is room for a message of `length`, or of at least that unless `is_whole`.
    pub(crate) async fn grow(&mut self, length: usize, is_whole: bool) {
        let memory = self.memory.clone();
        loop {
            let mut freed = pin!(memory.freed.notified());
            freed.as_mut().enable();
            if self.try_grow(length, is_whole) {
                return;
            }
            freed.await;
        }
    }

    fn try_grow(&mut self, length: usize, is_whole: bool) -> bool {
        let memory = self.memory.clone();
        let mut ledger = memory.ledger.lock();
        let largest = ledger.largest_message;
        // A user who holds something leaves their rivals a share, and room for any one message.
        let spared = match ledger
            .by_user
            .get(&self.user)
            .map_or(0, |own| own - self.bytes)
        {
            0 => 0,
            own => largest.max(own / 8),
        };
        let free = ledger
            .limit
            .saturating_sub(memory.total() - self.bytes + spared);
        let wanted = match length.saturating_mul(2) {
            _ if is_whole => length.min(largest),
            step if step.saturating_add(largest) <= free => step.min(largest),
            _ => largest,
        };
        let fits = wanted <= free || wanted <= self.bytes;
        if fits {
            self.set_in(&mut ledger, wanted);
        }
        fits
    }

    fn release(&mut self) {
        if self.bytes > 0 {
            let memory = self.memory.clone();
            self.set_in(&mut memory.ledger.lock(), 0);
        }
    }

    fn set_in(&mut self, ledger: &mut Ledger, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let own = ledger.by_user.entry(self.user.clone()).or_default();
        *own = *own - before + bytes;
        if *own == 0 {
            ledger.by_user.remove(&self.user);
        }
        self.memory
            .total
            .store(self.memory.total() - before + bytes, Relaxed);
        if bytes < before {
            self.memory.freed.notify_waiters();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

impl Room {
    /// Counts the `bytes` of a message that is about to be written, in place of as many that were read.
    pub fn hand_over(&self, bytes: usize) -> Reservation {
        let mut read = self.0.lock();
        let (memory, rest) = (read.memory.clone(), read.bytes.saturating_sub(bytes));
        let (mut written, mut ledger) =
            (memory.nothing_for(read.user.clone()), memory.ledger.lock());
        read.set_in(&mut ledger, rest);
        written.set_in(&mut ledger, bytes);
        written
    }

    /// Counts a reply of `bytes`, in place of what was `reserved` for reading it.
    pub(crate) fn take_over(&self, reserved: Option<&mut Reservation>, bytes: usize) {
        let mut held = self.0.lock();
        let memory = held.memory.clone();
        let mut ledger = memory.ledger.lock();
        if let Some(reserved) = reserved.filter(|it| Arc::ptr_eq(&it.memory, &memory)) {
            reserved.set_in(&mut ledger, 0);
        }
        held.set_in(&mut ledger, bytes);
    }

    pub(crate) fn clear(&self) {
        self.0.lock().release();
    }

    pub(crate) fn user(&self) -> Arc<str> {
        self.0.lock().user.clone()
    }
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Room").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::future::join_all;

    use super::*;

    fn memory(limit: usize) -> Arc<ReplyMemory> {
        let mut limits = Limits::default();
        (limits.max_message_bytes, limits.max_buffered_bytes) = (100, limit);
        ReplyMemory::new(&limits)
    }

    #[test]
    fn one_user_leaves_room_for_anothers_largest_message() {
        let memory = memory(500);
        let take = |user: &str, length, is_whole| {
            let mut reservation = memory.nothing_for(user.into());
            reservation
                .try_grow(length, is_whole)
                .then_some(reservation)
        };
        let greedy = Vec::from_iter(std::iter::from_fn(|| take("ada", 40, true)));
        assert!(greedy.len() == 10 && !memory.is_overdrawn_by("ada"));
        assert_eq!(take("bob", 1, false).unwrap().bytes, 100);
        drop(greedy);
        assert!(memory.total() == 0 && memory.ledger.lock().by_user.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn readers_of_any_lengths_all_finish_within_the_limit() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let limit = random.usize(200..1500);
            let memory = &memory(limit);
            let readers = (0..60).map(|_| {
                let mut random = random.fork();
                async move {
                    let mut reservation = memory.nothing_for(random.u8(..3).to_string().into());
                    let (length, is_known) = (random.usize(1..=100), random.bool());
                    for read in (1..=length).step_by(7) {
                        if read > reservation.bytes {
                            reservation
                                .grow(if is_known { length } else { read }, is_known)
                                .await;
                        }
                        assert!(memory.total() <= limit);
                        tokio::time::sleep(Duration::from_millis(random.u64(..9))).await;
                    }
                }
            });
            let all = tokio::time::timeout(Duration::from_secs(600), join_all(readers));
            all.await
                .unwrap_or_else(|_| panic!("a deadlock with seed {seed}"));
        }
    }
}
