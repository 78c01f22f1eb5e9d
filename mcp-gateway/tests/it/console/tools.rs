use crate::support::*;

const NARROW_ADMIN: &str = "key-of-a-narrow-admin-0123456789";
const PLAIN_USER: &str = "key-of-a-plain-user-0123456789";

/// `many` has 150 tools and `few` two. There is inbound auth, and tool search is on.
async fn start() -> (Gateway, [Mock; 2]) {
    let [many, few] = ["many", "few"].map(|name| Mock::start(name, Upstream::LEGACY_STDIO));
    let names: Vec<_> = (0..150).map(|n| format!("tool{n:03}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    many.script().set_tools(&names);
    few.script().set_tools(&["read_page", "remove_page"]);
    let settings = json!({
        "tool_search": {"enabled": true},
        "groups": {"readers": {"include": ["few/read_*"]}},
        "auth": {"keys": [
            {"key": NARROW_ADMIN, "user": "narrow", "admin": true, "groups": ["readers"]},
            {"key": PLAIN_USER, "user": "plain"},
        ]},
    });
    let setup = setup().server(&many).server(&few).settings(settings);
    let gateway = setup.serve().await;
    for server in ["many", "few"] {
        let is_ready = |status: &Value| status["state"] == "ready";
        gateway.wait_for_status(server, is_ready).await;
    }
    (gateway, [many, few])
}

async fn get(gateway: &Gateway, token: &str, path: &str) -> (u16, Value) {
    let request = http_client().get(gateway.url(&format!("/api/mcp/console/{path}")));
    let response = request.bearer_auth(token).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn post(gateway: &Gateway, token: &str, body: String) -> (u16, String) {
    let request = http_client().post(gateway.url("/api/mcp/console/call"));
    let request = request.header("content-type", "application/json");
    let response = request.bearer_auth(token).body(body).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

fn call(name: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{name}","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
}

#[tokio::test]
async fn tools_come_in_pages_and_are_found_by_meaning_or_by_letters() {
    let (gateway, _mocks) = start().await;
    for (query, total, count, first) in [
        ("", 152, 100, "many_tool000"),
        ("offset=100", 152, 52, "many_tool100"),
        ("server=few", 2, 2, "few_read_page"),
        ("query=delete", 1, 1, "few_remove_page"),
        ("query=OOL14&server=many", 10, 10, "many_tool140"),
    ] {
        let (_, page) = get(&gateway, Setup::ADMIN_KEY, &format!("tools?{query}")).await;
        let tools = page["tools"].as_array().unwrap();
        assert_eq!(page["total"], total, "{query}");
        assert_eq!((tools.len(), &tools[0]["name"]), (count, &json!(first)));
    }
    let long = format!("tools?query={}", "x".repeat(9000));
    for (path, status) in [
        ("tools?offset=-1", 422),
        (&long, 422),
        ("tool?name=none", 404),
        ("tool?name=few_read_page", 200),
    ] {
        assert_eq!(get(&gateway, Setup::ADMIN_KEY, path).await.0, status);
    }
}

#[tokio::test]
async fn a_try_is_relayed_exactly_and_held_to_the_limits_of_any_call() {
    let (gateway, _mocks) = start().await;
    let arguments = r#"{"z":123456789012345678901234567890,"a":1.0}"#;
    let (status, reply) = post(&gateway, Setup::ADMIN_KEY, call("few_read_page", arguments)).await;
    assert!(status == 200 && reply.contains(arguments), "{reply}");

    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(300), "]".repeat(300));
    for (body, cause) in [
        (call("few_read_page", &deep), "max_nesting_depth"),
        (call("x", "{}").replace("tools/call", "ping"), "tools/call"),
    ] {
        let (status, reply) = post(&gateway, Setup::ADMIN_KEY, body).await;
        assert!(status == 422 && reply.contains(cause), "{reply}");
    }
}

#[tokio::test]
async fn an_api_key_keeps_its_grant_and_must_be_an_admins() {
    let (gateway, _mocks) = start().await;
    for (query, total) in [("", 1), ("query=page", 1), ("query=remove", 0)] {
        let (_, page) = get(&gateway, NARROW_ADMIN, &format!("tools?{query}")).await;
        assert_eq!(page["total"], total, "{query}");
    }
    let hidden = get(&gateway, NARROW_ADMIN, "tool?name=few_remove_page").await;
    assert_eq!(hidden.0, 404);
    for (tool, member) in [("few_read_page", "result"), ("few_remove_page", "error")] {
        let (_, reply) = post(&gateway, NARROW_ADMIN, call(tool, "{}")).await;
        assert!(raw_at(&reply, &[member]).is_some(), "{reply}");
    }
    let refused = post(&gateway, PLAIN_USER, call("few_read_page", "{}")).await;
    assert_eq!(refused.0, 403);
}
