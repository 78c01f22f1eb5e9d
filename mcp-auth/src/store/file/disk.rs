//! Small private files, each replaced in one step.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::SystemTime;

use mcp_config::private_file;

use crate::StoreError;

const MAX_FILE_BYTES: usize = 1024 * 1024;

/// The file's text and the time of its last change, unless there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<(String, SystemTime)>, StoreError> {
    let attempt = || {
        let file = File::open(path)?;
        let modified = file.metadata()?.modified()?;
        let mut text = String::new();
        file.take(MAX_FILE_BYTES as u64 + 1)
            .read_to_string(&mut text)?;
        check_size(&text)?;
        io::Result::Ok((text, modified))
    };
    match attempt() {
        Ok(found) => Ok(Some(found)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(failed("read", path, cause)),
    }
}

/// Makes the file hold `text`, or removes it for `None`.
pub(super) fn put(path: &Path, text: Option<&str>) -> Result<(), StoreError> {
    let written = match text {
        Some(text) => check_size(text).and_then(|()| private_file::replace(path, text.as_bytes())),
        None => private_file::remove(path),
    };
    written.map_err(|cause| failed("write", path, cause))
}

/// A lock file is never removed: a waiter would then hold a file that no newcomer can see.
pub(super) fn open_lock(path: &Path) -> Result<File, StoreError> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let opened = private_file::make_parent(path).and_then(|()| options.open(path));
    opened.map_err(|cause| failed("lock", path, cause))
}

pub(super) fn failed(action: &str, path: &Path, cause: impl Display) -> StoreError {
    StoreError::new(format!("cannot {action} {}: {cause}", path.display()))
}

fn check_size(text: &str) -> io::Result<()> {
    if text.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(())
}
