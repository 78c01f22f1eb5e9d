//! Servers that exist only in memory, so that hours can pass in an instant.

use std::sync::Arc;
use std::time::Duration;

use mcp_gateway::mcp_tasks::MemoryTaskStore;
use mcp_gateway::mcp_transport::wire::{Notification, Peer};
use mcp_gateway::mcp_transport::{
    Call, Connection, Connector, Error, ErrorKind, Subscription, Target, UpdateSink,
};
use mcp_gateway::{
    Config, Environment, Gateway, Object, Options, Outcome, RpcError, TaskStorage, Version,
    async_trait, json,
};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::SetOnce;

/// Every server has the tools `work` and `job`, which take as many `seconds` as they are told.
#[derive(Clone, Default)]
pub(super) struct Servers {
    /// The method of each request that has arrived.
    received: Arc<Mutex<Vec<String>>>,
    /// The error with which every list fails, if they do.
    pub(super) list_error: Arc<Mutex<Option<ErrorKind>>>,
}

pub(super) fn config(content: &Value) -> Config {
    let (text, environment) = (content.to_string(), Environment::current());
    let config = Config::parse(&text, "config.json".as_ref(), &environment).unwrap();
    assert!(config.errors.is_empty(), "{:?}", config.errors);
    config
}

impl Servers {
    /// A gateway before these servers, and its data directory.
    pub(super) async fn gateway(
        &self,
        content: &Value,
        edit: impl FnOnce(Options) -> Options,
    ) -> (Gateway, TempDir) {
        let data_dir = TempDir::new().unwrap();
        let mut options = Options::new(data_dir.path()).unwrap();
        options.connector = Some(Arc::new(self.clone()));
        options.task_storage = Some(TaskStorage::new(Arc::new(MemoryTaskStore::default())));
        let gateway = Gateway::start(config(content), edit(options)).unwrap();
        gateway.discover_all().await;
        (gateway, data_dir)
    }

    pub(super) fn count(&self, method: &str) -> usize {
        let received = self.received.lock();
        received.iter().filter(|it| *it == method).count()
    }
}

#[async_trait]
impl Connector for Servers {
    async fn connect(&self, _: &Target) -> Result<Arc<dyn Connection>, Error> {
        let about = Object::encode(json!({"capabilities": {"tools": {}}})).unwrap();
        Ok(Arc::new(Fake {
            servers: self.clone(),
            peer: Peer::new(Version::LEGACY, &about),
            end: SetOnce::new(),
        }))
    }
}

struct Fake {
    servers: Servers,
    peer: Peer,
    end: SetOnce<Error>,
}

#[async_trait]
impl Connection for Fake {
    fn peer(&self) -> &Peer {
        &self.peer
    }

    async fn call(&self, call: Call<'_>) -> Result<Outcome, Error> {
        let (method, params) = (call.request.method(), &call.request.params);
        self.servers.received.lock().push(method.into());
        let list_error = *self.servers.list_error.lock();
        let result = match (method, list_error) {
            ("tools/list", Some(kind)) => return Err(Error::not_sent(kind, "no list")),
            ("tools/list", None) => {
                let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
                json!({"tools": [tool("work"), tool("job")]})
            }
            _ => {
                let seconds = params.decode::<Value>().unwrap()["arguments"]["seconds"].as_u64();
                tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(0))).await;
                json!({"content": [{"type": "text", "text": "done"}]})
            }
        };
        Ok(Ok(Object::encode(result).unwrap()))
    }

    fn notify(&self, _: Notification) {}

    async fn subscribe(
        &self,
        _: &str,
        _: UpdateSink,
    ) -> Result<Result<Subscription, RpcError>, Error> {
        Ok(Err(RpcError::method_not_found("resources/subscribe")))
    }

    fn end_reason(&self) -> Option<Error> {
        self.end.get().cloned()
    }

    async fn ended(&self) -> Error {
        self.end.wait().await.clone()
    }

    async fn close(&self) {
        let _ = self.end.set(Error::not_sent(ErrorKind::Closed, "closed"));
    }
}
