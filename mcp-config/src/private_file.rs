//! Writing small files that only their owner can read, such as keys and tokens.
//!
//! A file appears whole or not at all, and is on disk when the call returns. Missing folders are
//! created. On Unix, files get mode 0600 and new folders 0700; elsewhere they inherit their
//! folder's permissions. Every function blocks, and fails with the file system's own error.
//!
//! ```
//! use mcp_config::private_file;
//!
//! let directory = tempfile::tempdir()?;
//! let path = directory.path().join("keys/secret");
//! private_file::create_unless_present(&path, b"first")?;
//! private_file::create_unless_present(&path, b"second")?;
//! assert_eq!(std::fs::read(&path)?, b"first");
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Creates `folder` and any missing parents. One that exists keeps its permissions.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Creates the folder that will hold `file`, as [`make_folder`] does.
pub fn make_parent(file: &Path) -> io::Result<()> {
    make_folder(parent(file))
}

/// Writes `content` to `path`, replacing any file there in one step.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    draft(path, content)?.persist(path)?;
    sync_parent(path)
}

/// Writes `content` to `path` unless a file is there. Of several callers that race, one wins.
pub fn create_unless_present(path: &Path, content: &[u8]) -> io::Result<()> {
    match draft(path, content)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => sync_parent(path),
    }
}

/// Removes the file, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.and_then(|()| sync_parent(path)),
    }
}

fn draft(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    make_parent(path)?;
    // A temporary file has mode 0600 from the start.
    let mut draft = NamedTempFile::new_in(parent(path))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// A rename or a removal is durable only once its directory is.
fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(parent(path))?.sync_all()?;
    }
    Ok(())
}

fn parent(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}
