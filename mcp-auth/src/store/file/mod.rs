//! Tokens in the files that Hermes keeps in `mcp-tokens/`.

mod disk;
mod format;
mod place;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use self::place::Place;
use super::{LOCK_WAIT, StoreError, TokenKey, TokenLock, TokenRecord, TokenStore};

const LOCK_POLL: Duration = Duration::from_millis(20);

/// A [`TokenStore`] that shares the gateway's own account with Hermes. Nothing is encrypted: the
/// files are for their owner alone.
#[derive(Clone, Debug)]
pub struct FileTokenStore {
    directory: Arc<Path>,
}

impl FileTokenStore {
    /// The tokens in `directory`, which is made when it is first needed.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into().into(),
        }
    }
}

#[async_trait]
impl TokenStore for FileTokenStore {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        let (directory, key) = (self.directory.clone(), key.clone());
        blocking(move || Place::of(&directory, &key)?.read()).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        let path = place::lock_path(&self.directory, key);
        let to_open = path.clone();
        let file = blocking(move || disk::open_lock(&to_open)).await?;
        // Polled, because a blocking wait could be neither bounded nor cancelled.
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(disk::failed("lock", &path, cause)),
                Err(_) if Instant::now() >= deadline => return Err(StoreError::busy()),
                Err(_) => tokio::time::sleep(LOCK_POLL).await,
            }
        }
        Ok(Box::new(Held {
            directory: self.directory.clone(),
            key: key.clone(),
            _lock: Arc::new(file),
        }))
    }
}

#[derive(Clone)]
struct Held {
    directory: Arc<Path>,
    key: TokenKey,
    /// Shared with each write, which runs to its end even if its caller is dropped.
    _lock: Arc<File>,
}

impl Held {
    fn place(&self) -> Result<Place, StoreError> {
        Place::of(&self.directory, &self.key)
    }
}

#[async_trait]
impl TokenLock for Held {
    async fn save(&self, record: &TokenRecord) -> Result<(), StoreError> {
        let (held, record) = (self.clone(), record.clone());
        blocking(move || held.place()?.write(&record)).await
    }

    async fn delete(&self) -> Result<(), StoreError> {
        let held = self.clone();
        blocking(move || held.place()?.remove()).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|_| StoreError::new("work on the token files was cut short"))?
}
