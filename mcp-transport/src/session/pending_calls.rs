//! The requests in flight on one connection, and whose they are.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::PendingCall;
use crate::ClientId;
use crate::wire::Json;

const MAX_ABANDONED: usize = 256;

#[derive(Default)]
pub(super) struct PendingCalls {
    by_id: BTreeMap<u64, Arc<PendingCall>>,
    abandoned: VecDeque<AbandonedCall>,
    /// A summary of the abandoned calls that there was no room for: until when one may run, and whose
    /// they all are, if they are one client's.
    evicted: Option<(Instant, Option<ClientId>)>,
}

/// A call that its client gave up on, and that the server may still be running.
struct AbandonedCall {
    id: u64,
    client: ClientId,
    until: Instant,
}

impl PendingCalls {
    pub(super) fn insert(&mut self, pending: Arc<PendingCall>) {
        self.by_id.insert(pending.id, pending);
    }

    pub(super) fn remove(&mut self, id: u64) {
        self.by_id.remove(&id);
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<PendingCall>> {
        self.by_id.values()
    }

    pub(super) fn get(&self, id: &Json) -> Option<Arc<PendingCall>> {
        self.by_id.get(&our_id(id)?).cloned()
    }

    pub(super) fn note_abandoned(&mut self, id: u64, client: ClientId, until: Instant) {
        if self.abandoned.len() == MAX_ABANDONED
            && let Some(oldest) = self.abandoned.pop_front()
        {
            let earlier = self.evicted.take().filter(|(end, _)| *end > Instant::now());
            self.evicted = Some(match earlier {
                Some((end, owner)) => (
                    end.max(oldest.until),
                    owner.filter(|it| *it == oldest.client),
                ),
                None => (oldest.until, Some(oldest.client)),
            });
        }
        self.abandoned
            .push_back(AbandonedCall { id, client, until });
    }

    pub(super) fn note_late_reply(&mut self, id: &Json) {
        let id = our_id(id);
        self.abandoned.retain(|call| Some(call.id) != id);
    }

    /// The call that waits for the result of `task` on a client's behalf.
    pub(super) fn awaiting_task(&self, task: &str) -> Vec<Arc<PendingCall>> {
        let awaits =
            |f: &&Arc<PendingCall>| f.client().is_some() && f.awaited_task.as_deref() == Some(task);
        self.all().filter(awaits).take(1).cloned().collect()
    }

    /// The clients' calls, newest first, if they are all one client's. Otherwise none: nothing on a
    /// shared stream says which call a server's message is about.
    pub(super) fn of_sole_client(&self) -> Vec<Arc<PendingCall>> {
        let calls = self
            .all()
            .filter(|f| f.client().is_some() && f.awaited_task.is_none() && !f.is_finished());
        let mut calls: Vec<_> = calls.cloned().collect();
        let mut clients = calls.iter().filter_map(|it| Some(&it.client()?.id));
        let first = clients.next();
        if clients.any(|it| Some(it) != first)
            || !first.is_some_and(|it| self.owns_all_abandoned(it))
        {
            return Vec::new();
        }
        calls.sort_by_key(|pending| std::cmp::Reverse(pending.id));
        calls
    }

    fn owns_all_abandoned(&self, client: &ClientId) -> bool {
        let now = Instant::now();
        let kept = self.abandoned.iter().map(|it| (it.until, Some(&it.client)));
        let evicted = self.evicted.iter().map(|(until, it)| (*until, it.as_ref()));
        kept.chain(evicted)
            .all(|(until, owner)| until <= now || owner == Some(client))
    }
}

/// The number in `id`. Ours are integers, but some servers send them back as strings or as `1.0`.
pub(super) fn our_id(id: &Json) -> Option<u64> {
    let digits = id.as_str().trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_cannot_push_anothers_abandoned_call_out_of_the_table() {
        let (mut pending_calls, ann, bob) = (
            PendingCalls::default(),
            ClientId::unique(),
            ClientId::unique(),
        );
        let after = |seconds| Instant::now() + Duration::from_secs(seconds);
        pending_calls.note_abandoned(0, ann, after(10));
        for id in 1..=MAX_ABANDONED as u64 {
            pending_calls.note_abandoned(id, bob.clone(), after(60));
        }
        assert!(!pending_calls.owns_all_abandoned(&bob));
        tokio::time::advance(Duration::from_secs(10)).await;
        pending_calls.note_abandoned(999, bob.clone(), after(60));
        assert!(pending_calls.owns_all_abandoned(&bob));
    }
}
