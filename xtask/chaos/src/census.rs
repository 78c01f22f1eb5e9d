//! What the kernel says of the processes below this one, and of the gateway's descriptors and memory.

use std::fs;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// Makes this process the parent of whatever the gateway loses track of, so that nothing can escape
/// the count. Dropping it kills all that is left.
pub(crate) struct Orphanage(());

impl Orphanage {
    #[cfg(target_os = "linux")]
    pub(crate) fn open() -> anyhow::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self(()))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn open() -> anyhow::Result<Self> {
        anyhow::bail!("the chaos run needs Linux")
    }
}

impl Drop for Orphanage {
    fn drop(&mut self) {
        for process in descendants() {
            process.signal(Signal::KILL);
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) parent: u32,
    name: String,
    state: char,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_whitespace();
        Some(Self {
            pid,
            name: name.into(),
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
        })
    }

    /// Only a [`descendants`] entry can be signalled, so no stranger is. False if it has gone.
    pub(crate) fn signal(&self, signal: Signal) -> bool {
        self.id()
            .is_some_and(|pid| kill_process(pid, signal).is_ok())
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} {} in state {}", self.name, self.pid, self.state)
    }

    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.pid.try_into().ok()?)
    }
}

/// Every process below this one, zombies included.
pub(crate) fn descendants() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut others: Vec<Process> = pids.filter_map(Process::read).collect();
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id()]);
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// All descendants but the gateway, after reaping dead orphans as `init` would. The gateway's own
/// zombies stay.
pub(crate) fn servers(gateway: u32) -> Vec<Process> {
    let was_reaped = |process: &Process| {
        let is_dead_orphan = process.state == 'Z' && process.parent == std::process::id();
        is_dead_orphan && matches!(waitpid(process.id(), WaitOptions::NOHANG), Ok(Some(_)))
    };
    let mut processes = descendants();
    processes.retain(|process| process.pid != gateway && !was_reaped(process));
    processes
}

/// What each of a process's descriptors refers to.
pub(crate) fn descriptors(pid: u32) -> anyhow::Result<Vec<String>> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    let targets = entries.filter_map(|entry| fs::read_link(entry.path()).ok());
    Ok(targets.map(|it| it.display().to_string()).collect())
}

/// Resident heap and stacks. Mapped files are left out, as they fill while code is first run.
pub(crate) fn anonymous_kibibytes(pid: u32) -> anyhow::Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|it| it.strip_prefix("RssAnon:"));
    let amount = line.and_then(|line| line.split_whitespace().next());
    Ok(amount.context("the gateway has exited")?.parse()?)
}

/// Counts until at most `allowed` are left or the time is up, and returns the last count.
pub(crate) async fn settle<T>(
    allowed: usize,
    limit: Duration,
    count: impl Fn() -> anyhow::Result<Vec<T>>,
) -> anyhow::Result<Vec<T>> {
    let deadline = tokio::time::Instant::now() + limit;
    loop {
        let left = count()?;
        if left.len() <= allowed || tokio::time::Instant::now() > deadline {
            return Ok(left);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
