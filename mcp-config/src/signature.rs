//! Noticing that a file has changed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::file;

/// A file's identity and content at one moment.
///
/// Signatures have no order on purpose: a restored backup is older, and is still a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    resolved_path: PathBuf,
    modified: Option<SystemTime>,
    size: u64,
    sha256: [u8; 32],
}

impl Signature {
    /// Reads the file at `path`, following links. This blocks.
    ///
    /// # Errors
    ///
    /// The file is missing, unreadable, not a regular file or too large to be a config.
    pub fn of(path: &Path) -> io::Result<Self> {
        let resolved_path = path.canonicalize()?;
        let (bytes, metadata) = file::read(&resolved_path)?;
        Ok(Self {
            resolved_path,
            modified: metadata.modified().ok(),
            size: metadata.len(),
            sha256: Sha256::digest(bytes).into(),
        })
    }

    #[cfg(feature = "edit")]
    pub(crate) fn has_content(&self, bytes: &[u8]) -> bool {
        self.sha256 == <[u8; 32]>::from(Sha256::digest(bytes))
    }
}
