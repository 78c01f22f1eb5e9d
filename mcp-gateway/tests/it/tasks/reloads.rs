//! A reload does not cut unfinished tasks off from their server.

use super::*;
use crate::upkeep::*;

fn keep_running(mock: &Mock) {
    mock.script()
        .set_tools(&["submit", "cancel", "input", "echo"]);
    mock.script().tool("status", async |call| {
        report(&call, json!({"status": "running"}))
    });
}

async fn wait_for_poll_with(mock: &Mock, key: &str) {
    let has_key = |call: &std::sync::Arc<Received>| {
        call["params"]["name"] == "status" && call.header("x-key") == Some(key)
    };
    let seen = async || {
        mock.received("tools/call")
            .iter()
            .any(has_key)
            .then_some(())
    };
    eventually("a poll with the key", seen).await;
}

#[tokio::test]
async fn a_new_address_waits_for_that_server_alone_until_its_task_is_abandoned() {
    let (old, new) = (
        job_server(Upstream::MODERN_HTTP),
        job_server(Upstream::MODERN_HTTP),
    );
    let other = Mock::start("other", Upstream::MODERN_HTTP);
    keep_running(&old);
    let keyed = |key: &str| {
        let mut keys = toolset();
        keys["headers"] = json!({"x-key": key});
        keys
    };
    let setup = brisk().server_with(&old, keyed("first"));
    let client = any_client(setup.clone()).await;
    let (gateway, id) = (client.gateway(), submit(&client).await);
    reload(
        gateway,
        &setup.clone().server_with(&old, keyed("rotated")),
        "a",
    )
    .await;
    wait_for_poll_with(&old, "rotated").await;

    let mut moved = keyed("for-the-new-host");
    moved["aliases"] = json!({"echo": "parrot"});
    reload(gateway, &setup.server_with(&new, moved).server(&other), "b").await;
    assert_contains(&gateway.status("mock").await["warnings"], "held back");
    client.wait_for_tool("other_echo").await;
    client.call("parrot", json!({})).await.result();
    assert_eq!(
        (new.connections(), old.last("tools/call").header("x-key")),
        (0, Some("rotated"))
    );

    assert_eq!(
        post_as_admin(gateway, &format!("/api/mcp/tasks/{id}/abandon")).await,
        200
    );
    assert_eq!(
        new.wait_for("tools/list", 1).await.header("x-key"),
        Some("for-the-new-host")
    );
    assert_eq!(gateway.status("mock").await["warnings"], json!([]));
}

#[tokio::test]
async fn dropped_bindings_wait_too_so_the_hidden_tools_stay_hidden() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let setup = with_toolset(&mock);
    let client = any_client(setup.clone()).await;
    submit(&client).await;
    let poll = mock.next_call().await;
    reload(client.gateway(), &setup.server(&mock), "a").await;
    assert_lacks(json!(client.names("tools").await), "mock_status");
    report(&poll, json!({"status": "completed"}));
    client.wait_for_tool("mock_status").await;
}

#[tokio::test]
async fn a_server_that_is_switched_off_takes_no_call_but_its_task_finishes() {
    let mock = job_server(Upstream::LEGACY_STDIO);
    let setup = with_toolset(&mock);
    let client = any_client(setup.clone()).await;
    let id = submit(&client).await;
    let first = mock.next_call().await;
    reload(
        client.gateway(),
        &setup.server_with(&mock, json!({"enabled": false})),
        "a",
    )
    .await;
    client
        .call("mock_echo", json!({}))
        .await
        .assert_error_names("Unknown tool");
    report(&first, json!({"status": "running"}));
    say(&mock, "status", json!({"status": "completed"})).await;
    until(client.gateway(), &id, "status", "completed").await;
    wait_until_reaped(&mock.pids()).await;
}

#[tokio::test]
async fn a_task_whose_entry_changed_while_no_gateway_ran_is_reported_and_goes_on_once_restored() {
    let [old, new] = [(); 2].map(|()| job_server(Upstream::MODERN_HTTP));
    let setup = with_toolset(&old);
    let first = any_client(setup.clone()).await;
    let id = submit(&first).await;
    let _poll = old.next_call().await;
    first.gateway().stop().await;

    let second = setup.clone().server_with(&new, toolset()).serve().await;
    second.wait_for_log(&["cannot follow", "mock"]).await;
    reload(&second, &setup, "a").await;
    say(&old, "status", json!({"status": "completed"})).await;
    until(&second, &id, "status", "completed").await;
    assert_eq!(new.count("tools/call"), 0);
}

#[tokio::test]
async fn a_gateway_that_gains_a_toolset_takes_up_the_tasks_that_another_left() {
    let (mock, bare) = (job_server(Upstream::MODERN_HTTP), brisk());
    let setup = bare.clone().server_with(&mock, toolset());
    // It starts before there is a database, and so opens none.
    let heir = bare.serve().await;
    reload(&heir, &setup, "a").await;
    let first = any_client(setup).await;
    submit(&first).await;
    let poll = mock.next_call().await;
    first.gateway().stop().await;
    // Either gateway may have made that poll, but only the heir can make the next.
    report(&poll, json!({"status": "running"}));
    say(&mock, "status", json!({"status": "completed"})).await;
}

#[tokio::test]
async fn switching_tasks_off_holds_no_binding_back() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let setup = with_toolset(&mock);
    let client = any_client(setup.clone()).await;
    submit(&client).await;
    let _poll = mock.next_call().await;
    let off = json!({"tasks": {"enabled": false}});
    reload(client.gateway(), &setup.server(&mock).settings(off), "a").await;
    client.wait_for_tool("mock_status").await;
}
