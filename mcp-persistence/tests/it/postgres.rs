//! The PostgreSQL that `DATABASE_URL` names, or else a throwaway one.

use std::env;
use std::sync::{Arc, Weak};

use testkit::Postgres;
use tokio::sync::Mutex;

pub(crate) struct Server {
    pub(crate) url: String,
    _throwaway: Option<Postgres>,
}

impl Server {
    /// Shared by the tests that are running, and stopped after the last of them. `cargo xtask test`
    /// looks for the same two things, and names the skip when there is neither.
    pub(crate) async fn get() -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Server>> = Mutex::const_new(Weak::new());
        if let Some(url) = env::var("DATABASE_URL").ok().filter(|url| !url.is_empty()) {
            let _throwaway = None;
            return Some(Arc::new(Self { url, _throwaway }));
        }
        let mut running = RUNNING.lock().await;
        if let Some(server) = running.upgrade() {
            return Some(server);
        }
        let postgres = Postgres::start().await?;
        let server = Arc::new(Self {
            url: postgres.url(),
            _throwaway: Some(postgres),
        });
        *running = Arc::downgrade(&server);
        Some(server)
    }
}
