//! An edit of the config changes what it names and nothing else.

use crate::support::*;
use crate::upkeep::*;

fn children<const N: usize>(names: [&str; N]) -> [Mock; N] {
    names.map(|name| Mock::start(name, Upstream::LEGACY_STDIO))
}

#[tokio::test]
async fn clients_are_told_of_an_added_and_a_removed_server() {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let [kept, guest] = children(["kept", "guest"]);
        kept.script().set_tools(&["hold"]);
        guest.script().set_tools(&["echo"]);
        let setup = setup().server(&kept);
        let client = setup.connect(route).await;
        let pid = pid_serving(&client, &kept).await;
        let mut stream = client.listen(&[]).await;

        setup.clone().server(&guest).write_config();
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.names("tools").await, ["kept_hold", "guest_echo"]);

        setup.write_config();
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.names("tools").await, ["kept_hold"]);
        let gone = client.call("guest_echo", json!({})).await;
        assert_eq!(gone.error()["code"], -32602);
        wait_until_reaped(&guest.pids()).await;
        assert_eq!(pid_serving(&client, &kept).await, pid);
    })
    .await;
}

#[tokio::test]
async fn a_server_keeps_its_processes_until_its_own_entry_changes_and_then_drains() {
    let [mock, other] = children(["mock", "other"]);
    let setup = setup().server(&mock).server(&other);
    let gateway = setup.serve().await;
    let ada = caller(&gateway, "ada", "one");
    let others = pid_serving(&ada, &other).await;
    let (exchange, call) = begin_held(&ada, &mock, hold()).await;
    let old = call.peer.pid.unwrap();

    // The other server changes, and this one moves to the end of the file.
    let setup = setup.server_with(&other, json!({"env": {"MODE": "new"}}));
    let setup = setup.without("mock").server(&mock);
    reload(&gateway, &setup, "first").await;
    assert_ne!(pid_serving(&ada, &other).await, others);
    assert_eq!(pid_serving(&ada, &mock).await, old);

    let setup = setup.server_with(&mock, json!({"env": {"MODE": "new"}}));
    reload(&gateway, &setup, "second").await;
    let (next, next_call) = begin_held(&ada, &mock, hold()).await;
    assert_eq!(next_call.peer.env["MODE"], "new");
    assert!(!call.peer.saw_eof());
    finish(exchange, &call).await;
    wait_until_reaped(&[old]).await;

    reload(&gateway, &setup.without("mock").without("other"), "third").await;
    finish(next, &next_call).await;
    wait_until_reaped(&[mock.pids(), other.pids()].concat()).await;
}

#[tokio::test]
async fn an_edit_of_how_tools_are_shown_restarts_nothing() {
    let edits = [
        (json!({"tools": {"exclude": ["ask"]}}), "mock_echo"),
        (json!({"aliases": {"echo": "say"}}), "say"),
        (json!({"tool_name_prefix": false}), "echo"),
    ];
    each(edits, async |(mut keys, exposed)| {
        let [mock] = children(["mock"]);
        let setup = setup().server(&mock);
        let client = any_client(setup.clone()).await;
        let before = client.names("tools").await;
        let mut stream = client.listen(&[]).await;

        keys["description"] = "Now with a description".into();
        setup.server_with(&mock, keys).write_config();
        stream.until(TOOLS_CHANGED).await;
        assert_ne!(client.names("tools").await, before);
        assert_eq!(client.reach(exposed).await, ["mock", "echo"]);
        assert_eq!((mock.pids().len(), mock.count("tools/list")), (1, 1));
    })
    .await;
}

#[tokio::test]
async fn new_settings_apply_without_a_restart() {
    let [mock] = children(["mock"]);
    let setup = setup().server(&mock);
    let gateway = setup.serve().await;
    let ada = caller(&gateway, "ada", "one");
    let _held = begin_held(&ada, &mock, hold()).await;

    let limits = json!({"max_processes_per_user": 1, "queue_wait_seconds": 0.1});
    let naming = json!({"naming": {"template": "{server}-{tool}"}});
    reload(&gateway, &setup.limits(limits).settings(naming), "marker").await;
    assert_eq!(ada.reach("mock-echo").await, ["mock", "echo"]);
    let second_thread = caller(&gateway, "ada", "two");
    let reply = second_thread.call("mock-echo", json!({})).await;
    reply.assert_error_names("max_processes_per_user");
    assert_eq!(mock.pids().len(), 2);
}

#[tokio::test]
async fn an_edit_does_not_wait_for_a_server_that_is_still_being_read() {
    let [stuck, fresh] = children(["mock", "mock"]);
    stuck.script().on("tools/list", Call::hold);
    fresh.script().set_tools(&["fresh"]);
    let setup = setup().server_with(&stuck, json!({"connect_timeout": 600}));
    let gateway = setup.serve().await;
    let overtaken = stuck.next_call().await;

    reload(&gateway, &setup.server(&fresh), "marker").await;
    overtaken.answer_as_usual();
    wait_until_reaped(&stuck.pids()).await;
    let client = gateway.client(Era::Modern);
    assert_eq!(client.names("tools").await, ["mock_fresh"]);
}

#[tokio::test]
async fn a_bad_entry_stops_only_its_server_and_an_unknown_key_is_named() {
    let [mock, other] = children(["mock", "other"]);
    let setup = setup().server(&mock).server(&other);
    let client = any_client(setup.clone()).await;
    let (gateway, pid) = (client.gateway(), pid_serving(&client, &mock).await);

    let edited = (setup.clone().server_with(&mock, json!({"cdw": "/"})))
        .server_with(&other, json!({"args": 7}));
    reload(gateway, &edited, "marker").await;
    assert_contains(&gateway.status("mock").await["warnings"], "cdw");
    assert_contains(failure_of(gateway, "other").await, "args");
    assert_eq!(pid_serving(&client, &mock).await, pid);

    setup.write_config();
    wait_for_state(gateway, "other", "ready").await;
}
