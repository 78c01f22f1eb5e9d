//! Only a task's owner, or an admin, sees it.

use super::*;

#[tokio::test]
async fn a_task_does_not_exist_for_another_user_or_a_key_without_its_tool() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let keys = json!([
        {"key": "adas-key", "user": "ada"},
        {"key": "adas-narrow-key", "user": "ada", "groups": ["echo"]},
        {"key": "bobs-key", "user": "bob"},
        {"key": "roots-key", "user": "root", "admin": true},
    ]);
    let settings = json!({"auth": {"keys": keys}, "groups": {"echo": {"include": ["mock/echo"]}}});
    let gateway = with_toolset(&mock).settings(settings).serve().await;
    let client = |key: &str| {
        gateway.client(
            declaring()
                .header("authorization", &format!("Bearer {key}"))
                .header("x-mcp-thread", "t1"),
        )
    };
    let rest = |method, key: &str, path: &str| {
        send(
            http_client()
                .request(method, gateway.url(path))
                .bearer_auth(key),
        )
    };
    let id = submit(&client("adas-key")).await;
    let (list, task) = (
        "/api/threads/t1/mcp-tasks",
        format!("/api/threads/t1/mcp-tasks/{id}"),
    );

    for key in ["bobs-key", "adas-narrow-key"] {
        let stranger = client(key);
        for method in ["tasks/get", "tasks/cancel", "tasks/update"] {
            let reply = stranger
                .request(method, json!({"taskId": id, "inputResponses": {}}))
                .await;
            assert_eq!(reply.error()["code"], -32602);
        }
        for tool in ["get_background_task", "cancel_background_task"] {
            assert_contains(
                stranger.call(tool, json!({"task": id})).await.text(),
                "No such task",
            );
        }
        assert_eq!(
            stranger
                .call("list_background_tasks", json!({}))
                .await
                .structured()["count"],
            0
        );
        assert_eq!(rest(Method::GET, key, list).await, (200, json!([])));
        for (method, tail) in [
            (Method::GET, ""),
            (Method::GET, "/result"),
            (Method::POST, "/cancel"),
            (Method::POST, "/input"),
        ] {
            assert_eq!(
                rest(method, key, &format!("{task}{tail}")).await,
                (404, json!({"detail": "no such task"}))
            );
        }
        assert_eq!(rest(Method::GET, key, "/api/mcp/tasks").await.0, 403);
    }
    assert_eq!(rest(Method::GET, "wrong", list).await.0, 401);
    assert_eq!(
        rest(Method::GET, "adas-key", &task.replace("/t1/", "/t2/"))
            .await
            .0,
        404
    );
    for key in ["adas-key", "roots-key", Setup::ADMIN_KEY] {
        assert_eq!(rest(Method::GET, key, list).await.1[0]["task_id"], id);
        assert_eq!(
            rest(Method::GET, key, &task).await.1["cancel_requested"],
            false
        );
    }
    let all = rest(Method::GET, "roots-key", "/api/mcp/tasks?active_only=true")
        .await
        .1;
    assert_eq!(
        (&all[0]["user_id"], &all[0]["thread_id"]),
        (&json!("ada"), &json!("t1"))
    );
    assert_eq!(
        rest(
            Method::GET,
            "roots-key",
            &format!("/api/mcp/tasks?after={id}")
        )
        .await
        .1,
        json!([])
    );
}

#[tokio::test]
async fn the_rest_routes_have_deerflows_shapes() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let client = any_client(with_toolset(&mock)).await;
    let rest = |method, tail: &str| {
        send(
            http_client().request(
                method,
                client
                    .gateway()
                    .url(&format!("/api/threads/default/mcp-tasks{tail}")),
            ),
        )
    };
    let id = submit(&client).await;
    let _poll = mock.next_call().await;
    let names =
        |value: &Value| Vec::from_iter(value.as_object().unwrap().keys().cloned()).join(" ");
    let item = rest(Method::GET, "?limit=1").await.1[0].clone();
    assert_eq!(
        names(&item),
        "cancel_requested created_at error status task_id task_name tracking_degraded updated_at"
    );
    assert!(item["created_at"].as_str().unwrap().ends_with("+00:00"));
    for query in ["?limit=0", "?limit=101", "?limit=x"] {
        assert_eq!(rest(Method::GET, query).await.0, 422);
    }
    assert_eq!(rest(Method::GET, "/%00").await.0, 404);

    let (status, task) = rest(Method::POST, &format!("/{id}/cancel")).await;
    assert_eq!(
        (status, &task["cancel_requested"], &task["status"]),
        (200, &json!(true), &json!("submitted"))
    );
    let detail = "last_polled_at last_poll_error last_cancel_error cancel_attempt_count notification_status \
                  notification_error notification_attempt_count result result_preview result_truncated \
                  result_artifact input_required";
    assert!(
        detail.split(' ').all(|name| task.get(name).is_some()),
        "{task}"
    );
    say(&mock, "cancel", json!({"status": "cancelled"})).await;
    until(client.gateway(), &id, "status", "cancelled").await;
    assert_eq!(rest(Method::POST, &format!("/{id}/cancel")).await.0, 200);
}

#[tokio::test]
async fn a_name_finds_an_unfinished_task_behind_any_number_of_finished_ones() {
    let mock = job_server(Upstream::MODERN_HTTP);
    mock.script().tool("status", async |call| {
        let is_old = call.arguments()["task_id"] == "old";
        let status = if is_old { "running" } else { "completed" };
        report(&call, json!({"status": status}));
    });
    let client = any_client(with_toolset(&mock)).await;
    let old = start(&client, "mock_submit", json!({"id": "old"})).await;
    let newer = (0..100).map(|n| start(&client, "mock_submit", json!({"id": n.to_string()})));
    for id in futures_util::future::join_all(newer).await {
        until(client.gateway(), &id, "status", "completed").await;
    }
    let cancel = client.call("cancel_background_task", json!({"task": "report"}));
    assert_eq!(cancel.await.structured()["task"]["task_id"], old);
}
