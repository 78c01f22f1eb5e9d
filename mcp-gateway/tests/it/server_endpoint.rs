//! `/mcp/servers/{server}`: one server under its own names.

use crate::support::*;

async fn at(gateway: &Gateway, era: Era, server: &str) -> Client {
    let path = format!("/mcp/servers/{server}");
    gateway.connect(Profile::from(era).path(&path)).await
}

#[tokio::test]
async fn one_server_is_shown_under_its_own_names_and_uris() {
    each(Route::over_http(), async |route| {
        let mocks = ["first", "My Docs"].map(|name| Mock::start(name, route.upstream));
        for mock in &mocks {
            mock.script()
                .set_tools(&["a.b"])
                .add_prompt("greet")
                .add_resource("file:///readme", "readme");
        }
        let gateway = mocks.iter().fold(setup(), Setup::server).serve().await;
        let client = at(&gateway, route.client, "My%20Docs").await;

        assert_eq!(client.names("tools").await, ["a.b"]);
        assert_eq!(client.names("prompts").await, ["greet"]);
        assert_eq!(client.reach("a.b").await, ["My Docs", "a.b"]);
        let resources = client.list("resources").await;
        assert_eq!(
            resources,
            [json!({"uri": "file:///readme", "name": "readme"})]
        );
        let text = client.read(&resources[0]["uri"]).await;
        assert_eq!(text, "My Docs file:///readme");

        let marked = json!("file:///readme#mcp-server=My%20Docs");
        assert_eq!(client.read(&marked).await, text);

        let foreign = client.call("first_a_b", json!({})).await;
        assert_eq!(foreign.error()["code"], -32602);
    })
    .await;
}

#[tokio::test]
async fn unknown_methods_are_relayed_there_and_only_there() {
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        mock.script().on("vendor/frobnicate", async |call| {
            call.reply(json!({"got": call.request["params"]["knob"]}));
        });
        let gateway = setup().server(&mock).serve().await;
        let request = || Request::new("vendor/frobnicate", json!({"knob": [1, 2]}));

        let direct = at(&gateway, route.client, "mock").await;
        assert_eq!(direct.send(request()).await.result()["got"], json!([1, 2]));
        let absent = direct.request("vendor/absent", json!({})).await;
        assert_eq!(absent.error()["code"], -32601);

        let merged = gateway.connect(route.client).await;
        assert_eq!(merged.send(request()).await.error()["code"], -32601);
        assert_eq!(mock.count("vendor/frobnicate"), 1);
    })
    .await;
}

#[tokio::test]
async fn filters_hold_there_too() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server_with(&mock, json!({"tools": {"exclude": ["echo"]}}));
    let client = at(&setup.serve().await, Era::Legacy, "mock").await;
    assert_eq!(client.names("tools").await, ["ask", "hold"]);
    assert_eq!(client.call("echo", json!({})).await.error()["code"], -32602);
    assert_eq!(mock.count("tools/call"), 0);
}

#[tokio::test]
async fn a_server_that_is_not_configured_is_404() {
    let gateway = setup().serve().await;
    let client = gateway.client(Profile::from(Era::Modern).path("/mcp/servers/absent"));
    let request = Request::new("tools/list", json!({}));
    assert_eq!(client.begin(request).status().await, 404);
}
