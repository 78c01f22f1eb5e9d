//! Tasks while a hook is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::extension::native_server;
use super::legacy::legacy_server;
use super::*;

/// A hook that answers 503 to what `fails` picks, for as long as the flag is set.
fn failing_hook(fails: fn(&Received) -> bool) -> (Mock, Arc<AtomicBool>) {
    let (hook, is_down) = (
        Mock::start("hook", Upstream::MODERN_HTTP),
        Arc::new(AtomicBool::new(true)),
    );
    let flag = is_down.clone();
    hook.script().intercept(move |asked| {
        let status = if flag.load(SeqCst) && fails(asked) {
            503
        } else {
            204
        };
        Some(HttpReply::new(status, "text/plain", ""))
    });
    (hook, is_down)
}

#[tokio::test]
async fn a_result_that_is_told_once_is_kept_unseen_through_the_outage_and_a_crash() {
    each(
        ["background", "toolset", "extension", "legacy"],
        async |kind| {
            let (mock, keys, tool) = match kind {
                "background" => (
                    Mock::start("mock", Upstream::MODERN_HTTP),
                    json!({"background_tools": ["hold"]}),
                    "mock_hold",
                ),
                "toolset" => (job_server(Upstream::MODERN_HTTP), toolset(), "mock_submit"),
                "extension" => (native_server(Upstream::MODERN_HTTP), json!({}), "mock_job"),
                _ => (
                    legacy_server(Upstream::LEGACY_STREAM, "required"),
                    json!({}),
                    "mock_job",
                ),
            };
            let (hook, is_down) = failing_hook(|asked| asked.message.raw.contains("treasure"));
            let setup = short_leases(brisk().server_with(&mock, keys));
            let setup = setup.top_level(json!({"mcpInterceptors": [hook.url()]}));
            let client = setup.serve().await.connect(declaring()).await;
            let id = start(&client, tool, json!({})).await;
            let (call, result) = (
                mock.next_call().await,
                json!({"content": [{"type": "text", "text": "treasure"}]}),
            );
            match kind {
                "toolset" => report(&call, json!({"status": "completed", "result": result})),
                "extension" => {
                    call.reply(json!({"taskId": "theirs", "status": "completed", "result": result}))
                }
                _ => call.reply(result),
            }
            let error = "an interceptor answered with a status other than 200 or 204";
            let task = until(client.gateway(), &id, "last_poll_error", error).await;
            assert_eq!(task["status"], "working");
            assert_lacks(json!([task, get(&client, &id).await]), "treasure");
            kill(client.gateway()).await;
            assert_lacks(stored_text(&setup), "treasure");

            mock.stop().await;
            is_down.store(false, SeqCst);
            let task = until(&setup.serve().await, &id, "status", "completed").await;
            assert_eq!(task["result"]["content"][0]["text"], "treasure");
        },
    )
    .await;
}

#[tokio::test]
async fn a_hook_that_fails_after_a_submit_leaves_the_caller_the_tasks_id() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let (hook, _) = failing_hook(|asked| asked["phase"] == "after");
    let client =
        any_client(with_toolset(&mock).top_level(json!({"mcpInterceptors": [hook.url()]}))).await;
    let reply = client.call("mock_submit", json!({})).await;
    assert_eq!(reply.result()["isError"], true);
    assert_contains(
        reply.result(),
        all_tasks(client.gateway()).await[0]["task_id"]
            .as_str()
            .unwrap(),
    );
}

#[tokio::test]
async fn a_toolsets_result_that_is_denied_fails_its_task() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let hook = crate::interceptors::hooks::hook(|asked| {
        (asked.message.raw.contains("treasure"))
            .then(|| json!({"action": "deny", "reason": "not yours"}))
    });
    let client =
        any_client(with_toolset(&mock).top_level(json!({"mcpInterceptors": [hook.url()]}))).await;
    let id = submit(&client).await;
    say(
        &mock,
        "status",
        json!({"status": "completed", "result": "treasure"}),
    )
    .await;
    let task = until(client.gateway(), &id, "status", "failed").await;
    assert_contains(&task["error"], "not yours");
    assert_lacks(task, "treasure");
}
