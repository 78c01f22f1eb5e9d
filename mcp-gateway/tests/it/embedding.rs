//! The short ways in for a Rust program, by the names that one dependency gives it.

use mcp_gateway::mcp_transport::{RequestError, ServerClient};
use mcp_gateway::{Config, Environment, FailureKind, Gateway, OpenError, Origin, json};
use serde::{Deserialize, Serialize};

use crate::support::{Mock, Upstream, assert_contains, each, is_running, setup};

#[derive(Serialize)]
struct Arguments {
    n: u64,
}

#[derive(Deserialize)]
struct ToolResult {
    content: Vec<serde_json::Value>,
}

#[tokio::test]
async fn a_gateway_lists_and_calls_with_a_programs_own_types() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = setup().server(&mock);
    setup.write_config();
    let gateway = Gateway::open(setup.config_path(), setup.data_dir()).unwrap();
    let (me, n) = (Origin::local(), u64::MAX);

    let tools = gateway.tools(&me).await.tools;
    assert!(tools.iter().any(|tool| tool.name == "mock_echo"));
    let result = gateway.call_tool(&me, "mock_echo", Arguments { n }).await;
    assert_eq!(
        result
            .unwrap()
            .decode::<ToolResult>()
            .unwrap()
            .content
            .len(),
        1
    );
    assert_eq!(
        mock.last("tools/call")["params"]["arguments"],
        json!({"n": n})
    );

    let unknown = gateway
        .call_tool(&me, "nothing", json!({}))
        .await
        .unwrap_err();
    assert!(matches!(unknown.kind(), FailureKind::Unknown));
    assert_eq!(unknown.to_string(), "Unknown tool: nothing");
    let invalid = gateway.call_tool(&me, "mock_echo", [1]).await.unwrap_err();
    assert!(matches!(invalid.kind(), FailureKind::Invalid));
    assert_eq!(mock.count("tools/call"), 1);
    assert_contains(format!("{gateway:?} {me:?}"), "mock");
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_config_that_cannot_be_read_is_named() {
    let setup = setup();
    let error = Gateway::open(setup.data_dir().join("absent.json"), setup.data_dir());
    assert!(matches!(error, Err(OpenError::Load(_))));
    assert_contains(error.unwrap_err(), "absent.json");
}

#[tokio::test]
async fn one_server_is_called_through_the_transport_alone() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let setup = setup().server(&mock);
            setup.write_config();
            let config = Config::load(&setup.config_path(), &Environment::current()).unwrap();
            let client = ServerClient::start(config.servers().next().unwrap().clone());

            assert!(
                client
                    .request("tools/list", json!({}))
                    .await
                    .unwrap()
                    .has("tools")
            );
            let result = client.call_tool("echo", Arguments { n: 7 }).await.unwrap();
            assert_eq!(result.decode::<ToolResult>().unwrap().content.len(), 1);
            let refused = client.request("no/such", json!({})).await;
            assert!(
                matches!(refused, Err(RequestError::Server(_))),
                "{refused:?}"
            );
            client.close().await;
            assert!(!mock.pids().into_iter().any(is_running));
        },
    )
    .await;
}
