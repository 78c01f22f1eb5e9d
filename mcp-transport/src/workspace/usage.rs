//! When each thread was last used.
//!
//! The record is the modification time of the thread's directory, which outlives this process and
//! which other gateways see. A request only leaves a note in memory, for a background task to write.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cap_fs_ext::{DirExt, SystemTimeSpec};
use cap_std::fs::Dir;
use dashmap::DashSet;
use parking_lot::Mutex;

const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// Far more threads than can be served between two writes.
pub(super) const MAX_NOTES: usize = 65_536;

#[derive(Debug)]
pub(super) struct Usage {
    root: PathBuf,
    /// The directory names of the threads that were used since the last write.
    pub(super) notes: DashSet<Arc<str>>,
    has_writer: AtomicBool,
    writing: Mutex<()>,
}

impl Usage {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            notes: DashSet::new(),
            has_writer: AtomicBool::new(false),
            writing: Mutex::new(()),
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn open_root(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
    }

    pub(super) fn note(self: &Arc<Self>, name: &Arc<str>) {
        if self.notes.contains(name) || self.notes.len() >= MAX_NOTES {
            return;
        }
        self.notes.insert(name.clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.has_writer.swap(true, Ordering::SeqCst)
        {
            runtime.spawn(self.clone().write_until_quiet());
        }
    }

    async fn write_until_quiet(self: Arc<Self>) {
        loop {
            let usage = self.clone();
            let _ = tokio::task::spawn_blocking(move || usage.write()).await;
            tokio::time::sleep(WRITE_INTERVAL).await;
            self.has_writer.store(false, Ordering::SeqCst);
            if self.notes.is_empty() || self.has_writer.swap(true, Ordering::SeqCst) {
                return;
            }
        }
    }

    /// Blocks until every earlier note is on disk, also those that another thread is writing.
    pub(super) fn write(&self) {
        let _writing = self.writing.lock();
        let mut names = Vec::new();
        self.notes.retain(|name| {
            names.push(name.clone());
            false
        });
        if !names.is_empty()
            && let Ok(root) = self.open_root()
        {
            for name in names {
                // A thread with no directory has nothing to lose, and a new one has a new time.
                let _ = root.set_symlink_times(&*name, None, Some(SystemTimeSpec::SymbolicNow));
            }
        }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.write();
    }
}
