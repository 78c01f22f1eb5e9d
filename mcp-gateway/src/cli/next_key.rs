//! The key file of a rotation. It is written before the database changes and removed after the secret
//! key has, so that whichever key the database is sealed with is always on disk.

use std::path::{Path, PathBuf};

use anyhow::Context;
use mcp_auth::Key;
use mcp_config::private_file;

use super::keys::SECRET_KEY;

const FILE: &str = "secret.key.next";

pub(super) fn save(data_dir: &Path, key: &Key) -> anyhow::Result<()> {
    write(&data_dir.join(FILE), key)
}

/// The key that a rotation left, unless the secret key is not the file's.
pub(super) fn find(data_dir: &Path) -> anyhow::Result<Option<Key>> {
    let text = std::fs::read_to_string(data_dir.join(FILE)).ok();
    let text = text.filter(|_| std::env::var_os(SECRET_KEY.0).is_none());
    Ok(text.map(|text| Key::new(&text)).transpose()?)
}

/// Keeps the key that is being replaced, since other databases and backups may be sealed with it.
pub(super) fn keep_old(data_dir: &Path, key: &Key) -> anyhow::Result<PathBuf> {
    let name = hex::encode(&key.derive("file name")[..4]);
    let path = data_dir.join(format!("secret.key.old-{name}"));
    write(&path, key).map(|()| path)
}

/// Makes `key` the secret key.
pub(super) fn promote(data_dir: &Path, key: &Key) -> anyhow::Result<()> {
    write(&data_dir.join(SECRET_KEY.1), key)?;
    discard(data_dir)
}

pub(super) fn discard(data_dir: &Path) -> anyhow::Result<()> {
    let path = data_dir.join(FILE);
    private_file::remove(&path).with_context(|| format!("cannot remove {}", path.display()))
}

fn write(path: &Path, key: &Key) -> anyhow::Result<()> {
    let line = format!("{}\n", key.secret().expose());
    private_file::replace(path, line.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}
