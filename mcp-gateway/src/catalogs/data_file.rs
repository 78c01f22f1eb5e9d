//! Small JSON files in the data directory, one of each kind for each config.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::Options;

/// `None` for a gateway that stores nothing.
pub(super) fn path(options: &Options, folder: &str) -> Option<PathBuf> {
    let digest = Sha256::digest(options.identity.as_ref()?);
    let name = format!("{}.json", hex::encode(&digest[..16]));
    Some(options.data_dir.join(folder).join(name))
}

/// A reader sees the old content or the new, never part of either.
pub(super) fn write(path: &Path, content: &impl Serialize) -> io::Result<()> {
    mcp_config::private_file::replace(path, &serde_json::to_vec_pretty(content)?)
}
