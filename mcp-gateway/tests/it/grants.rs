//! One decision governs every path to a tool, a prompt or a resource.

use crate::callers::*;
use crate::support::*;

/// The server `docs`, where whatever is named `hidden` is withheld, and `vault`, which all is.
struct Site {
    docs: Mock,
    vault: Mock,
    gateway: Gateway,
}

impl Site {
    async fn start() -> Self {
        let [docs, vault] = ["docs", "vault"].map(|name| {
            let mock = Mock::start(name, Upstream::MODERN_STREAM);
            let introduction = json!({
                "supportedVersions": [Era::Modern.version()],
                "capabilities": mock.script().capabilities,
                "instructions": format!("All about {name}."),
            });
            let mut script = mock.script();
            script.set_tools(&["open", "hidden"]);
            script.on("server/discover", move |call| {
                call.reply(introduction.clone());
                async {}
            });
            script.on("vendor/run", async |call| call.reply(json!({"ran": true})));
            for part in ["open", "hidden"] {
                script.add_prompt(part);
                script.add_resource(&format!("{name}://{part}/a"), part);
                script.add_template(&format!("{name}://{part}/{{+path}}"), part);
            }
            drop(script);
            mock
        });
        let groups = json!({
            "listed": {"include": [
                "docs/open*", "docs/docs://open/*", "docs/list_*", "docs/read_resource", "docs/get_prompt",
            ]},
            "excepted": {"include": ["*/*"], "exclude": ["vault", "docs/*hidden*"]},
            "whole": {"include": ["docs"]},
        });
        let mut keys = vec![key("all", json!({})), key("none", json!({"groups": []}))];
        keys.extend(["listed", "excepted", "whole"].map(|it| key(it, json!({"groups": [it]}))));
        keys.push(key("both", json!({"groups": ["listed", "whole"]})));
        let utilities = json!({"tools": {"resources": true, "prompts": true}});
        let setup = setup()
            .server_with(&docs, utilities.clone())
            .server_with(&vault, utilities);
        let gateway = setup
            .settings(json!({"auth": {"keys": keys}, "groups": groups}))
            .serve()
            .await;
        let site = Self {
            docs,
            vault,
            gateway,
        };
        assert_eq!(site.client("all", "/mcp").list("resources").await.len(), 4);
        site
    }

    fn client(&self, name: &str, path: &str) -> Client {
        self.gateway.client(holder(Era::Modern, name).path(path))
    }

    /// Each way to have the same partial grant, in each era.
    async fn each_client(&self, test: impl AsyncFn(Client)) {
        for era in Era::ALL {
            for (name, path) in [
                ("listed", "/mcp"),
                ("excepted", "/mcp"),
                ("all", "/mcp/groups/excepted"),
                ("both", "/mcp/groups/listed/"),
            ] {
                eprintln!("{era:?} client with the key `{name}` at {path}");
                test(self.gateway.connect(holder(era, name).path(path)).await).await;
            }
        }
        self.assert_nothing_withheld_was_asked_for();
    }

    fn assert_nothing_withheld_was_asked_for(&self) {
        for received in self.docs.record() {
            assert_lacks(&received.raw, "hidden");
        }
        for received in self.vault.record() {
            let kind = received.kind();
            let is_upkeep = ["server/discover", "subscriptions/listen"].contains(&kind);
            assert!(is_upkeep || kind.ends_with("/list"), "{received:?}");
            assert_lacks(&received.raw, "vault://");
        }
    }
}

fn completion(reference: Value) -> Request {
    let argument = json!({"name": "path", "value": ""});
    Request::new(
        "completion/complete",
        json!({"ref": reference, "argument": argument}),
    )
}

/// Every request that names `part` of `server`.
fn uses_of(server: &str, part: &str, prefix: &str) -> [Request; 6] {
    let (name, uri) = (format!("{prefix}{part}"), format!("{server}://{part}"));
    [
        Request::call(&name, json!({})),
        Request::new("prompts/get", json!({"name": name})),
        Request::new("resources/read", json!({"uri": format!("{uri}/a")})),
        Request::new(
            "resources/read",
            json!({"uri": format!("{uri}/by/template")}),
        ),
        completion(json!({"type": "ref/prompt", "name": name})),
        completion(json!({"type": "ref/resource", "uri": format!("{uri}/{{+path}}")})),
    ]
}

#[tokio::test]
async fn lists_and_instructions_show_only_what_is_granted() {
    let site = Site::start().await;
    site.each_client(async |client| {
        for list in ["tools", "prompts", "resources", "resources/templates"] {
            let entries = json!(client.list(list).await);
            assert_contains(&entries, "open");
            assert_lacks(&entries, "hidden");
            assert_lacks(&entries, "vault");
        }
        let introduction = client.introduction().await;
        assert_contains(&introduction["instructions"], "All about docs.");
        assert_lacks(introduction, "vault");
    })
    .await;
    let nobody = site.client("none", "/mcp");
    assert_eq!(nobody.list("tools").await.len(), 0);
    assert_eq!(nobody.introduction().await.get("instructions"), None);
}

#[tokio::test]
async fn what_is_withheld_is_answered_like_what_does_not_exist() {
    let site = Site::start().await;
    site.each_client(async |client| {
        for request in uses_of("docs", "open", "docs_") {
            client.send(request).await.result();
        }
        for (server, part) in [("docs", "hidden"), ("vault", "open")] {
            let withheld = uses_of(server, part, &format!("{server}_"));
            for (withheld, absent) in withheld.into_iter().zip(uses_of("no", "such", "no_")) {
                let (withheld, absent) = (client.send(withheld).await, client.send(absent).await);
                let respelt = absent
                    .error()
                    .to_string()
                    .replace("no_such", &format!("{server}_{part}"));
                let respelt = respelt.replace("no://such", &format!("{server}://{part}"));
                assert_eq!(
                    (withheld.error().to_string(), withheld.status),
                    (respelt, absent.status)
                );
            }
        }
    })
    .await;
}

#[tokio::test]
async fn utility_tools_obey_the_grant() {
    let site = Site::start().await;
    site.each_client(async |client| {
        for tool in ["docs_list_resources", "docs_list_prompts"] {
            let reply = client.call(tool, json!({})).await;
            assert_contains(reply.text(), "open");
            assert_lacks(reply.text(), "hidden");
        }
        for (tool, arguments, is_error) in [
            ("docs_read_resource", json!({"uri": "docs://open/a"}), false),
            (
                "docs_read_resource",
                json!({"uri": "docs://hidden/a"}),
                true,
            ),
            ("docs_get_prompt", json!({"name": "open"}), false),
            ("docs_get_prompt", json!({"name": "hidden"}), true),
        ] {
            let reply = client.call(tool, arguments).await;
            assert_eq!(reply.result()["isError"], is_error, "{reply:?}");
        }
        client
            .call("vault_list_prompts", json!({}))
            .await
            .assert_error_names("Unknown tool");
    })
    .await;
}

#[tokio::test]
async fn no_spelling_of_a_uri_climbs_out_of_a_grant() {
    let site = Site::start().await;
    let client = site.client("listed", "/mcp/servers/docs");
    // URL parsers drop tabs and line breaks, and spaces at either end.
    for path in [
        "../x", "%2e%2E/x", "..%2fx", "..\\x", "a/../..", ".\t./x", ".\n./x", ".. ",
    ] {
        let uri = format!("docs://open/{path}");
        let reply = client.request("resources/read", json!({"uri": uri})).await;
        assert_eq!(site.docs.count("resources/read"), 0, "{uri:?}: {reply:?}");
    }
    let client = site.client("excepted", "/mcp/servers/docs");
    for uri in ["docs://%68idden/a", "docs://hid\tden/a"] {
        let reply = client.request("resources/read", json!({"uri": uri})).await;
        reply.assert_error_names("not found");
    }
}

#[tokio::test]
async fn a_second_spelling_of_a_key_carries_nothing_past_the_grant() {
    let site = Site::start().await;
    let client = site.client("listed", "/mcp/servers/docs");
    let [call, prompt, read, _, complete, _] = uses_of("docs", "open", "");
    let retyped = json!({"type": "ref/resource", "uri": "docs://open/a", "Type": "ref/prompt", "name": "hidden"});
    for request in [
        call.param("Name", "hidden"),
        prompt.param("NAME", "hidden"),
        read.param("Uri", "docs://hidden/a"),
        complete.param("Ref", json!({"type": "ref/prompt", "name": "hidden"})),
        completion(retyped),
    ] {
        client.send(request).await;
    }
    site.assert_nothing_withheld_was_asked_for();
}

#[tokio::test]
async fn only_granted_resources_can_be_subscribed_to() {
    let site = Site::start().await;
    site.each_client(async |client| {
        for uri in ["docs://hidden/a", "vault://open/a"] {
            if client.era() == Era::Legacy {
                let reply = client
                    .request("resources/subscribe", json!({"uri": uri}))
                    .await;
                reply.assert_error_names("not found");
            } else {
                let filter = json!({"notifications": {"resourceSubscriptions": [uri]}});
                let first = client
                    .begin(Request::new("subscriptions/listen", filter))
                    .next()
                    .await;
                assert_lacks(&first["params"], uri);
            }
        }
    })
    .await;
    let mut stream = site
        .client("listed", "/mcp")
        .listen(&[&json!("docs://open/a")])
        .await;
    site.docs.announce_update("docs://open/a").await;
    stream.until("notifications/resources/updated").await;
}

#[tokio::test]
async fn a_change_to_what_is_withheld_is_not_announced() {
    let site = Site::start().await;
    let (everyone, round) = (site.client("all", "/mcp"), std::cell::Cell::new(0));
    site.each_client(async |client| {
        let round = round.replace(round.get() + 1);
        let mut stream = client.listen(&[]).await;
        for mock in [&site.docs, &site.vault] {
            mock.script().add_tool(&format!("hidden{round}"));
            mock.announce_change("tools", 1).await;
            everyone
                .wait_for_tool(&format!("{}_hidden{round}", mock.name()))
                .await;
        }
        site.docs.script().add_prompt(&format!("open{round}"));
        site.docs.announce_change("prompts", 1).await;
        assert_eq!(
            stream.next().await.method(),
            "notifications/prompts/list_changed"
        );
    })
    .await;
}

#[tokio::test]
async fn a_servers_own_endpoint_obeys_the_grant_and_relays_only_for_all_of_it() {
    let site = Site::start().await;
    for era in Era::ALL {
        for name in ["listed", "excepted"] {
            let client = site
                .gateway
                .connect(holder(era, name).path("/mcp/servers/docs"))
                .await;
            assert_lacks(json!(client.list("tools").await), "hidden");
            for (open, hidden) in uses_of("docs", "open", "")
                .into_iter()
                .zip(uses_of("docs", "hidden", ""))
            {
                client.send(open).await.result();
                client.send(hidden).await.error();
            }
            assert_eq!(
                client.request("vendor/run", json!({})).await.error()["code"],
                -32601
            );
        }
    }
    site.assert_nothing_withheld_was_asked_for();
    assert_eq!(site.docs.count("vendor/run"), 0);
    let reply = site
        .client("whole", "/mcp/servers/docs")
        .request("vendor/run", json!({}))
        .await;
    assert_eq!(reply.result()["ran"], true);
}

#[tokio::test]
async fn an_endpoint_beyond_the_grant_is_like_one_that_does_not_exist() {
    let site = Site::start().await;
    let list = async |name, path| {
        site.client(name, path)
            .request("tools/list", json!({}))
            .await
    };
    let absent = list("all", "/mcp/groups/no").await;
    assert_eq!(absent.status, Some(404));
    for (name, path) in [
        ("listed", "/mcp/groups/whole"),
        ("none", "/mcp/groups/listed"),
        ("listed", "/mcp/servers/vault"),
        ("excepted", "/mcp/servers/vault/"),
        ("all", "/mcp/servers/no"),
    ] {
        let reply = list(name, path).await;
        assert_eq!(
            (reply.status, &reply.raw),
            (absent.status, &absent.raw),
            "{path}"
        );
    }
}

#[tokio::test]
async fn groups_add_up_and_a_session_stays_at_its_groups_endpoint() {
    let site = Site::start().await;
    assert_eq!(
        site.client("both", "/mcp").reach("docs_hidden").await,
        ["docs", "hidden"]
    );
    let profile = holder(Era::Legacy, "both");
    let narrow = site
        .gateway
        .connect(profile.clone().path("/mcp/groups/listed"))
        .await;
    let wide = site.gateway.client(profile);
    wide.set_session(&narrow.session().unwrap());
    assert_eq!(
        wide.request("tools/list", json!({})).await.status,
        Some(404)
    );
}
