//! The sealed sessions of legacy HTTP clients.

use crate::support::*;

async fn status_of_a_list(client: &Client) -> u16 {
    let request = Request::new("tools/list", json!({}));
    client.begin(request).status().await
}

fn holding(gateway: &Gateway, session: &str) -> Client {
    let client = gateway.client(Era::Legacy);
    client.set_session(session);
    client
}

#[tokio::test]
async fn each_handshake_gets_its_own_session_and_modern_clients_get_none() {
    let gateway = setup().serve().await;
    let first = gateway.connect(Era::Legacy).await.session().unwrap();
    let second = gateway.connect(Era::Legacy).await.session().unwrap();
    assert_ne!(first, second);
    assert!(first.bytes().all(|byte| byte.is_ascii_graphic()));

    let request = Request::new("tools/list", json!({})).header("mcp-session-id", "stale");
    let reply = gateway.client(Era::Modern).send(request).await;
    reply.result();
    assert_eq!(reply.header("mcp-session-id"), None);
}

#[tokio::test]
async fn a_missing_session_is_400_and_one_that_was_not_issued_here_is_404() {
    let (gateway, other) = (setup().serve().await, setup().serve().await);
    assert_eq!(status_of_a_list(&gateway.client(Era::Legacy)).await, 400);

    let real = gateway.connect(Era::Legacy).await.session().unwrap();
    let mut altered = real.clone().into_bytes();
    let middle = &mut altered[real.len() / 2];
    *middle = if *middle == b'A' { b'B' } else { b'A' };
    for forged in [
        "made-up".to_owned(),
        real[..real.len() - 4].to_owned(),
        String::from_utf8(altered).unwrap(),
        other.connect(Era::Legacy).await.session().unwrap(),
    ] {
        let client = holding(&gateway, &forged);
        assert_eq!(status_of_a_list(&client).await, 404, "for {forged}");
        assert_eq!(client.http(Method::GET).send().await.unwrap().status(), 404);
    }
    assert_eq!(status_of_a_list(&holding(&gateway, &real)).await, 200);
}

#[tokio::test]
async fn delete_ends_that_session_its_stream_and_its_calls() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let leaving = gateway.connect(Era::Legacy).await;
    let staying = gateway.connect(Era::Legacy).await;
    let mut stream = leaving.open_stream().await;
    let (_exchange, call) = begin_held(&leaving, &mock, hold()).await;

    let response = leaving.http(Method::DELETE).send().await.unwrap();
    assert!(response.status().is_success());
    while stream.next_or_end().await.is_some() {}
    call.cancelled().await;
    assert_eq!(status_of_a_list(&leaving).await, 404);
    assert_eq!(status_of_a_list(&staying).await, 200);
}

#[tokio::test]
async fn a_session_and_its_capabilities_survive_a_restart() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = setup().server(&mock);
    let before = setup.serve().await;
    let session = before
        .connect(Profile::capable(Era::Legacy))
        .await
        .session();
    before.stop().await;

    let client = setup.serve().await.client(Profile::capable(Era::Legacy));
    client.set_session(&session.unwrap());
    let reply = client.send(ask(&[ELICITATION])).await;
    assert_eq!(reply.structured()["answers"][0], client.answer(ELICITATION));
}

#[tokio::test]
async fn a_handshake_for_an_unknown_revision_is_offered_the_newest_legacy_one() {
    each(Front::ALL, async |front| {
        let profile = Profile::from(Era::Legacy).version("2019-01-01");
        let client = setup().start(front).await.connect(profile).await;
        let offered = &client.introduction().await["protocolVersion"];
        assert_eq!(offered, Era::Legacy.version());
    })
    .await;
}

#[tokio::test]
async fn a_version_header_that_is_not_supported_is_400() {
    let client = any_client(setup()).await;
    let request = Request::new("ping", json!({})).header("mcp-protocol-version", "2019-01-01");
    assert_eq!(client.begin(request).status().await, 400);
}
