//! The tasks extension, towards clients and towards servers.

use super::*;

pub(crate) fn native_server(upstream: Upstream) -> Mock {
    let mock = Mock::start("mock", upstream);
    let mut script = mock.script();
    script.capabilities["extensions"] = json!({EXTENSION: {}});
    script.tool("job", async |call| {
        match call.capabilities().get("extensions") {
            Some(_) => {
                call.reply(json!({"resultType": "task", "taskId": "theirs", "status": "working"}))
            }
            None => call.reply_text("done in the call"),
        }
    });
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        script.on(method, Call::hold);
    }
    drop(script);
    mock
}

async fn answer(mock: &Mock, method: &str, result: Value) -> Call {
    let call = mock.next_call().await;
    assert_eq!(
        (call.request.kind(), &call.request["params"]["taskId"]),
        (method, &json!("theirs"))
    );
    assert!(call.capabilities()["extensions"][EXTENSION].is_object());
    call.reply(result);
    call
}

#[tokio::test]
async fn the_extension_is_declared_upstream_only_for_a_caller_who_declares_it() {
    let mock = native_server(Upstream::MODERN_HTTP);
    let setup = brisk().server(&mock);
    let gateway = setup.serve().await;
    let plain = gateway.connect(Era::Modern).await;
    assert!(plain.introduction().await["capabilities"]["extensions"][EXTENSION].is_object());
    assert_eq!(
        plain.call("mock_job", json!({})).await.text(),
        "done in the call"
    );
    assert!(!setup.data_dir().join("gateway.db").exists());
    let refused = plain
        .request("tasks/get", json!({"taskId": "theirs"}))
        .await;
    assert_eq!(refused.error()["code"], -32021);

    let off = setup
        .settings(json!({"tasks": {"enabled": false}}))
        .serve()
        .await;
    let client = off.connect(declaring()).await;
    assert_eq!(
        client.call("mock_job", json!({})).await.text(),
        "done in the call"
    );
    assert_eq!(
        client.introduction().await["capabilities"].get("extensions"),
        None
    );
}

#[tokio::test]
async fn a_servers_task_gets_our_id_and_its_requests_are_answered_one_by_one() {
    each(Upstream::of(Era::Modern), async |upstream| {
        let mock = native_server(upstream);
        let client = declaring_client(&mock).await;
        let id = start(&client, "mock_job", json!({})).await;
        assert!(id.starts_with("mcp-task-"));
        assert_eq!(get(&client, &id).await["status"], "working");
        let by_their_id = client
            .request("tasks/get", json!({"taskId": "theirs"}))
            .await;
        assert_eq!(by_their_id.error()["code"], -32602);

        let asks = json!({"a": question(ELICITATION), "b": question(ELICITATION)});
        answer(
            &mock,
            "tasks/get",
            json!({"status": "input_required", "inputRequests": asks}),
        )
        .await;
        until(client.gateway(), &id, "status", "input_required").await;
        let responses = json!({"a": {"action": "decline"}});
        let update = json!({"taskId": id, "inputResponses": responses});
        for _ in 0..2 {
            assert_eq!(
                client
                    .request("tasks/update", update.clone())
                    .await
                    .result()["resultType"],
                "complete"
            );
            assert_eq!(
                get(&client, &id).await["inputRequests"],
                json!({"b": question(ELICITATION)})
            );
        }
        let sent = answer(&mock, "tasks/update", json!({})).await;
        assert_eq!(sent.request["params"]["inputResponses"], responses);

        let error = json!({"code": -32603, "message": "it broke", "data": {"n": 1}});
        answer(
            &mock,
            "tasks/get",
            json!({"status": "failed", "error": error}),
        )
        .await;
        until(client.gateway(), &id, "status", "failed").await;
        let task = get(&client, &id).await;
        assert_eq!(
            (&task["status"], &task["error"], task.get("result")),
            (&json!("failed"), &error, None)
        );
        assert!(task["ttlMs"].as_u64() >= Some(7 * 86_400_000));
    })
    .await;
}

#[tokio::test]
async fn a_cancel_goes_up_once_and_polls_then_tell_what_came_of_it() {
    let mock = native_server(Upstream::MODERN_HTTP);
    let client = declaring_client(&mock).await;
    let id = start(&client, "mock_job", json!({})).await;
    let _hung = mock.next_call().await;
    for _ in 0..2 {
        client
            .request("tasks/cancel", json!({"taskId": id}))
            .await
            .result();
    }
    answer(&mock, "tasks/cancel", json!({})).await;
    answer(
        &mock,
        "tasks/get",
        json!({"status": "working", "pollIntervalMs": 1}),
    )
    .await;
    answer(&mock, "tasks/get", json!({"status": "cancelled"})).await;
    until(client.gateway(), &id, "status", "cancelled").await;
    assert_eq!(mock.count("tasks/cancel"), 1);
}

#[tokio::test]
async fn a_listener_on_any_replica_follows_a_toolsets_job_through_a_form_to_its_failure() {
    let mock = job_server(Upstream::MODERN_STDIO);
    let setup = with_toolset(&mock);
    let client = setup.serve().await.connect(declaring()).await;
    let id = submit(&client).await;
    let elsewhere = setup.serve().await.connect(declaring()).await;
    let filter = json!({"notifications": {"taskIds": [id, "mcp-task-unknown"]}});
    let mut news = elsewhere.begin(Request::new("subscriptions/listen", filter.clone()));
    assert_eq!(
        news.next().await["params"]["notifications"],
        json!({"taskIds": [id]})
    );
    let mut next = async |status: &str| loop {
        let task = news.until("notifications/tasks").await["params"].clone();
        if task["status"] == status {
            break task;
        }
    };
    next("working").await;

    say(
        &mock,
        "status",
        json!({"status": "input_required", "input_required": {"prompt": "Go on?"}}),
    )
    .await;
    let asked = next("input_required").await;
    assert_eq!(
        asked["inputRequests"]["input-1"]["params"]["message"],
        "Go on?"
    );
    let responses = json!({"input-1": {"action": "accept", "content": {"input": "yes"}}});
    elsewhere
        .request(
            "tasks/update",
            json!({"taskId": id, "inputResponses": responses}),
        )
        .await
        .result();
    assert_eq!(
        say(&mock, "input", json!({})).await.arguments()["input"],
        "yes"
    );

    say(
        &mock,
        "status",
        json!({"status": "failed", "error": "No paper"}),
    )
    .await;
    let result = next("completed").await["result"].clone();
    assert_eq!(
        (&result["isError"], &result["content"][0]["text"]),
        (&json!(true), &json!("No paper"))
    );
    let plain = client.gateway().client(Era::Modern);
    assert_eq!(
        plain.request("subscriptions/listen", filter).await.error()["code"],
        -32021
    );
}
