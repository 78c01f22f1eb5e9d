//! Remembers who holds each contested name, so that a restart during which one server is down does
//! not hand its name, and its calls, to another.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_cache::{Catalog, Claims};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::Options;

pub(super) fn path(options: &Options) -> Option<PathBuf> {
    let digest = Sha256::digest(options.identity.as_ref()?);
    let name = format!("{}.json", hex::encode(&digest[..16]));
    Some(options.data_dir.join("names").join(name))
}

pub(super) fn read(path: &Path) -> Claims {
    let parsed = std::fs::read(path).and_then(|text| Ok(serde_json::from_slice(&text)?));
    parsed.unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            tracing::warn!(%error, "ignoring {}", path.display());
        }
        Claims::default()
    })
}

pub(super) async fn keep_current(
    path: PathBuf,
    mut stored: Claims,
    mut catalogs: watch::Receiver<Arc<Catalog>>,
) {
    while catalogs.changed().await.is_ok() {
        let catalog = catalogs.borrow_and_update().clone();
        if *catalog.contested() == stored {
            continue;
        }
        stored = catalog.contested().clone();
        let target = path.clone();
        let written = tokio::task::spawn_blocking(move || write(&target, catalog.contested()));
        if let Ok(Err(error)) = written.await {
            tracing::warn!(%error, "cannot write {}", path.display());
        }
    }
}

fn write(path: &Path, claims: &Claims) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&serde_json::to_vec_pretty(claims)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
