//! Keeps the reader of one stream within the memory for replies.

use std::sync::atomic::Ordering;

use super::{PendingCall, Router};
use crate::Reservation;
use crate::reply_memory::Account;

/// A message of up to this size never waits. The limits on calls bound their number.
pub(super) const SMALL_BYTES: usize = 64 * 1024;

/// The room for the message that is being read. The default never waits.
#[derive(Default)]
pub(crate) struct Intake<'a> {
    router: Option<&'a Router>,
    /// The request whose own response the stream is.
    owner: Option<&'a PendingCall>,
    reservation: Option<Reservation>,
}

/// Stops the quiet time of the calls that a waiting reader holds up.
struct Pause<'a>(&'a Router, Option<&'a PendingCall>);

impl<'a> Intake<'a> {
    /// For a stream that all calls share.
    pub(crate) fn shared(router: &'a Router) -> Self {
        Self {
            router: Some(router),
            ..Self::default()
        }
    }

    /// For the response to `request`.
    pub(crate) fn of(router: &'a Router, request: &'a PendingCall) -> Self {
        Self {
            router: request.room.as_ref().map(|_| router),
            owner: Some(request),
            reservation: None,
        }
    }

    /// Waits until the message may have `length` bytes, which is all of it if `is_whole`.
    pub(crate) async fn make_room(&mut self, length: usize, is_whole: bool) {
        let reserved = self.reservation.as_ref().map_or(0, Reservation::bytes);
        if let Some(router) = self.router.filter(|_| length > SMALL_BYTES.max(reserved)) {
            Box::pin(self.wait(router, length, is_whole)).await;
        }
    }

    async fn wait(&mut self, router: &Router, length: usize, is_whole: bool) {
        let owner = self.owner;
        let reservation = self.reservation.get_or_insert_with(|| {
            let account = owner.map_or_else(
                || sole_account(router),
                |it| Some(it.room.as_ref()?.account()),
            );
            router
                .target
                .memory
                .nothing_for(account.unwrap_or(Account::Unknown))
        });
        let _pause = Pause::begin(router, self.owner);
        reservation.grow(length, is_whole).await;
    }

    /// Ends the message. Its room is free once the result is dropped.
    pub(super) fn take(&mut self) -> Option<Reservation> {
        self.reservation.take()
    }
}

/// The account of the calls in flight, if they all have the same.
fn sole_account(router: &Router) -> Option<Account> {
    let calls = router.pending_calls.lock();
    let mut accounts = calls
        .all()
        .filter_map(|it| Some(it.room.as_ref()?.account()));
    accounts
        .next()
        .filter(|first| accounts.all(|it| it == *first))
}

impl<'a> Pause<'a> {
    fn begin(router: &'a Router, owner: Option<&'a PendingCall>) -> Self {
        match owner {
            Some(owner) => owner.excuse_silence(),
            None => router.is_paused.store(true, Ordering::Relaxed),
        }
        Self(router, owner)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let Self(router, owner) = self;
        if let Some(owner) = owner {
            return owner.end_excuse();
        }
        router.pending_calls.lock().all().for_each(|it| it.renew());
        router.is_paused.store(false, Ordering::Relaxed);
    }
}
