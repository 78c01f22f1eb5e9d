//! Jobs that live in something that one worker holds.

use crate::rig::*;

async fn submit_pinned(rig: &Rig) -> String {
    let mut spec = spec("a");
    spec.is_pinned = true;
    rig.submit_spec(spec).await.unwrap().spec.id
}

#[tokio::test(start_paused = true)]
async fn no_other_worker_claims_a_pinned_task_until_its_owner_has_died() {
    let mut owner = Rig::new();
    let mut peer = owner.peer();
    let id = submit_pinned(&owner).await;
    for _ in 0..50 {
        owner.next().await.say(Snapshot::working());
    }
    owner.settled(&id).await;
    owner.crash();
    peer.expect_silence(seconds(26)).await;
    peer.next().await.say(Snapshot::completed());
    assert_eq!(peer.status(&id).await, Status::Completed);
    assert_eq!(*peer.puppet.released.lock(), [id]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_store_does_not_make_a_live_owner_look_dead() {
    let mut owner = Rig::new();
    let mut peer = owner.peer();
    let id = submit_pinned(&owner).await;
    owner.next().await.say(Snapshot::working());
    owner.settled(&id).await;
    owner.cut_off(true);
    peer.cut_off(true);
    sleep(seconds(600)).await;
    peer.cut_off(false);
    peer.expect_silence(seconds(10)).await;
    owner.cut_off(false);
    let _poll = owner.next().await;
    peer.expect_silence(seconds(100)).await;
    assert!(owner.puppet.released.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_owner_lets_go_of_a_task_that_was_abandoned_elsewhere() {
    let mut owner = Rig::new();
    let id = submit_pinned(&owner).await;
    owner
        .next()
        .await
        .say(Snapshot::working().poll_after(3600.0).unwrap());
    owner.settled(&id).await;
    owner.peer().tasks.abandon(&id).await.unwrap();
    sleep(seconds(4)).await;
    assert_eq!(*owner.puppet.released.lock(), [id]);
}
