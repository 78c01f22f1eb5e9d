//! Tokens that last as long as the process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use tokio::sync::OwnedMutexGuard;

use super::{LOCK_WAIT, StoreError, TokenKey, TokenLock, TokenRecord, TokenStore};

/// A [`TokenStore`] in memory. Its clones share their records.
#[derive(Clone, Debug, Default)]
pub struct MemoryTokenStore(Arc<Mutex<HashMap<[u8; 32], Slot>>>);

#[derive(Debug, Default)]
struct Slot {
    record: Option<TokenRecord>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryTokenStore {
    fn slots(&self) -> MutexGuard<'_, HashMap<[u8; 32], Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl TokenStore for MemoryTokenStore {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        let slots = self.slots();
        Ok(slots
            .get(&key.digest())
            .and_then(|slot| slot.record.clone()))
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        let id = key.digest();
        let turn = {
            let mut slots = self.slots();
            slots.retain(|_, slot| slot.record.is_some() || Arc::strong_count(&slot.turn) > 1);
            slots.entry(id).or_default().turn.clone()
        };
        let turn = tokio::time::timeout(LOCK_WAIT, turn.lock_owned()).await;
        Ok(Box::new(Held {
            store: self.clone(),
            id,
            _turn: turn.map_err(|_| StoreError::busy())?,
        }))
    }
}

struct Held {
    store: MemoryTokenStore,
    id: [u8; 32],
    _turn: OwnedMutexGuard<()>,
}

#[async_trait]
impl TokenLock for Held {
    async fn save(&self, record: &TokenRecord) -> Result<(), StoreError> {
        self.store.slots().entry(self.id).or_default().record = Some(record.clone());
        Ok(())
    }

    async fn delete(&self) -> Result<(), StoreError> {
        self.store.slots().entry(self.id).or_default().record = None;
        Ok(())
    }
}
