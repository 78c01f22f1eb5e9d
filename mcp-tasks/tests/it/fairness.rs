//! One user's backlog at a slow server.

use crate::rig::*;

/// Answers each call after 0.3 s, until one about `id` comes. Gives that, and how long it took.
async fn wait_for(rig: &mut Rig, id: &str) -> (Asked, Duration) {
    let start = Instant::now();
    loop {
        let asked = rig.next().await;
        if asked.task.id == id {
            return (asked, start.elapsed());
        }
        tokio::spawn(async {
            sleep(Duration::from_millis(300)).await;
            asked.say(Snapshot::working());
        });
    }
}

#[tokio::test(start_paused = true)]
async fn another_users_polls_take_their_turn_and_their_answers_and_cancels_go_at_once() {
    let mut rig = Rig::new();
    for _ in 0..1000 {
        rig.submit().await;
    }
    let mut bobs = spec("a");
    bobs.user = "bob".into();
    let id = rig.submit_spec(bobs).await.unwrap().spec.id;
    let (poll, wait) = wait_for(&mut rig, &id).await;
    assert!(wait < seconds(2), "{wait:?}");
    poll.say(asking("Which?"));
    rig.settled(&id).await;

    let answer = Answer::Input(1.into());
    rig.tasks.answer(&id, answer.clone()).await.unwrap();
    let (sent, wait) = wait_for(&mut rig, &id).await;
    assert_eq!((&sent.kind, wait), (&Kind::Answer(answer), Duration::ZERO));
    rig.tasks.cancel(&id).await.unwrap();
    let (sent, wait) = wait_for(&mut rig, &id).await;
    assert_eq!((sent.kind, wait), (Kind::Cancel, Duration::ZERO));
}
