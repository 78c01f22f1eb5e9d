//! Resources and templates: every URI that a client is shown reads from the right server.

use crate::support::*;

const README: &str = "file:///readme";

in_every_era_pair!(
    resources_and_templates_are_merged_and_routed,
    uris_in_results_and_meta_read_back,
);

fn twins(upstream: Upstream) -> [Mock; 2] {
    ["a", "b"].map(|name| {
        let mock = Mock::start(name, upstream);
        mock.script()
            .add_resource(README, name)
            .add_resource(&format!("only://{name}"), &format!("only {name}"))
            .add_template("notes://{id}", name);
        mock
    })
}

fn named<'a>(entries: &'a [Value], name: &str) -> &'a Value {
    entries.iter().find(|it| it["name"] == name).unwrap()
}

async fn resources_and_templates_are_merged_and_routed(route: Route) {
    let [a, b] = twins(route.upstream);
    let client = setup().server(&a).server(&b).connect(route).await;
    let resources = client.list("resources").await;
    let templates = client.list("resources/templates").await;
    assert_eq!((resources.len(), templates.len()), (4, 2));
    assert_eq!(named(&resources, "a")["uri"], README);
    assert_eq!(named(&resources, "b")["uri"], "file:///readme#mcp-server=b");

    for server in ["a", "b"] {
        let uri = &named(&resources, server)["uri"];
        let read = client.request("resources/read", json!({"uri": uri})).await;
        let contents = json!([{"uri": uri, "text": format!("{server} {README}")}]);
        assert_eq!(read.result()["contents"], contents);

        let own = &named(&resources, &format!("only {server}"))["uri"];
        assert_eq!(own, &format!("only://{server}"));
        assert_eq!(client.read(own).await, format!("{server} only://{server}"));

        let template = named(&templates, server)["uriTemplate"].as_str().unwrap();
        let note = client.read(&json!(template.replace("{id}", "7"))).await;
        assert_eq!(note, format!("{server} notes://7"));
    }
}

async fn uris_in_results_and_meta_read_back(route: Route) {
    let [a, b] = twins(route.upstream);
    let widget = json!({"ui": {"resourceUri": "ui://widget"}});
    for mock in [&a, &b] {
        mock.script().tools = vec![json!({"name": "hold", "_meta": widget}).to_string()];
    }
    let client = setup().server(&a).server(&b).connect(route).await;
    let tools = client.list("tools").await;

    for (mock, tool) in [&a, &b].into_iter().zip(&tools) {
        let request = Request::call(tool["name"].as_str().unwrap(), json!({}));
        let (exchange, call) = begin_held(&client, mock, request).await;
        call.reply(json!({"_meta": widget, "content": [
            {"type": "resource_link", "uri": "unlisted://report#page=2", "name": "report"},
            {"type": "resource", "resource": {"uri": README, "text": "embedded"}},
            {"type": "text", "text": README},
        ]}));
        let reply = exchange.reply().await;
        let (result, content) = (reply.result(), &reply.result()["content"]);
        assert_eq!(content[2]["text"], README, "prose is not a link");
        for (shown, own) in [
            (&content[0]["uri"], "unlisted://report#page=2"),
            (&content[1]["resource"]["uri"], README),
            (&result["_meta"]["ui"]["resourceUri"], "ui://widget"),
            (&tool["_meta"]["ui"]["resourceUri"], "ui://widget"),
        ] {
            assert!(shown.as_str().unwrap().starts_with(own), "{shown}");
            assert_eq!(client.read(shown).await, format!("{} {own}", mock.name()));
        }
    }
}

#[tokio::test]
async fn a_resource_in_a_prompt_reads_back() {
    let [a, b] = twins(Upstream::LEGACY_HTTP);
    b.script()
        .add_prompt("brief")
        .on("prompts/get", async |call| {
            let content = json!({"type": "resource_link", "uri": README, "name": "readme"});
            call.reply(json!({"messages": [{"role": "user", "content": content}]}));
        });
    let client = any_client(setup().server(&a).server(&b)).await;
    let reply = client
        .request("prompts/get", json!({"name": "b_brief"}))
        .await;
    let uri = &reply.result()["messages"][0]["content"]["uri"];
    assert_eq!(client.read(uri).await, format!("b {README}"));
}

#[tokio::test]
async fn a_uri_of_no_server_is_not_found_with_the_code_of_the_clients_era() {
    let [a, b] = twins(Upstream::LEGACY_HTTP);
    let gateway = setup().server(&a).server(&b).serve().await;
    for (era, code) in [(Era::Legacy, -32002), (Era::Modern, -32602)] {
        let client = gateway.connect(era).await;
        let params = json!({"uri": "absent://thing"});
        let reply = client.request("resources/read", params).await;
        assert_eq!(reply.error()["code"], code);
    }
    assert_eq!(a.count("resources/read") + b.count("resources/read"), 0);
}

#[tokio::test]
async fn a_modern_client_never_gets_the_legacy_code_for_a_missing_resource() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script()
        .add_resource(README, "readme")
        .on("resources/read", async |call| {
            call.fail(json!({"code": -32002, "message": "it was deleted"}));
        });
    let gateway = setup().server(&mock).serve().await;
    for (era, code) in [(Era::Legacy, -32002), (Era::Modern, -32602)] {
        let client = gateway.connect(era).await;
        let reply = client
            .request("resources/read", json!({"uri": README}))
            .await;
        assert_eq!(reply.error()["code"], code);
        reply.assert_error_names("it was deleted");
    }
}
