//! The names under which tools are exposed.

use std::collections::BTreeMap;

use crate::support::*;

fn offering(server: &str, tools: &[&str]) -> Mock {
    let mock = Mock::start(server, Upstream::LEGACY_HTTP);
    mock.script().set_tools(tools);
    mock
}

/// Each listed name, with the server and tool that a call to it reaches.
async fn routes(client: &Client) -> BTreeMap<String, [String; 2]> {
    let mut routes = BTreeMap::new();
    for name in client.names("tools").await {
        let is_legal = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        assert!(name.chars().all(is_legal), "{name:?} is not a legal name");
        let reached = client.reach(&name).await;
        assert!(routes.insert(name, reached).is_none(), "a name is repeated");
    }
    routes
}

fn tools_reached(routes: &BTreeMap<String, [String; 2]>) -> Vec<&str> {
    let mut tools: Vec<&str> = routes.values().map(|[_, tool]| tool.as_str()).collect();
    tools.sort_unstable();
    tools
}

#[tokio::test]
async fn long_names_are_shortened_distinct_callable_and_the_same_after_a_restart() {
    each([64, 45], async |limit| {
        let tools = ["a", "b"].map(|last| "t".repeat(59) + last);
        let mock = offering(&"s".repeat(30), &[&tools[0], &tools[1]]);
        let naming = json!({"naming": {"max_length": limit}});
        let setup = setup().settings(naming).server(&mock);
        let before = routes(&any_client(setup.clone()).await).await;
        assert!(before.keys().all(|name| name.len() <= limit), "{before:?}");
        assert_eq!(tools_reached(&before), tools);

        mock.script().tools.reverse();
        assert_eq!(routes(&any_client(setup).await).await, before);
    })
    .await;
}

#[tokio::test]
async fn illegal_characters_are_replaced_and_the_server_gets_its_own_names() {
    let tools = ["GET:/x", "a b", "a.b", "a_b", "検索"];
    let mock = offering("My Docs", &tools);
    let routes = routes(&any_client(setup().server(&mock)).await).await;
    assert_eq!(tools_reached(&routes), tools);
    assert_eq!(routes["My_Docs_GET__x"][1], "GET:/x");
}

#[tokio::test]
async fn the_earlier_server_keeps_a_contested_name_whichever_starts_first() {
    let mut runs = Vec::new();
    for late in [0, 1] {
        let mocks = ["one", "two"].map(|name| offering(name, &["search"]));
        let unprefixed = |it: Setup, mock| it.server_with(mock, json!({"tool_name_prefix": false}));
        mocks[late].script().on("tools/list", Call::hold);
        let client = start_in_order(mocks.iter().fold(setup(), unprefixed), &mocks, late);
        runs.push(routes(&client.await).await);
    }
    assert_eq!(runs[0], runs[1]);
    assert_eq!(runs[0]["search"], ["one", "search"]);
    let (contested, reached) = runs[0].last_key_value().unwrap();
    assert_eq!(reached, &["two", "search"]);
    let suffix = contested.strip_prefix("search_").unwrap();
    assert!(suffix.len() == 8 && u32::from_str_radix(suffix, 16).is_ok());
}

/// Lets the `late` one of two mocks list its tools only after the other's are in the catalog.
async fn start_in_order(setup: Setup, mocks: &[Mock; 2], late: usize) -> Client {
    let gateway = setup.serve().await;
    let early = mocks[1 - late].name();
    gateway.wait_for_status(early, |it| it["tools"] == 1).await;
    mocks[late].next_call().await.answer_as_usual();
    gateway.connect(Era::Legacy).await
}

#[tokio::test]
async fn names_are_routed_by_table_and_not_by_their_prefix() {
    let mocks = [offering("a", &["b_c"]), offering("a_b", &["c", "d"])];
    let routes = routes(&any_client(mocks.iter().fold(setup(), Setup::server)).await).await;
    assert_eq!(tools_reached(&routes), ["b_c", "c", "d"]);
    assert_eq!(routes["a_b_c"], ["a", "b_c"]);
    assert_eq!(routes["a_b_d"], ["a_b", "d"]);
}

#[tokio::test]
async fn adding_a_server_renames_nothing() {
    let [first, second] = ["first", "second"].map(|name| offering(name, &["search"]));
    let setup = setup().server(&first);
    let alone = any_client(setup.clone()).await.names("tools").await;
    assert_eq!(alone, ["first_search"]);
    let together = any_client(setup.server(&second)).await.names("tools").await;
    assert_eq!(together, ["first_search", "second_search"]);
}

#[tokio::test]
async fn the_template_and_aliases_choose_names() {
    let mock = offering("docs", &["fetch", "search"]);
    let setup = setup().settings(json!({"naming": {"template": "mcp__{server}__{tool}"}}));
    let setup = setup.server_with(&mock, json!({"aliases": {"search": "look_up"}}));
    let routes = routes(&any_client(setup).await).await;
    assert_eq!(routes.len(), 2);
    assert_eq!(routes["mcp__docs__fetch"], ["docs", "fetch"]);
    assert_eq!(routes["look_up"], ["docs", "search"]);
}
