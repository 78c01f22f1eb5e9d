//! An ordinary slow tool, run as a task.

use super::*;

pub(super) fn in_background(mock: &Mock, more: Value) -> Setup {
    let mut keys = more;
    keys["background_tools"] = json!(["hold", "ask"]);
    brisk().server_with(mock, keys)
}

#[tokio::test]
async fn a_quiet_call_outlasts_the_call_timeout_and_its_result_is_stored() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let setup = in_background(&mock, json!({"tool_call_timeout": 0.001}));
        let client = setup.serve().await.connect(declaring()).await;
        let id = start(&client, "mock_hold", json!({"n": 1})).await;
        let call = mock.next_call().await;
        assert_eq!(
            (
                call.arguments(),
                call.capabilities()["extensions"].get("io.modelcontextprotocol/tasks")
            ),
            (&json!({"n": 1}), None)
        );
        until(client.gateway(), &id, "status", "working").await;
        call.reply_text("done");
        until(client.gateway(), &id, "status", "completed").await;
        assert_eq!(
            get(&client, &id).await["result"]["content"][0]["text"],
            "done"
        );
    })
    .await;
}

#[tokio::test]
async fn a_question_in_the_middle_of_the_call_waits_for_the_owner() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let client = any_client(in_background(&mock, json!({}))).await;
            let id = start(
                &client,
                "mock_ask",
                json!({"requests": [question(ELICITATION)]}),
            )
            .await;
            let task = until(client.gateway(), &id, "status", "input_required").await;
            assert_contains(&task["input_required"], "Who are you?");
            let url = client
                .gateway()
                .url(&format!("/api/threads/default/mcp-tasks/{id}/input"));
            let answer =
                |input: Value| send(http_client().post(&url).json(&json!({"input": input})));
            assert_eq!(answer(json!("Ada")).await.0, 422);
            assert_eq!(answer(json!({"name": "Ada"})).await.0, 200);
            let task = until(client.gateway(), &id, "status", "completed").await;
            assert_contains(
                &task["result"]["structuredContent"],
                r#""content":{"name":"Ada"}"#,
            );
            assert_eq!(answer(json!({"name": "Ada"})).await.0, 409);
        },
    )
    .await;
}

#[tokio::test]
async fn calls_queue_for_a_busy_server_show_progress_and_can_be_cancelled() {
    let mock = Mock::start("mock", Upstream::MODERN_STREAM);
    let setup = in_background(&mock, json!({"max_concurrency": 1}));
    let client = any_client(setup.limits(json!({"queue_wait_seconds": 0}))).await;
    let first = start(&client, "mock_hold", json!({})).await;
    let call = mock.next_call().await;
    let second = start(&client, "mock_hold", json!({})).await;
    call.progress(1, "halfway");
    until(client.gateway(), &first, "status_message", "halfway").await;
    client
        .call("cancel_background_task", json!({"task": first}))
        .await;
    call.cancelled().await;
    until(client.gateway(), &first, "status", "cancelled").await;
    mock.next_call()
        .await
        .fail(json!({"code": -32000, "message": "broken"}));
    until(client.gateway(), &second, "error", "broken").await;
}

#[tokio::test]
async fn a_call_whose_gateway_died_fails_as_interrupted_and_is_not_run_again() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = short_leases(in_background(&mock, json!({})));
    let client = any_client(setup.clone()).await;
    let id = start(&client, "mock_hold", json!({})).await;
    let _call = mock.next_call().await;
    kill(client.gateway()).await;
    let task = until(&setup.serve().await, &id, "status", "failed").await;
    assert_contains(&task["error"], "interrupted");
    assert_eq!(task["outcome_unknown"], true);
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn the_call_command_waits_for_the_task() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = in_background(&mock, json!({}));
    let answer = async { mock.next_call().await.reply_text("at last") };
    let (output, ()) = tokio::join!(setup.run(&["call", "mock_hold"]), answer);
    assert_eq!(
        (output.code, &output.json()["content"][0]["text"]),
        (Some(0), &json!("at last"))
    );
}

#[tokio::test]
async fn a_file_that_the_call_wrote_early_on_is_still_named_by_its_virtual_path() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = in_background(&mock, json!({})).serve().await;
    let client = gateway
        .connect(declaring().header("x-mcp-thread", "one"))
        .await;
    let id = start(&client, "mock_hold", json!({})).await;
    let call = mock.next_call().await;
    let report = call.peer.cwd.join("report.pdf");
    std::fs::write(&report, "").unwrap();
    let written = report.metadata().unwrap().modified().unwrap();
    let is_old = async || (written.elapsed().ok()?.as_millis() > 200).then_some(());
    eventually("the file to age", is_old).await;
    call.reply_text("Wrote report.pdf");
    let task = until(&gateway, &id, "status", "completed").await;
    let text = &task["result"]["content"][0]["text"];
    assert_eq!(text, "Wrote /mnt/user-data/workspace/report.pdf");
}

#[tokio::test]
async fn it_runs_in_the_process_that_has_the_callers_roots() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = in_background(&mock, json!({"forward_roots": true}));
    let client = setup
        .serve()
        .await
        .connect(Profile::capable(Era::Legacy))
        .await;
    start(&client, "mock_hold", json!({})).await;
    let call = mock.next_call().await;
    let roots = call.ask(ROOTS, json!({})).await.unwrap();
    assert_eq!(roots["result"], client.answer(ROOTS));
}

#[tokio::test]
async fn a_stop_lets_the_call_finish_and_stores_its_result() {
    each(Front::ALL, async |front| {
        let mock = Mock::start("mock", Upstream::MODERN_HTTP);
        let setup = in_background(&mock, json!({})).limits(json!({"shutdown_grace_seconds": 0}));
        let gateway = setup.start(front).await;
        let client = gateway.connect(Era::Modern).await;
        let id = start(&client, "mock_hold", json!({})).await;
        let call = mock.next_call().await;
        gateway.signal(Signal::TERM);
        gateway
            .wait_for_log(&["running jobs get up to 300 s"])
            .await;
        call.reply_text("in time");
        assert_eq!(gateway.exited().await, Some(0));
        let task = setup.run(&["tasks", "show", "--json", &id]).await.json();
        assert_eq!(task["result"]["content"][0]["text"], "in time");
    })
    .await;
}
