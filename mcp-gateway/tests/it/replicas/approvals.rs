//! One approval, and many replicas.

use super::*;
use crate::policy::{assert_not_run, decide, oldest_request, waiting};

async fn asking(mock: &Mock, approver: &str, wait_seconds: u64) -> Option<Cluster> {
    let policy = json!([{"tools": ["mock"], "action": "ask", "approver": approver}]);
    let settings = json!({"policy": policy, "approvals": {"wait_seconds": wait_seconds}});
    Cluster::start(|setup| setup.server(mock).settings(settings.clone())).await
}

/// The replica that dies does so before the approval, just after it, or once the call has been sent.
#[tokio::test]
async fn three_replicas_that_race_for_one_approval_through_a_sigkill_run_the_call_at_most_once() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let Some(mut cluster) = asking(&mock, "admin", 600).await else {
        return;
    };
    for round in 0..9 {
        let (victim, moment) = (round % 3, round / 3);
        let call = Request::call("mock_echo", json!({"round": round})).progress("p");
        let runs = || {
            mock.received("tools/call")
                .iter()
                .filter(|it| it["params"]["arguments"]["round"] == round)
                .count()
        };
        let gateways = Vec::from_iter(cluster.replicas.iter().map(|it| it.gateway.clone()));
        let mut racers = Vec::from_iter(
            gateways
                .iter()
                .map(|it| it.client(ada(Era::Modern)).begin(call.clone())),
        );
        for racer in &mut racers {
            racer.until(PROGRESS).await;
        }
        assert_eq!(waiting(&gateways[0]).await.len(), 1);

        let kill_at = |now| (moment == now).then(|| gateways[victim].signal(Signal::KILL));
        kill_at(0);
        // The replica that takes the decision looks first, so the victim is often the one that spends it.
        decide(
            &gateways[if moment == 0 {
                (victim + 1) % 3
            } else {
                victim
            }],
            "approve",
        )
        .await;
        kill_at(1);
        if moment == 2 {
            eventually("the call", async || (runs() > 0).then_some(())).await;
        }
        kill_at(2);
        drop(racers.remove(victim));
        let replies = join_all(racers.into_iter().map(Exchange::reply)).await;
        assert!(
            replies
                .iter()
                .filter(|it| it.result()["isError"] != true)
                .count()
                <= runs()
        );

        gateways[victim].exited().await;
        let replica = &mut cluster.replicas[victim];
        replica.gateway = replica.setup.serve().await;
        let mut again = replica.gateway.client(ada(Era::Modern)).begin(call);
        again.until(PROGRESS).await;
        decide(&replica.gateway, "deny").await;
        assert_not_run(&again.reply().await, "denied it");
        assert!(
            runs() == 1 || (runs() == 0 && moment == 1),
            "round {round} ran {} times",
            runs()
        );
    }
}

#[tokio::test]
async fn a_modern_clients_answer_and_each_later_round_may_reach_another_replica() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let Some(cluster) = asking(&mock, "user", 0).await else {
        return;
    };
    let clients = Vec::from_iter(
        cluster
            .replicas
            .iter()
            .map(|it| it.gateway.client(ada(Era::Modern))),
    );
    let call = ask(&[SAMPLING]);
    let question = clients[0].begin(call.clone()).reply().await;
    let round = clients[1]
        .begin(clients[1].retry_of(call.clone(), &question))
        .reply()
        .await;
    let reply = clients[2].send(clients[2].retry_of(call, &round)).await;
    assert_eq!(
        (&reply.structured()["answers"][0], reply.asked.len()),
        (&clients[2].answer(SAMPLING), 0)
    );

    let unasked = cluster.replicas[0]
        .gateway
        .client(ada(Era::Modern).capabilities(json!({})));
    let reply = unasked.call("mock_echo", json!({})).await;
    assert_not_run(&reply, &oldest_request(&cluster.replicas[1].gateway).await);
}
