//! Large results are read only when there is memory for them.

use std::time::Duration;

use futures_util::future::join_all;

use super::*;

/// More than the sockets between the gateway and a client hold.
const LARGE: usize = 8_000_000;

/// Has room for one large result of each of two users.
fn tight(mock: &Mock, keys: Value) -> Setup {
    mock.script()
        .tool("large", async |call| call.reply_text(&"x".repeat(LARGE)));
    let limits = json!({"max_message_bytes": LARGE + 1000, "max_buffered_bytes": 2 * LARGE});
    shared().server_with(mock, keys).limits(limits)
}

fn large() -> Request {
    Request::call("mock_large", json!({}))
}

#[tokio::test]
async fn a_result_waits_behind_its_users_unread_one_past_its_timeout_and_holds_up_nobody_else() {
    each(
        [
            Upstream::MODERN_HTTP,
            Upstream::LEGACY_STREAM,
            Upstream::LEGACY_STDIO,
        ],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let gateway = tight(&mock, json!({"tool_call_timeout": 8})).serve().await;
            let [ada, bob] = ada_and_bob(&gateway);
            let unread = ada.http_request(&large()).send().await.unwrap();
            let mut waiting = ada.begin(large());
            mock.wait_for("tools/call", 2).await;

            assert_eq!(bob.send(large()).await.text().len(), LARGE);
            assert_eq!(
                in_thread(&gateway, "ada", "other")
                    .send(echo())
                    .await
                    .text(),
                "echo"
            );
            // The response begins as a stream after 15 s with no reply.
            waiting.status().await;
            drop(unread);
            let reply = waiting.reply().await;
            assert_eq!(reply.header("content-type"), Some("text/event-stream"));
            assert_eq!(reply.text().len(), LARGE);
        },
    )
    .await;
}

#[tokio::test]
async fn results_that_arrive_together_all_get_through() {
    each(
        [
            Upstream::MODERN_HTTP,
            Upstream::MODERN_STREAM,
            Upstream::LEGACY_SSE,
        ],
        async |upstream| {
            let mock = Mock::start("mock", upstream);
            let clients = ada_and_bob(&tight(&mock, json!({})).serve().await);
            let calls = clients.iter().cycle().take(4).map(|it| it.send(large()));
            assert!(
                join_all(calls)
                    .await
                    .iter()
                    .all(|it| it.text().len() == LARGE)
            );
        },
    )
    .await;
}

#[tokio::test]
async fn a_background_result_waits_too_and_is_stored_whole() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let gateway = tight(&mock, json!({"background_tools": ["hold"]}))
        .serve()
        .await;
    let [ada, _] = ada_and_bob(&gateway);
    let unread = ada.http_request(&large()).send().await.unwrap();
    let mut ids = Vec::new();
    for _ in 0..2 {
        ids.push(crate::tasks::start(&ada, "mock_hold", json!({})).await);
        mock.next_call().await.reply_text(&"x".repeat(LARGE));
    }
    let is_completed = async |id| {
        let reply = ada
            .call("get_background_task", json!({"task_id": id}))
            .await;
        (reply.structured()["status"] == "completed").then_some(())
    };
    let early = eventually("a result", || is_completed(&ids[0]));
    assert!(
        tokio::time::timeout(Duration::from_secs(8), early)
            .await
            .is_err()
    );
    drop(unread);
    for id in &ids {
        eventually("a result", || is_completed(id)).await;
    }
}
