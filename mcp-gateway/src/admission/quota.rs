//! Counts how much of a limited thing each user holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;
use mcp_auth::Caller;
use mcp_config::fairness::is_within_share;

/// What each user holds of one limit.
#[derive(Default)]
pub(super) struct UserQuota {
    total: AtomicUsize,
    by_user: DashMap<Box<str>, usize>,
}

/// An amount that counts against a user until this is dropped.
pub(crate) struct Permit {
    quota: Arc<UserQuota>,
    caller: Caller,
    amount: usize,
}

/// What one user held at some moment, and what all did.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) own: usize,
    pub(super) total: usize,
}

impl Usage {
    pub(super) fn allows_more(self, limit: usize) -> bool {
        is_within_share(self.own, limit.saturating_sub(self.total))
    }
}

impl UserQuota {
    /// A permit for nothing yet.
    pub(super) fn permit(self: &Arc<Self>, caller: &Caller) -> Permit {
        Permit {
            quota: self.clone(),
            caller: caller.clone(),
            amount: 0,
        }
    }

    pub(super) fn usage(&self, caller: &Caller) -> Usage {
        let total = self.total.load(Ordering::Relaxed);
        let own = (total > 0).then(|| self.by_user.get(caller.user()).map(|own| *own));
        let own = own.flatten().unwrap_or(0);
        Usage { own, total }
    }
}

impl Permit {
    /// Adds `amount`, and returns the usage before that.
    pub(super) fn add(&mut self, amount: usize) -> Usage {
        let (by_user, user) = (&self.quota.by_user, self.caller.user());
        let mut held =
            (by_user.get_mut(user)).unwrap_or_else(|| by_user.entry(user.into()).or_default());
        let own = *held;
        *held += amount;
        self.amount += amount;
        let total = self.quota.total.fetch_add(amount, Ordering::Relaxed);
        Usage { own, total }
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(super) fn amount(&self) -> usize {
        self.amount
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.amount == 0 {
            return;
        }
        let UserQuota { total, by_user } = &*self.quota;
        total.fetch_sub(self.amount, Ordering::Relaxed);
        by_user.remove_if_mut(self.caller.user(), |_, held| {
            *held -= self.amount;
            *held == 0
        });
    }
}
