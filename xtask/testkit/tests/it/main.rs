//! The kit can fail: a test that passes with it has been held to something.

#![cfg(test)]

use serde_json::{Value, json};
use testkit::{Era, Mock, Upstream, each, http_client, meta};

async fn list_tools(mock: &Mock, params: Value) {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params});
    let post = http_client().post(mock.url()).json(&request);
    let post = post.header("accept", "application/json, text/event-stream");
    assert_eq!(post.send().await.unwrap().status(), 400);
}

#[tokio::test]
#[should_panic(expected = "all but the handshake names a session")]
async fn a_legacy_mock_fails_a_test_that_skips_the_handshake() {
    list_tools(&Mock::start("mock", Upstream::LEGACY_HTTP), json!({})).await;
}

#[tokio::test]
#[should_panic(expected = "the headers mirror the body")]
async fn a_modern_mock_fails_a_test_that_leaves_out_the_headers() {
    let params = json!({"_meta": {meta::VERSION: Era::Modern.version(), meta::CAPABILITIES: {}}});
    list_tools(&Mock::start("mock", Upstream::MODERN_HTTP), params).await;
}

#[tokio::test]
#[should_panic(expected = "failed for [2, 4]")]
async fn each_runs_every_case_and_names_those_that_failed() {
    each(1..=5, async |number| assert_eq!(number % 2, 1)).await;
}
