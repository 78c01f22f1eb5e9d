//! Discovery: what ends up in the lists.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const LISTS: [&str; 4] = ["tools", "prompts", "resources", "resources/templates"];

#[tokio::test]
async fn every_page_of_every_list_is_read() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().set_tools(&[]).page_size = Some(3);
        for name in ["a", "b", "c", "d", "e", "f", "g"] {
            mock.script()
                .add_tool(name)
                .add_prompt(name)
                .add_resource(&format!("demo://{name}"), name)
                .add_template(&format!("demo://{name}/{{id}}"), name);
        }
        let client = any_client(setup().server(&mock)).await;
        for list in LISTS {
            assert_eq!(client.list(list).await.len(), 7, "{list}");
        }
    })
    .await;
}

/// Serves one new tool per page, for ever.
fn endless(cursor: fn(usize) -> String) -> Mock {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let pages = AtomicUsize::new(0);
    mock.script().on("tools/list", move |call| {
        let page = pages.fetch_add(1, Ordering::Relaxed);
        let tool = json!({"name": format!("tool{page}"), "inputSchema": {"type": "object"}});
        async move { call.reply(json!({"tools": [tool], "nextCursor": cursor(page)})) }
    });
    mock
}

#[tokio::test]
async fn an_endless_list_is_cut_off_at_either_limit_keeping_what_was_found() {
    each(["max_list_pages", "max_list_items"], async |limit| {
        let mock = endless(|page| format!("page-{page}"));
        let client = any_client(setup().limits(json!({limit: 5})).server(&mock)).await;
        assert_eq!(client.names("tools").await.len(), 5);
        assert_eq!(client.reach("mock_tool4").await, ["mock", "tool4"]);
        assert_contains(&client.gateway().status("mock").await["warnings"], limit);
    })
    .await;
}

#[tokio::test]
async fn a_cursor_that_repeats_ends_the_list() {
    let mock = endless(|_| "again".into());
    let client = any_client(setup().server(&mock)).await;
    assert_eq!(client.names("tools").await, ["mock_tool0", "mock_tool1"]);
}

#[tokio::test]
async fn servers_are_discovered_in_parallel_and_once_for_all_clients() {
    let mocks = ["a", "b", "c"].map(|name| Mock::start(name, Upstream::LEGACY_STDIO));
    for mock in &mocks {
        mock.script().on("tools/list", Call::hold);
    }
    let gateway = mocks.iter().fold(setup(), Setup::server).serve().await;
    let list = || Request::new("tools/list", json!({}));
    let lists = [(); 8].map(|()| gateway.client(Era::Modern).begin(list()));

    // No server answers until all three have been asked.
    let mut calls = Vec::new();
    for mock in &mocks {
        calls.push(mock.next_call().await);
    }
    calls.into_iter().for_each(Call::answer_as_usual);
    for list in lists {
        let reply = list.reply().await;
        assert_eq!(reply.result()["tools"].as_array().unwrap().len(), 9);
    }
    assert!(mocks.iter().all(|mock| mock.count("tools/list") == 1));
}

#[tokio::test]
async fn lists_follow_the_files_order_and_then_the_servers_own_names() {
    let mocks = ["zebra", "apple"].map(|name| Mock::start(name, Upstream::LEGACY_HTTP));
    for mock in &mocks {
        mock.script().set_tools(&["second", "first"]);
    }
    let client = any_client(mocks.iter().fold(setup(), Setup::server)).await;
    let expected = ["zebra_first", "zebra_second", "apple_first", "apple_second"];
    assert_eq!(client.names("tools").await, expected);
}

#[tokio::test]
async fn a_dead_server_costs_only_its_own_tools() {
    let [healthy, down, silent] =
        ["healthy", "down", "silent"].map(|name| Mock::start(name, Upstream::LEGACY_HTTP));
    healthy.script().set_tools(&["works"]);
    down.stop().await;
    silent.pause();
    let setup = (setup().limits(json!({"first_list_wait_seconds": 0.2})))
        .entry("missing", json!({"command": "no-such-server"}))
        .entry("malformed", json!({"command": 7}))
        .server_with(&silent, json!({"connect_timeout": 600}));
    let client = any_client(setup.server(&down).server(&healthy)).await;

    client.wait_for_tool("healthy_works").await;
    assert_eq!(client.names("tools").await, ["healthy_works"]);
    assert_eq!(client.reach("healthy_works").await, ["healthy", "works"]);
    failure_of(client.gateway(), "down").await;
    failure_of(client.gateway(), "missing").await;
    client.gateway().wait_for_log(&["malformed"]).await;
}

#[tokio::test]
async fn filters_decide_both_what_is_listed_and_what_can_be_called() {
    let all = ["delete_all", "delete_one", "read", "write"];
    let cases: [(Value, &[&str]); 4] = [
        (json!({"include": ["read"]}), &["read"]),
        (json!({"exclude": ["delete_*"]}), &["read", "write"]),
        (json!({"include": "write", "exclude": "write"}), &["write"]),
        (json!({"include": []}), &all),
    ];
    each(cases, async |(filter, exposed)| {
        let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
        mock.script()
            .set_tools(&all)
            .on("tools/list", async |call| {
                call.log("info", "a notification comes before the list");
                call.answer_as_usual();
            });
        let client = any_client(setup().server_with(&mock, json!({"tools": filter}))).await;
        let names: Vec<String> = exposed.iter().map(|it| format!("mock_{it}")).collect();
        assert_eq!(client.names("tools").await, names);
        for hidden in all.iter().filter(|tool| !exposed.contains(tool)) {
            let reply = client.call(&format!("mock_{hidden}"), json!({})).await;
            assert_eq!(reply.error()["code"], -32602);
        }
        assert_eq!(mock.count("tools/call"), 0);
    })
    .await;
}

#[tokio::test]
async fn a_disabled_server_is_never_started() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server_with(&mock, json!({"enabled": false}))).await;
    assert_eq!(client.names("tools").await, [""; 0]);
    assert_eq!(client.gateway().status("mock").await["state"], "disabled");
    assert_eq!(mock.connections(), 0);
}
