//! The memory that large replies take, from their first byte to their last being passed on.
//!
//! A reader stops until there is room. One that does not know how long its message is grows by steps
//! only while that leaves room for a whole message, and otherwise takes a whole one's room at once.
//! So some reader can always finish, and none waits for another that waits. An eighth more than the
//! limit is kept for the modest results of users who hold nothing.

use std::collections::HashMap;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use mcp_config::Limits;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The reserve is this part of the limit, and one result may have this part of the reserve.
const RESERVE_SHARE: usize = 8;
const MODEST_SHARE: usize = 16;

/// What each user's replies hold of `limits.max_buffered_bytes`.
#[derive(Debug, Default)]
pub struct ReplyMemory {
    ledger: Mutex<Ledger>,
    freed: Notify,
}

#[derive(Debug, Default)]
struct Ledger {
    limit: usize,
    largest_message: usize,
    total: usize,
    /// The part of `total` that is being read into the reserve.
    in_reserve: usize,
    by_account: HashMap<Account, usize>,
}

/// Whom bytes count against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    User(Arc<str>),
    /// A user's background calls, whose results may wait long for the database.
    Background(Arc<str>),
    /// A stream on which the next message may be for any of several accounts.
    Unknown,
}

/// Bytes that count against a user until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Arc<ReplyMemory>,
    account: Account,
    bytes: usize,
    is_in_reserve: bool,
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
        Room(Arc::new(Mutex::new(self.nothing_for(Account::User(user)))))
    }

    /// The same for a call that nobody waits for. Those leave half of the limit free.
    pub fn background_room(self: &Arc<Self>, user: Arc<str>) -> Room {
        Room(Arc::new(Mutex::new(
            self.nothing_for(Account::Background(user)),
        )))
    }

    pub(crate) fn nothing_for(self: &Arc<Self>, account: Account) -> Reservation {
        Reservation {
            memory: self.clone(),
            account,
            bytes: 0,
            is_in_reserve: false,
        }
    }
}

impl Reservation {
    /// How many they are.
    pub fn bytes(&self) -> usize {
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
        let (limit, largest, reserve) = (
            ledger.limit,
            ledger.largest_message,
            ledger.limit / RESERVE_SHARE,
        );
        let own = ledger
            .by_account
            .get(&self.account)
            .map_or(0, |own| own - self.bytes);
        let others = ledger.total - self.bytes;
        let others_in_reserve = ledger.in_reserve - if self.is_in_reserve { self.bytes } else { 0 };
        // Whoever holds something leaves their rivals a share, and room for any one message.
        let spared = match self.account {
            Account::User(_) if own == 0 => 0,
            Account::Background(_) => limit / 2,
            _ => largest.max(own / 8),
        };
        let free = limit.saturating_sub(others - others_in_reserve + spared);
        let step = if is_whole {
            length
        } else {
            length.saturating_mul(2)
        }
        .min(largest);
        let wanted = if is_whole || step.saturating_add(largest) <= free {
            step
        } else {
            largest
        };
        if wanted <= free || (wanted <= self.bytes && !self.is_in_reserve) {
            self.set_in(&mut ledger, wanted, false);
        } else if spared == 0
            && step <= reserve / MODEST_SHARE
            && others_in_reserve + step <= reserve
            && (others + step).saturating_sub(limit) <= reserve
        {
            self.set_in(&mut ledger, step, true);
        } else {
            return false;
        }
        true
    }

    fn release(&mut self) {
        if self.bytes > 0 {
            let memory = self.memory.clone();
            self.set_in(&mut memory.ledger.lock(), 0, false);
        }
    }

    fn set_in(&mut self, ledger: &mut Ledger, bytes: usize, is_in_reserve: bool) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let own = ledger.by_account.entry(self.account.clone()).or_default();
        *own = *own - before + bytes;
        if *own == 0 {
            ledger.by_account.remove(&self.account);
        }
        ledger.total = ledger.total - before + bytes;
        ledger.in_reserve -= if self.is_in_reserve { before } else { 0 };
        ledger.in_reserve += if is_in_reserve { bytes } else { 0 };
        self.is_in_reserve = is_in_reserve;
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
    /// Takes up to `bytes` out of the room, for a message that is about to be written.
    pub fn hand_over(&self, bytes: usize) -> Reservation {
        let mut read = self.0.lock();
        let mut written = read.memory.nothing_for(read.account.clone());
        written.bytes = bytes.min(read.bytes);
        read.bytes -= written.bytes;
        written
    }

    /// Counts a reply of `bytes`, in place of what was `reserved` for reading it.
    pub(crate) fn take_over(&self, reserved: Option<&mut Reservation>, bytes: usize) {
        let mut held = self.0.lock();
        let memory = held.memory.clone();
        let mut ledger = memory.ledger.lock();
        if let Some(reserved) = reserved.filter(|it| Arc::ptr_eq(&it.memory, &memory)) {
            reserved.set_in(&mut ledger, 0, false);
        }
        held.set_in(&mut ledger, bytes, false);
    }

    pub(crate) fn clear(&self) {
        self.0.lock().release();
    }

    pub(crate) fn account(&self) -> Account {
        self.0.lock().account.clone()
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

    /// All the messages of `length` that `account` is given room for.
    fn fill(
        memory: &Arc<ReplyMemory>,
        account: &Account,
        length: usize,
        is_whole: bool,
    ) -> Vec<Reservation> {
        let take = || {
            let mut reservation = memory.nothing_for(account.clone());
            reservation
                .try_grow(length, is_whole)
                .then_some(reservation)
        };
        std::iter::from_fn(take).collect()
    }

    fn user(name: &str) -> Account {
        Account::User(name.into())
    }

    #[test]
    fn nobody_takes_the_room_for_anothers_largest_message() {
        for (account, count) in [
            (user("ada"), 10),
            (Account::Unknown, 10),
            (Account::Background("bob".into()), 6),
        ] {
            let memory = memory(500);
            let greedy = fill(&memory, &account, 40, true);
            assert_eq!(greedy.len(), count);
            assert!(!fill(&memory, &user("bob"), 100, true).is_empty());
            drop(greedy);
            let ledger = memory.ledger.lock();
            assert!(ledger.total == 0 && ledger.by_account.is_empty());
        }
    }

    #[test]
    fn a_modest_result_passes_when_several_users_hold_everything() {
        let memory = memory(1000);
        let _held = ["ada", "cy"].map(|name| fill(&memory, &user(name), 100, true));
        assert_eq!(memory.ledger.lock().total, 1000);
        assert_eq!(fill(&memory, &user("bob"), 3, false).len(), 1);
        assert_eq!(fill(&memory, &user("bob"), 30, false).len(), 0);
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
                    let mut reservation = memory.nothing_for(match random.u8(..9) {
                        0 => Account::Unknown,
                        1 => Account::Background("2".into()),
                        number => user(&number.to_string()),
                    });
                    let (length, is_known) = (random.usize(1..=100), random.bool());
                    for read in (1..=length).step_by(7) {
                        if read > reservation.bytes {
                            reservation
                                .grow(if is_known { length } else { read }, is_known)
                                .await;
                        }
                        assert!(memory.ledger.lock().total <= limit + limit / RESERVE_SHARE);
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
