//! The modern era's rules for requests: checked on the way in, made afresh on the way out.

use crate::support::*;

fn with_mirrored_parameters(upstream: Upstream) -> Mock {
    let mock = Mock::start("mock", upstream);
    let mirrored = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
    let schema = json!({"type": "object", "properties": {
        "region": mirrored("string", "Region"),
        "dry": mirrored("boolean", "Dry"),
        "page": {"type": "object", "properties": {"size": mirrored("integer", "Size")}},
    }});
    let tool = json!({"name": "query", "inputSchema": schema});
    mock.script().tools.push(tool.to_string());
    mock
}

fn query(arguments: Value) -> Request {
    Request::call("mock_query", arguments)
}

#[tokio::test]
async fn discover_names_the_revisions_and_the_gateway() {
    each(Front::ALL, async |front| {
        let client = setup().start(front).await.client(Era::Modern);
        let result = client.introduction().await;
        assert_contains(&result["supportedVersions"], Era::Modern.version());
        assert_eq!(result["_meta"][meta::SERVER_INFO]["name"], "mcp-gateway");
        assert!(result["ttlMs"].is_u64() && result["cacheScope"].is_string());
    })
    .await;
}

#[tokio::test]
async fn an_unknown_revision_is_told_the_supported_ones() {
    each(Front::ALL, async |front| {
        let profile = Profile::from(Era::Modern).version("2099-01-01");
        let client = setup().start(front).await.client(profile);
        let reply = client.request("tools/list", json!({})).await;
        reply.assert_refused(400, -32022);
        assert_eq!(reply.error()["data"]["requested"], "2099-01-01");
        assert_contains(&reply.error()["data"]["supported"], Era::Modern.version());
    })
    .await;
}

#[tokio::test]
async fn a_request_without_capabilities_or_with_a_legacy_method_is_refused() {
    each(Front::ALL, async |front| {
        let client = setup().start(front).await.client(Era::Modern);
        let request = Request::new("tools/list", json!({}));
        let text = client
            .text_of(&request)
            .replace(meta::CAPABILITIES, "other");
        let reply = client.send_text(text, &request).await;
        reply.assert_refused(400, -32602);

        for removed in ["ping", "logging/setLevel", "resources/subscribe"] {
            let reply = client.request(removed, json!({})).await;
            reply.assert_refused(404, -32601);
        }
    })
    .await;
}

#[tokio::test]
async fn headers_that_disagree_with_the_body_stop_the_call() {
    let mock = with_mirrored_parameters(Upstream::LEGACY_STDIO);
    let client = setup().server(&mock).serve().await.client(Era::Modern);
    let plain = || query(json!({})).id(9);
    let regional = || query(json!({"region": "north"})).id(9);
    for request in [
        plain().without_header("mcp-method"),
        plain().without_header("mcp-name"),
        plain().without_header("mcp-protocol-version"),
        plain().header("mcp-method", "tools/list"),
        plain().header("mcp-method", "TOOLS/CALL"),
        plain().header("mcp-name", "mock_echo"),
        plain().header("mcp-name", "=?base64?not base64?="),
        plain().header("mcp-protocol-version", "2025-11-25"),
        plain().header("mcp-param-region", "north"),
        regional(),
        regional().header("mcp-param-region", "south"),
    ] {
        let reply = client.send(request.clone()).await;
        assert_eq!(reply["error"]["code"], -32020, "for {request:?}");
        assert_eq!((reply.status, &reply["id"]), (Some(400), &json!(9)));
    }
    assert_eq!(mock.count("tools/call"), 0);
}

#[tokio::test]
async fn headers_that_agree_with_the_body_pass_in_any_encoding() {
    let mock = with_mirrored_parameters(Upstream::LEGACY_STDIO);
    let client = setup().server(&mock).serve().await.client(Era::Modern);
    for request in [
        query(json!({})).header("mcp-name", "=?base64?bW9ja19xdWVyeQ==?="),
        query(json!({"region": null})),
        query(json!({"region": "Zürich"})).header("mcp-param-region", "=?base64?WsO8cmljaA==?="),
        query(json!({"dry": true})).header("mcp-param-dry", "true"),
        query(json!({"page": {"size": 42}})).header("mcp-param-size", "42"),
        query(json!({"page": {"size": 42.0}})).header("mcp-param-size", "42"),
    ] {
        assert_eq!(client.send(request).await.text(), "query");
    }
}

#[tokio::test]
async fn parameters_are_mirrored_afresh_for_a_modern_server() {
    let routes = Route::to(Upstream::MODERN_HTTP);
    // These clients send no `Mcp-Param` header of their own.
    let routes = routes.filter(|route| route.client == Era::Legacy || route.front == Front::Stdio);
    each(routes, async |route| {
        let mock = with_mirrored_parameters(route.upstream);
        let client = setup().server(&mock).connect(route).await;
        for (region, header) in [
            (json!("north"), Some("north")),
            (json!("Zürich"), Some("=?base64?WsO8cmljaA==?=")),
            (json!(" a"), Some("=?base64?IGE=?=")),
            (json!("a\r\nb"), Some("=?base64?YQ0KYg==?=")),
            (json!("=?base64?x?="), Some("=?base64?PT9iYXNlNjQ/eD89?=")),
            (Value::Null, None),
        ] {
            let arguments = json!({"region": region, "dry": false, "page": {"size": -7}});
            let request = query(arguments).header("mcp-param-region", "the client's");
            client.send(request).await.result();
            let sent = mock.last("tools/call");
            assert_eq!(sent.header("mcp-name"), Some("query"));
            assert_eq!(sent.header("mcp-param-region"), header);
            assert_eq!(sent.header("mcp-param-dry"), Some("false"));
            assert_eq!(sent.header("mcp-param-size"), Some("-7"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_name_or_uri_beyond_ascii_is_encoded_on_both_hops() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script()
        .set_tools(&["größe"])
        .add_resource("demo://größe", "size");
    let client = setup().server(&mock).serve().await.client(Era::Modern);
    let name = &client.names("tools").await[0];
    assert_eq!(client.reach(name).await, ["mock", "größe"]);
    let text = client.read(&json!("demo://größe")).await;
    assert_eq!(text, "mock demo://größe");
}
