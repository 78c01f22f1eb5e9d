//! What any replica can serve.

use super::*;
use crate::tasks::{EXTENSION, get, job_server, report, submit, toolset};

#[tokio::test]
async fn modern_calls_and_plain_legacy_calls_work_at_every_replica() {
    let old = Mock::start("old", Upstream::LEGACY_HTTP);
    let new = Mock::start("new", Upstream::MODERN_HTTP);
    let Some(cluster) = Cluster::start(|setup| setup.server(&old).server(&new)).await else {
        return;
    };
    for era in ERAS {
        let client = cluster.connect(ada(era)).await;
        assert_eq!(client.session().is_some(), era == Era::Legacy);
        for client in cluster.at_each(&ada(era), &client).iter().chain([&client]) {
            assert_eq!(client.reach("old_echo").await, ["old", "echo"]);
            assert_eq!(client.reach("new_echo").await, ["new", "echo"]);
        }
    }
}

#[tokio::test]
async fn nginx_passes_large_messages_secrets_and_progress_as_they_come() {
    let mock = Mock::start("mock", Upstream::MODERN_STREAM);
    let keys = json!({"headers_from_context": {
        "headers": {"X-Key": "api_key"}, "on_missing": "passthrough",
    }});
    let Some(cluster) = Cluster::start(|setup| setup.server_with(&mock, keys.clone())).await else {
        return;
    };
    let profile = ada(Era::Modern).header("x-mcp-secret-api_key", "a-secret-of-ada");
    let client = cluster.connect(profile).await;
    let arguments = json!({"text": "x".repeat(2 << 20)});
    let reply = client.call("mock_echo", arguments.clone()).await;
    assert!(reply.structured()["arguments"] == arguments);

    let (mut exchange, call) = begin_held(&client, &mock, hold().progress("p")).await;
    assert_eq!(call.request.header("x-key"), Some("a-secret-of-ada"));
    call.progress(1, "halfway");
    exchange.until(PROGRESS).await;
    call.reply_text("done");
    assert_contains(exchange.reply().await.result(), "done");
}

#[tokio::test]
async fn a_task_is_seen_at_every_replica_and_outlives_the_one_that_took_it() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let Some(cluster) = Cluster::start(|setup| setup.server_with(&mock, toolset())).await else {
        return;
    };
    let profile = ada(Era::Modern).capabilities(json!({"extensions": {EXTENSION: {}}}));
    let client = cluster.connect(profile.clone()).await;
    let direct = cluster.at_each(&profile, &client);
    let id = submit(&direct[0]).await;
    for client in direct.iter().chain([&client]) {
        assert_eq!(get(client, &id).await["status"], "working");
    }

    crate::tasks::kill(direct[0].gateway()).await;
    let finish = async {
        loop {
            let done = json!({"status": "completed", "result": "the report"});
            report(&mock.next_call().await, done);
        }
    };
    let completed = async || (get(&direct[1], &id).await["status"] == "completed").then_some(());
    tokio::select! {
        () = finish => {}
        () = eventually("the task to complete", completed) => {}
    }
    assert_contains(&get(&direct[2], &id).await["result"], "the report");
    let calls = mock.received("tools/call");
    let submits = calls.iter().filter(|it| it["params"]["name"] == "submit");
    assert_eq!(submits.count(), 1);
}
