//! Stops calling a server that keeps failing.
//!
//! *Closed*, it counts consecutive failures. At three it is *open* and refuses every call. After the
//! cool-down it lets one probe through: success closes it, and failure opens it again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use crate::{Error, ErrorKind};

const FAILURES_TO_OPEN: u32 = 3;
/// Past this many owners with a record, those that have not failed lately are forgotten.
const MAX_RECORDS: usize = 4096;
/// What callers are told to wait while a probe is out.
const PROBE_WAIT: Duration = Duration::from_secs(5);

/// One breaker for each owner that has failures on record.
#[derive(Default)]
pub(super) struct Breakers {
    records: DashMap<Arc<str>, Record>,
    /// Whether any call has ever failed. Until then there is no record to look for.
    has_failed: AtomicBool,
}

struct Record {
    failures: u32,
    open_until: Instant,
    is_probing: bool,
}

/// The right to make one call. Dropped without a verdict, it counts for nothing.
pub(super) struct BreakerPermit<'a> {
    breakers: &'a Breakers,
    owner: &'a Arc<str>,
    is_probe: bool,
}

impl Breakers {
    pub(super) fn admit<'a>(&'a self, owner: &'a Arc<str>) -> Result<BreakerPermit<'a>, Error> {
        let mut is_probe = false;
        if self.has_record(owner)
            && let Some(mut record) = self.records.get_mut(owner)
            && record.failures >= FAILURES_TO_OPEN
        {
            let wait = if record.is_probing {
                PROBE_WAIT
            } else {
                record.open_until.saturating_duration_since(Instant::now())
            };
            if !wait.is_zero() {
                let problem = format!("it failed {} times in a row", record.failures);
                return Err(Error::not_sent(ErrorKind::BreakerOpen(wait), problem));
            }
            (record.is_probing, is_probe) = (true, true);
        }
        Ok(BreakerPermit {
            breakers: self,
            owner,
            is_probe,
        })
    }

    /// A healthy server has none, and its calls then take no write lock.
    fn has_record(&self, owner: &str) -> bool {
        self.has_failed.load(Relaxed) && self.records.contains_key(owner)
    }

    /// The server was out of reach and is back, so there is no reason to sit out the cool-down.
    pub(super) fn end_cooldowns(&self) {
        let now = Instant::now();
        self.records
            .iter_mut()
            .for_each(|mut record| record.open_until = now);
    }

    pub(super) fn open_count(&self) -> usize {
        let records = self.records.iter();
        records.filter(|it| it.failures >= FAILURES_TO_OPEN).count()
    }

    pub(super) fn reset(&self) {
        self.records.clear();
    }
}

impl BreakerPermit<'_> {
    pub(super) fn succeeded(self) {
        if self.breakers.has_record(self.owner) {
            self.breakers.records.remove(self.owner);
        }
    }

    pub(super) fn failed(self, cooldown: Duration) {
        let (records, now) = (&self.breakers.records, Instant::now());
        self.breakers.has_failed.store(true, Relaxed);
        if records.len() >= MAX_RECORDS {
            records.retain(|_, record| record.open_until > now);
        }
        let mut record = records.entry(self.owner.clone()).or_insert(Record {
            failures: 0,
            open_until: now,
            is_probing: false,
        });
        record.failures = record.failures.saturating_add(1);
        record.open_until = now + cooldown;
    }
}

impl Drop for BreakerPermit<'_> {
    fn drop(&mut self) {
        if self.is_probe
            && let Some(mut record) = self.breakers.records.get_mut(self.owner)
        {
            record.is_probing = false;
        }
    }
}
