//! Remembers who holds each contested name, so that a restart during which one server is down does
//! not hand its name, and its calls, to another.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_cache::{Catalog, Claims};
use tokio::sync::watch;

use super::data_file;

/// `None` if the file is damaged. It is then left alone, so that the next start knows that too.
pub(super) fn read(path: &Path) -> Option<Claims> {
    match std::fs::read(path).and_then(|text| Ok(serde_json::from_slice(&text)?)) {
        Ok(claims) => Some(claims),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Some(Claims::default()),
        Err(error) => {
            tracing::error!(
                %error,
                "cannot read {}, so a name that two servers want goes to neither; mend or delete it, and restart",
                path.display()
            );
            None
        }
    }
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
