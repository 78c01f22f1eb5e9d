//! Tool definitions: what is repaired, what is withheld and what is left alone.

use crate::support::*;

async fn serving(tools: impl IntoIterator<Item = Value>) -> (Mock, Client) {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    mock.script().tools = tools.into_iter().map(|tool| tool.to_string()).collect();
    let client = any_client(setup().server(&mock)).await;
    (mock, client)
}

fn taking(property: Value) -> Value {
    json!({"type": "object", "properties": {"value": property}})
}

#[tokio::test]
async fn what_is_unambiguous_is_repaired() {
    let empty = json!({"type": "object", "properties": {}});
    let mut repairs = vec![
        (json!({}), empty.clone()),
        (json!({"type": "object"}), empty.clone()),
        (json!({"properties": {}}), empty.clone()),
        (json!({"type": "object", "required": null}), empty.clone()),
        (taking(json!(true)), taking(json!({}))),
        (
            taking(json!({"type": "list"})),
            taking(json!({"type": "array", "items": {}})),
        ),
    ];
    for (python, proper) in [
        ("int", "integer"),
        ("str", "string"),
        ("bool", "boolean"),
        ("float", "number"),
    ] {
        let [broken, repaired] = [python, proper].map(|it| taking(json!({"type": it})));
        repairs.push((broken, repaired));
    }
    let tool = |(index, (schema, _))| json!({"name": format!("t{index}"), "inputSchema": schema});
    let tools = repairs.iter().cloned().enumerate().map(tool);
    let (_mock, client) = serving(tools.chain([json!({"name": "without"})])).await;

    let listed = client.list("tools").await;
    let schemas: Vec<&Value> = listed.iter().map(|tool| &tool["inputSchema"]).collect();
    let repaired = repairs.iter().map(|(_, repaired)| repaired);
    assert_eq!(schemas, repaired.chain([&empty]).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_tool_with_an_unusable_schema_is_withheld_and_named() {
    let header = |kind: &str, name: &str| taking(json!({"type": kind, "x-mcp-header": name}));
    let unusable = [
        ("unknown_type", taking(json!({"type": "wibble"}))),
        ("not_an_object", json!("a string")),
        ("takes_an_array", json!({"type": "array"})),
        ("header_with_space", header("string", "Two Words")),
        ("header_of_a_number", header("number", "Amount")),
    ];
    let tools = unusable
        .iter()
        .map(|(name, it)| json!({"name": name, "inputSchema": it}));
    let others = [
        json!({"name": "good"}),
        json!({"title": "nameless"}),
        json!(7),
    ];
    let (mock, client) = serving(tools.chain(others)).await;

    assert_eq!(client.names("tools").await, ["mock_good"]);
    let status = client.gateway().status("mock").await;
    for (name, _) in unusable {
        assert_contains(&status["warnings"], name);
        client.gateway().wait_for_log(&[name]).await;
        let reply = client.call(&format!("mock_{name}"), json!({})).await;
        assert_eq!(reply.error()["code"], -32602);
    }
    assert_eq!(mock.count("tools/call"), 0);
}

#[tokio::test]
async fn a_tool_is_listed_without_an_output_schema_that_an_sdk_cannot_compile() {
    let dangling = taking(json!({"$ref": "#/$defs/Gone"}));
    let (_mock, client) = serving([json!({"name": "odd", "outputSchema": dangling})]).await;

    let listed = client.list("tools").await;
    assert_eq!(listed[0]["name"], "mock_odd");
    assert_eq!(listed[0].get("outputSchema"), None);
    let status = client.gateway().status("mock").await;
    assert_contains(&status["warnings"], "#/$defs/Gone");
}

#[tokio::test]
async fn a_form_that_a_model_api_rules_out_is_listed_and_named() {
    let either = json!([{"required": ["ids[]"]}, {"required": ["name"]}]);
    let schema = json!({"type": "object", "properties": {"ids[]": {}}, "oneOf": either});
    let (_mock, client) = serving([json!({"name": "odd", "inputSchema": schema})]).await;

    assert_eq!(client.list("tools").await[0]["inputSchema"], schema);
    let status = client.gateway().status("mock").await;
    assert_contains(&status["warnings"], "`oneOf` at the root");
    assert_contains(&status["warnings"], "ids[]");
}

#[tokio::test]
async fn data_that_looks_like_a_schema_is_not_repaired() {
    let schema = json!({"type": "object", "properties": {
        "type": {"type": "string", "enum": ["int", "wibble"], "default": "int"},
        "required": {"const": {"type": "int", "required": null}},
        "shape": {"type": ["string", "null"], "examples": [{"type": "wibble"}]},
    }});
    let (_mock, client) = serving([json!({"name": "tool", "inputSchema": schema})]).await;
    assert_eq!(client.list("tools").await[0]["inputSchema"], schema);
}

#[tokio::test]
async fn ordinary_descriptions_are_listed_unchanged() {
    let descriptions = [
        json!("Runs `ls -l` in <dir>.\n```sh\nls | wc -l\n```"),
        json!("> Quoted, then a && b; rm is $(not) run."),
        json!("Drops a table, then executes the script. ".repeat(500)),
        Value::Null,
    ];
    let tools = descriptions.iter().enumerate().map(|(index, it)| match it {
        Value::Null => json!({"name": format!("t{index}")}),
        _ => json!({"name": format!("t{index}"), "description": it}),
    });
    let (_mock, client) = serving(tools).await;
    let listed = client.list("tools").await;
    let shown: Vec<Value> = listed.iter().map(|it| it["description"].clone()).collect();
    assert_eq!(shown, descriptions);
}
