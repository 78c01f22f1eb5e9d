//! Cancelling and abandoning.

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_first_cancel_fences_the_poll_in_flight_and_repeats_change_nothing() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let poll = rig.next().await;
    assert!(
        rig.tasks
            .cancel(&id)
            .await
            .unwrap()
            .state
            .is_cancel_requested()
    );
    let cancel = rig.expect(Kind::Cancel, 0).await;
    poll.say(Snapshot::completed());
    rig.tasks.cancel(&id).await.unwrap();
    rig.expect_silence(seconds(60)).await;
    assert_eq!(rig.status(&id).await, Status::Submitted);

    cancel.say(Snapshot::cancelled());
    assert_eq!(rig.settled(&id).await.cancel_attempt_count, 1);
    assert_eq!(
        rig.tasks.cancel(&id).await.unwrap().state.status(),
        Status::Cancelled
    );
    rig.expect_silence(seconds(600)).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_cancel_backs_off_from_its_end_and_no_poll_comes_between() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    rig.next().await.say(Snapshot::working());
    rig.settled(&id).await;
    rig.tasks.cancel(&id).await.unwrap();
    for wait in [0, 5, 10] {
        let cancel = rig.expect(Kind::Cancel, wait).await;
        sleep(seconds(30)).await;
        cancel.fail("down");
    }
    assert_eq!(rig.settled(&id).await.last_cancel_error.unwrap(), "down");
    rig.next()
        .await
        .say(Snapshot::completed().with_result(7.into()));
    let task = rig.settled(&id).await;
    assert_eq!(
        (task.summary.status, task.result),
        (Status::Completed, Some(7.into()))
    );
    assert_eq!(
        (task.cancel_attempt_count, task.last_cancel_error),
        (4, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_is_only_acknowledged_is_followed_by_polls_and_never_sent_again() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let _poll = rig.next().await;
    rig.tasks.cancel(&id).await.unwrap();
    rig.expect(Kind::Cancel, 0).await.say(Snapshot::working());
    rig.expect(Kind::Poll, 0).await.say(asking("Still here"));
    rig.tasks.cancel(&id).await.unwrap();
    rig.expect(Kind::Poll, 5).await.say(Snapshot::cancelled());
    assert_eq!(rig.status(&id).await, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_no_worker_would_send_is_refused_but_the_task_can_be_abandoned() {
    let mut rig = Rig::new();
    let id = rig.submit_spec(spec("unserved")).await.unwrap().spec.id;
    assert_eq!(rig.tasks.cancel(&id).await, Err(TaskError::NoWorker));
    assert!(!rig.settled(&id).await.summary.cancel_requested);
    assert_eq!(
        rig.tasks.abandon(&id).await.unwrap().state.status(),
        Status::Failed
    );
    assert_eq!(rig.tasks.abandon(&id).await, Err(Refusal::Finished.into()));
    assert!(rig.next_event(seconds(1)).await.is_some());
    rig.expect_silence(seconds(600)).await;
}
