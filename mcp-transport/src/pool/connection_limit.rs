//! The caps on processes and sessions. A connection holds a permit until it is really gone; a child
//! whose handshake fails gives its permit up at once, and may take a few seconds more to end.

use std::pin::pin;
use std::sync::Arc;

use mcp_config::fairness::{eviction_order, is_within_share};
use mcp_config::{Endpoint, LOCAL_USER, Limits, Server};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::slot::Slot;
use crate::{Error, ErrorKind, Partition};

#[derive(Default)]
pub(super) struct ConnectionLimit {
    taken: Mutex<Vec<Holder>>,
    /// Signalled when a permit is freed or its holder falls idle.
    changed: Notify,
    /// Has one more owner for each connection that waits for a permit.
    waiters: Arc<()>,
}

struct Holder {
    server: Arc<Server>,
    slot: Arc<Slot>,
}

pub(super) struct Permit<'a> {
    limit: &'a ConnectionLimit,
    slot: &'a Arc<Slot>,
}

/// The holders that one cap counts.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    SameServer,
    SameOwnersProcesses,
    AllProcesses,
}

impl ConnectionLimit {
    /// Signalling takes a lock that every call would share, so it is done only for a listener.
    pub(super) fn holder_fell_idle(&self) {
        if Arc::strong_count(&self.waiters) > 1 {
            self.changed.notify_waiters();
        }
    }

    pub(super) fn any(&self, matches: impl Fn(&Partition) -> bool) -> bool {
        let taken = self.taken.lock();
        taken.iter().any(|holder| matches(&holder.slot.partition))
    }

    pub(super) fn process_count(&self) -> usize {
        let taken = self.taken.lock();
        taken.iter().filter(|it| it.is_process()).count()
    }

    /// Takes a permit, evicting an idle connection if it must, or waits briefly and gives up.
    pub(super) async fn take<'a>(
        &'a self,
        server: &Arc<Server>,
        slot: &'a Arc<Slot>,
        limits: &Limits,
    ) -> Result<Permit<'a>, Error> {
        let deadline = Instant::now() + limits.queue_wait;
        let (_waiting, mut victim) = (self.waiters.clone(), None);
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            let newcomer = Holder {
                server: server.clone(),
                slot: slot.clone(),
            };
            let Err(refusal) = self.try_take(newcomer, limits, &mut victim) else {
                return Ok(Permit { limit: self, slot });
            };
            // A victim's permit comes free in a bounded time, so that is always worth waiting for.
            if victim.is_some() {
                changed.await;
            } else if timeout_at(deadline, changed).await.is_err() {
                return Err(refusal);
            }
        }
    }

    fn try_take(
        &self,
        newcomer: Holder,
        limits: &Limits,
        victim: &mut Option<Arc<Slot>>,
    ) -> Result<(), Error> {
        let mut taken = self.taken.lock();
        let rivals = |scope| {
            let newcomer = &newcomer;
            taken
                .iter()
                .filter(move |other| newcomer.competes_with(other, scope))
        };
        let owner = &*newcomer.slot.partition.key.owner;
        let is_barred = |(scope, cap, _): &(Scope, usize, &str)| {
            let free = cap.saturating_sub(rivals(*scope).count());
            // The local user is alone, and home connections are everyone's.
            if *scope == Scope::SameOwnersProcesses || matches!(owner, "" | LOCAL_USER) {
                return free == 0;
            }
            let held = rivals(*scope).filter(|it| it.owner() == owner).count();
            // A connection can stay busy for hours, so under a small cap too the last is kept free.
            !is_within_share(held, free) || (free == 1 && held > 1)
        };
        let Some((scope, cap, setting)) = newcomer.caps(limits).into_iter().find(is_barred) else {
            taken.push(newcomer);
            return Ok(());
        };

        victim.take_if(|victim| !taken.iter().any(|other| Arc::ptr_eq(&other.slot, victim)));
        if victim.is_none() {
            // While there is room, it is only the newcomer's own share that is used up.
            let is_full = rivals(scope).count() >= cap;
            let (homes, owned): (Vec<_>, Vec<_>) = rivals(scope)
                .filter(|it| is_full || it.owner() == owner)
                .map(|it| {
                    (
                        it.owner(),
                        it.slot.idle_since().map(|at| at.elapsed()),
                        &it.slot,
                    )
                })
                .partition(|(owner, ..)| owner.is_empty());
            // Home connections are everyone's, and go last.
            let mut order = eviction_order(owned, &owner)
                .into_iter()
                .chain(eviction_order(homes, &""));
            *victim = order.find(|slot| slot.retire_if_idle()).cloned();
        }
        let problem = format!(
            "the caller's share of the {cap} connections that `{setting}` allows is busy; try again shortly"
        );
        Err(Error::not_sent(ErrorKind::Busy, problem))
    }
}

impl Holder {
    fn owner(&self) -> &str {
        &self.slot.partition.key.owner
    }

    fn is_process(&self) -> bool {
        matches!(self.server.endpoint, Endpoint::Stdio(_))
    }

    /// Narrowest first, since a permit freed in a narrow scope is free in the wider ones too.
    fn caps(&self, limits: &Limits) -> Vec<(Scope, usize, &'static str)> {
        if !self.is_process() {
            let cap = limits.max_remote_sessions_per_server;
            return vec![(
                Scope::SameServer,
                cap,
                "limits.max_remote_sessions_per_server",
            )];
        }
        let per_user = limits.max_processes_per_user;
        vec![
            (
                Scope::SameOwnersProcesses,
                per_user,
                "limits.max_processes_per_user",
            ),
            match self.server.max_processes {
                Some(cap) => (Scope::SameServer, cap, "max_processes"),
                None => (
                    Scope::SameServer,
                    limits.max_processes_per_server,
                    "limits.max_processes_per_server",
                ),
            },
            (
                Scope::AllProcesses,
                limits.max_processes,
                "limits.max_processes",
            ),
        ]
    }

    fn competes_with(&self, other: &Self, scope: Scope) -> bool {
        let (mine, theirs) = (&self.slot.partition, &other.slot.partition);
        match scope {
            Scope::SameServer => self.server.name == other.server.name,
            Scope::SameOwnersProcesses => {
                other.is_process() && !mine.is_ownerless() && mine.key.owner == theirs.key.owner
            }
            Scope::AllProcesses => other.is_process(),
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut taken = self.limit.taken.lock();
        taken.retain(|holder| !Arc::ptr_eq(&holder.slot, self.slot));
        self.limit.changed.notify_waiters();
    }
}
