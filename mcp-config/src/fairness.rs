//! The one rule by which users share what [`Limits`](crate::Limits) bound: nobody takes all of it, and
//! at a cap whoever holds most gives way first.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

/// With more users than this, those who have been active within [`LATELY`] give way by lot. In order
/// of age, users who take turns would each evict the one who comes next.
const CROWD: usize = 64;
const LATELY: Duration = Duration::from_secs(60);

/// Whether someone who has `held` of a resource may take more of the `free` rest. Alone, they get
/// eight ninths of it; rivals converge on equal shares, and some is always left for a newcomer.
pub fn is_within_share(held: usize, free: usize) -> bool {
    held < free.saturating_mul(8)
}

/// The entries of a full table that may go to make room for `newcomer`, in the order in which they
/// should. Each is its user, how long it has been idle (`None` while it is in use), and its key.
///
/// The next to go is always the longest idle of whoever then holds most. Nobody gives way to a
/// newcomer who holds as many.
///
/// ```
/// use std::time::Duration;
///
/// let idle = |seconds| Some(Duration::from_secs(seconds));
/// let entries = [("ada", idle(1), 'a'), ("ada", idle(2), 'b'), ("bob", idle(9), 'c')];
/// assert_eq!(mcp_config::fairness::eviction_order(entries, &"eve"), ['b', 'c', 'a']);
/// assert_eq!(mcp_config::fairness::eviction_order(entries, &"ada"), ['b', 'a']);
/// ```
pub fn eviction_order<User: Hash + Eq, Key>(
    entries: impl IntoIterator<Item = (User, Option<Duration>, Key)>,
    newcomer: &User,
) -> Vec<Key> {
    let mut by_user = HashMap::<User, Vec<_>>::new();
    for (user, idle, key) in entries {
        by_user.entry(user).or_default().push((idle, key));
    }
    let of_newcomer = by_user.get(newcomer).map_or(0, Vec::len);
    let least_idle = if by_user.len() > CROWD {
        LATELY
    } else {
        Duration::ZERO
    };
    let mut ranked = Vec::new();
    // The map's order is the lot, and the sort below keeps it among equals.
    for (user, mut own) in by_user {
        own.sort_by_key(|(idle, _)| Reverse(*idle));
        for (held, (idle, key)) in (1..=own.len()).rev().zip(own) {
            if let Some(idle) = idle.filter(|_| held > of_newcomer || user == *newcomer) {
                ranked.push((Reverse((held, idle.max(least_idle))), key));
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, key)| key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_counts_and_stays() {
        let idle = Some(Duration::ZERO);
        let entries = [("ada", None, 1), ("ada", None, 2), ("bob", idle, 3)];
        assert_eq!(eviction_order(entries, &"ada"), [0; 0]);
        assert_eq!(eviction_order(entries, &"eve"), [3]);
    }

    #[test]
    fn a_few_users_more_than_fit_miss_a_few_times_and_not_every_time() {
        let (users, room, mut misses) = (275_u64, 256, 0);
        let mut last_used = HashMap::<u64, u64>::new();
        for now in 0..users * 5 {
            let user = now % users;
            if !last_used.contains_key(&user) && last_used.len() == room {
                let entry =
                    |(it, at): (&u64, &u64)| (*it, Some(Duration::from_millis(now - at)), *it);
                last_used.remove(&eviction_order(last_used.iter().map(entry), &user)[0]);
                misses += 1;
            }
            last_used.insert(user, now);
        }
        assert!(misses < users * 5 / 4, "{misses}");
    }
}
