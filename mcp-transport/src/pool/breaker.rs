//! Stops calling a server that keeps failing: for one user, or for everyone if it is down.
//!
//! *Closed*, a breaker counts consecutive failures. At three it is *open* and refuses every call.
//! After the cool-down it lets one probe through: success closes it, and failure opens it again. A
//! probe that takes long no longer holds the other calls back.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use crate::{Error, ErrorKind};

const FAILURES_TO_OPEN: u32 = 3;
/// Past this many users with a record, those that have not failed lately are forgotten.
const MAX_RECORDS: usize = 4096;
/// How many of the users who have failed in a row everyone's breaker remembers.
const MAX_WITNESSES: usize = 16;
/// How long other calls are refused while a probe is out.
const PROBE_WAIT: Duration = Duration::from_secs(5);
/// A longer `Retry-After` is taken for a mistake.
const LONGEST_COOLDOWN: Duration = Duration::from_secs(3600);
/// The key of everyone's breaker. No user's id has a control character.
const EVERYONE: &str = "\n";

/// Everyone's breaker and each user's, as far as they have failures on record.
#[derive(Default)]
pub(super) struct Breakers {
    records: DashMap<Box<str>, Record>,
    /// Whether any call has ever failed. Until then there is no record to look for.
    has_failed: AtomicBool,
}

struct Record {
    failures: u32,
    open_until: Instant,
    probing_since: Option<Instant>,
    /// In everyone's record, the users whose failures it has counted.
    witnesses: Vec<Box<str>>,
}

/// What a failure says about the server.
#[derive(Clone, Copy)]
pub(super) enum Blame {
    /// Nothing: the user's own process failed.
    User,
    /// The request may have caused it. It counts for the user, and once towards everyone's.
    UserOrServer,
    /// No request can have caused it.
    Server,
}

/// The right to make one call. Dropped without a verdict, it counts for nothing.
pub(super) struct BreakerPermit<'a> {
    breakers: &'a Breakers,
    user: &'a str,
    /// Whether it is the probe of the user's breaker, and of everyone's.
    is_probe: [bool; 2],
}

impl Breakers {
    /// `is_shared` is false for a call to a process of the user's own.
    pub(super) fn admit<'a>(
        &'a self,
        user: &'a str,
        is_shared: bool,
    ) -> Result<BreakerPermit<'a>, Error> {
        let mut permit = BreakerPermit {
            breakers: self,
            user,
            is_probe: [false; 2],
        };
        permit.is_probe[0] = self.pass(user)?;
        permit.is_probe[1] = is_shared && self.pass(EVERYONE)?;
        Ok(permit)
    }

    /// Lets a call through the breaker of `key`, and says whether as its probe.
    fn pass(&self, key: &str) -> Result<bool, Error> {
        let record = self.has_record(key).then(|| self.records.get_mut(key));
        let Some(mut record) = record
            .flatten()
            .filter(|it| it.failures >= FAILURES_TO_OPEN)
        else {
            return Ok(false);
        };
        let (now, probe_end) = (
            Instant::now(),
            record.probing_since.map(|it| it + PROBE_WAIT),
        );
        let until = probe_end.map_or(record.open_until, |it| it.max(record.open_until));
        if until > now {
            let problem = format!("it failed {} times in a row", record.failures);
            return Err(Error::not_sent(
                ErrorKind::BreakerOpen(until - now),
                problem,
            ));
        }
        record.probing_since.get_or_insert(now);
        Ok(probe_end.is_none())
    }

    /// A healthy server has none, and its calls then take no write lock.
    fn has_record(&self, key: &str) -> bool {
        self.has_failed.load(Relaxed) && self.records.contains_key(key)
    }

    /// Counts a failure under `key`, unless one of `witness` has been counted there already.
    fn count(&self, key: &str, witness: Option<&str>, cooldown: Duration) {
        let now = Instant::now();
        self.has_failed.store(true, Relaxed);
        if self.records.len() >= MAX_RECORDS {
            self.records.retain(|_, record| record.open_until > now);
        }
        let mut record = self.records.entry(key.into()).or_insert(Record {
            failures: 0,
            open_until: now,
            probing_since: None,
            witnesses: Vec::new(),
        });
        if let Some(witness) = witness {
            if record.witnesses.iter().any(|it| **it == *witness) {
                return;
            }
            record.witnesses.truncate(MAX_WITNESSES - 1);
            record.witnesses.insert(0, witness.into());
        }
        record.failures = record.failures.saturating_add(1);
        record.open_until = now + cooldown;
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
        for key in [self.user, EVERYONE] {
            if self.breakers.has_record(key) {
                self.breakers.records.remove(key);
            }
        }
    }

    /// A delay that the server named in `error` takes the place of `cooldown`.
    pub(super) fn failed(self, blame: Blame, error: &Error, cooldown: Duration) {
        let named = error.retry_after().map(|it| it.min(LONGEST_COOLDOWN));
        let count = |key, witness| self.breakers.count(key, witness, named.unwrap_or(cooldown));
        match blame {
            Blame::User => count(self.user, None),
            Blame::Server => count(EVERYONE, None),
            Blame::UserOrServer => {
                count(self.user, None);
                count(EVERYONE, Some(self.user));
            }
        }
    }
}

impl Drop for BreakerPermit<'_> {
    fn drop(&mut self) {
        for (key, is_probe) in [self.user, EVERYONE].into_iter().zip(self.is_probe) {
            if is_probe && let Some(mut record) = self.breakers.records.get_mut(key) {
                record.probing_since = None;
            }
        }
    }
}
