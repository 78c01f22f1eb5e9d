use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use mcp_auth::{FileTokenStore, Key, MemoryTokenStore, TokenKey, TokenRecord, TokenStore, Tokens};
use mcp_persistence::{Database, DatabaseError, Location};
use mcp_tasks::{MemoryTaskStore, TaskStore};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use crate::postgres::Server;

/// Stands wherever a secret could. No row and no error may repeat it.
pub(crate) const MARKER: &str = "hush-hush-hush-hush";

/// Somewhere empty to keep tokens or tasks.
pub(crate) enum Place {
    Memory(MemoryTokenStore, MemoryTaskStore),
    Files(TempDir),
    Sqlite(TempDir),
    Postgres(Arc<Server>, String),
}

impl Place {
    pub(crate) async fn memory() -> Option<Self> {
        Some(Self::Memory(Default::default(), Default::default()))
    }

    pub(crate) async fn files() -> Option<Self> {
        Some(Self::Files(tempfile::tempdir().unwrap()))
    }

    pub(crate) async fn sqlite() -> Option<Self> {
        Some(Self::Sqlite(tempfile::tempdir().unwrap()))
    }

    /// A schema of the test's own, so that a shared database is left as it was found.
    pub(crate) async fn postgres() -> Option<Self> {
        let server = Server::get().await?;
        let schema = format!("test_{:x}", getrandom::u64().unwrap());
        let place = Self::Postgres(server, schema.clone());
        place.execute(&format!("CREATE SCHEMA {schema}")).await;
        Some(place)
    }

    pub(crate) async fn run(self, test: impl AsyncFnOnce(&Self)) {
        let bounded = tokio::time::timeout(Duration::from_secs(120), test(&self));
        let outcome = AssertUnwindSafe(bounded).catch_unwind().await;
        if let Self::Postgres(_, schema) = &self {
            self.execute(&format!("DROP SCHEMA {schema} CASCADE")).await;
        }
        outcome
            .unwrap_or_else(|panic| resume_unwind(panic))
            .unwrap();
    }

    /// A handle that shares with other handles only what another process would.
    pub(crate) async fn store(&self) -> Arc<dyn TokenStore> {
        match self {
            Self::Memory(store, _) => Arc::new(store.clone()),
            Self::Files(directory) => Arc::new(FileTokenStore::new(directory.path().join("new"))),
            _ => self.open(MARKER).await.unwrap().token_store(),
        }
    }

    /// The same, for tasks.
    pub(crate) async fn tasks(&self) -> Arc<dyn TaskStore> {
        match self {
            Self::Memory(_, store) => Arc::new(store.clone()),
            _ => self.open(MARKER).await.unwrap().task_store(),
        }
    }

    pub(crate) async fn open(&self, key: &str) -> Result<Database, DatabaseError> {
        let (location, key) = (Location::parse(&self.url()), Key::new(key).unwrap());
        let opening = async move { Database::open(&location?, &key).await };
        tokio::spawn(opening).await.unwrap()
    }

    pub(crate) async fn execute(&self, statement: &str) {
        let mut connection = self.connect().await;
        let query = sqlx::query(AssertSqlSafe(statement));
        query.execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// The one text column of each row.
    pub(crate) async fn select(&self, statement: &'static str) -> Vec<String> {
        let mut connection = self.connect().await;
        let rows = sqlx::query_scalar(statement)
            .fetch_all(&mut connection)
            .await;
        connection.close().await.unwrap();
        rows.unwrap()
    }

    pub(crate) async fn connect(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        AnyConnection::connect(&self.url()).await.unwrap()
    }

    fn url(&self) -> String {
        match self {
            Self::Sqlite(directory) => format!("sqlite://{}/new/db", directory.path().display()),
            Self::Postgres(server, schema) => {
                let joint = if server.url.contains('?') { '&' } else { '?' };
                format!("{}{joint}options=-csearch_path%3D{schema}", server.url)
            }
            _ => panic!("not a database"),
        }
    }
}

pub(crate) fn key(server: &str, host: &str, account: Option<&str>) -> TokenKey {
    let url = format!("https://{host}/mcp?key={MARKER}");
    TokenKey::new(server, &url.into(), account)
}

pub(crate) fn wiki() -> TokenKey {
    key("wiki", "wiki.example", None)
}

/// A record with every field set, which differs for each `number`.
pub(crate) fn record(number: usize) -> TokenRecord {
    let mut tokens = Tokens::default();
    tokens.access_token = format!("{MARKER}-access-{number}").into();
    tokens.token_type = "Bearer".into();
    tokens.expires_at = Some(UNIX_EPOCH + Duration::from_millis(4_000_000_000_500));
    tokens.refresh_token = Some(format!("{MARKER}-refresh-{number}").into());
    tokens.scope = Some("read é".into());
    let mut record = TokenRecord::default();
    record.tokens = Some(tokens);
    record.client = Some(format!(r#"{{"client_id": "a", "client_secret": "{MARKER}"}}"#).into());
    record.issuer_metadata = Some(r#"{"token_endpoint": "https://id.example/token"}"#.into());
    record.origin = Some("settings".into());
    record
}

pub(crate) async fn save(store: &dyn TokenStore, key: &TokenKey, record: &TokenRecord) {
    store.lock(key).await.unwrap().save(record).await.unwrap();
}
