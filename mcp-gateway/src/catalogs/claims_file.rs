//! Remembers who holds each contested name, so that a restart during which one server is down does
//! not hand its name, and its calls, to another.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_cache::{Catalog, Claims};
use tokio::sync::watch;

use super::data_file;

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
        let (target, claims) = (path.clone(), catalog.contested().clone());
        let write = move || data_file::write(&target, &claims).map(|()| claims);
        // After a failure, the next catalog brings another try.
        match tokio::task::spawn_blocking(write).await {
            Ok(Ok(claims)) => stored = claims,
            Ok(Err(error)) => tracing::warn!(%error, "cannot write {}", path.display()),
            Err(_) => return,
        }
    }
}
