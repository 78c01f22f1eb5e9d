//! However the gateway ends, calls get their chance and no process is left.

use crate::support::*;

/// A child that ignores EOF and SIGTERM, behind a shell that does not `exec` it.
fn stubborn() -> (Mock, Setup) {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    mock.script().ignores_eof = true;
    let setup = setup();
    let script = r#"trap '' TERM; echo $$ >> "$3"; "$1" "$2"; true"#;
    let wrapper = setup.directory().join("wrapper.sh");
    std::fs::write(&wrapper, script).unwrap();
    let (port, shells) = (mock.address().port(), setup.directory().join("shells"));
    let arguments = json!([wrapper, Mock::PROGRAM, port.to_string(), shells]);
    let setup = setup.entry("mock", json!({"command": "sh", "args": arguments}));
    (mock, setup)
}

/// Every shell and every child that has been started.
fn tree(mock: &Mock, setup: &Setup) -> Vec<u32> {
    let shells = std::fs::read_to_string(setup.directory().join("shells")).unwrap();
    let shells = shells.lines().map(|pid| pid.parse().unwrap());
    shells.chain(mock.pids()).collect()
}

async fn start_children(client: &Client, count: usize) {
    for thread in 1..count {
        let context = json!({"thread": format!("thread-{thread}")});
        let request = Request::call("mock_echo", json!({})).meta("mcp-gateway/context", context);
        client.send(request).await.result();
    }
}

#[tokio::test]
async fn a_stop_ends_every_process_tree() {
    each(Front::ALL, async |front| {
        let (mock, setup) = stubborn();
        let client = setup.start(front).await.connect(Era::Legacy).await;
        start_children(&client, 20).await;
        let pids = tree(&mock, &setup);
        assert_eq!(pids.iter().filter(|pid| is_running(**pid)).count(), 40);

        client.gateway().stop().await;
        wait_until_ended(&pids).await;
        assert!(mock.peers().iter().all(|peer| peer.saw_eof()));
    })
    .await;
}

#[tokio::test]
async fn no_process_outlives_a_killed_gateway() {
    each(Front::ALL, async |front| {
        let (mock, setup) = stubborn();
        let client = setup.start(front).await.connect(Era::Legacy).await;
        start_children(&client, 3).await;
        let pids = tree(&mock, &setup);
        assert_eq!(pids.iter().filter(|pid| is_running(**pid)).count(), 6);

        client.gateway().signal(Signal::KILL);
        assert_eq!(client.gateway().exited().await, None);
        wait_until_ended(&pids).await;
    })
    .await;
}

#[tokio::test]
async fn a_one_off_command_leaves_no_process() {
    let commands: [&[&str]; 3] = [&["check", "--connect"], &["tools"], &["call", "mock_echo"]];
    each(commands, async |command| {
        let (mock, setup) = stubborn();
        assert_eq!(setup.run(command).await.code, Some(0));
        wait_until_ended(&tree(&mock, &setup)).await;
    })
    .await;
}

#[tokio::test]
async fn a_signal_lets_calls_in_progress_finish() {
    each([Signal::TERM, Signal::INT], async |signal| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().limits(json!({"shutdown_grace_seconds": 600}));
        let client = any_client(setup.server(&mock)).await;
        let (gateway, mut stream) = (client.gateway(), client.open_stream().await);
        let (exchange, call) = begin_held(&client, &mock, hold()).await;

        gateway.signal(signal);
        // An idle stream must not hold the gateway up, and its end shows that the stop has begun.
        assert!(stream.next_or_end().await.is_none());
        call.reply_text("finished");
        assert_eq!(exchange.reply().await.text(), "finished");
        assert_eq!(gateway.exited().await, Some(0));
        wait_until_ended(&mock.pids()).await;
    })
    .await;
}

#[tokio::test]
async fn a_call_that_outlasts_the_grace_does_not_keep_the_gateway() {
    each(Front::ALL, async |front| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().limits(json!({"shutdown_grace_seconds": 0.2}));
        let gateway = setup.server(&mock).start(front).await;
        let client = gateway.connect(Era::Legacy).await;
        let _held = begin_held(&client, &mock, hold()).await;
        gateway.signal(Signal::TERM);
        assert_eq!(gateway.exited().await, Some(0));
        wait_until_ended(&mock.pids()).await;
    })
    .await;
}

#[tokio::test]
async fn the_stdio_front_answers_what_it_read_before_eof() {
    each(Era::ALL, async |era| {
        let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
        let setup = setup().limits(json!({"shutdown_grace_seconds": 600}));
        let gateway = setup.server(&mock).start(Front::Stdio).await;
        let client = gateway.connect(era).await;
        let _stream = client.listen(&[]).await;
        let exchange = client.begin(hold());
        gateway.close_stdin();
        mock.next_call().await.reply_text("late");
        assert_eq!(exchange.reply().await.text(), "late");
        assert_eq!(gateway.exited().await, Some(0));
    })
    .await;
}

#[tokio::test]
async fn a_stop_completes_subscriptions_and_deletes_upstream_sessions() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let gateway = setup().server(&mock).serve().await;
    let client = gateway.connect(Era::Modern).await;
    client.reach("mock_echo").await;
    let stream = client.listen(&[]).await;
    let id = stream.id();
    gateway.stop().await;
    let end = stream.reply().await;
    assert_eq!(end.result()["_meta"][meta::SUBSCRIPTION], id);
    mock.wait_for("DELETE", 1).await;
}
