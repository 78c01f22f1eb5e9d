//! `ttlMs` and `cacheScope`, and lists that change without a word.

use std::time::Instant;

use crate::support::*;

fn caching(name: &str, ttl_ms: u64, scope: &'static str) -> Mock {
    let mock = Mock::start(name, Upstream::MODERN_HTTP);
    mock.script().add_resource("demo://thing", name).ttl_ms = ttl_ms;
    mock.script().cache_scope = scope;
    mock
}

fn cacheable() -> [Request; 5] {
    let list = |list: &str| Request::new(&format!("{list}/list"), json!({}));
    [
        list("tools"),
        list("prompts"),
        list("resources"),
        list("resources/templates"),
        Request::new("resources/read", json!({"uri": "demo://thing"})),
    ]
}

#[tokio::test]
async fn hints_are_merged_to_the_strictest() {
    let cases = [("public", "public"), ("private", "private")];
    each(cases, async |(second_scope, merged_scope)| {
        let first = caching("first", 900_000, "public");
        let second = caching("second", 200_000, second_scope);
        let gateway = setup().server(&first).server(&second).serve().await;
        let client = gateway.client(Era::Modern);
        let [lists @ .., read] = cacheable();
        for list in lists {
            let reply = client.send(list).await;
            let ttl = reply.result()["ttlMs"].as_u64().unwrap();
            assert!((1..=200_000).contains(&ttl), "{reply:?}");
            assert_eq!(reply.result()["cacheScope"], merged_scope);
        }
        let read = client.send(read).await;
        assert_eq!(read.result()["ttlMs"], 900_000, "a read is one server's");
    })
    .await;
}

#[tokio::test]
async fn modern_clients_always_get_hints_and_legacy_clients_never_do() {
    each(Route::over_http(), async |route| {
        let mock = Mock::start("mock", route.upstream);
        mock.script().add_resource("demo://thing", "thing");
        let client = setup().server(&mock).connect(route).await;
        for request in cacheable() {
            let reply = client.send(request).await;
            for hint in ["ttlMs", "cacheScope"] {
                let is_there = reply.result().get(hint).is_some();
                assert_eq!(is_there, route.client == Era::Modern, "{reply:?}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn an_expired_list_is_served_while_one_refresh_runs() {
    let mock = caching("mock", 1, "public");
    let client = any_client(setup().server(&mock)).await;
    let old = client.names("tools").await;
    let before = mock.count("tools/list");
    mock.script().on("tools/list", Call::hold).add_tool("new");

    let refreshing = || async {
        assert_eq!(client.names("tools").await, old);
        (mock.count("tools/list") > before).then_some(())
    };
    eventually("a list to start a refresh", refreshing).await;
    for _ in 0..20 {
        assert_eq!(client.names("tools").await, old);
    }
    assert_eq!(mock.count("tools/list"), before + 1);
    mock.next_call().await.answer_as_usual();
    client.wait_for_tool("mock_new").await;
}

#[tokio::test]
async fn a_list_that_is_always_stale_is_not_fetched_for_every_request() {
    let mock = caching("mock", 0, "public");
    let started = Instant::now();
    let client = any_client(setup().server(&mock)).await;
    for _ in 0..100 {
        client.names("tools").await;
    }
    let fetched = mock.count("tools/list") as u64;
    assert!(fetched <= 2 + started.elapsed().as_secs(), "{fetched}");
}

#[tokio::test]
async fn a_cache_reset_finds_a_change_that_nobody_announced() {
    each(
        [Upstream::LEGACY_STDIO, Upstream::MODERN_HTTP],
        async |it| {
            let mock = Mock::start("mock", it);
            let client = any_client(setup().server(&mock)).await;
            client.names("tools").await;
            mock.script().add_tool("quiet");
            let reset = client.gateway().admin(Method::POST, "/api/mcp/cache/reset");
            assert_eq!(reset.send().await.unwrap().status(), 200);
            client.wait_for_tool("mock_quiet").await;
        },
    )
    .await;
}
