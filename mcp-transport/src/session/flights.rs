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
        if self.strays.len() == MAX_STRAYS {
            self.strays.pop_front();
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
        let now = Instant::now();
        let strays = self.strays.iter().filter(|stray| stray.until > now);
        let mut clients = calls
            .iter()
            .filter_map(|flight| Some(&flight.client.as_ref()?.id))
            .chain(strays.map(|stray| &stray.client));
        let first = clients.next();
        if clients.any(|client| Some(client) != first) {
            return Vec::new();
        }
        calls.sort_by_key(|flight| std::cmp::Reverse(flight.id));
        calls
    }
}

/// Our ids are integers, but some servers send them back as strings or as `1.0`.
fn our_id(id: &Json) -> Option<u64> {
    let digits = id.as_str().trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}
