//! Replacing a file so that no reader sees half of it and no other writer's change is lost.

use std::ffi::OsString;
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::EditError;
use super::error::NO_PERMISSION;
use crate::{Signature, file};

const UTF8_MARK: &[u8] = "\u{FEFF}".as_bytes();
const LOCK_WAIT: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(1);

/// A file that other editors leave alone until this is dropped.
pub(super) struct Locked {
    /// With links resolved, so that they survive and every path to the file takes the same lock.
    path: PathBuf,
    bytes: Vec<u8>,
    _lock: Option<File>,
}

impl Locked {
    /// Locks the file, and reads its text.
    pub(super) fn open(path: &Path) -> Result<(Self, String), EditError> {
        Self::read(path, |path| lock(&sibling(path, ".lock")).map(Some))
    }

    /// For a file whose own program takes no lock. A change that it makes meanwhile is still noticed.
    pub(super) fn open_without_lock(path: &Path) -> Result<(Self, String), EditError> {
        Self::read(path, |_| Ok(None))
    }

    fn read(
        path: &Path,
        lock: impl FnOnce(&Path) -> Result<Option<File>, EditError>,
    ) -> Result<(Self, String), EditError> {
        let unreadable = file::unreadable(path);
        let path = path.canonicalize().map_err(unreadable)?;
        let lock = lock(&path)?;
        let (bytes, _) = file::read(&path).map_err(unreadable)?;
        let text = file::decode(&bytes, &path)?;
        let locked = Self {
            path,
            bytes,
            _lock: lock,
        };
        Ok((locked, text))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The file's signature, if it still has the content that this knows.
    pub(super) fn signature(&self) -> Option<Signature> {
        let signature = Signature::of(&self.path).ok();
        signature.filter(|signature| signature.has_content(&self.bytes))
    }

    /// Writes `text` as UTF-8, and returns the file's new signature. A UTF-8 byte order mark stays.
    pub(super) fn replace(self, text: &str) -> Result<Option<Signature>, EditError> {
        let had_mark = self.bytes.starts_with(UTF8_MARK);
        let bytes = [if had_mark { UTF8_MARK } else { &[] }, text.as_bytes()].concat();
        self.replace_bytes(bytes)
    }

    pub(super) fn replace_bytes(mut self, bytes: Vec<u8>) -> Result<Option<Signature>, EditError> {
        file::check_size(bytes.len())?;
        let (mut draft, metadata) = draft_of(&self.path)?;
        draft.as_file_mut().write_all(&bytes)?;
        inherit(draft.as_file(), &metadata)?;
        draft.as_file().sync_all()?;
        // A person's editor takes no lock.
        if self.signature().is_none() {
            return Err(EditError::Busy);
        }
        draft.persist(&self.path).map_err(io::Error::from)?;
        // The change is made by now, and not every system can sync a directory.
        let _ = File::open(self.path.parent().unwrap_or(&self.path))
            .and_then(|directory| directory.sync_all());
        self.bytes = bytes;
        Ok(self.signature())
    }
}

/// An empty file that can take the place of the one at `path`, and that one's metadata.
pub(super) fn draft_of(path: &Path) -> Result<(NamedTempFile, Metadata), EditError> {
    let metadata = path.metadata()?;
    // A rename asks only the directory, and would override whoever protected the file.
    if metadata.permissions().readonly() {
        return Err(EditError::ReadOnly(NO_PERMISSION));
    }
    let draft = tempfile::Builder::new()
        .prefix(sibling(path, ".").file_name().unwrap_or_default())
        .suffix(".tmp")
        .tempfile_in(path.parent().unwrap_or(path))?;
    Ok((draft, metadata))
}

/// `.NAME` and `suffix`, beside the file.
fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([path.file_name().unwrap_or_default(), suffix.as_ref()]);
    path.with_file_name(name)
}

/// Takes the `flock` that DeerFlow takes. The lock file stays: removing it would let two in.
pub(super) fn lock(path: &Path) -> Result<File, EditError> {
    // Windows cannot lock a file that is open only for appending.
    let opened = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path);
    // One that another user made can still be locked.
    let file = opened.or_else(|error| File::open(path).map_err(|_| error))?;
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                return Err(EditError::Busy);
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
        }
    }
}

fn inherit(draft: &File, original: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};

        // Only root may give a file away, but anyone may keep a group of their own.
        let _ = fchown(draft, Some(original.uid()), Some(original.gid()))
            .or_else(|_| fchown(draft, None, Some(original.gid())));
    }
    draft.set_permissions(original.permissions())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_file_is_open_for_writing_as_windows_needs_and_not_for_appending() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        std::fs::write(&path, "ab").unwrap();
        lock(&path).unwrap().write_all(b"c").unwrap();
        assert_eq!(std::fs::read(path).unwrap(), b"cb");
    }
}
