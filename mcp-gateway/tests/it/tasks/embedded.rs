//! Tasks as a Rust program sees them.

use std::sync::Arc;

use mcp_auth::Caller;
use mcp_config::Config;
use mcp_gateway::{Gateway, Options, Origin, TaskStorage};
use mcp_persistence::{Database, Key, Location};
use mcp_tasks::{Filter, MemoryTaskStore, TaskStore};
use mcp_transport::wire::{Object, Request, Version};
use sha2::{Digest, Sha256};

use super::{Mock, Setup, Upstream, job_server, with_toolset};

fn start(setup: &Setup, storage: TaskStorage) -> Gateway {
    setup.write_config();
    let config = Config::load(&setup.config_path(), &Default::default()).unwrap();
    let mut options = Options::new(setup.data_dir()).unwrap();
    options.task_storage = Some(storage);
    Gateway::start(config, options).unwrap()
}

async fn submit(gateway: &Gateway) {
    let origin = Origin::new(Caller::local(), mcp_transport::Client::new(Version::LEGACY));
    let call = Request::new("tools/call", Object::new().with("name", "mock_submit"));
    let handle = gateway.handle(&origin, call).await.unwrap();
    assert!(handle.has("structuredContent"), "{handle:?}");
}

#[tokio::test]
async fn the_backlog_and_the_ping_open_no_store_and_then_follow_the_one_that_a_task_opened() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let setup = with_toolset(&mock);
    let location = Location::sqlite(setup.directory().join("tasks.db"));
    let database = Database::open(&location, &Key::random().unwrap()).await;
    let database = database.unwrap();
    let store = database.task_store();
    let storage = TaskStorage::on_demand(move || std::future::ready(Ok(store.clone())));
    let gateway = start(&setup, storage);
    gateway.ping_task_store().await.unwrap();
    assert_eq!(gateway.task_backlog().await, Ok(None));

    submit(&gateway).await;
    gateway.ping_task_store().await.unwrap();
    assert_eq!(gateway.task_backlog().await.unwrap().unwrap().unfinished, 1);

    database.close().await;
    gateway.ping_task_store().await.unwrap_err();
    gateway.task_backlog().await.unwrap_err();
    gateway.shutdown().await;
}

/// With another formula, an upgrade would cut every unfinished task off from its server.
#[tokio::test]
async fn what_binds_a_stored_task_to_its_server_never_changes() {
    for upstream in [Upstream::MODERN_HTTP, Upstream::MODERN_STDIO] {
        let (mock, store) = (job_server(upstream), Arc::new(MemoryTaskStore::default()));
        let setup = with_toolset(&mock);
        let gateway = start(&setup, TaskStorage::new(store.clone()));
        submit(&gateway).await;
        let address = match mock.entry()["args"][0].as_str() {
            Some(port) => format!("{}\0\0{port}", Mock::PROGRAM),
            None => mock.url(),
        };
        let digest = Sha256::digest(format!("mock\0{address}"));
        let task = store.find(&Filter::default(), 1).await.unwrap().remove(0);
        assert_eq!(task.spec.upstream, hex::encode(&digest[..16]));
        gateway.shutdown().await;
    }
}
