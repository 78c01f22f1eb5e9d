//! Listing and calling tools, from either era to either era.

use crate::support::*;

in_every_era_pair!(
    tools_are_listed_and_called,
    errors_pass_unchanged,
    calls_overlap_on_one_connection,
);

async fn tools_are_listed_and_called(route: Route) {
    let (_mock, client) = connect(route).await;
    let names = client.names("tools").await;
    assert_eq!(names, ["mock_ask", "mock_echo", "mock_hold"]);

    let arguments = json!({"city": "Zürich", "days": [1, 2]});
    let reply = client.call("mock_echo", arguments.clone()).await;
    let echo = json!({"server": "mock", "tool": "echo", "arguments": arguments});
    assert_eq!(reply.structured(), &echo);

    let unknown = client.call("mock_absent", json!({})).await;
    assert_eq!(unknown.error()["code"], -32602);
    unknown.assert_error_names("mock_absent");
    assert!(client.strays().is_empty(), "{:?}", client.strays());
}

async fn errors_pass_unchanged(route: Route) {
    let (mock, client) = connect(route).await;
    let error = json!({"code": 4711, "message": "over quota", "data": {"retry": [1, null]}});
    let (exchange, call) = begin_held(&client, &mock, hold().id("mine")).await;
    call.fail(error.clone());
    let reply = exchange.reply().await;
    reply.assert_refused(200, 4711);
    assert_eq!((reply.error(), &reply["id"]), (&error, &json!("mine")));
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
}

async fn calls_overlap_on_one_connection(route: Route) {
    let (mock, client) = connect(route).await;
    let request = |number: usize| Request::call("mock_hold", json!({"number": number}));
    let exchanges: Vec<Exchange> = (0..12).map(|it| client.begin(request(it))).collect();
    let mut calls = Vec::new();
    for _ in &exchanges {
        calls.push(mock.next_call().await);
    }
    for call in calls.iter().rev() {
        call.reply_text(&call.arguments()["number"].to_string());
    }
    for (number, exchange) in exchanges.into_iter().enumerate() {
        assert_eq!(exchange.reply().await.text(), number.to_string());
    }
    assert!(mock.peers().len() <= 1, "one child or session serves all");
}

#[tokio::test]
async fn every_kind_of_server_sits_behind_one_endpoint() {
    let mocks = Upstream::ALL.map(|it| Mock::start(&format!("{:?}{:?}", it.era, it.transport), it));
    let gateway = mocks.iter().fold(setup(), Setup::server).serve().await;
    for era in Era::ALL {
        let client = gateway.connect(era).await;
        assert_eq!(client.names("tools").await.len(), 3 * mocks.len());
        for mock in &mocks {
            let reached = client.reach(&format!("{}_echo", mock.name())).await;
            assert_eq!(reached, [mock.name(), "echo"]);
        }
    }
}

#[tokio::test]
async fn every_legacy_revision_is_spoken_on_both_sides() {
    let versions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
    each(versions, async |version| {
        let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
        mock.script().version = version;
        let gateway = setup().server(&mock).serve().await;
        let profile = Profile::from(Era::Legacy).version(version);
        let client = gateway.connect(profile).await;
        assert_eq!(client.introduction().await["protocolVersion"], version);
        assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
        assert_eq!(gateway.status("mock").await["protocol_version"], version);
    })
    .await;
}

#[tokio::test]
async fn a_call_needs_no_list_before_it_and_no_arguments() {
    each(Route::to(Upstream::LEGACY_STDIO), async |route| {
        let (_mock, client) = connect(route).await;
        let params = json!({"name": "mock_echo"});
        assert_eq!(client.request("tools/call", params).await.text(), "echo");
    })
    .await;
}

#[tokio::test]
async fn the_session_stays_warm_between_calls_and_clients() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let gateway = setup().server(&mock).serve().await;
        for era in [Era::Legacy, Era::Modern, Era::Legacy] {
            let client = gateway.connect(era).await;
            client.names("tools").await;
            client.reach("mock_echo").await;
        }
        let handshakes = usize::from(upstream.era == Era::Legacy);
        assert_eq!(mock.count("notifications/initialized"), handshakes);
        assert_eq!(mock.count("tools/list"), 1);
    })
    .await;
}

#[tokio::test]
async fn a_connection_lost_mid_call_fails_it_without_a_replay() {
    each(Upstream::ALL, async |upstream| {
        let mock = Mock::start("mock", upstream);
        let client = any_client(setup().server(&mock)).await;
        let (exchange, call) = begin_held(&client, &mock, hold()).await;
        call.crash(3);
        assert_outcome_unknown(&exchange.reply().await);
        assert_eq!(mock.count("tools/call"), 1);
    })
    .await;
}
