//! Finding out which era and transport a server speaks.

use crate::support::*;

fn in_thread(thread: &str) -> Profile {
    Profile::from(Era::Legacy).header("x-mcp-thread", thread)
}

#[tokio::test]
async fn a_legacy_server_is_probed_once_however_it_takes_the_probe() {
    let reactions = [OnProbe::Refuse, OnProbe::Ignore, OnProbe::Exit];
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::LEGACY_HTTP];
    let cases = upstreams.map(|upstream| reactions.map(|reaction| (upstream, reaction)));
    each(cases.concat(), async |(upstream, reaction)| {
        let mock = Mock::start("mock", upstream);
        mock.script().on_probe = reaction;
        let gateway = setup().server(&mock).serve().await;
        for thread in ["one", "two"] {
            let client = gateway.connect(in_thread(thread)).await;
            assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        }
        assert_eq!(mock.record()[0].kind(), "server/discover");
        assert_eq!(mock.count("server/discover"), 1);
        assert_eq!(mock.count("initialize"), 3, "discovery and two threads");
        assert_eq!(gateway.status("mock").await["era"], "legacy");
    })
    .await;
}

#[tokio::test]
async fn a_modern_server_is_spoken_to_in_its_own_era() {
    each(Upstream::of(Era::Modern), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let gateway = setup().server(&mock).serve().await;
        let client = gateway.connect(in_thread("one")).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        let status = gateway.status("mock").await;
        assert_eq!(status["era"], "modern");
        assert_eq!(status["protocol_version"], Era::Modern.version());
    })
    .await;
}

/// A first `npx` run downloads for longer than the probe waits.
#[tokio::test]
async fn a_server_that_starts_slower_than_the_probe_waits_still_connects() {
    let upstreams = [Upstream::LEGACY_STDIO, Upstream::MODERN_STDIO];
    each(upstreams, async |upstream| {
        let mock = Mock::start("mock", upstream);
        // The handshake is sent once the gateway has stopped waiting for the probe alone.
        mock.script().silent_until = Some("initialize");
        let gateway = setup().server(&mock).serve().await;
        let client = gateway.connect(Era::Modern).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);

        let record = mock.record();
        assert_eq!(
            [record[0].kind(), record[1].kind()],
            ["server/discover", "initialize"]
        );
        let status = gateway.status("mock").await;
        assert_eq!(status["protocol_version"], upstream.era.version());
        assert_eq!(mock.pids().len(), 1, "a slow start is paid for once");
    })
    .await;
}

#[tokio::test]
async fn a_server_pinned_to_legacy_is_never_probed() {
    each(Upstream::of(Era::Legacy), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = any_client(setup().server_with(&mock, json!({"protocol": "legacy"}))).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        assert_eq!(mock.count("server/discover"), 0);
    })
    .await;
}

#[tokio::test]
async fn a_server_pinned_to_modern_is_never_sent_a_handshake() {
    let modern = Mock::start("modern", Upstream::MODERN_STDIO);
    let legacy = Mock::start("legacy", Upstream::LEGACY_STDIO);
    let pin = json!({"protocol": "modern"});
    let setup = setup().server_with(&modern, pin.clone());
    let client = any_client(setup.server_with(&legacy, pin)).await;
    assert_eq!(client.reach("modern_echo").await, ["modern", "echo"]);
    failure_of(client.gateway(), "legacy").await;
    assert_eq!(modern.count("initialize") + legacy.count("initialize"), 0);
}

#[tokio::test]
async fn a_revision_that_the_gateway_lacks_is_named() {
    let upstreams = [
        Upstream::LEGACY_STDIO,
        Upstream::MODERN_STDIO,
        Upstream::MODERN_HTTP,
    ];
    each(upstreams, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.script().version = "2099-01-01";
        let gateway = setup().server(&mock).serve().await;
        assert_contains(failure_of(&gateway, "mock").await, "2099-01-01");
        assert_eq!(mock.count("tools/list"), 0);
    })
    .await;
}

#[tokio::test]
async fn a_url_without_a_type_finds_its_transport() {
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = any_client(setup().server_with(&mock, json!({"type": null}))).await;
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        assert_eq!(mock.record()[0].kind(), "server/discover");
    })
    .await;
}

#[tokio::test]
async fn a_server_that_never_answers_meets_the_start_timeout() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        mock.pause();
        let setup = setup().server_with(&mock, json!({"connect_timeout": 0.3}));
        let client = any_client(setup).await;
        assert_eq!(client.names("tools").await, [""; 0]);
        assert_contains(failure_of(client.gateway(), "mock").await, "timeout");
    })
    .await;
}
