//! Servers with the tasks of revision 2025-11-25.

use super::*;

const RELATED: &str = "io.modelcontextprotocol/related-task";

pub(super) fn legacy_server(upstream: Upstream, support: &str) -> Mock {
    let mock = Mock::start("mock", upstream);
    let mut script = mock.script();
    script.capabilities["tasks"] = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
    script.tool("job", async |call| {
        match call.request["params"].get("task") {
            Some(_) => call.reply(json!({"task": {"taskId": "theirs", "status": "working"}})),
            None => call.reply_text("done in the call"),
        }
    });
    let tool = json!({"name": "job", "inputSchema": {"type": "object"}, "execution": {"taskSupport": support}});
    *script.tools.last_mut().unwrap() = tool.to_string();
    for method in ["tasks/result", "tasks/cancel"] {
        script.on(method, Call::hold);
    }
    script.on("tasks/get", async |call| {
        call.reply(json!({"taskId": "theirs", "status": "input_required"}))
    });
    drop(script);
    mock
}

fn about_the_task(mut value: Value) -> Value {
    value["_meta"] = json!({RELATED: {"taskId": "theirs"}});
    value
}

#[tokio::test]
async fn its_question_reaches_the_task_even_while_another_call_is_in_flight() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::LEGACY_STREAM],
        async |upstream| {
            let mock = legacy_server(upstream, "optional");
            let gateway = brisk().server(&mock).serve().await;
            let plain = gateway.connect(Era::Legacy).await;
            assert_eq!(
                plain.call("mock_job", json!({})).await.text(),
                "done in the call"
            );
            let _other = begin_held(&plain, &mock, hold()).await;

            let client = gateway.connect(declaring()).await;
            let id = start(&client, "mock_job", json!({})).await;
            let fetch = mock.next_call().await;
            let asking = fetch.ask(
                ELICITATION,
                about_the_task(question(ELICITATION)["params"].clone()),
            );
            let answering = async {
                let task = until(&gateway, &id, "status", "input_required").await;
                let (key, request) = task["input_required"]
                    .as_object()
                    .unwrap()
                    .iter()
                    .next()
                    .unwrap();
                assert_eq!(request, &question(ELICITATION));
                let update = json!({"taskId": id, "inputResponses": {key: {"action": "decline"}}});
                client.request("tasks/update", update).await.result();
            };
            let (answer, ()) = tokio::join!(asking, answering);
            assert_eq!(answer.unwrap()["result"], json!({"action": "decline"}));

            fetch.reply(about_the_task(json!({"content": [], "isError": true})));
            until(&gateway, &id, "status", "failed").await;
            let result = json!({"content": [], "isError": true, "resultType": "complete"});
            assert_eq!(get(&client, &id).await["result"], result);
        },
    )
    .await;
}

#[tokio::test]
async fn its_result_is_fetched_once_it_has_completed_and_a_forgotten_job_fails() {
    let mock = legacy_server(Upstream::LEGACY_HTTP, "required");
    mock.script().on("tasks/get", Call::hold);
    let client = declaring_client(&mock).await;
    let id = start(&client, "mock_job", json!({})).await;
    mock.next_call()
        .await
        .reply(json!({"taskId": "theirs", "status": "completed"}));
    mock.next_call().await.reply_text("the report");
    let task = until(client.gateway(), &id, "status", "completed").await;
    assert_eq!(task["result"]["content"][0]["text"], "the report");

    let id = start(&client, "mock_job", json!({})).await;
    mock.next_call()
        .await
        .fail(json!({"code": -32602, "message": "Task not found"}));
    assert_contains(
        &until(client.gateway(), &id, "status", "failed").await["error"],
        "no longer knows",
    );
}

#[tokio::test]
async fn a_client_without_the_extension_calls_a_task_only_tool_like_any_other() {
    each(Era::ALL, async |era| {
        let mock = legacy_server(Upstream::LEGACY_STDIO, "required");
        let client = brisk()
            .server(&mock)
            .serve()
            .await
            .connect(Profile::capable(era))
            .await;
        assert_lacks(json!(client.list("tools").await), "taskSupport");
        let job = || Request::call("mock_job", json!({}));
        let serving = async {
            let fetch = mock.next_call().await;
            let asked = about_the_task(question(ELICITATION)["params"].clone());
            assert_eq!(
                fetch.ask(ELICITATION, asked).await.unwrap()["result"]["action"],
                "accept"
            );
            fetch.reply(about_the_task(
                json!({"content": [{"type": "text", "text": "done"}]}),
            ));
        };
        let (reply, ()) = tokio::join!(client.send(job()), serving);
        assert_eq!(reply.text(), "done");
        assert_lacks(reply.result(), RELATED);

        let (exchange, _fetch) = begin_held(&client, &mock, job()).await;
        exchange.cancel().await;
        mock.wait_for("tasks/cancel", 1).await;
    })
    .await;
}

#[tokio::test]
async fn a_job_that_is_said_to_have_failed_has_whatever_its_result_says() {
    let mock = legacy_server(Upstream::LEGACY_HTTP, "required");
    mock.script().on("tasks/get", async |call| {
        call.reply(json!({"taskId": "theirs", "status": "failed"}))
    });
    let gateway = brisk().server(&mock).serve().await;
    let id = start(&gateway.connect(declaring()).await, "mock_job", json!({})).await;
    mock.next_call().await.reply_text("out of paper");
    let task = until(&gateway, &id, "status", "failed").await;
    assert_eq!(task["error"], "out of paper");
}

#[tokio::test]
async fn two_sessions_of_one_user_may_each_have_a_job_of_the_same_id() {
    let mock = legacy_server(Upstream::LEGACY_HTTP, "required");
    let gateway = brisk().server(&mock).serve().await;
    let mut ids = Vec::new();
    for thread in ["one", "two"] {
        let profile = declaring().header("x-mcp-thread", thread);
        ids.push(start(&gateway.connect(profile).await, "mock_job", json!({})).await);
    }
    assert_ne!(ids[0], ids[1]);
}
