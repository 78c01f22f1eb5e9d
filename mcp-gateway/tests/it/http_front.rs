//! The HTTP front's own behaviour, whatever is behind it.

use crate::support::*;

async fn status_with(client: &Client, header: &str, value: &str) -> Option<u16> {
    let request = Request::new("tools/list", json!({})).header(header, value);
    client.begin(request).reply().await.status
}

#[tokio::test]
async fn only_loopback_and_the_public_host_pass_the_host_check() {
    let settings = json!({"public_url": "https://gateway.example/mcp"});
    let gateway = setup().settings(settings).serve().await;
    for era in Era::ALL {
        let client = gateway.connect(era).await;
        for (host, status) in [
            ("localhost:8765", 200),
            ("127.0.0.1", 200),
            ("[::1]:8765", 200),
            ("gateway.example", 200),
            ("other.example", 403),
            ("localhost.other.example", 403),
            ("127.0.0.1.other.example:8765", 403),
        ] {
            let got = status_with(&client, "host", host).await;
            assert_eq!(got, Some(status), "for {host}");
        }
    }
}

#[tokio::test]
async fn only_its_own_and_listed_origins_pass_the_origin_check() {
    let settings = json!({"allowed_origins": ["https://app.example"]});
    let gateway = setup().settings(settings).serve().await;
    for era in Era::ALL {
        let client = gateway.connect(era).await;
        for (origin, status) in [
            (gateway.url("").as_str(), 200),
            ("https://app.example", 200),
            ("http://app.example", 403),
            ("https://app.example.other.example", 403),
            ("http://localhost.other.example", 403),
            ("null", 403),
        ] {
            let got = status_with(&client, "origin", origin).await;
            assert_eq!(got, Some(status), "for {origin}");
        }
    }
}

#[tokio::test]
async fn the_admin_routes_need_the_key_and_a_good_host() {
    let gateway = setup().serve().await;
    let url = gateway.url("/api/mcp/servers");
    let admin = || gateway.admin(Method::GET, "/api/mcp/servers");
    for (request, status) in [
        (admin(), 200),
        (admin().header("host", "other.example"), 403),
        (http_client().get(&url), 401),
        (http_client().get(&url).bearer_auth("a-guess"), 401),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn healthz_answers_while_a_server_is_still_starting() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.pause();
    let gateway = setup().server(&mock).serve().await;
    let response = within("healthz", http_client().get(gateway.url("/healthz")).send());
    assert_eq!(response.await.unwrap().status(), 200);
    assert_eq!(gateway.status("mock").await["state"], "starting");
}

#[tokio::test]
async fn both_spellings_of_the_endpoint_are_served_without_a_redirect() {
    let gateway = setup().serve().await;
    for era in Era::ALL {
        for path in ["/mcp", "/mcp/"] {
            let client = gateway.connect(Profile::from(era).path(path)).await;
            assert_eq!(client.names("tools").await, [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_reply_is_json_unless_another_message_comes_first() {
    let mock = Mock::start("mock", Upstream::LEGACY_STREAM);
    let gateway = setup().server(&mock).serve().await;
    for era in Era::ALL {
        let client = gateway.connect(era).await;
        let plain = client.request("tools/list", json!({})).await;
        assert_eq!(plain.header("content-type"), Some("application/json"));

        let (exchange, call) = begin_held(&client, &mock, hold().progress(1)).await;
        call.progress(1, "first");
        call.reply_text("then");
        let streamed = exchange.reply().await;
        assert_eq!(streamed.header("content-type"), Some("text/event-stream"));
        assert_eq!(streamed.header("x-accel-buffering"), Some("no"));
    }
}

#[tokio::test]
async fn a_second_get_stream_replaces_the_first() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let client = any_client(setup().server(&mock)).await;
    client.names("tools").await;
    let mut first = client.open_stream().await;
    let mut second = client.open_stream().await;
    while first.next_or_end().await.is_some() {}
    drop(first);

    mock.script().add_tool("new");
    mock.announce_change("tools", 1).await;
    second.until("notifications/tools/list_changed").await;
    drop(second);
    client.open_stream().await;
}

/// One test for all three, because each takes a whole keep-alive interval.
#[tokio::test]
async fn quiet_streams_get_comments_and_a_slow_reply_becomes_a_stream() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let legacy = gateway.connect(Era::Legacy).await;
    let modern = gateway.connect(Era::Modern).await;
    let mut streams = [legacy.open_stream().await, modern.listen(&[]).await];
    let (mut slow, call) = begin_held(&modern, &mock, hold()).await;

    for stream in &mut streams {
        stream.comment().await;
    }
    assert_eq!(slow.status().await, 200);
    call.reply_text("at last");
    let reply = slow.reply().await;
    assert_eq!(reply.header("content-type"), Some("text/event-stream"));
    assert_eq!(reply.text(), "at last");
}
