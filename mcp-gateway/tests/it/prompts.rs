//! Prompts, completion, and the tools that stand in for prompts and resources.

use crate::support::*;

in_every_era_pair!(
    prompts_are_merged_and_routed,
    completion_reaches_the_owner_of_a_prompt_or_template,
    utility_tools_reach_resources_and_prompts,
);

fn furnished(name: &str, upstream: Upstream) -> Mock {
    let mock = Mock::start(name, upstream);
    mock.script()
        .set_tools(&["echo"])
        .add_prompt("greet")
        .add_resource("file:///readme", "readme")
        .add_template("notes://{id}", name);
    mock
}

async fn prompts_are_merged_and_routed(route: Route) {
    let [a, b] = ["a", "b"].map(|name| furnished(name, route.upstream));
    let client = setup().server(&a).server(&b).connect(route).await;
    assert_eq!(client.names("prompts").await, ["a_greet", "b_greet"]);
    for server in ["a", "b"] {
        let params = json!({"name": format!("{server}_greet"), "arguments": {"who": "Ada"}});
        let reply = client.request("prompts/get", params).await;
        let text = &reply.result()["messages"][0]["content"]["text"];
        assert_eq!(text, &format!(r#"{server} greet {{"who":"Ada"}}"#));
    }
    let unknown = client
        .request("prompts/get", json!({"name": "greet"}))
        .await;
    assert_eq!(unknown.error()["code"], -32602);
}

async fn completion_reaches_the_owner_of_a_prompt_or_template(route: Route) {
    let [a, b] = ["a", "b"].map(|name| furnished(name, route.upstream));
    let client = setup().server(&a).server(&b).connect(route).await;
    let complete = async |reference: Value| {
        let params = json!({"ref": reference, "argument": {"name": "id", "value": "4"}});
        client.request("completion/complete", params).await
    };
    let templates = client.list("resources/templates").await;
    for (server, template) in ["a", "b"].into_iter().zip(templates) {
        let prompt = json!({"type": "ref/prompt", "name": format!("{server}_greet")});
        let template = json!({"type": "ref/resource", "uri": template["uriTemplate"]});
        for (reference, own) in [(prompt, "greet"), (template, "notes://{id}")] {
            let reply = complete(reference).await;
            let values = &reply.result()["completion"]["values"];
            assert_eq!(values, &json!([server, own, "4"]));
        }
    }
    let unknown = complete(json!({"type": "ref/prompt", "name": "absent"})).await;
    assert_eq!(unknown.error()["code"], -32602);
}

async fn utility_tools_reach_resources_and_prompts(route: Route) {
    let mock = furnished("mock", route.upstream);
    let keys = json!({"tools": {"resources": true, "prompts": true, "exclude": ["*"]}});
    let client = setup().server_with(&mock, keys).connect(route).await;
    let mut names = client.names("tools").await;
    names.sort();
    let utilities = [
        "get_prompt",
        "list_prompts",
        "list_resources",
        "read_resource",
    ];
    assert_eq!(names, utilities.map(|name| format!("mock_{name}")));

    let run = async |tool: &str, arguments: Value| -> Value {
        serde_json::from_str(client.call(tool, arguments).await.text()).unwrap()
    };
    let resources = run("mock_list_resources", json!({})).await;
    let uri = &resources["resources"][0]["uri"];
    let read = run("mock_read_resource", json!({"uri": uri})).await;
    assert_eq!(read["result"], "mock file:///readme");

    let prompts = run("mock_list_prompts", json!({})).await;
    let arguments = json!({"name": prompts["prompts"][0]["name"], "arguments": {"who": "Ada"}});
    let prompt = run("mock_get_prompt", arguments).await;
    assert_contains(&prompt["messages"][0]["content"], "mock greet");
    assert_contains(&prompt["messages"][0]["content"], "Ada");
}

#[tokio::test]
async fn utility_tools_need_both_the_setting_and_the_capability() {
    let unasked = furnished("unasked", Upstream::LEGACY_HTTP);
    let unable = furnished("unable", Upstream::LEGACY_HTTP);
    unable.script().capabilities = json!({"tools": {}});
    let keys = json!({"tools": {"resources": true, "prompts": true}});
    let client = any_client(setup().server(&unasked).server_with(&unable, keys)).await;
    assert_eq!(client.names("tools").await, ["unasked_echo", "unable_echo"]);
}

#[tokio::test]
async fn a_hermes_file_has_the_utility_tools_by_default() {
    let mock = furnished("mock", Upstream::LEGACY_HTTP);
    let setup = setup().config_name("config.yaml");
    let text = format!("mcp_servers:\n  mock:\n    url: {}\n", mock.url());
    std::fs::write(setup.config_path(), text).unwrap();
    let tools = setup.run_on_existing_config(&["tools", "--json"]).await;
    assert_eq!(tools.json().as_array().unwrap().len(), 5, "{tools:?}");
}
