//! OAuth tokens, one encrypted row for each account.
//!
//! The row is also its own lock. Every change is one statement that names the holder, so a holder
//! whose lease has passed to another can change nothing.

mod lease;
mod record;

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use mcp_auth::{StoreError, TokenKey, TokenLock, TokenRecord, TokenStore};
use sqlx::Row;

use self::lease::Lease;
use crate::database::Handle;
use crate::statement::Statement;

const TABLE: &str = "oauth_tokens";

pub(crate) struct SqlTokenStore(pub(crate) Arc<Handle>);

#[async_trait]
impl TokenStore for SqlTokenStore {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        let database = &self.0;
        let id = database.cipher.row_name(&key.digest());
        let select =
            Statement::new("SELECT sealed FROM oauth_tokens WHERE id = $1 AND sealed IS NOT NULL");
        let Some(row) = database
            .read(&select.bind(id.clone()))
            .await
            .map_err(failed)?
            .pop()
        else {
            return Ok(None);
        };
        let sealed: String = row.try_get(0).map_err(failed)?;
        let content = database.cipher.open(TABLE, &id, &sealed);
        let record = content.and_then(|content| record::decode(&content));
        record.map(Some).map_err(|problem| {
            failed(format_args!(
                "the stored record {problem}; log out of the server to remove it"
            ))
        })
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        let id = self.0.cipher.row_name(&key.digest());
        Ok(Box::new(Lease::acquire(Arc::clone(&*self.0), id).await?))
    }
}

#[async_trait]
impl TokenLock for Lease {
    async fn save(&self, record: &TokenRecord) -> Result<(), StoreError> {
        let claim = self.claim();
        let content = record::encode(record).map_err(failed)?;
        let sealed = claim.database.cipher.seal(TABLE, &claim.id, content);
        let sealed = sealed.map_err(|_| failed("cannot encrypt the record"))?;
        let update = Statement::new(format!(
            "UPDATE oauth_tokens SET sealed = $1 WHERE id = $2 AND holder = $3 AND {} RETURNING id",
            claim.database.cipher.is_current()
        ));
        still_held(claim.execute(update.bind(sealed)).await?)
    }

    async fn delete(&self) -> Result<(), StoreError> {
        // The row stays until the lock is released.
        let update = Statement::new(
            "UPDATE oauth_tokens SET sealed = NULL WHERE id = $1 AND holder = $2 RETURNING id",
        );
        still_held(self.claim().execute(update).await?)
    }
}

fn still_held(changed: bool) -> Result<(), StoreError> {
    let lost = || {
        failed("the lock ran out and has passed to another holder, or the secret key has changed")
    };
    changed.then_some(()).ok_or_else(lost)
}

fn failed(problem: impl Display) -> StoreError {
    StoreError::new(problem.to_string())
}
