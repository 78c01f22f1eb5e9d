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

/// Subscribes to `uri` and kills that gateway. Gives the session's client at the next, and its stream.
async fn move_with(mock: &Mock, uri: &str) -> (Client, reqwest::Response) {
    mock.script().add_resource(uri, "a");
    let setup = setup().server(mock);
    let first = any_client(setup.clone()).await;
    let mut stream = first.http(Method::GET).send().await.unwrap();
    first
        .request("resources/subscribe", json!({"uri": uri}))
        .await
        .result();
    let last_id = next_line(&mut stream, "id: ").await;
    crate::tasks::kill(first.gateway()).await;
    until_subscribers(mock, uri, 0).await;
    mock.stop().await;

    let moved = setup.serve().await.client(Era::Legacy);
    moved.set_session(&first.session().unwrap());
    let stream = moved
        .http(Method::GET)
        .header("last-event-id", last_id)
        .send()
        .await;
    (moved, stream.unwrap())
}

async fn until_subscribers(mock: &Mock, uri: &str, count: usize) {
    let are_there = async || (mock.subscribers(uri) == count).then_some(());
    eventually("the subscribers to change", are_there).await;
}

#[tokio::test]
async fn they_hold_in_the_next_process_even_if_their_server_is_down_at_first() {
    let (mock, uri) = (Mock::start("mock", Upstream::MODERN_STREAM), "demo://a");
    let (client, mut stream) = move_with(&mock, uri).await;
    mock.restart().await;
    until_subscribers(&mock, uri, 1).await;
    mock.announce_update(uri).await;
    while !next_line(&mut stream, "data: ")
        .await
        .contains("resources/updated")
    {}
    client
        .request("resources/unsubscribe", json!({"uri": uri}))
        .await
        .result();
    until_subscribers(&mock, uri, 0).await;
}

#[tokio::test]
async fn the_session_ends_if_they_are_too_long_to_carry() {
    let mock = Mock::start("mock", Upstream::MODERN_STREAM);
    let (client, stream) = move_with(&mock, &format!("demo://{}", "a".repeat(5000))).await;
    assert_eq!(stream.status(), 404);
    assert_eq!(client.request("ping", json!({})).await.status, Some(404));
}
