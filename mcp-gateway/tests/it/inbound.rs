//! API keys: who gets in, as whom, and how often.

use crate::callers::*;
use crate::support::*;

/// A server that can tell who calls, from the header `x-who`.
fn with_keys(mock: &Mock) -> Setup {
    let users = json!({"ada": "is-ada", "bob": "is-bob", "platform": "is-platform"});
    let keys = [
        key("ada", json!({})),
        key("bob", json!({})),
        key("platform", json!({"act_as_user": true})),
        key("root", json!({"admin": true})),
    ];
    let entry = json!({"user_auth": {"header": "x-who", "users": users}});
    setup()
        .server_with(mock, entry)
        .settings(json!({"auth": {"keys": keys}}))
}

#[tokio::test]
async fn every_endpoint_and_method_needs_exactly_one_known_key() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = with_keys(&mock).serve().await;
    let token = token_of("ada");
    let good = format!("Bearer {token}");
    let attempts = [
        (vec![], false),
        (vec![token.clone()], false),
        (vec![format!("Basic {token}")], false),
        (vec![good.clone(), good.clone()], false),
        (vec![format!("{good}0")], true),
        (vec![good[..good.len() - 1].into()], true),
        (vec![good.to_uppercase()], true),
        (vec![format!("Bearer {}", Setup::ADMIN_KEY)], true),
    ];
    let http = http_client();
    for path in [
        "/mcp",
        "/mcp/",
        "/mcp/servers/mock",
        "/mcp/servers/no",
        "/mcp/groups/no",
    ] {
        for method in [Method::POST, Method::GET, Method::DELETE] {
            for (values, is_invalid) in &attempts {
                let url = gateway.url(&format!("{path}?access_token={token}"));
                let request = http.request(method.clone(), url);
                let request = values
                    .iter()
                    .fold(request, |it, v| it.header("authorization", v));
                let response = request.send().await.unwrap();
                assert_eq!(response.status(), 401, "{method} {path} {values:?}");
                let challenge = response.headers()["www-authenticate"].to_str().unwrap();
                assert!(challenge.starts_with("Bearer "), "{challenge}");
                assert_eq!(
                    challenge.contains("invalid_token"),
                    *is_invalid,
                    "{values:?}"
                );
                assert_lacks(challenge, "resource_metadata");
            }
        }
    }
    assert_eq!(mock.count("tools/call"), 0);

    for era in Era::ALL {
        let profile = Profile::from(era).header("authorization", &format!("bEARER {token}"));
        assert_eq!(
            gateway.connect(profile).await.send(echo()).await.text(),
            "echo"
        );
    }
    for (path, status) in [
        ("/healthz", 200),
        ("/.well-known/oauth-protected-resource", 404),
    ] {
        assert_eq!(
            http.get(gateway.url(path)).send().await.unwrap().status(),
            status
        );
    }
}

#[tokio::test]
async fn a_configured_address_beyond_loopback_is_refused_without_auth() {
    // The port is taken, so nothing could listen there even without the refusal.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    let in_file = setup().settings(json!({"listen": address}));
    for setup in [in_file, setup().env("MCP_GATEWAY_LISTEN", &address)] {
        let output = setup.run(&["serve"]).await;
        assert_eq!(output.code, Some(1));
        assert_contains(output.stderr, "without `gateway.auth`");
    }
}

#[tokio::test]
async fn only_admin_keys_open_the_admin_routes() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = with_keys(&mock).serve().await;
    for (method, path) in [
        (Method::GET, "/api/mcp/servers"),
        (Method::POST, "/api/mcp/cache/reset"),
        (Method::POST, "/api/mcp/servers/mock/restart"),
    ] {
        for (token, status) in [
            (token_of("nobody"), 401),
            (token_of("ada"), 403),
            (token_of("platform"), 403),
            (token_of("root"), 200),
            (Setup::ADMIN_KEY.into(), 200),
        ] {
            let request = http_client().request(method.clone(), gateway.url(path));
            let response = request.bearer_auth(&token).send().await.unwrap();
            assert_eq!(response.status(), status, "{path} with {token}");
        }
    }
}

#[tokio::test]
async fn naming_a_user_needs_act_as_user() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = with_keys(&mock).serve().await;
    let by_meta = |user| in_context(echo(), json!({"user": user}));
    for era in Era::ALL {
        let calls = mock.count("tools/call");
        for (name, named) in [
            ("ada", "bob"),
            ("ada", "ada"),
            ("root", "bob"),
            ("platform", "local"),
        ] {
            let client = gateway.connect(holder(era, name)).await;
            for request in [echo().header("x-mcp-user", named), by_meta(named)] {
                client.send(request).await.assert_refused(403, -32600);
            }
        }
        assert_eq!(mock.count("tools/call"), calls);

        let platform = gateway.connect(holder(era, "platform")).await;
        let as_ada = gateway
            .connect(holder(era, "platform").header("x-mcp-user", "ada"))
            .await;
        for (client, request, who) in [
            (&platform, by_meta("bob"), "is-bob"),
            (&platform, echo(), "is-platform"),
            (&as_ada, by_meta("bob"), "is-bob"),
            (&as_ada, echo(), "is-ada"),
        ] {
            client.send(request).await.result();
            assert_eq!(mock.last("tools/call").header("x-who"), Some(who));
        }
    }
    assert_lacks(
        format!("{:?}", mock.received("tools/call")),
        "mcp-gateway/context",
    );
}

#[tokio::test]
async fn a_session_serves_only_its_user() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = with_keys(&mock).serve().await;
    let ada = gateway.connect(holder(Era::Legacy, "ada")).await;
    for (profile, status) in [
        (holder(Era::Legacy, "bob"), 404),
        (
            holder(Era::Legacy, "platform").header("x-mcp-user", "bob"),
            404,
        ),
        (Era::Legacy.into(), 401),
    ] {
        let other = gateway.client(profile);
        other.set_session(&ada.session().unwrap());
        assert_eq!(other.send(echo()).await.status, Some(status));
        let response = json!({"jsonrpc": "2.0", "id": 1, "result": {}});
        assert_eq!(other.post(&response).await, status);
        for method in [Method::GET, Method::DELETE] {
            assert_eq!(other.http(method).send().await.unwrap().status(), status);
        }
    }
    assert_eq!(mock.count("tools/call"), 0);
    assert_eq!(ada.send(echo()).await.text(), "echo");
}

#[tokio::test]
async fn a_handle_resumes_only_for_its_user_and_only_within_a_grant() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let narrow = key("narrow", json!({"user": "ada", "groups": ["echo"]}));
    let keys = [key("ada", json!({})), key("bob", json!({})), narrow];
    let settings = json!({"auth": {"keys": keys}, "groups": {"echo": {"include": ["mock/echo"]}}});
    let gateway = setup().server(&mock).settings(settings).serve().await;
    let client = |name| gateway.client(holder(Era::Modern, name));
    let interim = client("ada").begin(ask(&[ELICITATION])).reply().await;
    let retry = client("ada").retry_of(ask(&[ELICITATION]), &interim);

    for name in ["bob", "narrow"] {
        let reply = client(name).send(retry.clone()).await;
        assert_eq!(reply["error"]["code"], -32602, "{name}: {reply:?}");
    }
    let reply = client("ada").send(retry).await;
    assert_eq!(reply.structured()["answers"][0]["action"], "accept");
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_user_over_the_rate_gets_429_and_others_do_not() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::MODERN_HTTP);
        let gateway = with_keys(&mock)
            .limits(json!({"calls_per_minute": 1}))
            .serve()
            .await;
        let ada = gateway.connect(holder(era, "ada")).await;
        ada.send(echo()).await.result();

        let again = gateway
            .connect(holder(era, "ada").header("x-mcp-thread", "new"))
            .await;
        let platform = gateway.connect(holder(era, "platform")).await;
        for (client, request) in [
            (&ada, echo()),
            (&again, echo()),
            (
                &ada,
                Request::new("resources/read", json!({"uri": "demo://a"})),
            ),
            (&platform, in_context(echo(), json!({"user": "ada"}))),
        ] {
            let reply = client.send(request).await;
            reply.assert_refused(429, -32603);
            let wait: u64 = reply.header("retry-after").unwrap().parse().unwrap();
            assert!((1..=60).contains(&wait), "{reply:?}");
            assert_eq!(reply.error()["data"]["retry_after_seconds"], wait);
        }
        assert_eq!(mock.count("tools/call"), 1);
        assert!(ada.names("tools").await.contains(&"mock_echo".into()));
        platform.send(echo()).await.result();
    })
    .await;
}

#[tokio::test]
async fn with_auth_or_personal_credentials_nothing_may_be_cached_publicly() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().add_resource("demo://a", "a");
    let personal = json!({"forward_headers": ["x-demo"]});
    for (setup, scope) in [
        (setup().server(&mock), "public"),
        (
            setup().server(&mock).settings(keys_for(&["ada"])),
            "private",
        ),
        (setup().server_with(&mock, personal), "private"),
    ] {
        let gateway = setup.serve().await;
        for path in ["/mcp", "/mcp/servers/mock"] {
            let client = gateway.client(holder(Era::Modern, "ada").path(path));
            for list in ["tools", "prompts", "resources", "resources/templates"] {
                let reply = client.request(&format!("{list}/list"), json!({})).await;
                assert_eq!(reply.result()["cacheScope"], scope, "{list} at {path}");
            }
            let reply = client
                .request("resources/read", json!({"uri": "demo://a"}))
                .await;
            assert_eq!(reply.result()["cacheScope"], scope, "{path}");
        }
    }
}
