//! `mcpInterceptors` in the binary.

use crate::support::*;
use crate::tasks::*;

pub(crate) fn hook(decide: impl Fn(&Received) -> Option<Value> + Send + Sync + 'static) -> Mock {
    let hook = Mock::start("hook", Upstream::MODERN_HTTP);
    hook.script().intercept(move |asked| {
        Some(match decide(asked) {
            Some(reply) => HttpReply::new(200, "application/json", reply.to_string()),
            None => HttpReply::new(204, "text/plain", ""),
        })
    });
    hook
}

#[tokio::test]
async fn hooks_change_answer_and_deny_in_the_order_of_the_list() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::MODERN_HTTP);
        let outer = hook(|asked| {
            let mut arguments = asked["arguments"].clone();
            arguments["for"] = asked["user"].clone();
            (asked["phase"] == "before")
                .then(|| json!({"action": "continue", "arguments": arguments}))
        });
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let inner = hook(move |asked| {
            match (asked["phase"].as_str()?, asked["arguments"]["do"].as_str()?) {
                ("before", "deny") => Some(json!({"action": "deny", "reason": "not today"})),
                ("before", "answer") | ("after", "replace") => {
                    Some(json!({"action": "answer", "result": text("ours")}))
                }
                _ => None,
            }
        });
        let setup = setup()
            .server(&mock)
            .top_level(json!({"mcpInterceptors": [outer.url(), inner.url()]}));
        let client = setup.serve().await.connect(era).await;
        let call = async |action: &str| client.call("mock_echo", json!({"do": action})).await;

        assert_eq!(
            call("pass").await.structured()["arguments"],
            json!({"do": "pass", "for": "local"})
        );
        let seen = &inner.record()[1];
        assert_eq!(
            [&seen["server"], &seen["tool"], &seen["purpose"]],
            ["mock", "echo", "call"]
        );
        assert_eq!(seen["result"]["structuredContent"]["tool"], "echo");
        assert_eq!(call("replace").await.text(), "ours");
        assert_eq!(outer.record()[3]["result"], text("ours"));
        let (answered, denied) = (call("answer").await, call("deny").await);
        assert_eq!(
            answered.result().get("resultType").is_some(),
            era == Era::Modern
        );
        assert_eq!(
            (denied.text(), &denied.result()["isError"]),
            ("The call was denied: not today", &json!(true))
        );
        assert_eq!(
            (
                mock.count("tools/call"),
                inner.record().len(),
                outer.record().len()
            ),
            (2, 6, 8)
        );
    })
    .await;
}

#[tokio::test]
async fn a_hook_that_fails_in_any_way_denies() {
    each(
        ["in time", "be reached", "status", "malformed"],
        async |fault| {
            let (mock, hook) = (
                Mock::start("mock", Upstream::MODERN_HTTP),
                hook(|_| Some(json!({"action": "allow"}))),
            );
            let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let (mut url, mut setup) = (hook.url() + "?token=in-the-url", setup().server(&mock));
            match fault {
                "in time" => {
                    url = format!("http://{}", silent.local_addr().unwrap());
                    setup = setup.limits(json!({"interceptor_timeout_seconds": 0.1}));
                }
                "be reached" => hook.stop().await,
                "status" => drop(
                    hook.script()
                        .intercept(|_| Some(HttpReply::redirect(307, "/mcp"))),
                ),
                _ => {}
            }
            let client = any_client(setup.top_level(json!({"mcpInterceptors": url}))).await;
            assert_contains(client.call("mock_echo", json!({})).await.text(), fault);
            assert_eq!(mock.count("tools/call"), 0);
            assert_lacks(client.gateway().log(), "in-the-url");
        },
    )
    .await;
}

#[tokio::test]
async fn a_hook_sees_a_tasks_submit_its_polls_and_its_result() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let hook = hook(|asked| {
        (asked["purpose"] == "task_result").then(|| json!({"action": "deny", "reason": "secret"}))
    });
    let mut keys = toolset();
    keys["background_tools"] = json!(["echo"]);
    let client = any_client(
        brisk()
            .server_with(&mock, keys)
            .top_level(json!({"mcpInterceptors": [hook.url()]})),
    )
    .await;
    let id = submit(&client).await;
    say(&mock, "status", json!({"status": "completed"})).await;
    until(client.gateway(), &id, "status", "completed").await;
    let seen = hook
        .record()
        .into_iter()
        .filter(|asked| asked["phase"] == "before");
    let seen = Vec::from_iter(
        seen.map(|asked| json!([asked["purpose"], asked["tool"], asked["task_id"]])),
    );
    assert_eq!(
        seen,
        [
            json!(["call", "submit", null]),
            json!(["task_upkeep", "status", id])
        ]
    );

    let id = start(&client, "mock_echo", json!({"hidden": "treasure"})).await;
    assert_lacks(
        until(client.gateway(), &id, "status", "failed").await,
        "treasure",
    );
}

#[tokio::test]
async fn an_entry_that_cannot_run_is_a_warning_and_with_auth_an_error() {
    let open = setup().top_level(json!({"mcpInterceptors": ["my_package.auth:build"]}));
    let report = open.run(&["check", "--json"]).await;
    assert_eq!(report.code, Some(0));
    assert_contains(&report.json()["warnings"], "my_package.auth:build");
    let gateway = open.serve().await;
    gateway.wait_for_log(&["INTERCEPTOR SKIPPED"]).await;

    let guarded = open.settings(json!({"auth": {"keys": [{"key": "adas-key", "user": "ada"}]}}));
    for command in ["check", "stdio"] {
        let output = guarded.run(&[command]).await;
        assert_eq!(output.code, Some(1));
        assert_contains(output.stdout + &output.stderr, "cannot be skipped");
    }
    gateway
        .wait_for_log(&["keeping the last good config", "cannot be skipped"])
        .await;
}

#[tokio::test]
async fn a_hook_on_plain_http_needs_no_system_roots() {
    let (mock, hook) = (Mock::start("mock", Upstream::MODERN_HTTP), hook(|_| None));
    let no_roots = tempfile::NamedTempFile::new().unwrap();
    let setup = setup().server(&mock).env("SSL_CERT_FILE", no_roots.path());
    let client = any_client(setup.top_level(json!({"mcpInterceptors": [hook.url()]}))).await;
    assert_eq!(client.call("mock_echo", json!({})).await.text(), "echo");
}
