//! The pace of polls, and what one task cannot do to another.

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_first_poll_is_at_once_and_each_later_one_counts_from_the_end_of_the_last() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let slow = rig.expect(Kind::Poll, 0).await;
    assert_eq!(rig.status(&id).await, Status::Submitted);
    sleep(seconds(40)).await;
    slow.say(Snapshot::working());
    rig.expect(Kind::Poll, 5)
        .await
        .say(Snapshot::working().poll_after(17.0).unwrap());
    rig.expect(Kind::Poll, 17)
        .await
        .say(asking("Which?").poll_after(1.0).unwrap());
    rig.expect(Kind::Poll, 60)
        .await
        .say(Snapshot::working().poll_after(1e300).unwrap());
    rig.expect(Kind::Poll, 86_400)
        .await
        .say(Snapshot::completed());
    rig.expect_silence(seconds(1000)).await;
    assert_eq!(rig.status(&id).await, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn failed_polls_back_off_without_limit_and_degrade_tracking_until_one_works() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    for (failures, wait) in [0, 5, 10, 20, 40, 80, 160, 300, 300]
        .into_iter()
        .enumerate()
    {
        rig.expect(Kind::Poll, wait)
            .await
            .fail("down, with token=hunter2");
        let task = rig.settled(&id).await;
        assert_eq!(task.summary.tracking_degraded, failures >= 2);
        assert_eq!(task.last_poll_error.unwrap(), "down, with token=[REDACTED]");
    }
    rig.next().await.say(Snapshot::working());
    let task = rig.settled(&id).await;
    assert_eq!(
        (task.summary.tracking_degraded, task.last_poll_error),
        (false, None)
    );
    rig.next().await.fail("down");
    rig.expect(Kind::Poll, 5).await;
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_would_outlast_its_lease_fails_in_time_to_be_recorded() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let hung = rig.next().await;
    rig.expect(Kind::Poll, 108 + 5).await;
    hung.say(Snapshot::completed());
    let task = rig.settled(&id).await;
    assert_eq!(task.summary.status, Status::Submitted);
    assert!(task.last_poll_error.unwrap().contains("lease_seconds"));
}

#[tokio::test(start_paused = true)]
async fn hung_polls_hold_up_no_other_server_and_their_own_for_a_second() {
    let mut rig = Rig::new();
    let mut hung = Vec::new();
    for _ in 0..8 {
        rig.submit().await;
        hung.push(rig.expect(Kind::Poll, 0).await);
    }
    let ninth = rig.submit().await;
    assert_eq!(rig.expect(Kind::Poll, 1).await.task.id, ninth);

    for _ in 0..500 {
        rig.submit().await;
    }
    let start = Instant::now();
    rig.submit_spec(spec("b")).await.unwrap();
    while hung.last().is_none_or(|asked| asked.task.upstream != "b") {
        hung.push(rig.next().await);
    }
    assert!(start.elapsed() < seconds(1), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_for_a_hung_poll_and_hands_the_task_over() {
    let mut rig = Rig::new();
    rig.submit().await;
    let _hung = rig.next().await;
    let (mut peer, start) = (rig.peer(), Instant::now());
    rig.stop().await;
    assert_eq!(start.elapsed(), Duration::ZERO);
    peer.expect(Kind::Poll, 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_dead_workers_task_is_claimed_when_its_lease_ends() {
    let mut rig = Rig::new();
    rig.submit().await;
    let _hung = rig.next().await;
    let mut peer = rig.peer();
    rig.crash();
    peer.expect(Kind::Poll, 120).await;
}

#[tokio::test(start_paused = true)]
async fn a_result_that_arrives_while_the_store_is_down_is_not_asked_for_again() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let poll = rig.next().await;
    rig.cut_off(true);
    poll.say(Snapshot::completed().with_result("once".into()));
    sleep(seconds(60)).await;
    rig.cut_off(false);
    rig.expect_silence(seconds(300)).await;
    assert_eq!(rig.settled(&id).await.result, Some("once".into()));
}

#[tokio::test(start_paused = true)]
async fn a_large_result_is_stored_whole_and_shown_as_a_preview_until_it_expires() {
    let mut rig = Rig::with(|settings| settings.expire_after = seconds(600));
    let (id, result) = (rig.submit().await, Json::from("é".repeat(40_000).as_str()));
    rig.next()
        .await
        .say(Snapshot::completed().with_result(result.clone()));
    let shown = rig.settled(&id).await;
    assert_eq!((shown.result, shown.result_truncated), (None, true));
    assert_eq!(
        shown.result_preview.unwrap(),
        format!("\"{}", "é".repeat(1999))
    );
    sleep(seconds(590)).await;
    let task = rig.tasks.get(&id).await.unwrap();
    assert_eq!(rig.tasks.result(&task).await, Ok(Some(result)));
    sleep(seconds(75)).await;
    assert_eq!(rig.tasks.get(&id).await, Err(TaskError::NotFound));
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_once_for_this_workers_write_and_within_a_second_for_anothers() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let (poll, peer) = (rig.next().await, rig.peer());
    let start = Instant::now();
    let waited = async |tasks: &TaskRuntime| {
        let status = tasks.wait(&id).await.unwrap().state.status();
        (status, start.elapsed().as_millis())
    };
    let completing = async {
        sleep(Duration::from_millis(2500)).await;
        poll.say(Snapshot::completed());
    };
    let (here, there, ()) = tokio::join!(waited(&rig.tasks), waited(&peer.tasks), completing);
    assert_eq!(
        [here, there],
        [(Status::Completed, 2500), (Status::Completed, 3000)]
    );
    assert_eq!(rig.tasks.wait("unknown").await, Err(TaskError::NotFound));
}
