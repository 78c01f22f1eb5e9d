//! `tool_call` is a direct call under another name.

use super::*;

in_every_era_pair!(result_progress_and_elicitation_are_a_direct_calls);

async fn result_progress_and_elicitation_are_a_direct_calls(route: Route) {
    let mock = Mock::start("mock", route.upstream);
    mock.script().tool("work", async |call| {
        call.progress(1, "halfway");
        call.answer_as_usual();
    });
    let gateway = searching().server(&mock).start(route.front).await;
    let client = gateway.connect(Profile::capable(route.client)).await;
    let arguments = json!({"id": 9007199254740993_u64});

    let as_object = client
        .send(wrapped("mock_work", arguments.clone()).progress("p"))
        .await;
    assert_eq!(as_object.notified(PROGRESS, "message"), ["halfway"]);
    let as_text = client
        .send(wrapped("mock_work", arguments.to_string().into()))
        .await;
    found(&client, "select:mock_work").await;
    let direct = client.call("mock_work", arguments.clone()).await;
    assert_eq!(direct.structured()["arguments"], arguments);
    assert_eq!([as_object.result(), as_text.result()], [direct.result(); 2]);

    let questions = json!({"requests": [question(ELICITATION), question(ELICITATION)]});
    let reply = client.send(wrapped("mock_ask", questions)).await;
    let answer = client.answer(ELICITATION);
    assert_eq!(reply.structured()["answers"], json!([answer, answer]));
}

#[tokio::test]
async fn a_parked_call_resumes_only_for_the_tool_that_was_wrapped() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = searching().server(&mock).serve().await;
    let client = gateway.client(Profile::capable(Era::Modern));
    let asking = wrapped("mock_ask", json!({"requests": [question(ELICITATION)]}));
    let interim = client.begin(asking.clone()).reply().await;

    let other = client.retry_of(wrapped("mock_echo", json!({})), &interim);
    client.send(other).await.assert_error_names("requestState");
    let reply = client.send(client.retry_of(asking, &interim)).await;
    assert_eq!(reply.structured()["answers"][0], client.answer(ELICITATION));
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn arguments_are_mirrored_into_the_upstreams_headers() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let tool = json!({"name": "query", "inputSchema": {"properties": {"region": region}}});
    mock.script().tools.push(tool.to_string());
    let client = searching().server(&mock).serve().await.client(Era::Modern);
    client
        .send(wrapped("mock_query", json!({"region": "north"})))
        .await
        .result();
    let sent = mock.last("tools/call");
    assert_eq!(sent.header("mcp-name"), Some("query"));
    assert_eq!(sent.header("mcp-param-region"), Some("north"));
}

#[tokio::test]
async fn the_schema_is_added_only_when_the_upstream_rejects_the_arguments() {
    let mock = weather(Upstream::LEGACY_HTTP);
    mock.script().on("tools/call", async |call| {
        match call.arguments()["says"].as_str() {
            Some(text) => {
                call.reply(json!({"isError": true, "content": [{"type": "text", "text": text}]}))
            }
            None => call.fail(json!({"code": call.arguments()["code"], "message": "no zone"})),
        }
    });
    let client = any_client(searching().server(&mock)).await;
    let call = async |arguments| client.send(wrapped("mock_forecast", arguments)).await;
    for (arguments, words) in [
        (json!({"code": -32602}), "no zone"),
        (
            json!({"says": "Input validation error: zone"}),
            "Input validation error: zone",
        ),
    ] {
        let reply = call(arguments).await;
        assert_eq!(
            (reply.text(), &reply.result()["isError"]),
            (words, &json!(true))
        );
        assert_contains(
            reply.result()["content"][1]["text"].as_str().unwrap(),
            SCHEMA,
        );
    }
    assert_lacks(
        call(json!({"says": "The sky is down"})).await.result(),
        "$defs",
    );
    assert_eq!(call(json!({"code": -32000})).await.error()["code"], -32000);
}

#[tokio::test]
async fn a_malformed_wrapping_is_explained_and_runs_nothing() {
    let mock = weather(Upstream::LEGACY_HTTP);
    let client = any_client(searching().server(&mock)).await;
    for (wrapping, cause) in [
        (json!({}), "`name`"),
        (json!({"name": "mock_echo", "NAME": "mock_hold"}), "`name`"),
        (
            json!({"name": "tool_call", "arguments": {"name": "mock_echo"}}),
            "another tool",
        ),
        (json!({"name": "mock_echo", "zone": 1}), "`zone`"),
        (
            json!({"name": "mock_echo", "arguments": "{zone: 1}"}),
            "not valid JSON",
        ),
        (
            json!({"name": "mock_echo", "arguments": "[]"}),
            "must be an object",
        ),
        (json!({"name": "mock_gone"}), "Unknown tool"),
    ] {
        let reply = client.call("tool_call", wrapping).await;
        assert_eq!(reply.result()["isError"], true);
        assert_contains(reply.text(), cause);
    }
    assert_eq!(mock.count("tools/call"), 0);
    let ours = client
        .send(wrapped("tool_search", json!({"query": "weather"})))
        .await;
    assert_contains(ours.text(), "mock_forecast");
}
