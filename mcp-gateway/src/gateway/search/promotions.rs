//! The tools that each user and thread has found. Losing them costs only another search, so they
//! live in memory.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use mcp_auth::Caller;
use tokio::sync::watch;
use tokio::time::Instant;

/// Past this, the tools that were found longest ago give way.
const MAX_TOOLS_PER_THREAD: usize = 64;
/// Past this, the tenth of them that searched longest ago give way.
const MAX_THREADS: usize = 10_000;
/// Threads share this many wake-up signals, so that a search wakes few streams but its own.
const BELLS: usize = 1024;

pub(crate) struct Promotions {
    threads: DashMap<Caller, Thread>,
    /// Each is made when it is first needed, since together they are large.
    bells: Vec<OnceLock<watch::Sender<()>>>,
}

struct Thread {
    catalog_hash: u64,
    tools: Promoted,
    last_search: Instant,
}

/// Exposed names, each with a number that is higher the later it was found.
#[derive(Clone, Default)]
pub(in crate::gateway) struct Promoted(Option<Arc<BTreeMap<String, u64>>>);

impl Promoted {
    pub(in crate::gateway) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|it| it.keys()).map(String::as_str)
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|it| it.contains_key(name))
    }

    /// Says whether `name` is new.
    fn add(&mut self, name: &str) -> bool {
        let names = Arc::make_mut(self.0.get_or_insert_default());
        let next = names.values().max().map_or(0, |latest| latest + 1);
        let is_new = names.insert(name.to_owned(), next).is_none();
        if names.len() > MAX_TOOLS_PER_THREAD {
            let oldest = names.values().min().copied();
            names.retain(|_, number| Some(*number) != oldest);
        }
        is_new
    }
}

impl Default for Promotions {
    fn default() -> Self {
        Self {
            threads: DashMap::new(),
            bells: (0..BELLS).map(|_| OnceLock::new()).collect(),
        }
    }
}

impl Promotions {
    pub(super) fn of(&self, caller: &Caller, catalog_hash: u64) -> Promoted {
        let thread = self.threads.get(caller);
        let current = thread.filter(|thread| thread.catalog_hash == catalog_hash);
        current.map(|it| it.tools.clone()).unwrap_or_default()
    }

    /// Adds to what was found in the same catalog, or replaces what was found in another. Says
    /// whether anything is new.
    pub(super) fn add(&self, caller: &Caller, catalog_hash: u64, names: &[&str]) -> bool {
        if names.is_empty() {
            return false;
        }
        self.make_room();
        let fresh = || Thread {
            catalog_hash,
            tools: Promoted::default(),
            last_search: Instant::now(),
        };
        let mut thread = self.threads.entry(caller.clone()).or_insert_with(fresh);
        if thread.catalog_hash != catalog_hash {
            *thread = fresh();
        }
        thread.last_search = Instant::now();
        let new = names.iter().filter(|name| thread.tools.add(name)).count();
        drop(thread);
        if new > 0 {
            self.bell(caller).send_replace(());
        }
        new > 0
    }

    /// Ticks whenever `caller`'s promotions change, and now and then when they do not.
    pub(crate) fn watch(&self, caller: &Caller) -> watch::Receiver<()> {
        self.bell(caller).subscribe()
    }

    fn bell(&self, caller: &Caller) -> &watch::Sender<()> {
        let number = self.threads.hasher().hash_one(caller) as usize % BELLS;
        self.bells[number].get_or_init(watch::Sender::default)
    }

    fn make_room(&self) {
        if self.threads.len() < MAX_THREADS {
            return;
        }
        let age = |it: dashmap::mapref::multiple::RefMulti<'_, Caller, Thread>| {
            (it.last_search, it.key().clone())
        };
        let mut ages: Vec<_> = self.threads.iter().map(age).collect();
        ages.sort_unstable_by_key(|(last_search, _)| *last_search);
        for (_, caller) in ages.iter().take(MAX_THREADS / 10) {
            self.threads.remove(caller);
            self.bell(caller).send_replace(());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_tool_found_longest_ago_gives_way() {
        let (promotions, caller) = (Promotions::default(), Caller::local());
        for number in 0..MAX_TOOLS_PER_THREAD {
            assert!(promotions.add(&caller, 1, &[&number.to_string()]));
        }
        assert!(!promotions.add(&caller, 1, &["0"]));
        assert!(promotions.add(&caller, 1, &["new"]));
        let promoted = promotions.of(&caller, 1);
        let kept = ["0", "1", "2", "new"].map(|name| promoted.contains(name));
        assert_eq!(kept, [true, false, true, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_threads_that_searched_longest_ago_give_way() {
        let promotions = Promotions::default();
        let thread = |number: usize| Caller::local().with_thread(&number.to_string()).unwrap();
        for number in 0..=MAX_THREADS {
            promotions.add(&thread(number), 1, &["tool"]);
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        assert!(promotions.threads.len() <= MAX_THREADS);
        let kept = [0, MAX_THREADS / 2, MAX_THREADS];
        let kept = kept.map(|number| promotions.of(&thread(number), 1).contains("tool"));
        assert_eq!(kept, [false, true, true]);
    }
}
