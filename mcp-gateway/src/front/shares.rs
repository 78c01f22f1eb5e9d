//! Counts how much of a limited thing each user holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use dashmap::DashMap;
use mcp_auth::Caller;
use mcp_transport::is_within_share;

#[derive(Default)]
pub(super) struct Shares {
    total: AtomicUsize,
    by_user: DashMap<Box<str>, usize>,
}

/// An amount that counts against a user until this is dropped.
pub(super) struct Ticket {
    shares: Arc<Shares>,
    caller: Caller,
    amount: usize,
}

/// How things stood at one moment.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) own: usize,
    pub(super) total: usize,
}

impl Standing {
    pub(super) fn allows_more(self, limit: usize) -> bool {
        is_within_share(self.own, limit.saturating_sub(self.total))
    }
}

impl Shares {
    /// A ticket for nothing yet.
    pub(super) fn ticket(self: &Arc<Self>, caller: &Caller) -> Ticket {
        Ticket {
            shares: self.clone(),
            caller: caller.clone(),
            amount: 0,
        }
    }

    pub(super) fn standing(&self, caller: &Caller) -> Standing {
        let total = self.total.load(Ordering::Relaxed);
        let own = (total > 0).then(|| self.by_user.get(caller.user()).map(|own| *own));
        let own = own.flatten().unwrap_or(0);
        Standing { own, total }
    }
}

impl Ticket {
    /// Adds `amount`, and says how things stood before.
    pub(super) fn add(&mut self, amount: usize) -> Standing {
        let (by_user, user) = (&self.shares.by_user, self.caller.user());
        let mut held =
            (by_user.get_mut(user)).unwrap_or_else(|| by_user.entry(user.into()).or_default());
        let own = *held;
        *held += amount;
        self.amount += amount;
        let total = self.shares.total.fetch_add(amount, Ordering::Relaxed);
        Standing { own, total }
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(super) fn amount(&self) -> usize {
        self.amount
    }

    /// The same bytes, which keep this ticket until the last of them is dropped.
    pub(super) fn attached_to(self, bytes: Bytes) -> Bytes {
        struct Counted {
            bytes: Bytes,
            _ticket: Ticket,
        }
        impl AsRef<[u8]> for Counted {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        Bytes::from_owner(Counted {
            bytes,
            _ticket: self,
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.amount == 0 {
            return;
        }
        let Shares { total, by_user } = &*self.shares;
        total.fetch_sub(self.amount, Ordering::Relaxed);
        by_user.remove_if_mut(self.caller.user(), |_, held| {
            *held -= self.amount;
            *held == 0
        });
    }
}
