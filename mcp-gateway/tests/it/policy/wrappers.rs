//! Tool search does not hide what a call does.

use super::*;

async fn searching(mock: &Mock, policy: Value) -> Client {
    let settings = json!({"tool_search": {"enabled": true}, "approvals": {"wait_seconds": 0}});
    any_client(ruled(mock, policy).settings(settings)).await
}

#[tokio::test]
async fn results_and_wrappers_carry_annotations_and_the_read_only_one_keeps_its_word() {
    let mock = annotated(Upstream::MODERN_HTTP);
    let client = searching(&mock, json!([{"tools": ["*"], "action": "allow"}])).await;
    let tools = client.list("tools").await;
    assert_eq!(
        (
            &tools[1]["name"],
            &tools[1]["annotations"]["destructiveHint"]
        ),
        (&json!("tool_call"), &json!(true))
    );
    assert_eq!(tools[2]["annotations"]["readOnlyHint"], true);
    let found = client
        .call("tool_search", json!({"query": "select:mock_wipe"}))
        .await;
    assert_contains(found.text(), r#""annotations":{"destructiveHint":true}"#);

    let read = async |name| {
        client
            .send(through("tool_call_read_only", name, json!({})))
            .await
    };
    assert_ran(&read("mock_look").await);
    for name in ["mock_echo", "mock_wipe", "tool_call"] {
        assert_not_run(&read(name).await, "not marked read-only");
    }
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_tool_that_declares_itself_destructive_needs_approval_through_tool_call_unless_a_rule_allows_it()
 {
    let mock = annotated(Upstream::MODERN_HTTP);
    let client = searching(
        &mock,
        json!([{"tools": ["mock"], "when": "has(args.trial)", "action": "allow"}]),
    )
    .await;
    let call = async |name, arguments| client.send(through("tool_call", name, arguments)).await;
    assert_ran(&call("mock_echo", json!({})).await);
    assert_ran(&call("mock_wipe", json!({"trial": true})).await);
    assert_not_run(
        &call("mock_wipe", json!({})).await,
        "needs a person's approval",
    );
    assert_eq!(mock.count("tools/call"), 2);
    decide(client.gateway(), "approve").await;
    assert_ran(&call("mock_wipe", json!({})).await);

    // Under its own name, the client's own permissions apply to it.
    client
        .call("tool_search", json!({"query": "select:mock_wipe"}))
        .await;
    assert_ran(&client.call("mock_wipe", json!({})).await);
}
