//! Each kind of refusal leaves one record that says why.

use super::*;
use crate::callers::*;

async fn assert_denied(gateway: &Gateway, reason: &str, mut wanted: Value) {
    (wanted["kind"], wanted["outcome"]) = ("denial".into(), "denied".into());
    assert_newest(gateway, wanted).await;
    let detail = records(gateway, "limit=1").await[0]["detail"].clone();
    assert_eq!(detail.as_str().unwrap().split(':').next(), Some(reason));
    let count = metric(gateway, &format!("denials_total{{reason={reason:?}}}")).await;
    assert!(count >= Some(1.0));
}

#[tokio::test]
async fn the_operator_learns_of_a_grant_that_the_caller_is_not_told_of() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().add_prompt("greet");
    mock.script().add_resource("docs://a", "a");
    let settings = json!({
        "auth": {"keys": [key("ada", json!({"groups": ["few"]}))]},
        "groups": {"few": {"include": ["mock/hold"]}},
    });
    let gateway = setup().server(&mock).settings(settings).serve().await;
    let client = gateway.connect(holder(Era::Modern, "ada")).await;
    let direct = gateway.client(holder(Era::Modern, "ada").path("/mcp/servers/mock"));
    for (client, method, params, target) in [
        (
            &client,
            "tools/call",
            json!({"name": "mock_echo"}),
            json!("echo"),
        ),
        (
            &client,
            "prompts/get",
            json!({"name": "mock_greet"}),
            json!("greet"),
        ),
        (
            &client,
            "resources/read",
            json!({"uri": "docs://a"}),
            json!("docs://a"),
        ),
        (
            &direct,
            "tools/call",
            json!({"name": "echo"}),
            json!("echo"),
        ),
        (&direct, "vendor/run", json!({}), Value::Null),
    ] {
        assert_lacks(client.request(method, params).await.error(), "grant");
        let wanted = json!({"user": "ada", "action": method, "server": "mock", "target": target});
        assert_denied(&gateway, "grant", wanted).await;
    }
    assert_eq!(records(&gateway, "").await.len(), 5);
}

#[tokio::test]
async fn the_admin_routes_record_strangers_and_users() {
    let gateway = setup().settings(keys_for(&["ada"])).serve().await;
    for path in ["/api/mcp/audit", "/api/mcp/stats"] {
        let action = format!("GET {path}");
        assert_eq!(fetch(&gateway, path, Some("wrong-hush")).await.0, 401);
        assert_denied(
            &gateway,
            "authentication",
            json!({"user": null, "action": action}),
        )
        .await;
        assert_eq!(fetch(&gateway, path, Some(&token_of("ada"))).await.0, 403);
        assert_denied(
            &gateway,
            "forbidden",
            json!({"user": "ada", "action": action}),
        )
        .await;
    }
    assert_lacks(json!(records(&gateway, "").await), "hush");
    assert_lacks(gateway.log(), "hush");
}

#[tokio::test]
async fn the_launch_policy_names_the_server_that_it_refused() {
    let gateway = setup().serve().await;
    let entry = json!({"command": "not-listed", "args": ["--password", "hush"]});
    let add = gateway.admin(Method::POST, "/api/mcp/config/servers");
    let add = add.json(&json!({"mcp_servers": {"new": entry}}));
    assert_eq!(add.send().await.unwrap().status(), 400);
    assert_denied(&gateway, "launch_policy", json!({"server": "new"})).await;
    let all = json!(records(&gateway, "").await);
    assert_contains(&all, "not on the allowlist");
    assert_lacks(&all, "hush");
}

#[tokio::test]
async fn a_caller_without_a_credential_is_a_denial() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let users = json!({"user_auth": {"users": {"bob": "Bearer hush"}, "on_missing": "deny"}});
    let setup = setup().server_with(&mock, users);
    let gateway = setup.settings(keys_for(&["ada"])).serve().await;
    gateway
        .client(holder(Era::Modern, "ada"))
        .send(echo())
        .await;
    assert_denied(
        &gateway,
        "credential",
        json!({"user": "ada", "server": "mock"}),
    )
    .await;
}

#[tokio::test]
async fn an_interceptors_denial_is_one_but_its_answer_is_not() {
    let hook = Mock::start("hook", Upstream::MODERN_HTTP);
    hook.script().intercept(|asked| {
        let verdict = match asked["arguments"]["deny"].as_bool() {
            Some(true) => json!({"action": "deny", "reason": "hush"}),
            _ => json!({"action": "answer", "result": {"content": [], "isError": true}}),
        };
        Some(HttpReply::new(200, "application/json", verdict.to_string()))
    });
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let hooks = json!({"mcpInterceptors": [hook.url()]});
    let gateway = setup().server(&mock).top_level(hooks).serve().await;
    let client = gateway.connect(Era::Modern).await;
    client.call("mock_echo", json!({"deny": true})).await;
    let wanted = json!({"server": "mock", "target": "echo", "detail": "interceptor"});
    assert_denied(&gateway, "interceptor", wanted).await;
    client.call("mock_echo", json!({})).await;
    assert_newest(&gateway, json!({"kind": "call", "outcome": "tool_error"})).await;
}

#[tokio::test]
async fn a_utility_tool_records_the_grant_that_stops_it() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script()
        .add_prompt("greet")
        .add_resource("docs://a", "a");
    let settings = json!({
        "auth": {"keys": [key("ada", json!({"groups": ["few"]}))]},
        "groups": {"few": {"include": ["mock/read_resource", "mock/get_prompt"]}},
    });
    let utilities = json!({"tools": {"resources": true, "prompts": true}});
    let gateway = setup().server_with(&mock, utilities).settings(settings);
    let gateway = gateway.serve().await;
    let client = gateway.connect(holder(Era::Modern, "ada")).await;
    for (tool, arguments) in [
        ("read_resource", json!({"uri": "docs://a"})),
        ("get_prompt", json!({"name": "greet"})),
    ] {
        client.call(&format!("mock_{tool}"), arguments).await;
        assert_denied(&gateway, "grant", json!({"target": tool})).await;
    }
}

#[tokio::test]
async fn what_the_front_refuses_is_recorded_too() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let keys = [
        key("ada", json!({})),
        key("bob", json!({"groups": ["none"]})),
    ];
    let settings = json!({
        "auth": {"keys": keys},
        "groups": {"none": {"include": []}},
        "public_url": "https://gateway.example",
    });
    let setup = setup().server(&mock).settings(settings);
    let gateway = setup.limits(json!({"calls_per_minute": 1})).serve().await;
    let ada = || holder(Era::Modern, "ada");
    gateway.client(ada()).send(echo()).await.result();
    for (profile, reason, user) in [
        (ada(), "rate_limit", json!("ada")),
        (ada().header("x-mcp-user", "bob"), "forbidden", json!("ada")),
        (
            ada().header("origin", "https://evil.example"),
            "origin",
            Value::Null,
        ),
        (bearing(Era::Modern, "wrong"), "authentication", Value::Null),
        (
            holder(Era::Modern, "bob").path("/mcp/servers/mock"),
            "grant",
            json!("bob"),
        ),
    ] {
        gateway.client(profile).send(echo()).await.error();
        assert_denied(&gateway, reason, json!({"user": user})).await;
    }

    for (path, status) in [("/readyz", 200), ("/metrics", 401), ("/openapi.json", 403)] {
        let probe = http_client()
            .get(gateway.url(path))
            .header("host", "10.0.0.5");
        assert_eq!(probe.send().await.unwrap().status(), status, "{path}");
    }
}
