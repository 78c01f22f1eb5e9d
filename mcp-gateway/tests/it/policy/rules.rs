//! `allow` and `deny`.

use std::sync::Arc;

use mcp_gateway::mcp_auth::approval::Decision;
use mcp_gateway::{
    Config, Denial, Environment, FailureKind, LocalTool, Object, Options, Origin, Outcome,
    ToolCall, async_trait,
};

use super::*;

fn no_secrets() -> Value {
    json!([{"tools": ["*"], "when": "args.path.contains('secret')", "action": "deny", "reason": "Keep out."}])
}

#[tokio::test]
async fn the_first_rule_that_matches_decides_and_a_denial_is_explained_and_audited() {
    let mock = annotated(Upstream::MODERN_HTTP);
    let policy = json!([
        {"tools": ["mock/w*"], "when": "args.count < 10", "action": "allow"},
        {"tools": ["mock/wipe"], "action": "deny", "reason": "Too many at once."},
    ]);
    let client = any_client(ruled(&mock, policy)).await;
    assert_ran(&client.call("mock_wipe", json!({"count": 9})).await);
    assert_ran(&client.call("mock_echo", json!({"count": 10})).await);
    assert_not_run(
        &client.call("mock_wipe", json!({})).await,
        r#"the argument "count" is missing"#,
    );

    let reply = client.call("mock_wipe", json!({"count": 10})).await;
    assert_not_run(&reply, "The call was denied: Too many at once.");
    let record = newest_record(client.gateway()).await;
    let told = ["kind", "server", "target", "detail"].map(|key| record[key].clone());
    assert_eq!(
        told,
        [
            "denial",
            "mock",
            "wipe",
            "policy: gateway.policy[1]: Too many at once."
        ]
    );
    assert_eq!(mock.count("tools/call"), 2);
}

#[tokio::test]
async fn every_path_to_a_tool_is_judged() {
    let mock = annotated(Upstream::LEGACY_HTTP);
    let setup =
        ruled(&mock, no_secrets()).server_with(&mock, json!({"background_tools": ["hold"]}));
    let setup = setup.settings(json!({"tool_search": {"enabled": true, "always_listed": ["*"]}}));
    let (gateway, arguments) = (setup.serve().await, json!({"path": "secret"}));
    for era in Era::ALL {
        let client = gateway.connect(era).await;
        for request in [
            Request::call("mock_echo", arguments.clone()),
            Request::call("mock_hold", arguments.clone()),
            through("tool_call", "mock_echo", arguments.to_string().into()),
            through("tool_call_read_only", "mock_look", arguments.clone()),
        ] {
            assert_not_run(&client.send(request).await, "Keep out.");
        }
        let shadowed =
            Request::call("mock_echo", json!({"path": ""})).param("Arguments", arguments.clone());
        assert_not_run(&client.send(shadowed).await, "lower case");
        let alone = gateway
            .connect(Profile::from(era).path("/mcp/servers/mock"))
            .await;
        assert_not_run(&alone.call("echo", arguments.clone()).await, "Keep out.");
        assert_eq!(
            client
                .call("tool_search", json!({"query": "secret"}))
                .await
                .result()["isError"],
            false
        );
    }
    let params = json!({"name": "mock_echo", "arguments": arguments});
    let trial = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let response = gateway
        .admin(Method::POST, "/api/mcp/console/call")
        .json(&trial)
        .send()
        .await;
    assert_contains(response.unwrap().text().await.unwrap(), "Keep out.");
    assert_contains(
        setup
            .run(&["call", "mock_echo", &arguments.to_string()])
            .await
            .stdout,
        "Keep out.",
    );
    assert_eq!(mock.count("tools/call"), 0);
}

#[tokio::test]
async fn a_rule_sees_the_real_path_that_the_server_would_get() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let policy = json!([{"tools": ["*"], "when": "args.path.startsWith('/mnt/user-data/')", "action": "deny"}]);
    let gateway = ruled(&mock, policy).serve().await;
    let arguments = json!({"path": "/mnt/user-data/workspace/a.txt"});
    assert_ran(
        &crate::upkeep::caller(&gateway, "ada", "one")
            .call("mock_echo", arguments.clone())
            .await,
    );
    assert_not_run(
        &gateway
            .client(Era::Modern)
            .call("mock_echo", arguments)
            .await,
        "denied",
    );
}

#[tokio::test]
async fn a_caller_cannot_shed_a_group_by_choosing_an_endpoint() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let policy = json!([{"tools": ["*"], "when": "'guests' in groups", "action": "deny"}]);
    let keys = json!([{"key": ADA, "user": "ada", "groups": ["all"]}, {"key": BOB, "user": "bob", "groups": ["all", "guests"]}]);
    let groups = json!({"all": {"include": ["*"]}, "guests": {}});
    let gateway = ruled(&mock, policy)
        .settings(json!({"auth": {"keys": keys}, "groups": groups}))
        .serve()
        .await;
    for path in ["/mcp", "/mcp/groups/all"] {
        let call = async |key| {
            gateway
                .client(with_key(Era::Modern, key).path(path))
                .call("mock_echo", json!({}))
                .await
        };
        assert_ran(&call(ADA).await);
        assert_not_run(&call(BOB).await, "denied");
    }
}

#[tokio::test]
async fn rules_reload_and_a_faulty_one_leaves_the_last_good_ones_in_force() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let (open, arguments) = (ruled(&mock, json!([])), json!({"path": "secret"}));
    let client = any_client(open.clone()).await;
    assert_ran(&client.call("mock_echo", arguments.clone()).await);

    reload(
        client.gateway(),
        &open.clone().settings(json!({"policy": no_secrets()})),
        "ruled",
    )
    .await;
    assert_not_run(
        &client.call("mock_echo", arguments.clone()).await,
        "Keep out.",
    );
    open.settings(json!({"policy": [{"tools": ["*"], "when": "arg.x", "action": "allow"}]}))
        .write_config();
    client
        .gateway()
        .wait_for_log(&["gateway.policy[0].when", "unknown variable"])
        .await;
    assert_not_run(&client.call("mock_echo", arguments).await, "Keep out.");
    assert_eq!(mock.pids().len(), 1);
}

struct Clock;

#[async_trait]
impl LocalTool for Clock {
    fn definition(&self) -> Object {
        Object::new().with("name", "set_clock")
    }

    async fn call(&self, call: ToolCall) -> Outcome {
        Ok(call.arguments)
    }
}

#[tokio::test(start_paused = true)]
async fn an_embedders_own_tool_is_judged_and_approved_in_memory() {
    let file = json!({"mcpServers": {}, "gateway": {"policy": [
        {"tools": ["gateway/set_*"], "when": "args.hour > 23", "action": "deny"},
        {"tools": ["gateway"], "action": "ask"},
    ]}});
    let config = Config::parse(
        &file.to_string(),
        "c.json".as_ref(),
        &Environment::default(),
    )
    .unwrap();
    let data_dir = tempfile::tempdir().unwrap();
    let options = Options::new(data_dir.path())
        .unwrap()
        .with_tool(Arc::new(Clock));
    assert_eq!(options.check(&config).unwrap(), [""; 0]);
    let gateway = mcp_gateway::Gateway::start(config, options).unwrap();
    let call = async |hour| {
        gateway
            .call_tool(&Origin::local(), "set_clock", json!({"hour": hour}))
            .await
    };
    assert!(matches!(
        call(24).await.unwrap_err().kind(),
        FailureKind::Denied(Denial::Policy)
    ));

    let started = tokio::time::Instant::now();
    assert!(matches!(
        call(9).await.unwrap_err().kind(),
        FailureKind::Denied(Denial::Approval)
    ));
    assert_eq!(started.elapsed().as_secs(), 45);
    let store = gateway.approvals().await.unwrap();
    let approve = async || {
        let request = store.waiting(0, 1).await.unwrap().remove(0);
        assert!(store.decide(&request.id, Decision::Approved).await.unwrap());
    };
    approve().await;
    assert_eq!(call(9).await.unwrap().get("hour").unwrap().as_str(), "9");

    call(9).await.unwrap_err();
    approve().await;
    tokio::time::advance(std::time::Duration::from_secs(3601)).await;
    assert_contains(call(9).await.unwrap_err(), "still waiting");
}
