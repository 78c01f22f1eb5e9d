//! The log's two formats, and what of the trail reaches it.

use super::*;

#[tokio::test]
async fn json_logs_are_one_object_a_line_and_a_flood_of_denials_is_cut_short() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let setup = setup().server(&mock).env("MCP_GATEWAY_LOG_FORMAT", "json");
    let gateway = setup.serve().await;
    let client = gateway.connect(Era::Modern).await;
    client.call("mock_echo", json!({})).await;
    for _ in 0..100 {
        fetch(&gateway, "/api/mcp/servers", None).await;
    }
    assert_eq!(records(&gateway, "kind=denial&limit=1000").await.len(), 100);
    let restart = gateway.admin(Method::POST, "/api/mcp/servers/a%0Ab/restart");
    restart.send().await.unwrap();
    gateway.wait_for_log(&["admin change"]).await;
    gateway.stop().await;

    let log = gateway.log();
    let parse = |line| serde_json::from_str::<Value>(line).expect(line);
    let lines: Vec<_> = log.lines().map(parse).collect();
    let saying = |message: &str| Vec::from_iter(lines.iter().filter(|it| it["message"] == message));
    assert!((20..100).contains(&saying("denied").len()));
    let change = saying("admin change")[0];
    assert_eq!([&change["level"], &change["server"]], ["INFO", "a\nb"]);
    assert!(change["timestamp"].is_string());
    assert_lacks(&log, "tools/call");
}

#[tokio::test]
async fn an_unknown_format_is_named_and_text_stays_on_its_line() {
    let gateway = setup().env("MCP_GATEWAY_LOG_FORMAT", "xml").serve().await;
    gateway.wait_for_log(&["xml", "write text or json"]).await;
    let restart = gateway.admin(Method::POST, "/api/mcp/servers/a%0Ab/restart");
    restart.send().await.unwrap();
    gateway.wait_for_log(&["admin change", r#""a\nb""#]).await;
}
