//! The requests in flight on one connection, and whose they are.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::Flight;
use crate::ClientId;
use crate::wire::Json;

const MAX_STRAYS: usize = 256;

#[derive(Default)]
pub(super) struct Flights {
    by_id: HashMap<u64, Arc<Flight>>,
    strays: VecDeque<Stray>,
    /// Of the strays that there was no room for: until when one may run, and whose they all are, if
    /// they are one client's.
    evicted: Option<(Instant, Option<ClientId>)>,
}

/// A call that its client gave up on, and that the server may still be running.
struct Stray {
    id: u64,
    client: ClientId,
    until: Instant,
}

impl Flights {
    pub(super) fn insert(&mut self, flight: Arc<Flight>) {
        self.by_id.insert(flight.id, flight);
    }

    pub(super) fn remove(&mut self, id: u64) {
        self.by_id.remove(&id);
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Flight>> {
        self.by_id.values()
    }

    pub(super) fn get(&self, id: &Json) -> Option<Arc<Flight>> {
        self.by_id.get(&our_id(id)?).cloned()
    }

    pub(super) fn note_stray(&mut self, id: u64, client: ClientId, until: Instant) {
        if self.strays.len() == MAX_STRAYS
            && let Some(oldest) = self.strays.pop_front()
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
        self.strays.push_back(Stray { id, client, until });
    }

    pub(super) fn note_late_reply(&mut self, id: &Json) {
        let id = our_id(id);
        self.strays.retain(|stray| Some(stray.id) != id);
    }

    /// The call that waits for the result of `task` on a client's behalf.
    pub(super) fn awaiting_task(&self, task: &str) -> Vec<Arc<Flight>> {
        let awaits =
            |f: &&Arc<Flight>| f.client.is_some() && f.awaited_task.as_deref() == Some(task);
        self.all().filter(awaits).take(1).cloned().collect()
    }

    /// The clients' calls, newest first, if they are all one client's. Otherwise none: nothing on a
    /// shared stream says which call a server's message is about.
    pub(super) fn of_sole_client(&self) -> Vec<Arc<Flight>> {
        let calls = self
            .all()
            .filter(|f| f.client.is_some() && f.awaited_task.is_none() && !f.is_finished());
        let mut calls: Vec<_> = calls.cloned().collect();
        let mut clients = calls.iter().filter_map(|it| Some(&it.client.as_ref()?.id));
        let first = clients.next();
        if clients.any(|it| Some(it) != first) || !first.is_some_and(|it| self.has_all_strays(it)) {
            return Vec::new();
        }
        calls.sort_by_key(|flight| std::cmp::Reverse(flight.id));
        calls
    }

    fn has_all_strays(&self, client: &ClientId) -> bool {
        let now = Instant::now();
        let kept = self.strays.iter().map(|it| (it.until, Some(&it.client)));
        let evicted = self.evicted.iter().map(|(until, it)| (*until, it.as_ref()));
        kept.chain(evicted)
            .all(|(until, owner)| until <= now || owner == Some(client))
    }
}

/// Our ids are integers, but some servers send them back as strings or as `1.0`.
fn our_id(id: &Json) -> Option<u64> {
    let digits = id.as_str().trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_cannot_push_anothers_stray_out_of_mind() {
        let (mut flights, ann, bob) = (Flights::default(), ClientId::unique(), ClientId::unique());
        let after = |seconds| Instant::now() + Duration::from_secs(seconds);
        flights.note_stray(0, ann, after(10));
        for id in 1..=MAX_STRAYS as u64 {
            flights.note_stray(id, bob.clone(), after(60));
        }
        assert!(!flights.has_all_strays(&bob));
        tokio::time::advance(Duration::from_secs(10)).await;
        flights.note_stray(999, bob.clone(), after(60));
        assert!(flights.has_all_strays(&bob));
    }
}
