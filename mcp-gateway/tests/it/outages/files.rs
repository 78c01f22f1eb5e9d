//! A full disk, a lost key and a damaged file.

use std::fs;

use super::*;

/// Lets no file of the gateway's grow past `bytes`, which is how a full disk looks to it.
fn limit_files(gateway: &Gateway, bytes: &str) {
    set_limit(gateway.pid(), None, "fsize", bytes);
}

async fn start_with_room(mock: &Mock, bytes: &str) -> Option<(Setup, Client)> {
    is_installed("prlimit", "--version").then_some(())?;
    let script = format!("trap '' XFSZ; exec prlimit --fsize={bytes}: \"$@\"");
    let setup = with_jobs(mock).under(&["sh", "-c", &script, "sh"]);
    Some((setup.clone(), any_client(setup).await))
}

#[tokio::test]
async fn a_gateway_starts_on_a_full_disk_and_saves_its_key_later() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let Some((setup, client)) = start_with_room(&mock, "0").await else {
        return;
    };
    assert_only_jobs_fail(&client, "not started").await;
    limit_files(client.gateway(), "unlimited");
    assert_recovers(&client).await;
    assert!(setup.data_dir().join("secret.key").exists());
}

#[tokio::test]
async fn a_disk_that_fills_shows_in_the_probes_and_in_the_task_whose_result_waits() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let Some((_, client)) = start_with_room(&mock, "unlimited").await else {
        return;
    };
    let (gateway, id) = (
        client.gateway(),
        crate::tasks::start(&client, "mock_hold", json!({})).await,
    );
    let call = mock.next_call().await;
    limit_files(gateway, "50000");
    call.reply_text("done");
    crate::tasks::until(gateway, &id, "tracking_degraded", true).await;
    assert_only_jobs_fail(&client, "disk").await;
    limit_files(gateway, "unlimited");
    crate::tasks::until(gateway, &id, "status", "completed").await;
    assert_recovers(&client).await;
}

#[tokio::test]
async fn a_database_in_which_nothing_is_sealed_opens_under_a_new_key_with_its_tasks() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = with_jobs(&mock);
    let client = any_client(setup.clone()).await;
    let id = crate::tasks::start(&client, "mock_job", json!({})).await;
    crate::tasks::until(client.gateway(), &id, "status", "completed").await;
    let rival = setup
        .clone()
        .env("MCP_GATEWAY_SECRET_KEY", "another-key-0123456789");
    assert_contains(
        rival.run(&["tasks", "list"]).await.stderr,
        "another secret key is using it",
    );
    client.gateway().stop().await;

    fs::remove_file(setup.data_dir().join("secret.key")).unwrap();
    crate::tasks::until(&setup.serve().await, &id, "status", "completed").await;
}

#[tokio::test]
async fn with_the_file_of_names_damaged_a_contested_name_runs_no_other_servers_tool() {
    let [one, two] = ["one", "two"].map(|name| Mock::start(name, Upstream::MODERN_HTTP));
    two.script().add_tool("only_two");
    let with = |setup: Setup, mock| setup.server_with(mock, json!({"tool_name_prefix": false}));
    let setup = with(with(setup(), &one), &two);
    let client = any_client(setup.clone()).await;
    assert_eq!(client.reach("echo").await, ["one", "echo"]);
    let files = || {
        fs::read_dir(setup.data_dir().join("names"))
            .into_iter()
            .flatten()
            .flatten()
    };
    let is_stored = |it: &fs::DirEntry| it.path().extension().is_some_and(|it| it == "json");
    let file = eventually("the names", async || files().find(is_stored))
        .await
        .path();
    client.gateway().stop().await;
    fs::write(&file, "{\"tools\": {").unwrap();

    one.stop().await;
    let client = any_client(setup).await;
    client.call("echo", json!({})).await.error();
    one.restart().await;
    client.wait_for_tool("only_two").await;
    client
        .call("echo", json!({}))
        .await
        .assert_error_names("Unknown tool");
    assert_eq!(two.count("tools/call"), 0);
    assert_contains(client.gateway().log(), "mend or delete it");
}
