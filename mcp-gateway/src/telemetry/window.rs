//! The last five minutes of each server's calls, for a chart.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::Serialize;

use super::Telemetry;
use super::record::{milliseconds, timestamp};

const INTERVAL_SECONDS: u64 = 5;
const INTERVALS: u64 = 60;
/// Each doubling of a latency is split into 2 to this power, so a bucket's middle is within 1/16.
const PRECISION_BITS: u32 = 3;

/// Each server's calls.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Stats {
    #[schemars(extend("format" = "date-time"))]
    now: String,
    /// How long one point lasts.
    interval_seconds: u64,
    servers: BTreeMap<String, ServerStats>,
}

#[derive(Serialize, JsonSchema)]
struct ServerStats {
    /// Since the gateway started, without those that it denied.
    calls: u64,
    /// Those of them that ended in an error or a tool error.
    errors: u64,
    /// The last five minutes, oldest first, without the intervals that had no call.
    points: Vec<StatsPoint>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct StatsPoint {
    /// When the interval began.
    #[schemars(extend("format" = "date-time"))]
    at: String,
    calls: u32,
    errors: u32,
    p50_ms: f64,
    p95_ms: f64,
}

/// Takes no memory until its server is called.
#[derive(Default)]
pub(super) struct Window {
    closed: VecDeque<Summary>,
    open: Option<Interval>,
}

/// Latencies are in microseconds.
#[derive(Clone, Copy)]
struct Summary {
    number: u64,
    calls: u32,
    errors: u32,
    percentiles: [u32; 2],
}

struct Interval {
    number: u64,
    errors: u32,
    least: u32,
    most: u32,
    /// Counts by [`bucket`], as far as the slowest call.
    latencies: Vec<u32>,
}

impl Telemetry {
    pub(crate) fn stats(&self) -> Stats {
        let now = SystemTime::now();
        let servers = self.servers().into_iter().map(|metrics| {
            let counts = metrics.counts.lock();
            let (calls, errors) = (counts.0.served(), counts.0.failed());
            let recent = counts.1.recent(now);
            drop(counts);
            let points = recent.iter().map(Summary::render).collect();
            let stats = ServerStats {
                calls,
                errors,
                points,
            };
            (metrics.name.to_string(), stats)
        });
        Stats {
            now: timestamp(now),
            interval_seconds: INTERVAL_SECONDS,
            servers: servers.collect(),
        }
    }
}

impl Window {
    pub(super) fn add(&mut self, at: SystemTime, duration: Duration, is_error: bool) {
        let number = interval_at(at);
        // Two threads may read the clock in one order and arrive in the other.
        let is_over = |open: &mut Interval| !(number..=number + 1).contains(&open.number);
        if let Some(over) = self.open.take_if(is_over) {
            self.closed.push_back(over.summary());
            self.closed
                .retain(|old| old.number < number && old.number + INTERVALS > number);
        }
        let open = self.open.get_or_insert(Interval {
            number,
            errors: 0,
            least: u32::MAX,
            most: 0,
            latencies: Vec::new(),
        });
        let micros = u32::try_from(duration.as_micros()).unwrap_or(u32::MAX);
        let bucket = bucket(micros);
        if open.latencies.len() <= bucket {
            open.latencies.resize(bucket + 1, 0);
        }
        open.latencies[bucket] += 1;
        open.errors += u32::from(is_error);
        (open.least, open.most) = (open.least.min(micros), open.most.max(micros));
    }

    fn recent(&self, now: SystemTime) -> Vec<Summary> {
        let (now, open) = (interval_at(now), self.open.as_ref().map(Interval::summary));
        let all = self.closed.iter().copied().chain(open);
        all.filter(|it| it.number + INTERVALS > now).collect()
    }
}

impl Interval {
    fn summary(&self) -> Summary {
        let calls: u32 = self.latencies.iter().sum();
        let percentile = |percent: u64| {
            let (rank, mut seen) = ((u64::from(calls) * percent).div_ceil(100), 0);
            let reached = self.latencies.iter().position(|count| {
                seen += u64::from(*count);
                seen >= rank
            });
            middle_of(reached.unwrap_or_default()).clamp(self.least, self.most)
        };
        Summary {
            number: self.number,
            calls,
            errors: self.errors,
            percentiles: [50, 95].map(percentile),
        }
    }
}

impl Summary {
    fn render(&self) -> StatsPoint {
        let in_ms = |micros: u32| milliseconds(Duration::from_micros(micros.into()));
        let [p50_ms, p95_ms] = self.percentiles.map(in_ms);
        StatsPoint {
            at: timestamp(UNIX_EPOCH + Duration::from_secs(self.number * INTERVAL_SECONDS)),
            calls: self.calls,
            errors: self.errors,
            p50_ms,
            p95_ms,
        }
    }
}

fn interval_at(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() / INTERVAL_SECONDS
}

/// Numbers values by their highest bits, as a floating-point format does.
fn bucket(micros: u32) -> usize {
    let dropped_bits = micros.max(1).ilog2().saturating_sub(PRECISION_BITS);
    ((dropped_bits << PRECISION_BITS) + (micros >> dropped_bits)) as usize
}

fn middle_of(bucket: usize) -> u32 {
    let dropped_bits = (bucket as u32 >> PRECISION_BITS).saturating_sub(1);
    let highest_bits = bucket as u32 - (dropped_bits << PRECISION_BITS);
    (highest_bits << dropped_bits) + (1 << dropped_bits) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1_000_000 + seconds)
    }

    #[test]
    fn a_bucket_stands_for_its_values_within_a_sixteenth() {
        let powers = (0..32).flat_map(|bit| [1 << bit, (1 << bit) - 1]);
        for micros in (0..100_000).chain(powers).chain([u32::MAX]) {
            let error = middle_of(bucket(micros)).abs_diff(micros);
            assert!(error <= micros / 16, "{micros}");
        }
    }

    #[test]
    fn a_point_has_its_intervals_percentiles() {
        let mut window = Window::default();
        for ms in 1..=100 {
            window.add(at(1), Duration::from_millis(ms), ms > 97);
        }
        window.add(at(17), Duration::from_millis(700), false);
        let points: Vec<_> = window.recent(at(20)).iter().map(Summary::render).collect();
        let [busy, single] = &points[..] else {
            panic!("{points:?}")
        };
        assert_eq!((busy.calls, busy.errors), (100, 3));
        assert!((47.0..53.0).contains(&busy.p50_ms) && (89.0..101.0).contains(&busy.p95_ms));
        assert_eq!(single.at, timestamp(at(15)));
        assert_eq!((single.p50_ms, single.p95_ms), (700.0, 700.0));
    }

    #[test]
    fn it_keeps_five_minutes_in_order_whatever_the_clock_does() {
        let mut window = Window::default();
        for seconds in (0..1000).chain([994, 900, 905]) {
            window.add(at(seconds), Duration::ZERO, false);
            let recent = window.recent(at(seconds));
            assert!(recent.is_sorted_by(|one, next| one.number < next.number));
            assert!(window.closed.len() < 60);
        }
        assert_eq!(window.recent(at(1200)).len(), 1);
        assert!(window.recent(at(1205)).is_empty());
    }
}
