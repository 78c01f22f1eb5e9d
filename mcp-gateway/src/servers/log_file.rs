//! A log of bounded size: one file, and the one before it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use mcp_config::private_file;
use mcp_transport::StderrSink;
use parking_lot::Mutex;

use super::write_behind::WriteBehind;
use crate::telemetry::timestamp;

/// A file is put aside when it has reached this size.
const MAX_FILE_BYTES: u64 = 1024 * 1024;
/// When this much waits for the disk, its older half is dropped: a server's last words matter most.
const MAX_WAITING_BYTES: usize = 256 * 1024;

/// Where a log is. Several processes may write to it.
#[derive(Clone, Debug)]
pub struct LogFile(PathBuf);

impl LogFile {
    /// The log at `path`, which is made when it is first written.
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// The file that is being written.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file with the lines before those.
    pub fn earlier(&self) -> PathBuf {
        self.0.with_added_extension("1")
    }

    /// The last `count` lines of the two files, as far as they can be read. This blocks.
    pub fn last_lines(&self, count: usize) -> String {
        let mut whole = std::fs::read(&self.0).unwrap_or_default();
        if whole.rsplit(|byte| *byte == b'\n').nth(count).is_none() {
            whole.splice(..0, std::fs::read(self.earlier()).unwrap_or_default());
        }
        let text = String::from_utf8_lossy(&whole);
        let start = text.rmatch_indices('\n').nth(count);
        text[start.map_or(0, |(end, _)| end + 1)..].into()
    }

    /// Adds whole lines. This blocks.
    pub fn append(&self, lines: &[u8]) -> io::Result<()> {
        if self.0.metadata().is_ok_and(|it| it.len() >= MAX_FILE_BYTES) {
            std::fs::rename(&self.0, self.earlier())?;
        }
        private_file::make_parent(&self.0)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options
            .append(true)
            .create(true)
            .open(&self.0)?
            .write_all(lines)
    }

    /// What takes a server's lines without blocking, and what writes them with their times.
    pub(super) fn sink(self) -> (StderrSink, WriteBehind) {
        let waiting = Arc::new(Mutex::new((String::new(), 0)));
        let taken = waiting.clone();
        let writer = WriteBehind::new(move || {
            let (mut lines, dropped) = std::mem::take(&mut *taken.lock());
            if dropped > 0 {
                let note = format!("[{dropped} lines came too fast, and were dropped]");
                lines.insert_str(0, &stamped(&note));
            }
            if let Some(Err(error)) = (!lines.is_empty()).then(|| self.append(lines.as_bytes())) {
                tracing::debug!(%error, "cannot write a server's log");
            }
        });
        let scheduler = writer.clone();
        let sink = move |line: &str| {
            let (lines, dropped) = &mut *waiting.lock();
            if lines.len() >= MAX_WAITING_BYTES {
                let mut ends = lines.match_indices('\n').map(|(end, _)| end).enumerate();
                if let Some((index, end)) = ends.find(|(_, end)| *end >= MAX_WAITING_BYTES / 2) {
                    *dropped += index + 1;
                    lines.drain(..=end);
                }
            }
            *lines += &stamped(line);
            scheduler.schedule();
        };
        (Arc::new(sink), writer)
    }
}

fn stamped(line: &str) -> String {
    format!("{} {line}\n", timestamp(SystemTime::now()))
}
