//! What is remembered about each account between requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcp_config::Secret;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::{CredentialError, TokenKey, TokenRecord};

const MAX_ACCOUNTS: usize = 4096;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The accounts in recent use. All of this can be read from the store again.
#[derive(Default)]
pub(super) struct Accounts(Mutex<HashMap<String, Arc<Account>>>);

impl Accounts {
    pub(super) fn get(&self, user: Option<&str>, key: impl FnOnce() -> TokenKey) -> Arc<Account> {
        // No user's id is empty.
        let name = user.unwrap_or_default();
        let mut accounts = self.0.lock();
        if let Some(account) = accounts.get(name) {
            return account.clone();
        }
        if accounts.len() >= MAX_ACCOUNTS {
            // Each user has one, so it is by lot: the order of the map.
            let is_idle =
                |_: &String, it: &mut Arc<Account>| Arc::strong_count(it) == 1 && !it.has_unsaved();
            accounts
                .extract_if(is_idle)
                .take(MAX_ACCOUNTS / 64)
                .for_each(drop);
        }
        let account = Arc::new(Account {
            key: key(),
            held: Mutex::default(),
            ledger: Arc::default(),
        });
        accounts.insert(name.to_owned(), account.clone());
        account
    }

    pub(super) fn with_unsaved(&self) -> Vec<Arc<Account>> {
        let accounts = self.0.lock();
        let unsaved = accounts.values().filter(|account| account.has_unsaved());
        unsaved.cloned().collect()
    }
}

pub(super) struct Account {
    pub(super) key: TokenKey,
    held: Mutex<Option<Held>>,
    /// Whoever holds this is the one task that may change the account.
    ledger: Arc<tokio::sync::Mutex<Ledger>>,
}

impl Account {
    pub(super) async fn turn(&self) -> OwnedMutexGuard<Ledger> {
        self.ledger.clone().lock_owned().await
    }

    pub(super) fn try_turn(&self) -> Option<OwnedMutexGuard<Ledger>> {
        self.ledger.clone().try_lock_owned().ok()
    }

    pub(super) fn held(&self) -> Option<Held> {
        self.held.lock().clone()
    }

    pub(super) fn hold(&self, held: Held) {
        *self.held.lock() = Some(held);
    }

    pub(super) fn forget(&self) {
        *self.held.lock() = None;
    }

    /// The header, if it is still good, with its next review put off for a moment.
    pub(super) fn postpone_review(&self) -> Option<Secret> {
        let mut held = self.held.lock();
        let held = held.as_mut().filter(|held| held.is_valid())?;
        held.review_at = Some(SystemTime::now() + FIRST_PAUSE);
        Some(held.header.clone())
    }

    fn has_unsaved(&self) -> bool {
        self.try_turn()
            .is_none_or(|ledger| ledger.unsaved.is_some())
    }
}

/// A token in use. Its times are the wall clock's, which also runs while a laptop sleeps. `None`
/// is never.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) header: Secret,
    pub(super) expires_at: Option<SystemTime>,
    pub(super) renew_at: Option<SystemTime>,
    /// When to look at the store again.
    pub(super) review_at: Option<SystemTime>,
}

impl Held {
    pub(super) fn is_valid(&self) -> bool {
        !has_passed(self.expires_at)
    }

    pub(super) fn is_due(&self) -> bool {
        has_passed(self.renew_at)
    }

    pub(super) fn needs_review(&self) -> bool {
        has_passed(self.review_at)
    }
}

fn has_passed(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}

/// How an account's recent renewals went.
#[derive(Default)]
pub(super) struct Ledger {
    /// The last failure, which is repeated to callers until its pause ends.
    pub(super) failure: Option<CredentialError>,
    pub(super) failures: Streak,
    /// Renewals that a 401 forced.
    pub(super) refusals: Streak,
    /// A renewal that the store would not take. Its refresh token exists nowhere else.
    pub(super) unsaved: Option<Unsaved>,
}

pub(super) struct Unsaved {
    /// The refresh token in the store, which is spent.
    pub(super) replaces: Option<Secret>,
    pub(super) record: TokenRecord,
}

/// Events in close succession, each of which doubles a pause.
#[derive(Default)]
pub(super) struct Streak {
    count: u32,
    last: Option<Instant>,
}

impl Streak {
    pub(super) fn extend(&mut self) {
        let is_over = self
            .last
            .is_some_and(|last| last.elapsed() > 2 * LONGEST_PAUSE);
        self.count = if is_over {
            1
        } else {
            self.count.saturating_add(1)
        };
        self.last = Some(Instant::now());
    }

    /// Whether a pause is running, given that the first `free` events cause none.
    pub(super) fn is_pausing(&self, free: u32) -> bool {
        let (Some(last), Some(doublings)) = (self.last, self.count.checked_sub(free + 1)) else {
            return false;
        };
        last.elapsed() < LONGEST_PAUSE.min(FIRST_PAUSE * (1 << doublings.min(6)))
    }
}
