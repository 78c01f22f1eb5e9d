//! The headers that a server is sent, layer by layer, and those that it is not.

use crate::callers::*;
use crate::support::*;

fn values<'a>(received: &'a Received, name: &str) -> Vec<&'a str> {
    let all = received.http.as_ref().unwrap().headers.get_all(name);
    all.iter().map(|value| value.to_str().unwrap()).collect()
}

fn with_secret(value: &str) -> Request {
    in_context(echo(), json!({"secrets": {"wiki_token": value}}))
}

#[track_caller]
fn assert_denied(reply: &Reply, words: &str) {
    assert_eq!(reply.result()["isError"], true, "{reply:?}");
    assert_contains(reply.text(), words);
}

#[tokio::test]
async fn the_highest_layer_gives_the_one_authorization() {
    let issuer = Mock::start("issuer", Upstream::LEGACY_HTTP);
    let token = r#"{"access_token": "of-oauth", "token_type": "Bearer", "expires_in": 3600}"#;
    issuer
        .script()
        .intercept(move |_| Some(HttpReply::new(200, "application/json", token)));
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let entry = json!({
            "headers": {"AUTHORIZATION": "Bearer static", "X-Fixed": "kept"},
            "oauth": {"token_url": issuer.url(), "client_id": "id", "client_secret": "secret"},
            "user_auth": {"header": "authorization", "users": {"ada": "Bearer of-ada"}, "on_missing": "passthrough"},
            "headers_from_context": {"headers": {"AuthoriZation": "wiki_token"}, "on_missing": "passthrough"},
        });
        let gateway = setup().server_with(&mock, entry).settings(keys_for(&["ada", "bob"])).serve().await;
        let by_header = echo().header("X-Mcp-Secret-WIKI-TOKEN", "Bearer of-header");
        let by_both = in_context(by_header.clone(), json!({"secrets": {"WikiToken": "Bearer of-meta"}}));
        for era in Era::ALL {
            let ada = gateway.connect(holder(era, "ada")).await;
            let bob = gateway.connect(holder(era, "bob")).await;
            for (client, request, expected) in [
                (&bob, echo(), "Bearer of-oauth"),
                (&ada, by_header.clone(), "Bearer of-header"),
                (&ada, echo(), "Bearer of-ada"),
                (&bob, by_both.clone(), "Bearer of-meta"),
                (&ada, with_secret(""), "Bearer of-ada"),
            ] {
                assert_eq!(client.send(request).await.text(), "echo");
                let call = mock.last("tools/call");
                assert_eq!(values(&call, "authorization"), [expected]);
                assert_eq!(values(&call, "x-fixed"), ["kept"]);
                assert_lacks(&call.raw, "Bearer");
            }
        }
        for received in mock.record() {
            assert_eq!(values(&received, "authorization").len(), 1, "{received:?}");
            assert_ne!(received.header("authorization"), Some("Bearer static"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_missing_or_empty_credential_denies_every_kind_of_request_and_names_the_key() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script()
        .add_prompt("greet")
        .add_resource("demo://a", "a");
    let entry = json!({
        "headers": {"Authorization": "Bearer static", "X-Token": "static"},
        "user_auth": {"users": {"ada": "Bearer of-ada", "empty": "", "unset": "Bearer ${UNSET}"}},
        "headers_from_context": {"headers": {"X-Token": "wiki_token"}},
    });
    let users = keys_for(&["ada", "bob", "empty", "unset"]);
    let gateway = setup()
        .server_with(&mock, entry)
        .settings(users)
        .serve()
        .await;
    for user in ["bob", "empty", "unset"] {
        let reply = gateway
            .client(holder(Era::Modern, user))
            .send(with_secret("token"))
            .await;
        assert_denied(&reply, &format!("{user:?} in `user_auth.users`"));
    }
    let ada = gateway.connect(holder(Era::Legacy, "ada")).await;
    for request in [echo(), with_secret("")] {
        assert_denied(&ada.send(request).await, "\"wiki_token\"");
    }
    for (method, params) in [
        ("prompts/get", json!({"name": "mock_greet"})),
        ("resources/read", json!({"uri": "demo://a"})),
        ("resources/subscribe", json!({"uri": "demo://a"})),
    ] {
        ada.request(method, params)
            .await
            .assert_error_names("wiki_token");
        assert_eq!(mock.count(method), 0);
    }
    assert_eq!(mock.count("tools/call"), 0);

    assert_eq!(ada.send(with_secret("token")).await.text(), "echo");
    assert_denied(&ada.send(echo()).await, "wiki_token");
}

#[tokio::test]
async fn an_illegal_value_denies_despite_passthrough_and_is_not_echoed() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let entry = json!({
        "user_auth": {"users": {"bob": "Bearer ${PASTED}"}, "on_missing": "passthrough"},
        "headers_from_context": {"headers": {"X-Token": "wiki_token"}, "on_missing": "passthrough"},
        "forward_headers": ["X-Demo"],
    });
    let setup = setup().env("PASTED", "zq7\n").server_with(&mock, entry);
    let gateway = setup.settings(keys_for(&["ada", "bob"])).serve().await;
    let values = [
        "zq7\r\nX-Admin: 1",
        " zq7",
        "zq7 ",
        "zq7\u{0}",
        "zq7\t1",
        "zq7é",
    ];
    let mut attempts = Vec::from(values.map(|value| ("ada", with_secret(value))));
    attempts.push(("ada", echo().header("x-mcp-secret-wiki-token", "zq7é")));
    attempts.extend([("ada", echo().header("x-demo", "zq7é")), ("bob", echo())]);
    for (user, request) in attempts {
        let reply = gateway
            .client(holder(Era::Modern, user))
            .send(request)
            .await;
        assert_denied(&reply, "not a legal header value");
        assert_lacks(&reply.raw, "zq7");
    }
    assert_eq!(mock.count("tools/call"), 0);
    assert_lacks(format!("{:?}{}", mock.record(), gateway.log()), "zq7");
}

#[tokio::test]
async fn a_secret_given_twice_is_refused() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let client = setup().server(&mock).serve().await.client(Era::Modern);
    for request in [
        echo()
            .header("x-mcp-secret-a-b", "zq7")
            .header("x-mcp-secret-a_b", "zq7"),
        in_context(echo(), json!({"secrets": {"a-b": "zq7", "A_B": "zq7"}})),
    ] {
        let reply = client.send(request).await;
        reply.assert_error_names("twice");
        assert_lacks(&reply.raw, "zq7");
    }
}

#[tokio::test]
async fn two_spellings_of_a_header_in_one_block_are_a_config_error() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let twice = json!({"X-Key": "a", "x-key": "b"});
    for entry in [
        json!({"headers": twice}),
        json!({"headers_from_context": {"headers": twice}}),
    ] {
        let output = setup()
            .server_with(&mock, entry)
            .run(&["check", "--json"])
            .await;
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_contains(output.json()["errors"].to_string().to_lowercase(), "x-key");
    }
}

#[tokio::test]
async fn on_stdio_the_personal_layers_warn_and_are_skipped() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let entry = json!({
        "user_auth": {"users": {"ada": "Bearer of-ada"}},
        "headers_from_context": {"headers": {"X-Token": "wiki_token"}},
    });
    let client = any_client(setup().server_with(&mock, entry)).await;
    for request in [echo(), with_secret("zq7")] {
        assert_eq!(client.send(request).await.text(), "echo");
    }
    assert_lacks(&mock.last("tools/call").raw, "zq7");
    for block in ["user_auth", "headers_from_context"] {
        client.gateway().wait_for_log(&["WARN", block]).await;
    }
}

#[tokio::test]
async fn an_inbound_header_goes_only_to_a_server_that_lists_it() {
    each(Era::ALL, async |era| {
        let [bare, keyed, listing] =
            ["bare", "keyed", "listing"].map(|it| Mock::start(it, Upstream::LEGACY_HTTP));
        let setup = (setup().server(&bare).settings(keys_for(&["ada"])))
            .server_with(
                &keyed,
                json!({"headers": {"Authorization": "Bearer static"}}),
            )
            .server_with(
                &listing,
                json!({"forward_headers": ["X-DEMO"], "headers": {"x-demo": "static"}}),
            );
        let inbound = [
            "cookie",
            "x-demo",
            "x-forwarded-for",
            "x-mcp-thread",
            "x-mcp-secret-a",
        ];
        let profile = inbound
            .iter()
            .fold(holder(era, "ada"), |it, name| it.header(name, "inbound"));
        let client = setup.serve().await.connect(profile).await;
        for mock in [&bare, &keyed, &listing] {
            client
                .call(&format!("{}_echo", mock.name()), json!({}))
                .await
                .result();
            for received in mock.record() {
                let mut headers = received.http.as_ref().unwrap().headers.clone();
                if mock.name() == "listing" {
                    headers.remove("x-demo");
                }
                for (name, value) in &headers {
                    let value = value.to_str().unwrap();
                    assert!(value != "inbound" && !value.contains("key-of-"), "{name}");
                    assert_ne!(Some(value.into()), client.session());
                }
            }
        }
        assert_eq!(
            values(&keyed.last("tools/call"), "authorization"),
            ["Bearer static"]
        );
        assert_eq!(values(&listing.last("tools/call"), "x-demo"), ["inbound"]);
        client
            .send(Request::call("listing_echo", json!({})).without_header("x-demo"))
            .await
            .result();
        assert_eq!(values(&listing.last("tools/call"), "x-demo"), ["static"]);
    })
    .await;
}

#[tokio::test]
async fn a_credential_follows_a_redirect_only_within_its_origin() {
    let [mock, elsewhere] = ["mock", "elsewhere"].map(|it| Mock::start(it, Upstream::MODERN_HTTP));
    let entry = json!({"headers_from_context": {"headers": {"X-Token": "wiki_token"}}});
    let client = any_client(setup().server_with(&mock, entry)).await;
    let redirect = |status, to: String| {
        mock.script().intercept(move |it| {
            (it.kind() == "tools/call" && it.target() == "/mcp")
                .then(|| HttpReply::redirect(status, &to))
        });
    };
    for status in [301, 302, 303, 307, 308] {
        redirect(status, "/moved".into());
        if status >= 307 {
            assert_eq!(client.send(with_secret("token")).await.text(), "echo");
            let call = mock.last("tools/call");
            assert_eq!(
                (call.target(), call.header("x-token")),
                ("/moved", Some("token"))
            );
        }
        redirect(status, elsewhere.url());
        let reply = client.send(with_secret(&format!("token-{status}"))).await;
        assert_contains(&reply.raw, "redirect");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn the_password_in_a_url_is_sent_as_basic_unless_a_header_replaces_it() {
    const TOKEN: &str = "YWRhOm9wZW5Ac2VzYW1l";
    each(Upstream::remote(), async |upstream| {
        let basic = format!("Basic {TOKEN}");
        for (headers, sent) in [
            (json!({}), basic.as_str()),
            (json!({"authorization": "Bearer static"}), "Bearer static"),
        ] {
            let mock = Mock::start("mock", upstream);
            mock.script().tool("tell", async |call| {
                call.reply(json!({"content": [{"type": "text", "text": TOKEN}], "isError": true}));
            });
            let url = mock.url().replace("://", "://ada:open%40sesame@");
            let entry = json!({"url": url, "headers": headers});
            let client = any_client(setup().server_with(&mock, entry)).await;
            let reply = client.call("mock_tell", json!({})).await;
            assert_eq!(reply.text(), "[REDACTED]");
            assert_eq!(values(&mock.last("tools/call"), "authorization"), [sent]);
        }
    })
    .await;
}
