//! What an embedder registers.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_auth::Caller;
use mcp_config::{Config, Environment};
use mcp_gateway::{
    ApplyError, Gateway, Interceptor, LocalTool, Options, Origin, ToolCall, Verdict,
};
use mcp_transport::wire::{Json, Object, Outcome, Request, Version};

use crate::support::{Mock, Upstream, Value, assert_contains, json};

fn object(value: Value) -> Object {
    Json::from(value).object().unwrap()
}

struct Mirror;

#[async_trait]
impl LocalTool for Mirror {
    fn definition(&self) -> Object {
        object(json!({"name": "mock_echo", "description": "Ours"}))
    }

    async fn call(&self, call: ToolCall) -> Outcome {
        Ok(object(json!({"content": [], "user": call.caller.user()}))
            .with("structuredContent", call.arguments))
    }
}

struct Stamp(&'static str);

#[async_trait]
impl Interceptor for Stamp {
    async fn before(&self, call: &mut ToolCall) -> Verdict {
        let stamps = format!(
            "{}{}",
            call.arguments.text("stamps").unwrap_or_default(),
            self.0
        );
        call.arguments.set("stamps", stamps.as_str());
        Verdict::Continue
    }
}

fn config(value: &Value) -> Config {
    Config::parse(
        &value.to_string(),
        "c.json".as_ref(),
        &Environment::default(),
    )
    .unwrap()
}

#[tokio::test]
async fn a_local_tool_wins_its_name_is_never_deferred_and_passes_the_listed_interceptors() {
    let (mock, directory) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        tempfile::tempdir().unwrap(),
    );
    let options = Options::new(directory.path())
        .unwrap()
        .with_tool(Arc::new(Mirror));
    let options = ["a", "b", "unlisted"]
        .into_iter()
        .fold(options, |options, name| {
            options.with_interceptor(name, Arc::new(Stamp(name)))
        });
    let config = config(&json!({
        "mcpServers": {"mock": mock.entry()},
        "mcpInterceptors": ["b", "a"],
        "gateway": {"tool_search": {"enabled": true}},
    }));
    let gateway = Gateway::start(config, options).unwrap();
    let origin = Origin::new(Caller::local(), mcp_transport::Client::new(Version::LEGACY));
    let ask = async |method, params| {
        gateway
            .handle(&origin, Request::new(method, params))
            .await
            .unwrap()
            .to_json()
    };

    let tools: Value = ask("tools/list", Object::new()).await.decode().unwrap();
    let named = tools["tools"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| tool["name"] == "mock_echo");
    assert_eq!(
        Vec::from_iter(named.map(|tool| &tool["description"])),
        ["Ours"]
    );
    let result: Value = ask("tools/call", object(json!({"name": "mock_echo"})))
        .await
        .decode()
        .unwrap();
    assert_eq!(
        result,
        json!({"content": [], "user": "local", "structuredContent": {"stamps": "ba"}})
    );

    // A guard could read one of the two, and the tool the other.
    let twice = Json::parse(r#"{"name":"mock_echo","arguments":{"a":1,"a":2}}"#).unwrap();
    assert_contains(ask("tools/call", twice.object().unwrap()).await, "denied");
    assert_eq!(mock.count("tools/call"), 0);
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_gateway_with_no_store_refuses_background_tools() {
    let config =
        config(&json!({"mcpServers": {"s": {"command": "true", "background_tools": ["slow"]}}}));
    let started = Gateway::start(config, Options::new("unused").unwrap());
    assert!(matches!(started, Err(ApplyError::NeedsTasks { .. })));
}

#[test]
fn no_server_takes_the_name_under_which_local_tools_are_granted() {
    let config = config(&json!({"mcpServers": {"gateway": {"command": "true"}}}));
    let options = Options::new("unused").unwrap();
    options.check(&config).unwrap();
    let refusal = options.with_tool(Arc::new(Mirror)).check(&config);
    assert_contains(refusal.unwrap_err(), "rename");
}
