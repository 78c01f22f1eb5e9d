//! No job is left running that nothing tracks, and none is cancelled that something does.

use tokio::sync::oneshot;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_job_that_cannot_be_stored_is_cancelled() {
    let mut long = spec("a");
    long.remote_id = "x".repeat(256);
    for (spec, is_down, cause) in [(spec("a"), true, "cut off"), (long, false, "255")] {
        let mut rig = Rig::new();
        rig.cut_off(is_down);
        let (tasks, submission) = (
            rig.tasks.clone(),
            Submission::new(spec.clone(), Snapshot::submitted()),
        );
        let submit = tokio::spawn(async move {
            tasks
                .submit(async { Ok::<_, DriverError>(submission) })
                .await
        });
        let cancel = rig.expect(Kind::Cancel, 0).await;
        assert_eq!(cancel.task, spec);
        cancel.say(Snapshot::cancelled());
        let error = submit.await.unwrap().unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.ends_with("the job was cancelled"),
            "{error}"
        );
        rig.cut_off(false);
        assert_eq!(rig.tasks.get(&spec.id).await, Err(TaskError::NotFound));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_is_only_acknowledged_is_not_reported_as_done() {
    let mut rig = Rig::new();
    let submission = Submission::new(spec("a"), Snapshot::submitted()).refused("no room");
    let tasks = rig.tasks.clone();
    let submit = tasks.submit(async { Ok::<_, DriverError>(submission) });
    let acknowledge = async { rig.next().await.say(Snapshot::working()) };
    let error = tokio::join!(submit, acknowledge).0.unwrap_err();
    assert_eq!(error.to_string(), "no room; the job may still be running");
}

#[tokio::test(start_paused = true)]
async fn a_job_that_another_task_tracks_is_left_alone() {
    let mut rig = Rig::new();
    let first = rig.submit_spec(spec("a")).await.unwrap().spec;
    let _poll = rig.next().await;
    let mut second = spec("a");
    second.remote_id = first.remote_id;
    let error = rig.submit_spec(second).await.unwrap_err();
    assert!(matches!(error, SubmitError::AlreadyTracked), "{error}");
    rig.expect_silence(seconds(60)).await;
}

/// Submits `spec` for a caller who leaves before the server has answered.
async fn submit_and_leave(rig: &Rig, spec: TaskSpec) {
    let (answer, answered) = oneshot::channel();
    let submit = rig.tasks.submit(answered);
    assert!(tokio::time::timeout(seconds(1), submit).await.is_err());
    answer
        .send(Submission::new(spec, Snapshot::submitted()))
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_job_of_a_caller_who_left_is_cancelled_with_retries() {
    let (mut rig, spec) = (Rig::new(), spec("a"));
    submit_and_leave(&rig, spec.clone()).await;
    rig.expect(Kind::Cancel, 0).await.fail("down");
    rig.expect(Kind::Cancel, 5).await.say(Snapshot::cancelled());
    assert_eq!(rig.status(&spec.id).await, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_does_not_cancel_a_job_that_is_also_anothers() {
    let rig = Rig::new();
    let mut bobs = spec("a");
    bobs.user = "bob".into();
    bobs.remote_id = rig.submit_spec(spec("a")).await.unwrap().spec.remote_id;
    submit_and_leave(&rig, bobs.clone()).await;
    assert!(!rig.settled(&bobs.id).await.summary.cancel_requested);
}
