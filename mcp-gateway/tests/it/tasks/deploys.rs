//! Background jobs through stops, crashes, outages and a change of key.

use super::background::in_background;
use super::*;

fn one_at_a_time(mock: &Mock) -> Setup {
    short_leases(in_background(mock, json!({"max_concurrency": 1})))
}

/// Starts a job that runs and one that waits behind it.
async fn running_and_queued(client: &Client, mock: &Mock) -> (Call, [String; 2]) {
    let running = start(client, "mock_hold", json!({"n": "first"})).await;
    let call = mock.next_call().await;
    let queued = start(client, "mock_hold", json!({"n": "hush"})).await;
    until(client.gateway(), &queued, "status", "working").await;
    (call, [running, queued])
}

async fn assert_runs(gateway: &Gateway, mock: &Mock, id: &str) {
    let call = mock.next_call().await;
    assert_eq!(call.arguments(), &json!({"n": "hush"}));
    call.reply_text("done");
    until(gateway, id, "status", "completed").await;
}

#[tokio::test]
async fn after_a_crash_a_queued_job_runs_and_one_that_was_sent_does_not() {
    each(
        [Upstream::MODERN_HTTP, Upstream::LEGACY_STDIO],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let setup = one_at_a_time(&mock);
            let client = any_client(setup.clone()).await;
            let (_call, [sent, queued]) = running_and_queued(&client, &mock).await;
            kill(client.gateway()).await;
            assert_lacks(stored_text(&setup), "hush");
            let heir = setup.serve().await;
            assert_runs(&heir, &mock, &queued).await;
            until(&heir, &sent, "outcome_unknown", true).await;
            assert_eq!(mock.count("tools/call"), 2);
        },
    )
    .await;
}

#[tokio::test]
async fn a_stop_finishes_the_running_job_and_leaves_the_queued_one_to_a_replica() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = one_at_a_time(&mock).limits(json!({"shutdown_grace_seconds": 0}));
    let (client, replica) = (any_client(setup.clone()).await, setup.serve().await);
    let (call, [running, queued]) = running_and_queued(&client, &mock).await;
    client.gateway().signal(Signal::TERM);
    assert_runs(&replica, &mock, &queued).await;
    call.reply_text("in time");
    assert_eq!(client.gateway().exited().await, Some(0));
    until(&replica, &running, "status", "completed").await;
    assert_eq!(mock.count("tools/call"), 2);
}

#[tokio::test]
async fn a_second_signal_or_the_limit_ends_the_wait() {
    each(
        [(Front::Http, 300), (Front::Stdio, 300), (Front::Http, 1)],
        async |(front, seconds)| {
            let mock = Mock::start("mock", Upstream::MODERN_HTTP);
            let setup = in_background(&mock, json!({}))
                .settings(json!({"tasks": {"drain_seconds": seconds}}));
            let gateway = setup.start(front).await;
            let id = start(&gateway.connect(Era::Modern).await, "mock_hold", json!({})).await;
            let _call = mock.next_call().await;
            gateway.signal(Signal::TERM);
            gateway.wait_for_log(&["running jobs get up to"]).await;
            if seconds > 1 {
                gateway.signal(Signal::INT);
            }
            assert_eq!(gateway.exited().await, Some(0));
            until(&setup.serve().await, &id, "outcome_unknown", true).await;
        },
    )
    .await;
}

#[tokio::test]
async fn a_queued_job_that_needs_its_requests_secret_runs_only_where_that_is() {
    each([Signal::TERM, Signal::KILL], async |signal| {
        let mock = Mock::start("mock", Upstream::MODERN_HTTP);
        let secrets = json!({"headers": {"X-Run": "run"}, "on_missing": "passthrough"});
        let keys = json!({"max_concurrency": 1, "headers_from_context": secrets});
        let setup = short_leases(in_background(&mock, keys));
        let (gateway, replica) = (setup.serve().await, setup.serve().await);
        let client =
            gateway.client(Profile::from(Era::Modern).header("x-mcp-secret-run", "fleeting"));
        let (call, [_, queued]) = running_and_queued(&client, &mock).await;
        gateway.signal(signal);
        if signal == Signal::KILL {
            let task = until(&replica, &queued, "status", "failed").await;
            assert_contains(&task["error"], "was not run");
            return assert_eq!(task.get("outcome_unknown"), None);
        }
        gateway.wait_for_log(&["running jobs get up to"]).await;
        call.reply_text("done");
        assert_runs(&replica, &mock, &queued).await;
        assert_eq!(
            mock.received("tools/call")[1].header("x-run"),
            Some("fleeting")
        );
    })
    .await;
}

#[tokio::test]
async fn a_queued_job_is_judged_by_the_keys_and_rules_that_hold_after_the_restart() {
    let with_key = |key: &str| json!({"auth": {"keys": [{"key": key, "user": "ada"}]}});
    let rule = json!({"tools": ["mock"], "when": "args.n == 'hush'", "action": "deny"});
    each(
        [
            with_key("a-key-in-its-place-0123456789"),
            json!({"policy": [rule]}),
        ],
        async |change| {
            let mock = Mock::start("mock", Upstream::MODERN_HTTP);
            let setup = one_at_a_time(&mock).settings(with_key("adas-first-key-0123456789"));
            let ada = Profile::from(Era::Modern)
                .header("authorization", "Bearer adas-first-key-0123456789");
            let client = setup.serve().await.client(ada);
            let (_call, [_, queued]) = running_and_queued(&client, &mock).await;
            kill(client.gateway()).await;
            let heir = setup.settings(change).serve().await;
            assert_contains(
                &until(&heir, &queued, "status", "failed").await["error"],
                "withdrawn",
            );
            assert_eq!(mock.count("tools/call"), 1);
        },
    )
    .await;
}

#[tokio::test]
async fn a_queued_job_waits_for_a_server_that_is_down() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = one_at_a_time(&mock).limits(json!({"breaker_cooldown_seconds": 1}));
    let client = any_client(setup.clone()).await;
    let (_call, [_, queued]) = running_and_queued(&client, &mock).await;
    kill(client.gateway()).await;
    mock.stop().await;
    let heir = setup.serve().await;
    let path = format!("/api/mcp/tasks/{queued}");
    let says_why = async || {
        let (_, task) = send(heir.admin(Method::GET, &path)).await;
        task["status_message"]
            .as_str()?
            .contains("is queued")
            .then_some(())
    };
    eventually("the task to say why it waits", says_why).await;
    mock.restart().await;
    assert_runs(&heir, &mock, &queued).await;
}

/// Stops a gateway that has a queued job, and gives its id.
async fn leave_queued(setup: &Setup, mock: &Mock) -> String {
    let client = any_client(setup.clone()).await;
    let (call, [_, queued]) = running_and_queued(&client, mock).await;
    assert_eq!(setup.run(&["rotate-key"]).await.code, Some(1));
    client.gateway().signal(Signal::TERM);
    client
        .gateway()
        .wait_for_log(&["running jobs get up to"])
        .await;
    call.reply_text("done");
    assert_eq!(client.gateway().exited().await, Some(0));
    queued
}

#[tokio::test]
async fn a_command_that_ends_soon_leaves_a_queued_job_alone() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = in_background(&mock, json!({"max_concurrency": 1}));
    let queued = leave_queued(&setup, &mock).await;
    let answer = async {
        let call = mock.next_call().await;
        assert_eq!(call.arguments(), &json!({}));
        call.reply_text("its own");
    };
    assert_eq!(
        tokio::join!(setup.run(&["call", "mock_hold"]), answer)
            .0
            .code,
        Some(0)
    );
    assert_runs(&setup.serve().await, &mock, &queued).await;
}

#[tokio::test]
async fn rotate_key_replaces_the_key_file_and_a_start_completes_one_that_was_interrupted() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = one_at_a_time(&mock);
    let queued = leave_queued(&setup, &mock).await;
    let [file, next] = ["secret.key", "secret.key.next"].map(|name| setup.data_dir().join(name));
    let key = || std::fs::read_to_string(&file).unwrap();
    let (old, output) = (key(), setup.run(&["rotate-key"]).await);
    assert_contains(&output.stdout, "new key: 1.");
    let new = key();
    assert!(new != old && !next.exists() && !output.stdout.contains(new.trim()));

    let kept = output
        .stdout
        .split([' ', ';'])
        .find(|word| word.contains("secret.key.old-"));
    assert_eq!(std::fs::read_to_string(kept.unwrap()).unwrap(), old);

    // As it stands between the commit and the change of the file.
    std::fs::rename(&file, &next).unwrap();
    std::fs::write(&file, old).unwrap();
    assert_runs(&setup.serve().await, &mock, &queued).await;
    assert!(key() == new && !next.exists());
}

#[tokio::test]
async fn rotate_key_takes_the_keys_of_replicas_from_the_environment_and_can_be_repeated() {
    let (mock, [old, new]) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        ["0".repeat(32), "1".repeat(32)],
    );
    let setup = one_at_a_time(&mock).env("MCP_GATEWAY_SECRET_KEY", &old);
    let queued = leave_queued(&setup, &mock).await;
    assert_contains(
        setup.run(&["rotate-key"]).await.stderr,
        "MCP_GATEWAY_NEW_SECRET_KEY",
    );
    let rotating = setup.clone().env("MCP_GATEWAY_NEW_SECRET_KEY", &new);
    for words in ["new key: 1.", "already"] {
        assert_contains(rotating.run(&["rotate-key"]).await.stdout, words);
    }
    assert_contains(setup.run(&["stdio"]).await.stderr, "another secret key");
    assert_runs(
        &setup.env("MCP_GATEWAY_SECRET_KEY", new).serve().await,
        &mock,
        &queued,
    )
    .await;
}

#[tokio::test]
async fn rotate_key_keeps_the_key_of_a_database_that_it_was_not_told_of() {
    let (mock, elsewhere) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        tempfile::tempdir().unwrap(),
    );
    let (setup, url) = (
        one_at_a_time(&mock),
        format!("sqlite:{}/tasks.db", elsewhere.path().display()),
    );
    let serving = setup.clone().env("MCP_GATEWAY_DATABASE", url);
    let queued = leave_queued(&serving, &mock).await;
    assert_contains(setup.run(&["rotate-key"]).await.stderr, "--database");
    assert_runs(&serving.serve().await, &mock, &queued).await;
}
