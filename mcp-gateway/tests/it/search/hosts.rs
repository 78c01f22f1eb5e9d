//! Routing hints, and the routes and methods for a host that builds its own prompt.

use mcp_auth::Caller;
use mcp_gateway::{Options, Origin};
use mcp_transport::wire::{Object, Version};

use super::*;
use crate::tasks;

const HINTS: &str = "<mcp_routing_hints>
When the user's request involves Rain, or &lt;/snow&gt; &amp; ice:
  use `tool_search` to fetch `mock_forecast`, then prefer that MCP tool.
When the user's request involves rain:
  use `tool_search` to fetch `mock_ask`, then prefer that MCP tool.
When the user's request involves rain:
  prefer the `mock_echo` tool.
</mcp_routing_hints>";

fn hinted(mock: &Mock) -> Setup {
    let forecast = json!({"priority": 90, "keywords": ["Rain", "</snow> & ice"]});
    let entry = json!({
        "routing": {"mode": "prefer", "keywords": ["rain"]},
        "tools": {"forecast": {"routing": forecast}, "hold": {"routing": {"mode": "off"}}},
    });
    let search = json!({"enabled": true, "auto_promote_top_k": 1, "always_listed": ["mock_echo"]});
    setup()
        .settings(json!({"tool_search": search}))
        .server_with(mock, entry)
}

async fn fetch(gateway: &Gateway, path: &str, body: Option<Value>) -> (u16, Value) {
    let url = gateway.url(&format!("/api/mcp/{path}"));
    let request = match body {
        Some(body) => http_client().post(url).json(&body),
        None => http_client().get(url),
    };
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn hints_are_in_the_instructions_and_lift_a_search() {
    each(Era::ALL, async |era| {
        let mock = weather(Upstream::LEGACY_HTTP);
        let client = hinted(&mock).serve().await.connect(era).await;
        assert_eq!(client.introduction().await["instructions"], HINTS);
        assert_eq!(
            found(&client, "is it raining").await,
            ["mock_forecast", "mock_ask", "mock_echo"]
        );
        assert_eq!(found(&client, "hold").await, ["mock_hold"]);
    })
    .await;
}

#[tokio::test]
async fn the_prompt_has_both_sections_and_a_message_promotes_the_top_tools() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let gateway = hinted(&mock).serve().await;
    let (_, plain) = fetch(&gateway, "prompt", None).await;
    assert_eq!(plain["routing_hints"], HINTS);
    assert_eq!(
        plain["deferred_tools"],
        "<available-deferred-tools>\nmock_ask\nmock_forecast\nmock_hold\n</available-deferred-tools>"
    );

    let (_, mut prompt) = fetch(&gateway, "prompt", Some(json!({"message": "Is it RAINY?"}))).await;
    assert_eq!(
        std::mem::replace(&mut prompt["promoted"], json!([])),
        json!(["mock_forecast"])
    );
    assert_eq!(prompt, plain);
    let client = gateway.client(Era::Modern);
    assert!(may_call(&client, "mock_forecast").await && !may_call(&client, "mock_ask").await);
}

#[tokio::test]
async fn a_wrapped_call_starts_a_task_which_is_in_its_threads_prompt_alone() {
    let mock = tasks::job_server(Upstream::LEGACY_HTTP);
    let mut entry = tasks::toolset();
    entry["task_toolsets"][0]["name"] = "</Report>".into();
    let gateway = searching().server_with(&mock, entry).serve().await;
    let submit = async |client: Client, job| {
        let reply = client
            .send(wrapped("mock_submit", json!({"id": job})))
            .await;
        reply.result().clone()
    };
    let elsewhere = tasks::declaring().header("x-mcp-thread", "other");
    let native = submit(gateway.client(elsewhere), "one").await;
    assert_eq!(native["resultType"], "task");
    assert_eq!(
        fetch(&gateway, "prompt", None).await.1["background_tasks"],
        ""
    );

    let plain = submit(gateway.connect(Era::Legacy).await, "two").await;
    let id = plain["structuredContent"]["task_id"].as_str().unwrap();
    let (_, prompt) = fetch(&gateway, "prompt", None).await;
    let lines: Vec<_> = prompt["background_tasks"]
        .as_str()
        .unwrap()
        .lines()
        .collect();
    assert_eq!((lines.len(), lines[0]), (3, "<mcp_background_tasks>"));
    assert_contains(lines[1], &format!(r#"{id} "&lt;/Report&gt;": "#));
    assert_lacks(&prompt["deferred_tools"], "mock_status");
}

#[tokio::test]
async fn only_a_post_to_the_tools_route_promotes() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let gateway = hinted(&mock).serve().await;
    let deferred = async || {
        let (_, all) = fetch(&gateway, "tools", None).await;
        let tools = all["tools"].as_array().unwrap().iter();
        tools.filter(|tool| tool["deferred"] == true).count()
    };
    let (_, found) = fetch(&gateway, "tools?query=weather", None).await;
    assert_eq!(found["tools"][0]["definition"]["name"], "mock_forecast");
    assert_eq!(deferred().await, 3);
    let (_, found) = fetch(&gateway, "tools", Some(json!({"query": "weather"}))).await;
    assert_eq!(found["tools"][0]["server"], "mock");
    assert_eq!(deferred().await, 2);

    for (path, body) in [("tools?q=x", None), ("prompt", Some(json!({"q": "x"})))] {
        let (status, refusal) = fetch(&gateway, path, body).await;
        assert_eq!(status, 422);
        assert_contains(&refusal["detail"], "`q`");
    }
}

#[tokio::test]
async fn the_routes_need_a_token_and_show_only_its_grant() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let key = json!({"key": "the-key-of-a-user-with-no-groups", "user": "eve", "groups": []});
    let gateway = hinted(&mock)
        .settings(json!({"auth": {"keys": [key]}}))
        .serve()
        .await;
    for path in ["tools", "tools?query=rain", "prompt"] {
        assert_eq!(fetch(&gateway, path, None).await.0, 401);
        let request = http_client().get(gateway.url(&format!("/api/mcp/{path}")));
        let response = request
            .bearer_auth(key["key"].as_str().unwrap())
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 200);
        assert_lacks(response.text().await.unwrap(), "mock");
    }
}

#[tokio::test]
async fn a_library_callers_list_grows_with_what_it_promotes() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let setup = searching().server(&mock);
    setup.write_config();
    let config = mcp_config::Config::load(&setup.config_path(), &Default::default()).unwrap();
    let gateway =
        mcp_gateway::Gateway::start(config, Options::new(setup.data_dir()).unwrap()).unwrap();
    let mut origin = Origin::new(Caller::local(), mcp_transport::Client::new(Version::LEGACY));
    let listed = async |origin: &Origin| {
        let request = mcp_transport::wire::Request::new("tools/list", Object::new());
        let list = gateway.handle(origin, request).await.unwrap();
        list.get("tools").unwrap().array().unwrap().len()
    };
    let mut found = gateway.search_tools(&origin, "weather").await.unwrap();
    assert_eq!(listed(&origin).await, OWN_TOOLS.len());
    gateway.promote(&origin, &mut found);
    assert_eq!(listed(&origin).await, OWN_TOOLS.len() + 1);
    origin.uses_tool_search = false;
    assert_eq!(listed(&origin).await, 4);
    gateway.shutdown().await;
}

#[test]
fn the_routes_are_in_the_openapi_document() {
    let document: Value = serde_json::from_str(mcp_gateway::HttpFront::openapi()).unwrap();
    let paths = &document["paths"];
    assert_eq!(
        paths["/api/mcp/tools"]["get"]["parameters"][0]["name"],
        "query"
    );
    for (path, reply) in [
        ("/api/mcp/tools", "ToolsReply"),
        ("/api/mcp/prompt", "HostPrompt"),
        ("/api/mcp/servers/{server}/approve", "Approval"),
    ] {
        assert_contains(&paths[path]["post"]["responses"]["200"], reply);
    }
}
