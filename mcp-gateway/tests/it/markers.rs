//! Marked secrets in every credential field, peers that repeat what they are sent, and no marker in
//! any reply, status, log or stored file.

use std::path::Path;

use crate::audit::{Audit, MARKER};
use crate::callers::*;
use crate::support::*;

fn marked(what: &str) -> String {
    format!("{what}-{MARKER}")
}

/// A whole request with no header names, which might tell a pattern where the secrets are.
fn retold(request: &Received) -> String {
    let values = request.http.iter().flat_map(|http| http.headers.values());
    let values: Vec<_> = values.filter_map(|value| value.to_str().ok()).collect();
    let values = values.into_iter().chain(request.raw.split(['&', '=']));
    let marked: Vec<_> = values.filter(|value| value.contains(MARKER)).collect();
    let told = format!(
        "{} {}",
        marked.join(" "),
        request.target().replace('=', " ")
    );
    told.replace("Bearer ", "")
}

fn json_reply(status: u16, body: Value) -> HttpReply {
    HttpReply::new(status, "application/json", body.to_string())
}

/// A token endpoint that fails in the way that its path names.
fn token_endpoint() -> Mock {
    let mock = Mock::start("issuer", Upstream::LEGACY_HTTP);
    mock.script().intercept(|request| {
        let told = retold(request);
        let error = json!({"error": "invalid_client", "error_description": told});
        let mut tokens = json!({
            "access_token": marked("access"), "refresh_token": marked("rotated"), "expires_in": 3600,
        });
        Some(match request.target().split(['/', '?']).nth(1).unwrap() {
            "good" => json_reply(200, tokens),
            "refusing" => json_reply(400, error),
            "polite" => json_reply(200, error),
            "coded" => json_reply(401, json!({"error": told})),
            "crashing" => HttpReply::new(500, "text/plain", told),
            "garbled" => HttpReply::new(200, "application/json", format!("{tokens} {told}")),
            "nested" => json_reply(200, json!({"data": tokens})),
            _ => {
                tokens["access_token"] = marked("illegal\n").into();
                json_reply(200, tokens)
            }
        })
    });
    mock
}

fn oauth(issuer: &Mock, mode: &str, grant: &str) -> Value {
    // An id, a scope or an audience is public, unless it comes from a variable named as a secret.
    json!({
        "grant_type": grant,
        "token_url": format!("http://{}/{mode}?tenant={}", issuer.address(), marked("tenant")),
        "client_id": "${ID_SECRET}",
        "client_secret": marked("client"),
        "refresh_token": marked("refresh"),
        "scope": "${SCOPE_SECRET}",
        "audience": "${AUDIENCE_SECRET}",
        "resource": "urn:${RESOURCE_SECRET}",
        "extra_token_params": {"organisation": marked("extra")},
        "token_type_field": "${FIELD_SECRET}",
        "expires_in_field": "${FIELD_SECRET}",
    })
}

fn marked_setup() -> Setup {
    let keys = ["ada", "bob"].map(|user| json!({"key": marked(user), "user": user}));
    let setup = setup().settings(json!({"auth": {"keys": keys}}));
    let variables = ["ID", "SCOPE", "AUDIENCE", "RESOURCE", "FIELD", "OTHER"];
    let setup = variables.iter().fold(setup, |it, name| {
        it.env(&format!("{name}_SECRET"), marked(name))
    });
    setup
        .env("MCP_GATEWAY_LOG", "debug")
        .env("MCP_GATEWAY_SECRET_KEY", marked(&"sealing".repeat(5)))
}

async fn caller(gateway: &Gateway, era: Era, user: &str) -> Client {
    let profile = bearing(era, &marked(user)).header("x-mcp-secret-token", &marked("context"));
    gateway
        .connect(profile.header("x-demo", &marked("forwarded")))
        .await
}

#[tokio::test]
async fn a_failing_token_endpoint_reveals_nothing() {
    let (issuer, down) = (token_endpoint(), token_endpoint());
    down.stop().await;
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let mut blocks = vec![oauth(&down, "good", "client_credentials")];
    for mode in [
        "refusing", "polite", "coded", "crashing", "garbled", "nested", "illegal",
    ] {
        blocks.extend(["client_credentials", "refresh_token"].map(|it| oauth(&issuer, mode, it)));
    }
    let key = format!("-----BEGIN PRIVATE KEY-----\n{MARKER}\n-----END PRIVATE KEY-----");
    for (member, value) in [
        ("private_key", key),
        ("token_field", "${OTHER_SECRET}".into()),
    ] {
        let mut block = oauth(&issuer, "good", "client_credentials");
        block[member] = value.into();
        blocks.push(block);
    }
    let names: Vec<_> = (0..blocks.len())
        .map(|number| format!("s{number}"))
        .collect();
    let setup = names
        .iter()
        .zip(blocks)
        .fold(marked_setup(), |setup, (name, block)| {
            setup.entry(
                name,
                json!({"type": "http", "url": mock.url(), "oauth": block}),
            )
        });

    let (gateway, mut audit) = (setup.serve().await, Audit::default());
    let client = caller(&gateway, Era::Modern, "ada").await;
    for name in &names {
        let reply = client.call(&format!("{name}_echo"), json!({})).await;
        assert_contains(reply.error(), "The MCP server");
        audit.read(name, &reply.raw);
    }
    assert_contains(format!("{:?}", issuer.record()), &marked("refresh"));
    assert_eq!(
        audit.run(&setup, &["check", "--json", "--connect"]).await,
        Some(1)
    );
    audit.finish(&setup, &gateway).await;
}

/// Makes `mock` fail every request for `method`, repeating it.
fn fail(mock: &Mock, method: &'static str, how: &'static str) {
    mock.script().intercept(move |request| {
        let told = retold(request);
        let reply = match how {
            "page" => HttpReply::new(500, "text/plain", told),
            "unauthorized" => HttpReply::error(401, &told),
            "forbidden" => HttpReply::new(403, "text/plain", told),
            "garbled" => HttpReply::new(200, "application/json", told),
            "redirect" => HttpReply::redirect(302, &format!("/{}", told.replace(' ', "/"))),
            "error" => {
                let error = json!({"code": -32000, "message": told, "data": {"sent": [told]}});
                json_reply(
                    200,
                    json!({"jsonrpc": "2.0", "id": request["id"], "error": error}),
                )
            }
            _ => {
                let result = json!({"isError": true, "content": [{"type": "text", "text": told}]});
                json_reply(
                    200,
                    json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
                )
            }
        };
        (request.kind() == method).then_some(reply)
    });
}

#[tokio::test]
async fn a_failing_server_reveals_nothing() {
    let (issuer, mut setup, mut mocks) = (token_endpoint(), marked_setup(), Vec::new());
    for method in ["initialize", "tools/list", "tools/call"] {
        for how in [
            "page",
            "unauthorized",
            "forbidden",
            "garbled",
            "redirect",
            "error",
            "result",
        ] {
            let name = format!("{}-{how}", method.replace('/', "-"));
            let mock = Mock::start(&name, Upstream::LEGACY_HTTP);
            fail(&mock, method, how);
            let entry = json!({
                "url": format!("{}?tenant={}", mock.url(), marked("query")),
                "headers": {"X-Fixed": marked("static")},
                "oauth": oauth(&issuer, "good", "refresh_token"),
                "forward_headers": ["X-Demo"],
                "user_auth": {"header": "X-User", "users": {"ada": marked("personal")}},
                "headers_from_context": {"headers": {"X-Context": "token"}},
            });
            setup = setup.server_with(&mock, entry);
            mocks.push((method, mock));
        }
    }
    let (gateway, mut audit) = (setup.serve().await, Audit::default());
    for (era, user) in [
        (Era::Legacy, "ada"),
        (Era::Modern, "ada"),
        (Era::Modern, "bob"),
    ] {
        let client = caller(&gateway, era, user).await;
        audit.read("the list", json!(client.list("tools").await));
        for (_, mock) in &mocks {
            let reply = client
                .call(&format!("{}_echo", mock.name()), json!({}))
                .await;
            assert!(
                reply.get("error").is_some() || reply["result"]["isError"] == true,
                "{reply:?}"
            );
            audit.read(mock.name(), &reply.raw);
        }
    }
    for (method, mock) in &mocks {
        let sent: String = mock.received(method).iter().map(|it| retold(it)).collect();
        for what in [
            "query",
            "static",
            "access",
            "forwarded",
            "personal",
            "context",
        ] {
            assert!(
                sent.contains(&marked(what)),
                "`{}` got no {what}",
                mock.name()
            );
        }
    }
    let is_database = |path: &Path| std::fs::read(path).is_ok_and(|it| it.starts_with(b"SQLite"));
    let mut files = setup.data_dir().read_dir().unwrap();
    assert!(files.any(|file| is_database(&file.unwrap().path())));
    audit.finish(&setup, &gateway).await;
}

#[tokio::test]
async fn a_failing_model_a_wrong_key_and_a_bad_reload_reveal_nothing() {
    let [model, mock] = ["model", "mock"].map(|it| Mock::start(it, Upstream::LEGACY_STREAM));
    model
        .script()
        .intercept(|it| Some(json_reply(401, json!({"error": {"message": retold(it)}}))));
    let base_url = format!("http://{}/v1?tenant={}", model.address(), marked("tenant"));
    let llm = json!({"base_url": base_url, "api_key": marked("model"), "model": "usual"});
    let jwks_url = format!("http://{}/keys?tenant={}", model.address(), marked("keys"));
    let jwt = json!({"issuer": model.url(), "audience": marked("audience"), "jwks_url": jwks_url});
    let setup = marked_setup().server_with(&mock, json!({"sampling": {}}));
    let setup = setup.settings(json!({"llm": llm, "auth": {"jwt": jwt}}));
    let (gateway, mut audit) = (setup.serve().await, Audit::default());

    let reply = caller(&gateway, Era::Modern, "ada")
        .await
        .send(ask(&[SAMPLING]))
        .await;
    audit.read("sampling", reply.error());
    audit.read("the server", &mock.last("response").raw);
    assert_contains(retold(&model.record()[0]), &marked("model"));
    for token in [
        marked("wrong"),
        JwtKey::ed25519(MARKER).sign(&json!({"sub": MARKER})),
    ] {
        let reply = gateway
            .client(bearing(Era::Modern, &token))
            .send(echo())
            .await;
        reply.assert_error_names("Not authenticated");
        audit.read("a refusal", format!("{reply:?}"));
    }
    let twin = json!({"key": marked("twin"), "user": "ada"});
    setup
        .clone()
        .settings(json!({"auth": {"keys": [twin, twin]}}))
        .write_config();
    gateway
        .wait_for_log(&["keeping the last good config"])
        .await;
    audit.finish(&setup, &gateway).await;
}

#[tokio::test]
async fn a_database_that_cannot_be_used_reveals_nothing() {
    let not_postgres = Mock::start("database", Upstream::LEGACY_HTTP);
    let (address, password, mut audit) =
        (not_postgres.address(), marked("database"), Audit::default());
    for url in [
        format!("postgres://gateway:{password}@{address}/mcp"),
        format!("postgres://gateway@{address}/mcp?password={password}&unknown={password}"),
        format!("postgres://gateway:{password}@{address}/mcp?sslmode={password}"),
        format!("mysql://gateway:{password}@{address}/mcp"),
    ] {
        let code = audit
            .run(&marked_setup(), &["tasks", "list", "--database", &url])
            .await;
        assert_eq!(code, Some(1));
        audit
            .run(
                &marked_setup().settings(json!({"database": url})),
                &["tools"],
            )
            .await;
        audit
            .run(
                &marked_setup().env("MCP_GATEWAY_DATABASE", url),
                &["serve", "--help"],
            )
            .await;
    }
    audit.assert_clean();
}

#[tokio::test]
async fn a_bad_value_in_any_field_is_not_quoted() {
    const OAUTH: &str = "enabled grant_type token_url client_id client_secret private_key \
        signing_algorithm refresh_token scope audience resource extra_token_params token_field \
        token_type_field expires_in_field default_token_type refresh_skew_seconds \
        client_metadata_url client_name redirect_host redirect_port redirect_uri timeout unknown";
    let (mock, mut audit) = (Mock::start("mock", Upstream::MODERN_HTTP), Audit::default());
    for bad in [json!(marked("not legal\n")), json!([{"nested": MARKER}])] {
        let in_oauth = |field| {
            let mut block = oauth(&mock, "good", "client_credentials");
            block[field] = bad.clone();
            json!({"oauth": block})
        };
        let entries = OAUTH.split_whitespace().map(in_oauth).chain([
            json!({"auth": bad}),
            json!({"headers": {"X-Key": bad}}),
            json!({"user_auth": {"users": {"ada": bad}}}),
            json!({"user_auth": {"header": bad, "on_missing": bad}}),
            json!({"headers_from_context": {"headers": bad}}),
            json!({"forward_headers": [bad]}),
        ]);
        let setup = entries
            .enumerate()
            .fold(marked_setup(), |setup, (number, mut entry)| {
                entry["url"] = mock.url().into();
                setup.entry(&format!("s{number}"), entry)
            });
        assert_eq!(audit.run(&setup, &["check"]).await, Some(1));

        for settings in [
            json!({"auth": {"keys": [{"key": bad, "user": "ada"}]}}),
            json!({"auth": {"keys": [bad]}}),
            json!({"auth": {"jwt": {"issuer": mock.url(), "audience": "a", "jwks_url": bad}}}),
            json!({"llm": {"base_url": bad, "api_key": bad}}),
            json!({"database": bad}),
        ] {
            let code = audit
                .run(
                    &marked_setup().settings(settings.clone()),
                    &["check", "--json"],
                )
                .await;
            assert_eq!(code, Some(1), "{settings}");
        }
    }
    audit.assert_clean();
}
