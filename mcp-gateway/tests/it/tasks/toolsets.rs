//! A server's own submit, status and cancel tools.

use super::*;
use crate::upkeep::*;

#[tokio::test]
async fn a_job_is_submitted_answered_and_read_through_tools_on_every_transport() {
    each(Upstream::ALL, async |upstream| {
        let mock = job_server(upstream);
        let client = any_client(with_toolset(&mock)).await;
        let handle = client.call("mock_submit", json!({})).await;
        let id = handle.structured()["task_id"].as_str().unwrap();
        assert_eq!((id.len(), &id[..9]), (41, "mcp-task-"));
        assert_eq!(handle.structured()["task_name"], "Report");
        assert_eq!(handle.structured()["status"], "submitted");
        assert_eq!(
            &serde_json::from_str::<Value>(handle.text()).unwrap(),
            handle.structured()
        );

        let question = json!({"message": "Which year?"});
        say(
            &mock,
            "status",
            json!({"status": "input_required", "input_required": question}),
        )
        .await;
        until(client.gateway(), id, "input_required", question).await;
        let answered = client
            .call("answer_background_task", json!({"input": 2026}))
            .await;
        assert_eq!(answered.structured()["task"]["status"], "working");
        let input = say(&mock, "input", json!({})).await;
        assert_eq!(input.arguments(), &json!({"task_id": "job", "input": 2026}));

        say(
            &mock,
            "status",
            json!({"status": "completed", "result": {"pages": 3}}),
        )
        .await;
        until(client.gateway(), id, "status", "completed").await;
        let task = client
            .call("get_background_task", json!({"task": "REPORT"}))
            .await;
        assert_eq!(task.structured()["result"], json!({"pages": 3}));
        for (active_only, count) in [(false, 1), (true, 0)] {
            let list = client
                .call("list_background_tasks", json!({"active_only": active_only}))
                .await;
            assert_eq!(list.structured()["count"], count);
        }
    })
    .await;
}

#[tokio::test]
async fn only_the_submit_tool_can_be_seen_or_called_and_it_loses_its_output_schema() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let schema = json!({"type": "object", "properties": {}});
    let submit = json!({"name": "submit", "inputSchema": schema, "outputSchema": schema});
    mock.script()
        .set_tools(&["status", "cancel", "input"])
        .tools
        .push(submit.to_string());
    let gateway = with_toolset(&mock).serve().await;
    for (path, prefix) in [("/mcp", "mock_"), ("/mcp/servers/mock", "")] {
        let client = gateway.connect(Profile::from(Era::Modern).path(path)).await;
        let tools = client.list("tools").await;
        assert_eq!(
            tools[0],
            json!({"name": format!("{prefix}submit"), "inputSchema": schema})
        );
        assert_eq!(tools.len(), 5, "{tools:?}");
        for hidden in ["status", "cancel", "input"] {
            let reply = client
                .call(&format!("{prefix}{hidden}"), json!({"task_id": "job"}))
                .await;
            reply.assert_error_names("Unknown tool");
        }
        let relayed = client.request("tasks/list", json!({})).await;
        assert_eq!(relayed.error()["code"], -32601);
    }
    assert_eq!(mock.count("tools/call") + mock.count("tasks/list"), 0);
}

#[tokio::test]
async fn a_toolset_that_cannot_work_says_so_before_any_job_starts() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let disabled = with_toolset(&mock).settings(json!({"tasks": {"enabled": false}}));
    for command in [&["check"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        let output = disabled.run(command).await;
        assert_eq!(output.code, Some(1));
        assert_contains(
            output.stdout + &output.stderr,
            "`gateway.tasks.enabled` is false",
        );
    }
    let in_memory = with_toolset(&mock)
        .run(&["stdio", "--database", "sqlite::memory:"])
        .await;
    assert_eq!(in_memory.code, Some(1), "{in_memory:?}");

    mock.script().set_tools(&["submit", "cancel", "input"]);
    let client = any_client(with_toolset(&mock)).await;
    assert_contains(failure_of(client.gateway(), "mock").await, "needs the tool");
    client
        .call("mock_submit", json!({}))
        .await
        .assert_error_names("status");
}

#[tokio::test]
async fn a_task_outlives_a_killed_gateway_and_its_result_is_kept_whole() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let setup = short_leases(with_toolset(&mock));
    let client = any_client(setup.clone()).await;
    let id = submit(&client).await;
    let _in_flight = mock.next_call().await;
    kill(client.gateway()).await;

    let client = any_client(setup.clone()).await;
    let result = format!(
        r#"{{"n":1234567890123456789012345,"text":"{}"}}"#,
        "é".repeat(50_000)
    );
    let structure = format!(r#"{{"task_id":"job","status":"completed","result":{result}}}"#);
    mock.script().tool("status", move |call| {
        call.reply_raw(&format!(
            r#"{{"content":[],"structuredContent":{structure}}}"#
        ));
        async {}
    });
    let task = until(client.gateway(), &id, "status", "completed").await;
    assert_eq!(
        (&task["result"], &task["result_truncated"]),
        (&Value::Null, &json!(true))
    );
    assert_eq!(
        task["result_preview"].as_str().unwrap().chars().count(),
        2000
    );

    let url = client
        .gateway()
        .url(&format!("/api/threads/default/mcp-tasks/{id}/result"));
    assert_eq!(
        http_client()
            .get(url)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        result
    );
    assert_eq!(
        setup
            .run(&["tasks", "show", &id, "--result"])
            .await
            .stdout
            .trim(),
        result
    );
    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let part = client
            .call("get_background_task", json!({"result_offset": offset}))
            .await;
        read += part.structured()["result_part"].as_str().unwrap();
        offset = part.structured()["next_result_offset"].clone();
    }
    assert_eq!(read, result);
    let submits = mock
        .received("tools/call")
        .into_iter()
        .filter(|c| c["params"]["name"] == "submit");
    assert_eq!(submits.count(), 1);
}

#[tokio::test]
async fn a_task_keeps_its_child_through_a_full_pool_a_restart_and_another_gateway() {
    let mock = job_server(Upstream::LEGACY_STDIO);
    let limits = json!({"max_processes_per_user": 1, "queue_wait_seconds": 0.1});
    let setup = with_toolset(&mock).limits(limits);
    let (gateway, _other) = (setup.serve().await, setup.serve().await);
    let (one, two) = (
        caller(&gateway, "ada", "one"),
        caller(&gateway, "ada", "two"),
    );
    let id = submit(&one).await;
    let running = json!({"status": "running", "poll_after_seconds": 0.2});
    let child = say(&mock, "status", running.clone())
        .await
        .peer
        .pid
        .unwrap();
    until(&gateway, &id, "status", "working").await;
    two.call("mock_echo", json!({}))
        .await
        .assert_error_names("max_processes_per_user");

    assert_eq!(
        post_as_admin(&gateway, "/api/mcp/servers/mock/restart").await,
        200
    );
    for _ in 0..8 {
        assert_eq!(
            say(&mock, "status", running.clone()).await.peer.pid,
            Some(child)
        );
    }
    say(&mock, "status", json!({"status": "completed"})).await;
    wait_until_reaped(&[child]).await;
}

#[tokio::test]
async fn polls_carry_the_owners_credential_and_never_a_requests_secret() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let mut keys = toolset();
    keys["user_auth"] = json!({"users": {"ada": "Bearer adas-own-value"}});
    keys["headers_from_context"] = json!({"headers": {"X-Run": "run"}});
    let setup = brisk().server_with(&mock, keys);
    let gateway = setup.serve().await;
    gateway
        .wait_for_log(&["polls and cancels will lack the header"])
        .await;
    let ada = Profile::from(Era::Modern).header("x-mcp-user", "ada");
    let id = submit(&gateway.client(ada.header("x-mcp-secret-run", "fleeting-value"))).await;

    let failed = json!({"status": "failed", "error": "adas-own-value has expired"});
    let poll = say(&mock, "status", failed).await;
    assert_eq!(
        poll.request.header("authorization"),
        Some("Bearer adas-own-value")
    );
    assert_eq!(poll.request.header("x-run"), None);
    until(&gateway, &id, "error", "[REDACTED] has expired").await;
    gateway.stop().await;
    assert_lacks(stored_text(&setup), "-value");
}

#[tokio::test]
async fn the_job_of_a_caller_who_leaves_during_the_submit_is_cancelled() {
    each(Era::ALL, async |era| {
        let mock = job_server(Upstream::MODERN_HTTP);
        mock.script()
            .set_tools(&["cancel", "input"])
            .tool("submit", Call::hold);
        mock.script().tool("status", async |call| {
            report(&call, json!({"status": "running"}))
        });
        let client = with_toolset(&mock)
            .start(Front::Stdio)
            .await
            .connect(era)
            .await;
        let (exchange, call) =
            begin_held(&client, &mock, Request::call("mock_submit", json!({}))).await;
        exchange.cancel().await;
        // The front reads in order, so it has seen the cancel by now.
        client.list("tools").await;
        call.reply(
            json!({"content": [], "structuredContent": {"task_id": "late", "status": "running"}}),
        );
        let cancel = say(&mock, "cancel", json!({"status": "cancelled"})).await;
        assert_eq!(cancel.arguments()["task_id"], "late");
    })
    .await;
}

#[tokio::test]
async fn a_user_at_the_cap_starts_no_job_and_a_repeated_handle_cancels_none() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let client = any_client(with_toolset(&mock).limits(json!({"max_tasks_per_user": 2}))).await;
    submit(&client).await;
    assert_contains(
        client.call("mock_submit", json!({})).await.text(),
        "already tracks",
    );
    start(&client, "mock_submit", json!({"id": "second"})).await;
    let refused = client.call("mock_submit", json!({"id": "third"})).await;
    assert_contains(refused.text(), "limits.max_tasks_per_user");
    let unclear = client.call("cancel_background_task", json!({})).await;
    assert_eq!(unclear.structured()["cancelled"], false);
    assert_contains(&unclear.structured()["message"], "Several");
    for call in mock.received("tools/call") {
        assert!(call["params"]["name"] != "cancel" && !call.message.raw.contains("third"));
    }
}

#[tokio::test]
async fn the_command_line_answers_and_cancels_through_a_running_gateway() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let setup = with_toolset(&mock);
    let client = any_client(setup.clone()).await;
    let id = submit(&client).await;
    say(
        &mock,
        "status",
        json!({"status": "input_required", "input_required": {}}),
    )
    .await;
    until(client.gateway(), &id, "status", "input_required").await;
    assert_contains(
        setup.run(&["tasks", "list"]).await.stdout,
        "Report  input_required  local",
    );
    assert_contains(
        setup.run(&["tasks", "answer", &id, "yes"]).await.stderr,
        "quotes",
    );
    assert_eq!(
        setup
            .run(&["tasks", "answer", &id, r#""yes""#])
            .await
            .json()["status"],
        "working"
    );
    assert_eq!(
        say(&mock, "input", json!({})).await.arguments()["input"],
        "yes"
    );
    let _poll = mock.next_call().await;
    assert_eq!(
        setup.run(&["tasks", "cancel", &id]).await.json()["cancel_requested"],
        true
    );
    let _cancel = mock.next_call().await;

    client.gateway().stop().await;
    assert_contains(
        setup.run(&["tasks", "cancel", &id]).await.stderr,
        "no worker",
    );
    let idle = brisk().settings(json!({"tasks": {"enabled": false}}));
    let database = format!("sqlite://{}/gateway.db", setup.data_dir().display());
    let key = std::fs::read_to_string(setup.data_dir().join("secret.key")).unwrap();
    let idle = idle
        .env("MCP_GATEWAY_DATABASE", database)
        .env("MCP_GATEWAY_SECRET_KEY", key.trim());
    let idle = idle.serve().await;
    let url = idle.url(&format!("/api/threads/default/mcp-tasks/{id}/cancel"));
    assert_eq!(send(http_client().post(url)).await.0, 503);
    assert_eq!(
        setup.run(&["tasks", "abandon", &id]).await.json()["status"],
        "failed"
    );
}

#[tokio::test]
async fn words_that_end_in_half_an_emoji_are_still_the_jobs() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let client = any_client(with_toolset(&mock)).await;
    let id = submit(&client).await;
    let refusal = r#"{"content":[{"type":"text","text":"busy \ud83d"}],"isError":true}"#;
    mock.next_call().await.reply_raw(refusal);
    until(client.gateway(), &id, "last_poll_error", "busy \u{fffd}").await;
    mock.next_call().await.reply_raw(
        r#"{"content":[],"structuredContent":{"task_id":"job","status":"failed","error":"out of quota \ud83d"}}"#,
    );
    until(client.gateway(), &id, "error", "out of quota \u{fffd}").await;
}
