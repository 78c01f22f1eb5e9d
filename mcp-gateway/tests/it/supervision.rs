//! Servers that are late, down, hung or locked are explained and retried, and come back by themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;
use crate::upkeep::*;

#[tokio::test]
async fn check_connect_and_the_status_route_name_each_state() {
    let ready = Mock::start("ready", Upstream::LEGACY_STDIO);
    let failed = Mock::start("failed", Upstream::LEGACY_STDIO);
    failed.script().exit_at_start = Some(("no licence\n".into(), 4));
    let locked = Mock::start("needs_login", Upstream::MODERN_HTTP);
    locked
        .script()
        .intercept(|_| Some(HttpReply::error(401, "Who are you?")));
    let setup = (setup().server(&ready).server(&failed).server(&locked))
        .entry("disabled", json!({"command": "true", "enabled": false}));

    let report = setup.run(&["check", "--json", "--connect"]).await.json();
    let gateway = setup.serve().await;
    for state in ["ready", "failed", "needs_login", "disabled"] {
        let status = wait_for_state(&gateway, state, state).await;
        for status in [&status, &report["servers"][state]] {
            assert_eq!(status["state"], state, "{status}");
            let is_down = matches!(state, "failed" | "needs_login");
            assert_eq!(status["error"].is_string(), is_down, "{status}");
            assert_eq!(status["tools"], if state == "ready" { 3 } else { 0 });
        }
    }
    let status = gateway.status("ready").await;
    let facts = ["transport", "era", "connections"].map(|key| &status[key]);
    assert_eq!(json!(facts), json!(["stdio", "legacy", 1]));
}

#[tokio::test]
async fn a_slow_server_misses_the_first_list_and_then_joins_live_sessions() {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let slow = Mock::start("slow", Upstream::LEGACY_STDIO);
        slow.pause();
        let setup = setup().limits(json!({"first_list_wait_seconds": 0.2}));
        let keys = json!({"connect_timeout": 600, "protocol": "legacy"});
        let client = setup.server_with(&slow, keys).connect(route).await;
        assert_eq!(client.names("tools").await, [""; 0]);
        let mut stream = client.listen(&[]).await;

        slow.resume();
        stream.until(TOOLS_CHANGED).await;
        assert!(client.names("tools").await.contains(&"slow_echo".into()));
        assert_eq!(client.reach("slow_echo").await, ["slow", "echo"]);
    })
    .await;
}

#[tokio::test]
async fn a_server_that_is_down_at_the_start_is_announced_when_it_comes() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.stop().await;
        let client = any_client(setup().server(&mock)).await;
        wait_for_state(client.gateway(), "mock", "failed").await;
        let mut stream = client.listen(&[]).await;

        mock.restart().await;
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        wait_for_state(client.gateway(), "mock", "ready").await;
    })
    .await;
}

#[tokio::test]
async fn tools_are_withdrawn_in_an_outage_and_announced_on_return() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().set_tools(&["old"]);
        let keys = json!({"keepalive_interval": 5});
        let client = any_client(setup().server_with(&mock, keys)).await;
        assert_eq!(client.names("tools").await, ["mock_old"]);
        let mut stream = client.listen(&[]).await;

        mock.stop().await;
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.names("tools").await, [""; 0]);
        let status = client.gateway().status("mock").await;
        assert_eq!(status["state"], "reconnecting");
        assert!(status["error"].is_string(), "{status}");

        mock.script().set_tools(&["new"]);
        mock.restart().await;
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.names("tools").await, ["mock_new"]);
        assert_eq!(client.reach("mock_new").await, ["mock", "new"]);
    })
    .await;
}

#[tokio::test]
async fn a_server_that_needed_a_login_comes_back_once_it_accepts_us() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let is_locked = Arc::new(AtomicBool::new(true));
    let lock = is_locked.clone();
    let refusal = move || {
        lock.load(Ordering::SeqCst)
            .then(|| HttpReply::error(401, "No"))
    };
    mock.script().intercept(move |_| refusal());
    let client = any_client(setup().server(&mock)).await;
    wait_for_state(client.gateway(), "mock", "needs_login").await;
    is_locked.store(false, Ordering::SeqCst);
    client.wait_for_tool("mock_echo").await;
}

#[tokio::test]
async fn ten_crashes_use_up_no_budget() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    for _ in 0..10 {
        let pid = pid_serving(&client, &mock).await;
        mock.peers().last().unwrap().crash(1);
        wait_until_reaped(&[pid]).await;
        client
            .gateway()
            .wait_for_status("mock", |it| {
                it["connections"] == 0 || mock.pids().last() != Some(&pid)
            })
            .await;
    }
    pid_serving(&client, &mock).await;
    assert_eq!(mock.pids().len(), 11);
}

#[tokio::test]
async fn a_server_that_exits_at_every_start_is_retried_at_least_a_second_apart() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().exit_at_start = Some((String::new(), 1));
    let start = tokio::time::Instant::now();
    let setup = setup().server_with(&mock, json!({"protocol": "legacy"}));
    let _gateway = setup.serve().await;
    let retried = || async { (mock.pids().len() >= 3).then_some(()) };
    eventually("a third start", retried).await;
    // A busy machine can only make this longer.
    assert!(start.elapsed().as_secs() >= 2, "{:?}", start.elapsed());
}

#[tokio::test]
async fn health_checks_spare_a_server_that_ignores_or_refuses_pings() {
    each([true, false], async |refuses| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        mock.script().on("ping", move |call| async move {
            if refuses {
                call.fail(json!({"code": -32601, "message": "what is a ping?"}));
            }
        });
        let keys = json!({"keepalive_interval": 5});
        let client = any_client(setup().server_with(&mock, keys)).await;
        // The second check begins only if the first has found the server alive.
        mock.wait_for("ping", 2).await;
        assert_eq!([pid_serving(&client, &mock).await], *mock.pids());
        assert_eq!(client.gateway().status("mock").await["error"], Value::Null);
    })
    .await;
}

#[tokio::test]
async fn health_checks_replace_a_hung_server_and_spare_a_busy_one() {
    let [hung, busy] = ["hung", "mock"].map(|name| Mock::start(name, Upstream::LEGACY_STDIO));
    let keys = json!({"keepalive_interval": 5});
    let setup = (setup().server_with(&hung, keys.clone())).server_with(&busy, keys);
    let client = any_client(setup).await;
    let (exchange, call) = begin_held(&client, &busy, hold()).await;
    let first = pid_serving(&client, &hung).await;
    busy.pause();
    hung.pause();

    assert_contains(failure_of(client.gateway(), "hung").await, "health check");
    wait_until_reaped(&[first]).await;
    hung.resume();
    busy.resume();
    assert_ne!(pid_serving(&client, &hung).await, first);
    finish(exchange, &call).await;
}

#[tokio::test]
async fn the_restart_route_drains_and_replaces_one_server() {
    let [mock, other] = ["mock", "other"].map(|name| Mock::start(name, Upstream::MODERN_STDIO));
    let client = any_client(setup().server(&mock).server(&other)).await;
    let (gateway, untouched) = (client.gateway(), pid_serving(&client, &other).await);
    let (exchange, call) = begin_held(&client, &mock, hold()).await;
    let old = call.peer.pid.unwrap();

    let path = "/api/mcp/servers/mock/restart";
    for path in [path, "/api/mcp/cache/reset"] {
        let keyless = http_client().post(gateway.url(path)).send().await;
        assert_eq!(keyless.unwrap().status(), 401);
    }
    assert_eq!(pid_serving(&client, &mock).await, old);
    let absent = "/api/mcp/servers/absent/restart";
    assert_eq!(post_as_admin(gateway, absent).await, 404);

    assert_eq!(post_as_admin(gateway, path).await, 200);
    assert_ne!(pid_serving(&client, &mock).await, old);
    finish(exchange, &call).await;
    wait_until_reaped(&[old]).await;
    assert_eq!(pid_serving(&client, &other).await, untouched);
}

#[tokio::test]
async fn a_list_that_a_reset_overtakes_is_discarded_and_read_again() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().set_tools(&["first"]);
    let client = any_client(setup().server(&mock)).await;
    client.names("tools").await;
    mock.script().on("tools/list", Call::hold);
    mock.announce_change("tools", 1).await;
    let overtaken = mock.next_call().await;

    post_as_admin(client.gateway(), "/api/mcp/cache/reset").await;
    overtaken.reply(json!({"tools": [{"name": "stale", "inputSchema": {"type": "object"}}]}));
    let repeated = mock.next_call().await;
    assert_eq!(client.names("tools").await, ["mock_first"]);
    mock.script().set_tools(&["fresh"]);
    repeated.answer_as_usual();
    client.wait_for_tool("mock_fresh").await;
}

#[tokio::test]
async fn a_subscription_outlasts_a_crash_a_restart_and_an_edit() {
    const URI: &str = "demo://news";
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        mock.script().add_resource(URI, "news");
        let setup = setup().server(&mock);
        let client = setup.connect(route).await;
        client.list("resources").await;
        let mut stream = client.listen(&[&json!(URI)]).await;
        let subscribe = match route.upstream.era {
            Era::Legacy => "resources/subscribe",
            Era::Modern => "subscriptions/listen",
        };
        let renewals = || {
            let requests = mock.received(subscribe).into_iter();
            requests.filter(|it| it.raw.contains(URI)).count()
        };
        for cause in ["crash", "restart", "edit"] {
            let before = renewals();
            match cause {
                "crash" => mock.restart().await,
                "restart" => {
                    post_as_admin(client.gateway(), "/api/mcp/servers/mock/restart").await;
                }
                _ => setup
                    .clone()
                    .server_with(&mock, json!({"tool_call_timeout": 99}))
                    .write_config(),
            }
            let renewed = || async { (renewals() > before).then_some(()) };
            eventually(&format!("a renewal after the {cause}"), renewed).await;
            let only_the_new = || async { (mock.subscribers(URI) == 1).then_some(()) };
            eventually("the old subscription to end", only_the_new).await;
            mock.announce_update(URI).await;
            let update = stream.until("notifications/resources/updated").await;
            assert_eq!(update["params"]["uri"], URI);
        }
    })
    .await;
}
