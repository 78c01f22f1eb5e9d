//! Small JSON files in the data directory, one of each kind for each config.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Options;

/// `None` for a gateway that stores nothing.
pub(super) fn path(options: &Options, folder: &str) -> Option<PathBuf> {
    let digest = Sha256::digest(options.identity.as_ref()?);
    let name = format!("{}.json", hex::encode(&digest[..16]));
    Some(options.data_dir.join(folder).join(name))
}

/// This may be the first thing in the data directory, which will also hold keys.
pub(super) fn make_folder(path: &Path) -> io::Result<&Path> {
    let (folder, mut builder) = (path.parent().unwrap_or(path), DirBuilder::new());
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    Ok(folder)
}

/// A reader sees the old content or the new, never part of either.
pub(super) fn write(path: &Path, content: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(make_folder(path)?)?;
    file.write_all(&serde_json::to_vec_pretty(content)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
