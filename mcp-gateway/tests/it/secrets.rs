//! No secret of the config comes back in a log, a status or an error.

use crate::support::*;

/// Every secret here holds this, and none has a shape that a pattern could recognise.
const MARKER: &str = "zq7marker";

fn remote_keys(mock: &Mock) -> Value {
    json!({
        "url": format!("{}?tenant=query-{MARKER}", mock.url()),
        "headers": {"X-Key": format!("header-{MARKER}"), "X-Login": "Custom ${FROM_ENV}"},
    })
}

/// An error page that repeats the request, as debugging servers do.
fn tell_all(received: &Received) -> HttpReply {
    let [key, login] = ["x-key", "x-login"].map(|name| received.header(name).unwrap_or_default());
    let page = format!("{} was sent {key} and {login}", received.target());
    HttpReply::new(500, "text/plain", page)
}

fn verbose() -> Setup {
    let setup = setup().env("MCP_GATEWAY_LOG", "debug");
    setup.env("FROM_ENV", format!("variable-{MARKER}"))
}

#[tokio::test]
async fn servers_that_fail_to_start_reveal_nothing() {
    let child = Mock::start("child", Upstream::LEGACY_STDIO);
    let complaint = format!("bad login env-{MARKER}, given variable-{MARKER}\n");
    child.script().banner = complaint.clone();
    child.script().exit_at_start = Some((complaint, 1));
    let [down, chatty] = ["down", "chatty"].map(|name| Mock::start(name, Upstream::LEGACY_HTTP));
    down.stop().await;
    chatty.script().intercept(|it| Some(tell_all(it)));

    let arguments = json!([child.address().port().to_string(), "--login=${FROM_ENV}"]);
    let child_keys = json!({"args": arguments, "env": {"API_TOKEN": format!("env-{MARKER}")}});
    let setup = (verbose().server_with(&child, child_keys))
        .entry(
            "typo",
            json!({"command": "no-such-server", "args": [MARKER]}),
        )
        .server_with(&down, remote_keys(&down))
        .server_with(&chatty, remote_keys(&chatty));

    let gateway = setup.serve().await;
    for server in ["child", "typo", "down", "chatty"] {
        failure_of(&gateway, server).await;
        assert_lacks(gateway.status(server).await, MARKER);
    }
    gateway.wait_for_log(&["bad login"]).await;
    gateway.stop().await;
    for line in (gateway.log() + &gateway.stdout()).lines() {
        assert_lacks(line, MARKER);
        assert_lacks(line, Setup::ADMIN_KEY);
    }
    let check = setup.run(&["check", "--json", "--connect"]).await;
    assert_lacks(check.stdout + &check.stderr, MARKER);
}

#[tokio::test]
async fn calls_that_fail_reveal_nothing() {
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script()
            .intercept(|it| (it.kind() == "tools/call").then(|| tell_all(it)));
        let client = any_client(verbose().server_with(&mock, remote_keys(&mock))).await;
        assert_lacks(client.call("mock_echo", json!({})).await.error(), MARKER);
        assert_contains(format!("{:?}", mock.last("tools/call")), MARKER);

        mock.stop().await;
        assert_lacks(&client.call("mock_echo", json!({})).await.raw, MARKER);
        assert_lacks(client.gateway().status("mock").await, MARKER);
        assert_lacks(client.gateway().log(), MARKER);
    })
    .await;
}
