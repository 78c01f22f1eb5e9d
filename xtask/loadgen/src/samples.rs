//! Which calls count, and the figures made from them.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};

/// The measured stretch of time. A call counts when it ends inside it.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    opens: Instant,
    length: Duration,
}

impl Window {
    pub(crate) fn after_warm_up(length: Duration) -> Self {
        Self {
            opens: Instant::now() + length / 4,
            length,
        }
    }

    /// Notes a call that has just ended. Returns whether there is time for another.
    pub(crate) fn record(self, started: Instant, latencies: &mut Vec<Duration>) -> bool {
        let now = Instant::now();
        let is_over = now >= self.opens + self.length;
        if now >= self.opens && !is_over {
            latencies.push(now - started);
        }
        !is_over
    }

    pub(crate) fn summarize(self, mut latencies: Vec<Duration>) -> anyhow::Result<Value> {
        ensure!(
            !latencies.is_empty(),
            "no call ended within the measured time"
        );
        latencies.sort_unstable();
        let percentile = |percent: usize| {
            latencies[(latencies.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e6
        };
        Ok(json!({
            "calls_per_second": latencies.len() as f64 / self.length.as_secs_f64(),
            "p50_microseconds": percentile(50),
            "p99_microseconds": percentile(99),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let window = Window::after_warm_up(Duration::from_secs(2));
        let figures = window.summarize((1..=200).rev().map(Duration::from_secs).collect());
        let expected = json!({ "calls_per_second": 100.0, "p50_microseconds": 100e6, "p99_microseconds": 198e6 });
        assert_eq!(figures.unwrap(), expected);
    }
}
