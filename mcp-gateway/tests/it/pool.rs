//! How many processes there may be, which one makes room, and when each ends.

use crate::support::*;
use crate::upkeep::*;

#[track_caller]
fn assert_busy(reply: &Reply, setting: &str) {
    reply.assert_refused(200, -32603);
    reply.assert_error_names(setting);
    let data = json!({"server": "mock", "outcome": "not_sent", "retryable": true});
    assert_eq!(reply.error()["data"], data);
}

#[tokio::test]
async fn each_cap_on_processes_evicts_the_longest_idle_and_refuses_when_all_are_busy() {
    // The server's own connection counts against all but the user's cap, and goes last.
    let caps = [
        "limits.max_processes",
        "limits.max_processes_per_server",
        "limits.max_processes_per_user",
        "max_processes",
    ];
    each(caps, async |cap| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().limits(json!({"queue_wait_seconds": 0.2}));
        let setup = match cap.strip_prefix("limits.") {
            Some(key) => setup.limits(json!({key: 3})).server(&mock),
            None => setup.server_with(&mock, json!({cap: 3})),
        };
        let gateway = setup.serve().await;
        wait_for_state(&gateway, "mock", "ready").await;
        // No other user may fill a cap.
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|thread| caller(&gateway, "local", thread));
        let mut held = Vec::new();
        for client in [&a, &b, &c] {
            held.push(begin_held(client, &mock, hold()).await);
        }
        assert_busy(&d.send(hold()).await, &format!("`{cap}`"));

        let pids = Vec::from_iter(held.iter().map(|(_, call)| call.peer.pid.unwrap()));
        let _still_busy = held.remove(0);
        for (exchange, call) in held.into_iter().rev() {
            finish(exchange, &call).await;
        }
        pid_serving(&d, &mock).await;
        let running = Vec::from_iter(pids.into_iter().map(is_running));
        assert_eq!(running, [true, true, false]);
    })
    .await;
}

#[tokio::test]
async fn a_user_at_the_cap_does_not_stop_another() {
    let mock = Mock::start("mock", Upstream::MODERN_STDIO);
    let limits = json!({"max_processes_per_user": 1, "queue_wait_seconds": 0.2});
    let gateway = setup().limits(limits).server(&mock).serve().await;
    let _held = begin_held(&caller(&gateway, "ada", "one"), &mock, hold()).await;
    let bobs = pid_serving(&caller(&gateway, "bob", "one"), &mock).await;
    let reply = caller(&gateway, "ada", "two").send(hold()).await;
    assert_busy(&reply, "max_processes_per_user");
    assert!(is_running(bobs));
}

#[tokio::test]
async fn a_call_that_waits_takes_the_place_that_comes_free() {
    let caps = [json!({"max_processes": 1}), json!({"max_concurrency": 1})];
    each(caps, async |cap| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().limits(json!({"queue_wait_seconds": 600}));
        let gateway = setup.server_with(&mock, cap).serve().await;
        let [ada, bob] = ["ada", "bob"].map(|user| caller(&gateway, user, "one"));
        let (exchange, call) = begin_held(&ada, &mock, hold()).await;
        let waiting = bob.begin(hold());
        bob.names("tools").await;
        assert_eq!(mock.count("tools/call"), 1);
        finish(exchange, &call).await;
        finish(waiting, &mock.next_call().await).await;
    })
    .await;
}

#[tokio::test]
async fn calls_past_the_cap_are_refused_and_open_no_breaker() {
    let caps = ["max_concurrency", "max_calls_per_server"];
    each(caps, async |cap| {
        let mock = Mock::start("mock", Upstream::MODERN_HTTP);
        let setup = setup().limits(json!({"queue_wait_seconds": 0.05}));
        let client = any_client(match cap {
            "max_concurrency" => setup.server_with(&mock, json!({cap: 1})),
            _ => setup.limits(json!({cap: 1})).server(&mock),
        })
        .await;
        let _held = begin_held(&client, &mock, hold()).await;
        for _ in 0..5 {
            let reply = client.send(hold()).await;
            match cap {
                "max_concurrency" => assert_busy(&reply, cap),
                _ => reply.assert_refused(503, -32603),
            }
        }
        assert_eq!(mock.count("tools/call"), 1);
    })
    .await;
}

#[tokio::test]
async fn only_so_many_processes_start_at_once() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let limits = json!({"max_concurrent_spawns": 1, "queue_wait_seconds": 0.2});
    let gateway = setup().limits(limits).server(&mock).serve().await;
    wait_for_state(&gateway, "mock", "ready").await;
    let [ada, bob] = ["ada", "bob"].map(|user| caller(&gateway, user, "one"));
    mock.script().on("initialize", Call::hold);
    let (exchange, handshake) = begin_held(&ada, &mock, hold()).await;

    assert_busy(&bob.send(hold()).await, "max_concurrent_spawns");
    assert_eq!(mock.pids().len(), 2);
    handshake.answer_as_usual();
    finish(exchange, &mock.next_call().await).await;
}

#[tokio::test]
async fn calls_that_race_for_a_new_process_share_one() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let ada = caller(&gateway, "ada", "one");
    let _exchanges: Vec<Exchange> = (0..20).map(|_| ada.begin(hold())).collect();
    mock.wait_for("tools/call", 20).await;
    assert_eq!(mock.pids().len(), 2, "the server's own, and Ada's");
}

#[tokio::test]
async fn an_expired_server_finishes_its_call_sleeps_with_its_tools_listed_and_wakes() {
    let keys = ["idle_timeout_seconds", "max_lifetime_seconds"];
    each(keys, async |key| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().server_with(&mock, json!({key: 0.3}));
        let client = any_client(setup).await;
        let tools = client.names("tools").await;
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        // A younger process has expired, so the busy one is past its time.
        let younger = pid_serving(&caller(client.gateway(), "ada", "one"), &mock).await;
        wait_until_reaped(&[younger]).await;
        finish(exchange, &call).await;

        wait_until_reaped(&mock.pids()).await;
        let status = wait_for_state(client.gateway(), "mock", "idle").await;
        assert_eq!(status["error"], Value::Null);
        assert_eq!((tools.len(), client.names("tools").await), (3, tools));
        assert_ne!(Some(pid_serving(&client, &mock).await), call.peer.pid);
    })
    .await;
}

#[tokio::test]
async fn a_users_idle_connection_expires_and_the_servers_own_stays() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::LEGACY_HTTP];
    each(upstreams, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let setup = setup().limits(json!({"idle_connection_seconds": 0.2}));
        let gateway = setup.server(&mock).serve().await;
        caller(&gateway, "ada", "one").reach("mock_echo").await;
        let [own, adas] = <[_; 2]>::try_from(mock.peers()).ok().unwrap();
        let closed = || async { adas.is_closed().then_some(()) };
        eventually("the idle connection to close", closed).await;
        assert!(!own.is_closed());
        assert_eq!(gateway.status("mock").await["state"], "ready");
    })
    .await;
}

#[tokio::test]
async fn a_lazy_server_starts_on_first_use_and_is_listed_while_it_sleeps() {
    let [lazy, eager] = ["lazy", "eager"].map(|name| Mock::start(name, Upstream::LEGACY_STDIO));
    let setup = setup().limits(json!({"idle_connection_seconds": 0.3}));
    let client = any_client(
        setup
            .server_with(&lazy, json!({"lazy": true}))
            .server(&eager),
    )
    .await;
    let gateway = client.gateway();
    client.reach("eager_echo").await;
    assert_eq!(gateway.status("lazy").await["state"], "idle");
    assert_eq!(lazy.connections(), 0);

    assert_eq!(client.reach("lazy_echo").await, ["lazy", "echo"]);
    wait_for_state(gateway, "lazy", "idle").await;
    wait_until_reaped(&lazy.pids()).await;
    let starts = lazy.connections();
    assert!(client.names("tools").await.contains(&"lazy_echo".into()));
    assert_eq!(lazy.connections(), starts);
    assert_eq!(client.reach("lazy_echo").await, ["lazy", "echo"]);
}

#[tokio::test]
async fn a_crash_evicts_only_the_process_that_crashed() {
    let mock = Mock::start("mock", Upstream::MODERN_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let [one, two] = ["one", "two"].map(|thread| caller(&gateway, "ada", thread));
    let (spared, spared_call) = begin_held(&two, &mock, hold()).await;
    let (first, _) = begin_held(&one, &mock, hold()).await;
    let (second, call) = begin_held(&one, &mock, hold()).await;
    call.crash(1);
    assert_outcome_unknown(&first.reply().await);

    let replacement = pid_serving(&one, &mock).await;
    assert_outcome_unknown(&second.reply().await);
    wait_until_reaped(&[call.peer.pid.unwrap()]).await;
    assert_eq!(pid_serving(&one, &mock).await, replacement);
    finish(spared, &spared_call).await;
}

/// Children that ignore EOF and SIGTERM, each behind a shell that also leaves a grandchild.
fn wrapped(mock: &Mock, setup: &Setup) -> Value {
    mock.script().ignores_eof = true;
    let wrapper = setup.directory().join("wrapper.sh");
    // The sleep outlasts the test's patience, and ends by itself if the test fails.
    let script = "trap '' TERM\nsleep 120 &\nSHELL_PID=$$ SLEEP_PID=$! \"$@\"\ntrue\n";
    std::fs::write(&wrapper, script).unwrap();
    let arguments = json!([wrapper, Mock::PROGRAM, mock.entry()["args"][0]]);
    json!({"command": "sh", "args": arguments, "isolation": "session"})
}

async fn wait_until_tree_has_ended(peer: &Peer) {
    let [shell, sleep] = ["SHELL_PID", "SLEEP_PID"].map(|name| peer.env[name].parse().unwrap());
    wait_until_ended(&[peer.pid.unwrap(), sleep]).await;
    wait_until_reaped(&[shell]).await;
}

#[tokio::test]
async fn closed_sessions_and_a_disabled_server_leave_no_process_or_zombie() {
    let (mock, setup) = (Mock::start("mock", Upstream::LEGACY_STDIO), setup());
    let mut entry = wrapped(&mock, &setup);
    let gateway = setup.clone().entry("mock", entry.clone()).serve().await;
    wait_for_state(&gateway, "mock", "ready").await;
    for _ in 0..20 {
        let client = gateway.connect(Era::Legacy).await;
        client.reach("mock_echo").await;
        client.http(Method::DELETE).send().await.unwrap();
    }
    let peers = mock.peers();
    assert_eq!(peers.len(), 21);
    for peer in &peers[1..] {
        wait_until_tree_has_ended(peer).await;
    }
    assert!(is_running(peers[0].pid.unwrap()));

    entry["enabled"] = false.into();
    setup.entry("mock", entry).write_config();
    wait_until_tree_has_ended(&peers[0]).await;
    assert_eq!(gateway.status("mock").await["state"], "disabled");
}

#[tokio::test]
async fn a_crash_behind_a_wrapper_is_noticed_though_a_grandchild_holds_the_pipes() {
    let (mock, setup) = (Mock::start("mock", Upstream::LEGACY_STDIO), setup());
    let entry = wrapped(&mock, &setup);
    let client = any_client(setup.entry("mock", entry)).await;
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    call.crash(1);
    assert_outcome_unknown(&exchange.reply().await);
    wait_until_tree_has_ended(&call.peer).await;

    client.reach("mock_echo").await;
    client.gateway().signal(Signal::KILL);
    for peer in mock.peers() {
        let others = ["SHELL_PID", "SLEEP_PID"].map(|name| peer.env[name].parse().unwrap());
        wait_until_ended(&[peer.pid.unwrap(), others[0], others[1]]).await;
    }
}
