//! Choosing where OAuth tokens and tasks are kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use mcp_auth::{FileTokenStore, StoreError, TokenKey, TokenLock, TokenRecord, TokenStore};
use mcp_persistence::{Database, Location};
use mcp_tasks::TaskStore;
use tokio::sync::OnceCell;

use super::setup::{make_data_dir, secret_key};

const DEFAULT_DATABASE: &str = "gateway.db";

/// The database, opened when first needed: a gateway with no OAuth server and no task writes none.
pub(super) struct Storage {
    named: Option<Location>,
    /// Hermes Agent's own folder, so that one sign-in serves both programs.
    hermes_files: Option<Arc<FileTokenStore>>,
    data_dir: PathBuf,
    database: OnceCell<Database>,
}

impl Storage {
    pub(super) fn new(
        database: Option<&str>,
        config: Option<&Path>,
        data_dir: &Path,
    ) -> anyhow::Result<Arc<Self>> {
        let folder = config.map(|config| config.with_file_name("mcp-tokens"));
        let folder = folder.filter(|folder| database.is_none() && folder.is_dir());
        Ok(Arc::new(Self {
            named: database.map(Location::parse).transpose()?,
            hermes_files: folder.map(|folder| Arc::new(FileTokenStore::new(folder))),
            data_dir: data_dir.to_owned(),
            database: OnceCell::new(),
        }))
    }

    /// Opens a database that is named or exists, so that a wrong key or schema is refused at start.
    pub(super) async fn verify(&self) -> anyhow::Result<()> {
        if self.named.is_some() || self.data_dir.join(DEFAULT_DATABASE).exists() {
            self.database().await?;
        }
        Ok(())
    }

    pub(super) fn is_open(&self) -> bool {
        self.database.initialized()
    }

    pub(super) async fn task_store(&self) -> Result<Arc<dyn TaskStore>, mcp_tasks::StoreError> {
        let store = self.database().await.map(Database::task_store);
        store.map_err(|error| mcp_tasks::StoreError::new(format!("{error:#}")))
    }

    /// Lets go of its locks, which another process would otherwise have to wait out.
    pub(super) async fn close(&self) {
        if let Some(database) = self.database.get() {
            database.close().await;
        }
    }

    async fn database(&self) -> anyhow::Result<&Database> {
        let open = async || {
            let location = match &self.named {
                Some(location) => location.clone(),
                None => {
                    make_data_dir(&self.data_dir)?;
                    Location::sqlite(self.data_dir.join(DEFAULT_DATABASE))
                }
            };
            Ok(Database::open(&location, &secret_key(&self.data_dir)?).await?)
        };
        self.database.get_or_try_init(open).await
    }

    /// Hermes knows nothing of users' own accounts, so those are never written in clear for it.
    async fn store_for(&self, key: &TokenKey) -> Result<Arc<dyn TokenStore>, StoreError> {
        if let Some(files) = self.hermes_files.clone().filter(|_| key.account.is_none()) {
            return Ok(files);
        }
        let database = self.database().await;
        database
            .map(Database::token_store)
            .map_err(|error| StoreError::new(format!("{error:#}")))
    }
}

#[async_trait]
impl TokenStore for Storage {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        self.store_for(key).await?.load(key).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        self.store_for(key).await?.lock(key).await
    }
}
