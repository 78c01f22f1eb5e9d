//! Replicas that go away while calls are being made.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const USERS: usize = 12;

/// Each caller has a rhythm of their own, so that a restart meets calls in progress, streams,
/// connections that have just been made, and connections that lie idle in nginx's pool.
async fn keep_calling(client: &Client, number: usize, is_over: &Cell<bool>) -> usize {
    let mut calls = 0_usize;
    while !is_over.get() {
        let arguments = json!({"call": format!("{number}-{calls}"), "ms": number % 3 * 150});
        let mut request = Request::call(["old_work", "new_work"][calls % 2], arguments.clone());
        if calls.is_multiple_of(3) {
            request = request.progress("p");
        }
        assert_eq!(client.send(request).await.structured(), &arguments);
        calls += 1;
        tokio::time::sleep(Duration::from_millis([10, 10, 50, 700][number % 4])).await;
    }
    calls
}

async fn work(call: Call) {
    call.progress(1, "begun");
    let time = Duration::from_millis(call.arguments()["ms"].as_u64().unwrap());
    tokio::time::sleep(time).await;
    call.reply(json!({"content": [], "structuredContent": call.arguments()}));
}

#[tokio::test]
async fn a_rolling_restart_under_load_fails_no_call_and_runs_none_twice() {
    let old = Mock::start("old", Upstream::LEGACY_HTTP);
    let new = Mock::start("new", Upstream::MODERN_STREAM);
    old.script().tool("work", work);
    new.script().tool("work", work);
    let Some(mut cluster) = Cluster::start(|setup| setup.server(&old).server(&new)).await else {
        return;
    };
    let profiles = (0..USERS).map(|number| user(ERAS[number * 2 / USERS], number));
    let clients = join_all(profiles.map(|profile| cluster.connect(profile))).await;

    let is_over = Cell::new(false);
    let callers = clients.iter().enumerate();
    let load = join_all(callers.map(|(number, client)| keep_calling(client, number, &is_over)));
    let restarts = async {
        for replica in &mut cluster.replicas {
            old.wait_for("tools/call", old.count("tools/call") + USERS)
                .await;
            replica.gateway.stop().await;
            // Some calls meet the closed port, too.
            old.wait_for("tools/call", old.count("tools/call") + USERS)
                .await;
            replica.gateway = replica.setup.serve().await;
        }
        is_over.set(true);
    };
    let (calls, ()) = tokio::join!(load, restarts);

    let received = [old.received("tools/call"), new.received("tools/call")].concat();
    let names = received
        .iter()
        .map(|it| it["params"]["arguments"].to_string());
    let made: usize = calls.iter().sum();
    assert_eq!(received.len(), made);
    assert_eq!(names.collect::<BTreeSet<_>>().len(), made);
    assert_contains(cluster.nginx.log(), "Connection refused");
}

#[tokio::test]
async fn a_call_whose_replica_dies_is_not_sent_to_another() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let Some(cluster) = Cluster::start(|setup| {
        // The mock can then tell which replica is calling.
        let home = setup.directory().to_owned();
        setup.server_with(&mock, json!({"headers": {"X-Replica": home}}))
    })
    .await
    else {
        return;
    };
    let client = cluster.connect(ada(Era::Modern)).await;
    // The next call then travels on a kept connection, whose failure nginx is readiest to retry.
    client.reach("mock_echo").await;
    let (mut exchange, call) = begin_held(&client, &mock, hold()).await;
    let is_calling =
        |it: &&Replica| it.setup.directory().to_str() == call.request.header("x-replica");
    let replica = cluster.replicas.iter().find(is_calling).unwrap();
    crate::tasks::kill(&replica.gateway).await;

    assert_eq!(exchange.status().await, 502);
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
    assert_eq!(mock.count("tools/call"), 3);
}

#[tokio::test]
async fn the_users_of_a_frozen_replica_move_to_another() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let Some(cluster) = Cluster::start(|setup| setup.server(&mock)).await else {
        return;
    };
    let clients =
        join_all((0..USERS).map(|number| cluster.connect(user(ERAS[number % 2], number)))).await;
    cluster.replicas[1].gateway.signal(Signal::STOP);
    for reached in join_all(clients.iter().map(|it| it.reach("mock_echo"))).await {
        assert_eq!(reached, ["mock", "echo"]);
    }
    assert_eq!(mock.count("tools/call"), USERS);
}
