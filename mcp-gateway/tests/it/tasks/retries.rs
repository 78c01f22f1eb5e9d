//! Submits whose reply is lost, on either side of the gateway.

use super::extension::native_server;
use super::legacy::legacy_server;
use super::*;
use crate::upkeep::caller;

/// A server whose `submit` waits for the test.
fn slow_server(upstream: Upstream) -> Mock {
    let mock = job_server(upstream);
    mock.script()
        .set_tools(&["status", "cancel", "input"])
        .tool("submit", Call::hold);
    mock
}

fn idempotent() -> Value {
    let mut keys = toolset();
    keys["task_toolsets"][0]["idempotency_argument"] = "request_id".into();
    keys
}

fn accept(call: &Call, id: &str, status: &str) {
    call.reply(json!({"content": [], "structuredContent": {"task_id": id, "status": status}}));
}

fn keyed(arguments: Value) -> Request {
    Request::call("mock_submit", arguments).header("idempotency-key", "\"order 1\"")
}

/// Kills the gateway while `mock` has `request`. Gives that call, the heir, and the task's id.
async fn die_during(setup: &Setup, mock: &Mock, request: Request) -> (Call, Gateway, String) {
    let client = setup.serve().await.connect(declaring()).await;
    let (_exchange, call) = begin_held(&client, mock, request).await;
    kill(client.gateway()).await;
    let heir = setup.serve().await;
    let id = all_tasks(&heir).await[0]["task_id"]
        .as_str()
        .unwrap()
        .to_owned();
    (call, heir, id)
}

#[tokio::test]
async fn a_gateway_that_dies_in_any_kind_of_submit_leaves_a_task_whose_outcome_is_unknown() {
    each(["toolset", "extension", "legacy"], async |kind| {
        let (mock, keys, tool) = match kind {
            "toolset" => (slow_server(Upstream::MODERN_HTTP), toolset(), "submit"),
            "extension" => (native_server(Upstream::MODERN_HTTP), json!({}), "job"),
            _ => (
                legacy_server(Upstream::LEGACY_STREAM, "required"),
                json!({}),
                "job",
            ),
        };
        let listed = mock.script().tools.clone();
        mock.script().tool(tool, Call::hold).tools = listed;
        let setup = short_leases(brisk().server_with(&mock, keys));
        let request = Request::call(&format!("mock_{tool}"), json!({"for": "hush"}));
        let (_call, heir, id) = die_during(&setup, &mock, request).await;
        let task = until(&heir, &id, "outcome_unknown", true).await;
        assert_contains(&task["error"], "may be running");
        let own = http_client().get(heir.url("/api/threads/default/mcp-tasks"));
        assert_eq!(send(own).await.1[0]["task_id"], id);
        assert_eq!(mock.count("tools/call"), 1);
        assert_lacks(stored_text(&setup), "hush");
    })
    .await;
}

#[tokio::test]
async fn the_heir_sends_an_idempotent_submit_again_under_the_same_key_and_takes_the_job_up() {
    each(
        [Upstream::MODERN_HTTP, Upstream::LEGACY_STDIO],
        async |upstream| {
            let mock = slow_server(upstream);
            let setup = short_leases(brisk().server_with(&mock, idempotent()));
            let request =
                Request::call("mock_submit", json!({"for": "hush", "request_id": "mine"}));
            let (first, heir, id) = die_during(&setup, &mock, request).await;
            assert_eq!(first.arguments()["request_id"].as_str().unwrap().len(), 36);
            let second = mock.next_call().await;
            assert_eq!(second.arguments(), first.arguments());
            assert_lacks(stored_text(&setup), "hush");
            accept(&second, "theirs", "completed");
            let poll = say(&mock, "status", json!({"status": "completed"})).await;
            assert_eq!(
                (&poll.arguments()["task_id"], poll.peer.pid),
                (&json!("theirs"), second.peer.pid)
            );
            until(&heir, &id, "status", "completed").await;
        },
    )
    .await;
}

#[tokio::test]
async fn a_submit_that_needs_its_requests_secret_is_not_sent_again_without_it() {
    let (mock, mut keys) = (slow_server(Upstream::MODERN_HTTP), idempotent());
    keys["headers_from_context"] =
        json!({"headers": {"X-Run": "run"}, "on_missing": "passthrough"});
    let setup = short_leases(brisk().server_with(&mock, keys));
    let request = Request::call("mock_submit", json!({})).header("x-mcp-secret-run", "fleeting");
    let (_call, heir, id) = die_during(&setup, &mock, request).await;
    until(&heir, &id, "outcome_unknown", true).await;
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_submit_that_gets_no_answer_is_sent_again_or_leaves_its_task() {
    each([true, false], async |is_idempotent| {
        let mock = slow_server(Upstream::LEGACY_STDIO);
        let keys = if is_idempotent {
            idempotent()
        } else {
            toolset()
        };
        let client = any_client(brisk().server_with(&mock, keys)).await;
        let (exchange, call) =
            begin_held(&client, &mock, Request::call("mock_submit", json!({}))).await;
        call.crash(1);
        let (reply, tasks) = (exchange.reply().await, all_tasks(client.gateway()).await);
        if is_idempotent {
            assert_eq!(reply.structured()["task_id"], tasks[0]["task_id"]);
            assert_eq!(mock.next_call().await.arguments(), call.arguments());
        } else {
            assert_outcome_unknown(&reply);
            assert_eq!(reply.error()["data"]["task_id"], tasks[0]["task_id"]);
            assert_eq!(tasks[0]["outcome_unknown"], true);
        }
    })
    .await;
}

#[tokio::test]
async fn one_key_gives_one_task_on_any_replica_even_in_flight_and_at_the_cap() {
    let mock = slow_server(Upstream::MODERN_HTTP);
    mock.script().tool("status", async |call| {
        report(&call, json!({"status": "running"}))
    });
    let setup = with_toolset(&mock).limits(json!({"max_tasks_per_user": 1}));
    let (one, two) = (any_client(setup.clone()).await, setup.serve().await);
    let (exchange, call) = begin_held(&one, &mock, keyed(json!({"a": 1, "b": 2}))).await;
    let repeat = Request::new("tools/call", json!({"name": "mock_submit"}))
        .raw_param("arguments", r#"{"b": 2, "a": 1}"#)
        .meta("mcp-gateway/context", json!({"idempotency_key": "order 1"}));
    let legacy = two.connect(Era::Legacy).await;
    let early = legacy.send(repeat.clone()).await;
    accept(&call, "job", "running");
    let id = exchange.reply().await.structured()["task_id"].clone();
    for reply in [early, legacy.send(repeat).await] {
        assert_eq!(reply.structured()["task_id"], id);
    }
    let other = legacy.send(keyed(json!({"a": 1, "b": 3}))).await;
    other.assert_error_names("other arguments");
    let long = Request::call("mock_submit", json!({})).header("idempotency-key", &"k".repeat(256));
    legacy.send(long).await.assert_error_names("255");

    let bob = caller(&two, "bob", "default");
    let (exchange, call) = begin_held(&bob, &mock, keyed(json!({"a": 1, "b": 2}))).await;
    accept(&call, "bobs", "running");
    assert_ne!(exchange.reply().await.structured()["task_id"], id);
    let calls = mock.received("tools/call");
    assert_eq!(
        calls
            .iter()
            .filter(|it| it["params"]["name"] == "submit")
            .count(),
        2
    );
}

#[tokio::test]
async fn a_submit_that_is_refused_leaves_no_task_and_frees_its_key() {
    let mock = slow_server(Upstream::MODERN_HTTP);
    let client = any_client(with_toolset(&mock)).await;
    let (exchange, call) = begin_held(&client, &mock, keyed(json!({}))).await;
    call.reply(json!({"content": [{"type": "text", "text": "not now"}], "isError": true}));
    assert_eq!(exchange.reply().await.text(), "not now");
    assert_eq!(all_tasks(client.gateway()).await.len(), 0);
    let (exchange, call) = begin_held(&client, &mock, keyed(json!({"n": 2}))).await;
    accept(&call, "job", "running");
    assert_eq!(exchange.reply().await.structured()["status"], "submitted");
}

#[tokio::test]
async fn a_tool_that_answers_plainly_where_it_could_make_a_task_is_stored_only_once() {
    let mock = native_server(Upstream::MODERN_HTTP);
    let client = declaring_client(&mock).await;
    for stored in [1, 0] {
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        assert_eq!(all_tasks(client.gateway()).await.len(), stored);
        call.reply_text("plain");
        assert_eq!(exchange.reply().await.text(), "plain");
        assert_eq!(all_tasks(client.gateway()).await.len(), 0);
    }
}

#[tokio::test]
async fn a_repeat_of_a_call_that_then_made_no_task_learns_whether_it_ran_and_not_what_it_said() {
    each(
        [(false, "has run"), (true, "was not started")],
        async |(is_error, words)| {
            let mock = native_server(Upstream::MODERN_HTTP);
            let client = declaring_client(&mock).await;
            let request = hold().header("idempotency-key", "key");
            let (exchange, call) = begin_held(&client, &mock, request.clone()).await;
            let id = client.send(request).await.result()["taskId"]
                .as_str()
                .unwrap()
                .to_owned();
            call.reply(
                json!({"content": [{"type": "text", "text": "unjudged"}], "isError": is_error}),
            );
            assert_eq!(exchange.reply().await.text(), "unjudged");
            let task = until(client.gateway(), &id, "status", "failed").await;
            assert_contains(&task["error"], words);
            assert_lacks(task, "unjudged");
        },
    )
    .await;
}

#[tokio::test]
async fn the_idempotency_argument_leaves_the_schema() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let schema =
        json!({"type": "object", "properties": {"request_id": {}}, "required": ["request_id"]});
    let submit = json!({"name": "submit", "inputSchema": schema}).to_string();
    mock.script()
        .set_tools(&["status", "cancel", "input"])
        .tools
        .push(submit);
    let tools = any_client(brisk().server_with(&mock, idempotent()))
        .await
        .list("tools")
        .await;
    assert_eq!(
        tools[0]["inputSchema"],
        json!({"type": "object", "properties": {}})
    );
}

#[tokio::test]
async fn a_repeat_of_an_approved_submit_gets_its_task_unasked() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let rule = json!({"tools": ["mock"], "action": "ask", "approver": "admin"});
    let client = any_client(with_toolset(&mock).settings(json!({"policy": [rule]}))).await;
    let approve = crate::policy::decide(client.gateway(), "approve");
    let (first, ()) = tokio::join!(client.send(keyed(json!({}))), approve);
    let repeat = client.send(keyed(json!({}))).await;
    assert_eq!(
        repeat.structured()["task_id"],
        first.structured()["task_id"]
    );
}
