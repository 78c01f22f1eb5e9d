//! Remembers the hash of each tool's definition, so that a change during a restart is seen too.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_cache::{CatalogCache, Pins};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::data_file;
use crate::Options;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Content<T> {
    version: u32,
    servers: T,
}

pub(super) struct PinsFile {
    path: PathBuf,
    /// What this process last read or wrote. The lock also keeps its writes in order.
    saved: Mutex<Pins>,
}

impl PinsFile {
    /// The file, if this gateway keeps one, and what it holds.
    pub(super) fn open(options: &Options) -> (Option<Arc<Self>>, Pins) {
        let Some(path) = data_file::path(options, "definitions") else {
            return (None, Pins::default());
        };
        let pins = read(&path).unwrap_or_else(|error| {
            tracing::error!(
                %error,
                "cannot read {}, so no tool's definition is trusted; mend or delete it, and restart",
                path.display()
            );
            Pins::lost()
        });
        let saved = Mutex::new(pins.clone());
        (Some(Arc::new(Self { path, saved })), pins)
    }

    pub(super) async fn save(self: Arc<Self>, cache: Arc<CatalogCache>) -> io::Result<()> {
        let saving = tokio::task::spawn_blocking(move || {
            let mut saved = self.saved.lock();
            let pins = cache.pins();
            if pins != *saved {
                self.write(&saved, &pins).inspect_err(|error| {
                    tracing::warn!(%error, "cannot write {}", self.path.display());
                })?;
                *saved = pins;
            }
            Ok(())
        });
        saving.await?
    }

    pub(super) fn keep_current(
        self: Arc<Self>,
        cache: Arc<CatalogCache>,
    ) -> impl Future<Output = ()> {
        let mut changes = cache.watch_pins();
        async move {
            while changes.changed().await.is_ok() {
                let _logged = self.clone().save(cache.clone()).await;
            }
        }
    }

    /// Other processes use the same config, so only what this one has changed is written. A file
    /// that cannot be read is never replaced: that would trust whatever has changed meanwhile.
    fn write(&self, earlier: &Pins, later: &Pins) -> io::Result<()> {
        mcp_config::private_file::make_parent(&self.path)?;
        let turn = File::create(self.path.with_extension("lock"))?;
        turn.lock()?;
        let (version, mut servers) = (VERSION, read(&self.path)?);
        servers.merge(earlier, later);
        data_file::write(&self.path, &Content { version, servers })
    }
}

fn read(path: &Path) -> io::Result<Pins> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Pins::default()),
        text => text?,
    };
    match serde_json::from_slice::<Content<serde::de::IgnoredAny>>(&text)?.version {
        VERSION => Ok(serde_json::from_slice::<Content<Pins>>(&text)?.servers),
        other => Err(io::Error::other(format!(
            "it is of version {other}, and this gateway reads {VERSION}"
        ))),
    }
}
