//! MCP Apps: tools with a view, and the calls that a view makes.

use crate::callers::*;
use crate::support::*;

const UI: &str = "io.modelcontextprotocol/ui";

fn with_apps(profile: impl Into<Profile>) -> Profile {
    let apps = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
    profile
        .into()
        .capabilities(json!({"extensions": {UI: apps}}))
}

fn tool(name: &str, ui: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": ui}})
}

/// A server with `show`, which has a view, the plain `get-time`, and tools for only views or models.
fn app(name: &str, upstream: Upstream) -> Mock {
    let mock = Mock::start(name, upstream);
    let tools = [
        tool("show", json!({"resourceUri": format!("ui://{name}/view")})),
        tool("poll", json!({"visibility": ["app"]})),
        tool("plan", json!({"visibility": ["model"]})),
    ];
    let mut script = mock.script();
    script
        .set_tools(&["get-time"])
        .add_resource(&format!("ui://{name}/view"), "view");
    script.tools.extend(tools.iter().map(Value::to_string));
    drop(script);
    mock
}

/// What a host does to draw the app of `server`.
async fn open(client: &Client, server: &str) {
    client.reach(&format!("{server}_show")).await;
    client.read(&json!(format!("ui://{server}/view"))).await;
}

async fn assert_unknown(client: &Client, name: &str) {
    client
        .call(name, json!({}))
        .await
        .assert_error_names("Unknown tool");
}

in_every_era_pair!(a_view_calls_its_servers_tools_by_their_own_names);

async fn a_view_calls_its_servers_tools_by_their_own_names(route: Route) {
    for has_search in [false, true] {
        let (clock, other) = (
            app("clock", route.upstream),
            Mock::start("other", Upstream::LEGACY_HTTP),
        );
        other.script().add_tool("get-time");
        let setup = setup().server(&other).server(&clock);
        let setup = setup.settings(json!({"tool_search": {"enabled": has_search}}));
        let client = setup
            .start(route.front)
            .await
            .connect(with_apps(route.client))
            .await;

        let tools = client.list("tools").await;
        let ui = |name| Some(&tools.iter().find(|it| it["name"] == name)?["_meta"]["ui"]);
        assert_eq!(ui("clock_show").unwrap()["resourceUri"], "ui://clock/view");
        assert_eq!(ui("get-time").unwrap()["visibility"], json!(["app"]));
        assert_eq!([ui("plan"), ui("echo")], [None; 2]);
        open(&client, "clock").await;
        for name in ["get-time", "poll"] {
            assert_eq!(client.reach(name).await, ["clock", name]);
        }
        assert_unknown(&client, "plan").await;
        assert_unknown(&client, "echo").await;
    }
}

#[tokio::test]
async fn a_name_that_two_apps_have_goes_to_the_one_that_is_open_and_is_never_guessed() {
    let [one, two] = ["one", "two"].map(|name| app(name, Upstream::LEGACY_HTTP));
    let gateway = setup().server(&one).server(&two).serve().await;
    let connect = async || gateway.connect(with_apps(Era::Legacy)).await;
    let (first, second) = (connect().await, connect().await);
    first
        .call("get-time", json!({}))
        .await
        .assert_error_names("cannot tell");
    open(&first, "one").await;
    open(&second, "two").await;
    assert_eq!(first.reach("get-time").await, ["one", "get-time"]);
    assert_eq!(second.reach("get-time").await, ["two", "get-time"]);
    open(&first, "two").await;
    // A host that restores a conversation draws a view with no call.
    second.read(&json!("ui://one/view")).await;
    for client in [first, second] {
        let reply = client.call("get-time", json!({})).await;
        reply.assert_error_names("cannot tell");
    }
}

#[tokio::test]
async fn a_view_reaches_nothing_beyond_the_grant_and_no_other_servers_tool_instead() {
    let [one, two] = ["one", "two"].map(|name| app(name, Upstream::LEGACY_HTTP));
    two.script().add_tool("only-two");
    let groups = json!({"most": {"include": ["*/*"], "exclude": ["one/get-time"]}});
    let settings =
        json!({"auth": {"keys": [key("ada", json!({"groups": ["most"]}))]}, "groups": groups});
    let gateway = setup()
        .server(&one)
        .server(&two)
        .settings(settings)
        .serve()
        .await;
    let client = gateway.connect(with_apps(holder(Era::Legacy, "ada"))).await;
    open(&client, "one").await;
    assert_eq!(client.reach("poll").await, ["one", "poll"]);
    assert_unknown(&client, "get-time").await;
    assert_unknown(&client, "only-two").await;
    assert_eq!(two.count("tools/call"), 0);
}

#[tokio::test]
async fn a_view_does_not_reach_another_servers_tool_that_is_exposed_under_its_name() {
    let (clock, bare) = (
        app("clock", Upstream::LEGACY_HTTP),
        Mock::start("bare", Upstream::LEGACY_HTTP),
    );
    bare.script().add_tool("get-time");
    let setup = setup().server_with(&bare, json!({"tool_name_prefix": false}));
    let client = setup
        .server(&clock)
        .serve()
        .await
        .connect(with_apps(Era::Legacy))
        .await;
    assert_eq!(client.reach("get-time").await, ["bare", "get-time"]);
    open(&client, "clock").await;
    client
        .call("get-time", json!({}))
        .await
        .assert_error_names("cannot tell");
}

#[tokio::test]
async fn a_tool_that_is_only_for_views_is_never_searched_named_or_wrapped() {
    let clock = app("clock", Upstream::LEGACY_HTTP);
    let setup = setup()
        .server(&clock)
        .settings(json!({"tool_search": {"enabled": true}}));
    let gateway = setup.serve().await;
    for profile in [Era::Legacy.into(), with_apps(Era::Legacy)] {
        let client = gateway.connect(profile).await;
        let tools = client.list("tools").await;
        let search = tools.iter().find(|it| it["name"] == "tool_search").unwrap();
        assert_lacks(search, "poll");
        for query in ["poll", "select:clock_poll", "clock"] {
            let found = client.call("tool_search", json!({"query": query})).await;
            assert_lacks(found.text(), "\"clock_poll\"");
        }
        for name in ["clock_poll", "poll"] {
            assert_contains(
                client.call("tool_call", json!({"name": name})).await.text(),
                "Unknown tool",
            );
        }
    }
    assert_unknown(&gateway.connect(Era::Legacy).await, "clock_poll").await;
    assert_eq!(clock.count("tools/call"), 0);
}

#[tokio::test]
async fn a_server_that_lists_views_only_to_those_who_draw_them_gives_each_client_its_own() {
    let cases = Upstream::ALL.map(|upstream| [(upstream, "thread"), (upstream, "session")]);
    each(cases.concat(), async |(upstream, isolation)| {
        let mock = Mock::start("mock", upstream);
        let draws = |call: &Call| call.capabilities()["extensions"].get(UI).is_some();
        mock.script().on("tools/list", move |call| async move {
            let plain = json!({"name": "show", "inputSchema": {"type": "object"}});
            let shown = if draws(&call) {
                tool("show", json!({"resourceUri": "ui://view"}))
            } else {
                plain
            };
            call.reply(json!({"tools": [shown]}));
        });
        mock.script().on("tools/call", move |call| async move {
            call.reply_text(&draws(&call).to_string())
        });
        let setup = setup().server_with(&mock, json!({"isolation": isolation}));
        let gateway = setup
            .settings(json!({"guards": {"changed_definitions": "withhold"}}))
            .serve()
            .await;
        for era in Era::ALL {
            for (profile, draws) in [(era.into(), false), (with_apps(era), true)] {
                let client = gateway.connect(profile).await;
                let tools = client.list("tools").await;
                assert_eq!(
                    (&tools[0]["name"], tools[0].get("_meta").is_some()),
                    (&json!("mock_show"), draws)
                );
                assert_eq!(
                    client.call("mock_show", json!({})).await.text(),
                    draws.to_string()
                );
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_server_that_lists_the_same_to_all_keeps_one_process() {
    let clock = app("clock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&clock).serve().await;
    for profile in [Era::Legacy.into(), with_apps(Era::Legacy)] {
        gateway.connect(profile).await.reach("clock_show").await;
    }
    wait_until_ended(&clock.pids()[1..]).await;
    assert!(is_running(clock.pids()[0]));
}
