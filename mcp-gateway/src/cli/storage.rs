//! Choosing where OAuth tokens are kept.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use mcp_auth::{FileTokenStore, StoreError, TokenKey, TokenLock, TokenRecord, TokenStore};
use mcp_persistence::{Database, Location};
use tokio::sync::OnceCell;

use super::setup::secret_key;

/// The token store, opened when first needed: a gateway with no OAuth server writes no database.
pub(super) struct Storage {
    place: Place,
    data_dir: PathBuf,
    store: OnceCell<Arc<dyn TokenStore>>,
    database: OnceLock<Database>,
}

enum Place {
    Named(Location),
    /// Hermes Agent's own folder, so that one sign-in serves both programs.
    Files(PathBuf),
    DataDir(PathBuf),
}

impl Storage {
    pub(super) fn new(
        database: Option<&str>,
        config: Option<&Path>,
        data_dir: &Path,
    ) -> anyhow::Result<Arc<Self>> {
        let hermes_folder = config.map(|config| config.with_file_name("mcp-tokens"));
        let place = match (database, hermes_folder.filter(|folder| folder.is_dir())) {
            (Some(url), _) => Place::Named(Location::parse(url)?),
            (None, Some(folder)) => Place::Files(folder),
            (None, None) => Place::DataDir(data_dir.join("gateway.db")),
        };
        Ok(Arc::new(Self {
            place,
            data_dir: data_dir.to_owned(),
            store: OnceCell::new(),
            database: OnceLock::new(),
        }))
    }

    /// Opens a database that is named or exists, so that a wrong key or schema is refused at start.
    pub(super) async fn verify(&self) -> anyhow::Result<()> {
        match &self.place {
            Place::DataDir(file) if !file.exists() => Ok(()),
            _ => self.open().await.map(drop),
        }
    }

    /// Lets go of its locks, which another process would otherwise have to wait out.
    pub(super) async fn close(&self) {
        if let Some(database) = self.database.get() {
            database.close().await;
        }
    }

    async fn open(&self) -> anyhow::Result<&Arc<dyn TokenStore>> {
        let connect = async |location: &Location| {
            let key = secret_key(&self.data_dir)?;
            let database = Database::open(location, &key).await?;
            Ok(self.database.get_or_init(|| database).token_store())
        };
        let open = async || match &self.place {
            Place::Files(folder) => Ok(Arc::new(FileTokenStore::new(folder)) as _),
            Place::Named(location) => connect(location).await,
            Place::DataDir(file) => {
                super::setup::make_data_dir(&self.data_dir)?;
                connect(&Location::sqlite(file)).await
            }
        };
        self.store.get_or_try_init(open).await
    }

    async fn store(&self) -> Result<&Arc<dyn TokenStore>, StoreError> {
        self.open()
            .await
            .map_err(|error| StoreError::new(format!("{error:#}")))
    }
}

#[async_trait]
impl TokenStore for Storage {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        self.store().await?.load(key).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        self.store().await?.lock(key).await
    }
}
