//! The CPU time of another process, user and system, without that of its children.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use anyhow::Context;

/// Nanoseconds on a core, by thread. `/proc/PID/stat` counts only in ticks of 10 ms.
pub(crate) struct Reading(HashMap<OsString, u64>);

impl Reading {
    pub(crate) fn of(process: u32) -> anyhow::Result<Self> {
        let threads = fs::read_dir(format!("/proc/{process}/task"))
            .with_context(|| format!("cannot watch process {process}"))?;
        let mut times = HashMap::new();
        for thread in threads {
            let thread = thread?;
            // A thread may end between the listing and the read.
            if let Ok(line) = fs::read_to_string(thread.path().join("schedstat")) {
                let nanoseconds = line.split(' ').next().unwrap_or_default().parse()?;
                times.insert(thread.file_name(), nanoseconds);
            }
        }
        Ok(Self(times))
    }

    pub(crate) fn since(&self, earlier: &Self) -> Duration {
        let spent = |(thread, time): (&OsString, &u64)| {
            time.saturating_sub(earlier.0.get(thread).copied().unwrap_or_default())
        };
        Duration::from_nanos(self.0.iter().map(spent).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_thread_counts_whole_and_an_ended_one_takes_nothing_away() {
        let reading = |times: [(&str, u64); 2]| {
            Reading(times.map(|(thread, time)| (thread.into(), time)).into())
        };
        let earlier = reading([("main", 100), ("ended", 900)]);
        let later = reading([("main", 130), ("new", 5)]);
        assert_eq!(later.since(&earlier), Duration::from_nanos(35));
    }
}
