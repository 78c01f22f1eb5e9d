//! The tools that each thread (conversation) has found. Losing them costs only another search, so they
//! live in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use mcp_config::fairness::eviction_order;
use tokio::sync::watch;
use tokio::time::Instant;

/// Past this, the tools that were found longest ago give way.
const MAX_TOOLS_PER_THREAD: usize = 64;
/// Past this, a tenth of them give way.
const MAX_THREADS: usize = 10_000;
/// Threads share this many wake-up signals, so that a search wakes few streams but its own.
const SIGNALS: usize = 1024;

/// The tools that searches have found, by thread. `K` names a thread.
///
/// A promotion is tied to a `catalog_hash`, such as the [fingerprint](crate::View::fingerprint) of
/// the list of tools, and lapses when that changes. The 64 latest tools of each of 10,000 threads are
/// kept, and threads give way by the [fairness rule](eviction_order).
pub struct Promotions<K> {
    threads: DashMap<K, Thread>,
    /// Each is made when it is first needed, since together they are large.
    signals: Vec<OnceLock<watch::Sender<()>>>,
}

struct Thread {
    user: Arc<str>,
    catalog_hash: u64,
    tools: Promoted,
    last_search: Instant,
}

/// The exposed names of the tools that one thread has found. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Promoted(
    /// Each name has a number that is higher the later it was found.
    Option<Arc<BTreeMap<String, u64>>>,
);

impl Promoted {
    /// The names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|it| it.keys()).map(String::as_str)
    }

    /// Whether the tool of this exposed name has been found.
    pub fn contains(&self, name: &str) -> bool {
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

impl<K> fmt::Debug for Promotions<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promotions").finish_non_exhaustive()
    }
}

impl<K: Hash + Eq> Default for Promotions<K> {
    fn default() -> Self {
        Self {
            threads: DashMap::new(),
            signals: (0..SIGNALS).map(|_| OnceLock::new()).collect(),
        }
    }
}

impl<K: Hash + Eq + Clone> Promotions<K> {
    /// What the thread `key` has found in the catalog that has this hash.
    pub fn of(&self, key: &K, catalog_hash: u64) -> Promoted {
        let thread = self.threads.get(key);
        let current = thread.filter(|thread| thread.catalog_hash == catalog_hash);
        current.map(|it| it.tools.clone()).unwrap_or_default()
    }

    /// Adds to what was found in the same catalog, or replaces what was found in another. Says
    /// whether anything is new. The thread `key` is one of `user`'s.
    pub fn add(&self, user: &str, key: &K, catalog_hash: u64, names: &[&str]) -> bool {
        if names.is_empty() {
            return false;
        }
        self.make_room(user);
        let fresh = || Thread {
            user: user.into(),
            catalog_hash,
            tools: Promoted::default(),
            last_search: Instant::now(),
        };
        let mut thread = self.threads.entry(key.clone()).or_insert_with(fresh);
        if thread.catalog_hash != catalog_hash {
            *thread = fresh();
        }
        thread.last_search = Instant::now();
        let new = names.iter().filter(|name| thread.tools.add(name)).count();
        drop(thread);
        if new > 0 {
            self.signal(key).send_replace(());
        }
        new > 0
    }

    /// Ticks whenever the promotions of the thread `key` change, and now and then when they do not.
    pub fn watch(&self, key: &K) -> watch::Receiver<()> {
        self.signal(key).subscribe()
    }

    fn signal(&self, key: &K) -> &watch::Sender<()> {
        let number = self.threads.hasher().hash_one(key) as usize % SIGNALS;
        self.signals[number].get_or_init(watch::Sender::default)
    }

    fn make_room(&self, newcomer: &str) {
        if self.threads.len() < MAX_THREADS {
            return;
        }
        let threads = self.threads.iter();
        let threads = threads.map(|it| {
            (
                it.user.clone(),
                Some(it.last_search.elapsed()),
                it.key().clone(),
            )
        });
        for key in eviction_order(threads, &newcomer.into())
            .iter()
            .take(MAX_THREADS / 10)
        {
            self.threads.remove(key);
            self.signal(key).send_replace(());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_tool_found_longest_ago_gives_way() {
        let (promotions, key) = (Promotions::default(), "thread");
        for number in 0..MAX_TOOLS_PER_THREAD {
            assert!(promotions.add("ada", &key, 1, &[&number.to_string()]));
        }
        assert!(!promotions.add("ada", &key, 1, &["0"]));
        assert!(promotions.add("ada", &key, 1, &["new"]));
        let promoted = promotions.of(&key, 1);
        let kept = ["0", "1", "2", "new"].map(|name| promoted.contains(name));
        assert_eq!(kept, [true, false, true, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_threads_of_the_user_who_has_most_give_way() {
        let promotions = Promotions::default();
        promotions.add("bob", &usize::MAX, 1, &["tool"]);
        for number in 0..=MAX_THREADS {
            promotions.add("ada", &number, 1, &["tool"]);
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        assert!(promotions.threads.len() <= MAX_THREADS);
        let kept = [0, MAX_THREADS / 2, MAX_THREADS, usize::MAX];
        let kept = kept.map(|number| promotions.of(&number, 1).contains("tool"));
        assert_eq!(kept, [false, true, true, true]);
    }
}
