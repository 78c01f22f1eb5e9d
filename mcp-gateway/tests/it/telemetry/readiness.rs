//! `/readyz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use mcp_auth::{MemoryTokenStore, StoreError, TokenKey, TokenLock, TokenRecord, TokenStore};
use mcp_config::{Config, Environment};
use mcp_gateway::{HttpFront, Options};

use super::*;
use crate::callers::echo;

async fn wait_for_readiness(url: &str, status: u16, body: &str) {
    let check = async || {
        let response = http_client().get(url).send().await.ok()?;
        (response.status() == status && response.text().await.ok()? == body).then_some(())
    };
    eventually(body, check).await;
}

#[tokio::test]
async fn a_draining_gateway_is_not_ready_but_still_serves() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = setup().server(&mock);
    let setup = setup.limits(json!({"drain_delay_seconds": 5}));
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Modern).await;
    assert_eq!(
        fetch(&gateway, "/readyz", None).await,
        (200, "ready\n".into())
    );
    assert!(!setup.data_dir().join("gateway.db").exists());
    gateway.signal(Signal::TERM);
    wait_for_readiness(&gateway.url("/readyz"), 503, "draining\n").await;
    assert_eq!(fetch(&gateway, "/healthz", None).await.0, 200);
    assert_eq!(client.send(echo()).await.text(), "echo");
}

#[tokio::test]
async fn readiness_and_the_metrics_follow_postgres_down_and_up() {
    let Some(mut postgres) = Postgres::start().await else {
        return;
    };
    let setup = setup().settings(json!({"database": postgres.url()}));
    let gateway = setup.serve().await;
    let url = gateway.url("/readyz");
    wait_for_metric(&gateway, "tasks_unfinished", 0.0).await;
    wait_for_readiness(&url, 200, "ready\n").await;

    postgres.crash();
    wait_for_readiness(&url, 503, "no database\n").await;
    let scrape = admin_text(&gateway, "/metrics").await;
    assert_eq!(sample(&scrape, "database_up"), Some(0.0));
    assert_eq!(sample(&scrape, "tasks_unfinished"), None);
    assert_eq!(fetch(&gateway, "/healthz", None).await.0, 200);

    postgres.recover().await;
    wait_for_readiness(&url, 200, "ready\n").await;
}

#[derive(Default)]
struct Faulty {
    is_down: AtomicBool,
    store: MemoryTokenStore,
}

#[async_trait]
impl TokenStore for Faulty {
    async fn load(&self, key: &TokenKey) -> Result<Option<TokenRecord>, StoreError> {
        if self.is_down.load(Ordering::SeqCst) {
            return Err(StoreError::new("down"));
        }
        self.store.load(key).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn TokenLock>, StoreError> {
        self.store.lock(key).await
    }
}

#[tokio::test]
async fn a_store_that_holds_only_tokens_counts_too() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let file = json!({"mcpServers": {"mock": {"url": mock.url(), "auth": "oauth"}}});
    let config = Config::parse(
        &file.to_string(),
        "c.json".as_ref(),
        &Environment::default(),
    );
    let (config, store) = (config.unwrap(), Arc::<Faulty>::default());
    let data_dir = tempfile::tempdir().unwrap();
    let mut options = Options::new(data_dir.path()).unwrap();
    options.token_store = store.clone();
    let front = HttpFront::bind("127.0.0.1:0", &config.settings).await;
    let front = front.unwrap();
    let url = format!("http://{}/readyz", front.address());
    let gateway = mcp_gateway::Gateway::start(config, options).unwrap();
    let probes = async {
        wait_for_readiness(&url, 200, "ready\n").await;
        store.is_down.store(true, Ordering::SeqCst);
        wait_for_readiness(&url, 503, "no database\n").await;
        store.is_down.store(false, Ordering::SeqCst);
        wait_for_readiness(&url, 200, "ready\n").await;
    };
    front.serve(gateway, probes).await;
}
