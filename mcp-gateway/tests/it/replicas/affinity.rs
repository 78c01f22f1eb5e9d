//! What lives in one process, and so needs nginx to send a caller back there.

use std::collections::BTreeSet;

use super::*;

/// Enough that all of them landing on one replica by chance is not to be expected.
const USERS: usize = 16;

/// The child process that serves `client`.
async fn child_of(client: &Client, mock: &Mock) -> u32 {
    let (exchange, call) = begin_held(client, mock, hold()).await;
    call.reply_text("done");
    exchange.reply().await.result();
    call.peer.pid.unwrap()
}

/// A child belongs to one replica, so one child means one replica.
async fn assert_one_child(cluster: &Cluster, mock: &Mock, profiles: Vec<Profile>) -> u32 {
    let mut children = BTreeSet::new();
    for profile in profiles {
        let client = cluster.connect(profile).await;
        children.insert(child_of(&client, mock).await);
        children.insert(child_of(&client, mock).await);
    }
    assert_eq!(children.len(), 1, "{children:?}");
    children.pop_first().unwrap()
}

#[tokio::test]
async fn a_thread_keeps_its_child_process_across_sessions_eras_and_renewed_tokens() {
    let (mock, issuer) = (Mock::start("mock", Upstream::LEGACY_STDIO), Issuer::start());
    let jwt = json!({"auth": {"jwt": {"issuer": issuer.url(), "audience": Issuer::AUDIENCE}}});
    let configure = |setup: Setup| setup.server(&mock).settings(jwt.clone());
    let Some(cluster) = Cluster::start(configure).await else {
        return;
    };
    let in_thread = |profile: Profile| profile.header("x-mcp-thread", "plan");
    let visits = |profile: &dyn Fn(Era) -> Profile| {
        let eras = ERAS.into_iter().cycle().take(6);
        eras.map(profile).map(in_thread).collect::<Vec<_>>()
    };
    let renewals = std::cell::Cell::new(0);
    let with_new_jwt = |era| {
        let claims = json!({"sub": "bob", "jti": renewals.replace(renewals.get() + 1).to_string()});
        bearer(era, &issuer.token(claims))
    };
    let children = BTreeSet::from([
        assert_one_child(&cluster, &mock, visits(&ada)).await,
        assert_one_child(&cluster, &mock, visits(&|era| user(era, 1))).await,
        assert_one_child(&cluster, &mock, visits(&with_new_jwt)).await,
    ]);
    assert_eq!(children.len(), 3);
}

#[tokio::test]
async fn users_are_spread_over_the_replicas() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let shared = json!({"isolation": "shared"});
    let configure = |setup: Setup| setup.server_with(&mock, shared.clone());
    let Some(cluster) = Cluster::start(configure).await else {
        return;
    };
    let mut children = BTreeSet::new();
    for number in 0..USERS * 4 {
        let client = cluster.connect(user(Era::Modern, number)).await;
        children.insert(child_of(&client, &mock).await);
    }
    assert_eq!(children.len(), cluster.replicas.len());
}

#[tokio::test]
async fn the_answer_to_an_elicitation_finds_its_call() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    let Some(cluster) = Cluster::start(|setup| setup.server(&mock)).await else {
        return;
    };
    for (number, era) in (0..USERS).zip(ERAS.into_iter().cycle()) {
        let client = cluster.connect(user(era, number)).await;
        let reply = client.send(ask(&[ELICITATION])).await;
        assert_eq!(reply.structured()["answers"][0], client.answer(ELICITATION));
    }
    assert_eq!(mock.count("tools/call"), USERS);

    // Without affinity the answer is refused, and the tool is not run again.
    let profile = ada(Era::Modern);
    let direct = cluster.at_each(&profile, &cluster.connect(profile.clone()).await);
    let interim = direct[0].begin(ask(&[ELICITATION])).reply().await;
    let retry = direct[0].retry_of(ask(&[ELICITATION]), &interim);
    assert_eq!(direct[1].send(retry).await.error()["code"], -32602);
    assert_eq!(mock.count("tools/call"), USERS + 1);
}
