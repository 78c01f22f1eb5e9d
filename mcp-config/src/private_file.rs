//! Small files for their owner alone, which appear whole or not at all and outlast a power cut.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Makes `folder`, and those above it that are missing.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Makes the folder that `file` is to be in.
pub fn make_parent(file: &Path) -> io::Result<()> {
    make_folder(parent(file))
}

/// Makes the file hold `content`.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    draft(path, content)?.persist(path)?;
    sync_parent(path)
}

/// Makes the file with `content`, unless it exists. Of several that race, one wins.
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
