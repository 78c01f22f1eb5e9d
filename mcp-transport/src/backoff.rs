//! Delays between attempts to reconnect.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(60);
/// Connecting is not enough to start over: a server that crashes soon after would never slow us.
const STABLE: Duration = Duration::from_secs(30);

/// Delays that double from 1 s to 60 s, with jitter so that many clients do not return together.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn next_delay(&mut self) -> Duration {
        let nominal = (FIRST * (1 << self.failures.min(6))).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        let jittered = nominal.mul_f64(0.75 + fastrand::f64() / 2.0);
        jittered.clamp(FIRST, LONGEST)
    }

    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }

    pub(crate) fn reset_if_stable(&mut self, uptime: Duration) {
        if uptime >= STABLE {
            self.reset();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_from_one_second_to_a_minute_and_start_over_only_after_a_stable_spell() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..100).map(|_| backoff.next_delay()).collect();
        assert!(delays.iter().all(|delay| (FIRST..=LONGEST).contains(delay)));
        assert!(delays[..6].is_sorted() && delays[99] >= LONGEST.mul_f64(0.75));

        backoff.reset_if_stable(STABLE / 2);
        assert!(backoff.next_delay() >= LONGEST.mul_f64(0.75));
        backoff.reset_if_stable(STABLE);
        assert!(backoff.next_delay() < FIRST * 2);
    }
}
