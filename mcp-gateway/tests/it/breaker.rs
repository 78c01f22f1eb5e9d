//! A server that keeps failing is left alone for a while, and a model is told so.

use crate::support::*;
use crate::upkeep::*;

/// No cool-down ends while a test runs.
fn long_cooldown() -> Setup {
    setup().limits(json!({"breaker_cooldown_seconds": 600}))
}

async fn crash_calls(client: &Client, mock: &Mock, times: usize) {
    for _ in 0..times {
        let (exchange, call) = begin_held(client, mock, hold()).await;
        call.crash(1);
        assert_outcome_unknown(&exchange.reply().await);
    }
}

async fn is_refused(client: &Client) -> bool {
    client.call("mock_echo", json!({})).await.result()["isError"] == true
}

#[tokio::test]
async fn three_failures_in_a_row_open_it_with_advice_for_a_model() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP];
    each(upstreams.into_iter().flat_map(Route::to), async |route| {
        let mock = Mock::start("mock", route.upstream);
        let other = Mock::start("other", route.upstream);
        mock.script().add_prompt("greet");
        let setup = long_cooldown().server(&mock).server(&other);
        let client = setup.connect(route).await;
        crash_calls(&client, &mock, 2).await;
        assert!(
            !is_refused(&client).await,
            "a success starts the count over"
        );
        crash_calls(&client, &mock, 3).await;

        let sent = mock.count("tools/call");
        let reply = client.call("mock_echo", json!({})).await;
        assert_eq!(reply.result()["isError"], true);
        for words in ["mock", "not sent", "Do not retry"] {
            assert_contains(reply.text(), words);
        }
        let mut numbers = reply.text().split(' ').filter_map(|it| it.parse().ok());
        let seconds: u32 = numbers.next_back().unwrap();
        assert!((500..=600).contains(&seconds), "{reply:?}");

        let prompt = client.request("prompts/get", json!({"name": "mock_greet"}));
        assert_eq!(prompt.await.error()["data"]["outcome"], "not_sent");
        assert_eq!(mock.count("tools/call"), sent);
        assert_eq!(client.reach("other_echo").await, ["other", "echo"]);
    })
    .await;
}

#[tokio::test]
async fn timeouts_open_it_and_evict_nothing_and_a_reset_closes_it() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let keys = json!({"tool_call_timeout": 0.2});
    let client = any_client(long_cooldown().server_with(&mock, keys)).await;
    for _ in 0..3 {
        assert_outcome_unknown(&client.send(hold()).await);
    }
    assert!(is_refused(&client).await);

    post_as_admin(client.gateway(), "/api/mcp/cache/reset").await;
    assert_outcome_unknown(&client.send(hold()).await);
    mock.wait_for("tools/call", 4).await;
    assert_eq!(mock.pids().len(), 1);
    assert!(is_running(mock.pids()[0]));
}

#[tokio::test]
async fn after_the_cooldown_one_probe_goes_through_and_its_success_closes_it() {
    let mock = Mock::start("mock", Upstream::MODERN_STDIO);
    let setup = setup().limits(json!({"breaker_cooldown_seconds": 0.2}));
    let client = any_client(setup.server(&mock)).await;
    crash_calls(&client, &mock, 3).await;

    let (prober, calls) = (client.clone(), mock.count("tools/call"));
    let probe = tokio::spawn(async move {
        let admitted = || async {
            Some(prober.send(hold()).await).filter(|reply| reply.result()["isError"] != true)
        };
        eventually("a probe to be let through", admitted).await
    });
    let call = mock.next_call().await;
    assert!(is_refused(&client).await, "the probe is still out");
    assert_eq!(mock.count("tools/call"), calls + 1);
    call.reply_text("well again");
    assert_eq!(probe.await.unwrap().text(), "well again");
    assert!(!is_refused(&client).await);
}

#[tokio::test]
async fn a_servers_own_errors_neither_count_nor_evict() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::LEGACY_HTTP];
    each(upstreams, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = any_client(long_cooldown().server(&mock)).await;
        for code in [None, Some(-32602), Some(-32603)] {
            for _ in 0..10 {
                let (exchange, call) = begin_held(&client, &mock, hold()).await;
                match code {
                    Some(code) => call.fail(json!({"code": code, "message": "its own"})),
                    None => call.reply(json!({"content": [], "isError": true})),
                }
                assert_eq!(exchange.reply().await["error"]["code"].as_i64(), code);
            }
        }
        assert!(!is_refused(&client).await);
        assert_eq!(mock.peers().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn one_users_401_locks_out_nobody() {
    let upstreams = [Upstream::LEGACY_HTTP, Upstream::MODERN_HTTP];
    each(upstreams, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let is_adas = |it: &Received| it["params"]["arguments"]["user"] == "ada";
        mock.script()
            .intercept(move |it| is_adas(it).then(|| HttpReply::error(401, "No")));
        let gateway = long_cooldown().server(&mock).serve().await;
        let [ada, bob] = ["ada", "bob"].map(|user| caller(&gateway, user, "one"));
        for _ in 0..5 {
            let reply = ada.call("mock_echo", json!({"user": "ada"})).await;
            reply.assert_error_names("401");
        }
        assert!(!is_refused(&bob).await);
        assert_eq!(gateway.status("mock").await["state"], "ready");
    })
    .await;
}

#[tokio::test]
async fn one_users_crashing_child_locks_out_only_that_user() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = long_cooldown().server(&mock).serve().await;
    let [ada, bob] = ["ada", "bob"].map(|user| caller(&gateway, user, "one"));
    let bobs = pid_serving(&bob, &mock).await;
    crash_calls(&ada, &mock, 3).await;

    assert_eq!(pid_serving(&bob, &mock).await, bobs);
    assert!(is_refused(&ada).await);
    assert_eq!(gateway.status("mock").await["state"], "ready");
}

#[tokio::test]
async fn a_shared_childs_crashes_count_for_everyone() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = long_cooldown().server_with(&mock, json!({"isolation": "shared"}));
    let gateway = setup.serve().await;
    for user in ["ada", "bob", "eve"] {
        crash_calls(&caller(&gateway, user, "one"), &mock, 1).await;
    }
    assert!(is_refused(&caller(&gateway, "joe", "one")).await);
}
