//! Rules on calls, approvals and overrides.

mod admins;
mod commands;
mod overrides;
mod recipes;
mod rules;
mod spellings;
mod users;
mod wrappers;

use crate::support::*;
use crate::upkeep::{post_as_admin, reload};

const ADA: &str = "the-key-that-only-ada-has";
const BOB: &str = "the-key-that-only-bob-has";

/// The mock named `mock`, with the usual tools, `look`, which is read-only, and `wipe`, which is destructive.
fn annotated(upstream: Upstream) -> Mock {
    let mock = Mock::start("mock", upstream);
    for (name, hint) in [("look", "readOnlyHint"), ("wipe", "destructiveHint")] {
        let tool =
            json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {hint: true}});
        mock.script().tools.push(tool.to_string());
    }
    mock
}

fn ruled(mock: &Mock, policy: Value) -> Setup {
    setup().server(mock).settings(json!({"policy": policy}))
}

/// Every call of `mock` needs `approver`, and does not wait for an admin.
fn asking(mock: &Mock, approver: &str) -> Setup {
    let rule =
        json!({"tools": ["mock"], "action": "ask", "approver": approver, "reason": "It is risky."});
    ruled(mock, json!([rule])).settings(json!({"approvals": {"wait_seconds": 0}}))
}

fn with_key(profile: impl Into<Profile>, key: &str) -> Profile {
    profile
        .into()
        .header("authorization", &format!("Bearer {key}"))
}

fn through(wrapper: &str, name: &str, arguments: Value) -> Request {
    Request::call(wrapper, json!({"name": name, "arguments": arguments}))
}

#[track_caller]
fn assert_ran(reply: &Reply) {
    assert_eq!(reply.structured()["server"], "mock", "{reply:?}");
}

#[track_caller]
pub(crate) fn assert_not_run(reply: &Reply, words: &str) {
    assert_eq!(reply.result()["isError"], true, "{reply:?}");
    assert_contains(reply.text(), words);
}

async fn admin_json(gateway: &Gateway, path: &str) -> Value {
    let response = within(path, gateway.admin(Method::GET, path).send())
        .await
        .unwrap();
    response.error_for_status().unwrap().json().await.unwrap()
}

pub(crate) async fn waiting(gateway: &Gateway) -> Vec<Value> {
    serde_json::from_value(admin_json(gateway, "/api/mcp/approvals").await).unwrap()
}

/// The id of the oldest request, once there is one.
pub(crate) async fn oldest_request(gateway: &Gateway) -> String {
    let id = async || Some(waiting(gateway).await.first()?["id"].as_str()?.to_owned());
    eventually("a request for approval", id).await
}

/// Approves or denies the oldest request.
pub(crate) async fn decide(gateway: &Gateway, verb: &str) {
    let path = format!(
        "/api/mcp/approvals/{}/{verb}",
        oldest_request(gateway).await
    );
    assert_eq!(post_as_admin(gateway, &path).await, 200);
}

async fn newest_record(gateway: &Gateway) -> Value {
    admin_json(gateway, "/api/mcp/audit?limit=1").await["records"][0].clone()
}
