//! The figures that are made from a round of requests.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

pub(crate) fn summarize(
    mut latencies: Vec<Duration>,
    elapsed: Duration,
    cpu: Option<Duration>,
) -> anyhow::Result<Value> {
    ensure!(!latencies.is_empty(), "no request was made");
    latencies.sort_unstable();
    let count = latencies.len();
    let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
    let percentile = |percent: usize| microseconds(latencies[(count * percent).div_ceil(100) - 1]);
    Ok(json!({
        "requests": count,
        "per_second": count as f64 / elapsed.as_secs_f64(),
        "p50_microseconds": percentile(50),
        "p99_microseconds": percentile(99),
        "cpu_microseconds": cpu.map(|cpu| microseconds(cpu) / count as f64),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank_and_cpu_is_for_one_request() {
        let seconds = Duration::from_secs;
        let latencies = (1..=200).rev().map(seconds).collect();
        let expected = json!({
            "requests": 200,
            "per_second": 100.0,
            "p50_microseconds": 100e6,
            "p99_microseconds": 198e6,
            "cpu_microseconds": 5e3,
        });
        let figures = summarize(latencies, seconds(2), Some(seconds(1)));
        assert_eq!(figures.unwrap(), expected);
    }
}
