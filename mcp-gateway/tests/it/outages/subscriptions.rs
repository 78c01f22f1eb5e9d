//! A legacy session's subscriptions, when the process that had them dies.

use super::*;

/// Reads `stream` up to the end of the next line that begins with `start`, and gives the rest of it.
async fn next_line(stream: &mut reqwest::Response, start: &str) -> String {
    let reading = async {
        let mut text = String::new();
        loop {
            text += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
            let mut lines = text.split_inclusive('\n');
            if let Some(rest) = lines.find_map(|it| it.strip_prefix(start)?.strip_suffix('\n')) {
                return rest.to_owned();
            }
        }
    };
    within(start, reading).await
}

#[tokio::test]
async fn they_hold_in_the_next_process_or_the_session_ends() {
    each([true, false], async |is_server_kept| {
        let mock = Mock::start("mock", Upstream::MODERN_STREAM);
        mock.script().add_resource("demo://a", "a");
        let setup = setup().server(&mock);
        let first = any_client(setup.clone()).await;
        let mut stream = first.http(Method::GET).send().await.unwrap();
        first
            .request("resources/subscribe", json!({"uri": "demo://a"}))
            .await
            .result();
        let last_id = next_line(&mut stream, "id: ").await;
        crate::tasks::kill(first.gateway()).await;
        eventually("the subscription to end", async || {
            (mock.subscribers("demo://a") == 0).then_some(())
        })
        .await;

        let setup = if is_server_kept {
            setup
        } else {
            setup.without("mock")
        };
        let moved = setup.serve().await.client(Era::Legacy);
        moved.set_session(&first.session().unwrap());
        let mut stream = moved
            .http(Method::GET)
            .header("last-event-id", last_id)
            .send()
            .await
            .unwrap();
        if is_server_kept {
            mock.announce_update("demo://a").await;
            while !next_line(&mut stream, "data: ")
                .await
                .contains("resources/updated")
            {}
        } else {
            assert_eq!(stream.status(), 404);
            assert_eq!(moved.request("ping", json!({})).await.status, Some(404));
        }
    })
    .await;
}
