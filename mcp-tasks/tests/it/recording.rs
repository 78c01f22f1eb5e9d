//! A submit that is stored before it is sent, and a result that is stored before it is judged.

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::rig::*;

type Started = Result<Submission, NoJob<DriverError>>;
type Recorded = Result<Task, SubmitError<NoJob<DriverError>>>;

/// A submit that is on its way to its server.
struct Submit {
    spec: TaskSpec,
    server: oneshot::Sender<Started>,
    caller: JoinHandle<Recorded>,
}

impl Submit {
    async fn begin(rig: &Rig, spec: TaskSpec, call: Option<&str>) -> Self {
        let ((server, answered), tasks) = (oneshot::channel(), rig.tasks.clone());
        let mut intent = Intent::new(spec.clone());
        intent.call = call.map(Into::into);
        let caller = tokio::spawn(async move {
            let start = async {
                match answered.await {
                    Ok(started) => started,
                    Err(_) => std::future::pending().await,
                }
            };
            tasks.record(intent, start).await
        });
        sleep(Duration::from_millis(1)).await;
        Self {
            spec,
            server,
            caller,
        }
    }

    async fn end(self, started: Started) -> Recorded {
        assert!(self.server.send(started).is_ok());
        self.caller.await.unwrap()
    }

    async fn accept(self) -> Recorded {
        let job = Submission::new(with_job(&self.spec), Snapshot::submitted());
        self.end(Ok(job)).await
    }
}

fn keyed(arguments: u64) -> TaskSpec {
    let mut spec = spec("a");
    spec.idempotency = Some(Idempotency::new("ada", "key", &arguments.into()));
    spec
}

fn down() -> DriverError {
    DriverError::unreachable("down")
}

#[tokio::test(start_paused = true)]
async fn a_slow_submit_is_seen_by_its_owner_and_left_alone_by_every_worker() {
    let mut rig = Rig::new();
    let mut peer = rig.peer();
    let submit = Submit::begin(&rig, spec("a"), Some("call")).await;
    let id = submit.spec.id.clone();
    tokio::join!(
        rig.expect_silence(seconds(600)),
        peer.expect_silence(seconds(600))
    );
    assert_eq!(peer.status(&id).await, Status::Submitted);
    peer.stop().await;
    submit.accept().await.unwrap();
    assert_eq!(rig.expect(Kind::Poll, 0).await.task.remote_id, "job");
    assert_eq!(rig.tasks.store().payload(&id).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn the_heir_sends_a_stored_submit_again_and_reports_any_other_as_unknown() {
    let rig = Rig::new();
    let mut heir = rig.peer();
    let plain = Submit::begin(&rig, spec("a"), None).await;
    let stored = Submit::begin(&rig, spec("a"), Some("call")).await;
    heir.tasks.cancel(&stored.spec.id).await.unwrap();
    rig.crash();
    heir.next().await.fail("down");
    heir.expect(Kind::Resume("call".into()), 5)
        .await
        .say(Snapshot::submitted());
    assert_eq!(heir.expect(Kind::Cancel, 0).await.task.remote_id, "job");

    let lost = heir.settled(&plain.spec.id).await.summary;
    assert_eq!((lost.status, lost.outcome_unknown), (Status::Failed, true));
    let (event, _) = heir.next_event(seconds(1)).await.unwrap();
    assert!(event.data.mentions(r#""outcome_unknown":true"#));
}

#[tokio::test(start_paused = true)]
async fn a_submit_is_not_sent_again_for_ever() {
    for (error, hours) in [(DriverError::refused("no"), 0), (down(), 23)] {
        let mut rig = Rig::with(|tasks| tasks.max_poll_backoff = seconds(1800));
        let (submit, start) = (
            Submit::begin(&rig, spec("a"), Some("call")).await,
            Instant::now(),
        );
        let id = submit
            .end(Err(NoJob::Unanswered(down())))
            .await
            .unwrap()
            .spec
            .id;
        let tasks = rig.tasks.clone();
        let fail = async {
            loop {
                let _ = rig.next().await.reply.send(Err(error.clone()));
            }
        };
        let task =
            tokio::select! { task = tasks.wait(&id) => task.unwrap(), () = fail => unreachable!() };
        assert!(task.state.is_outcome_unknown());
        assert_eq!(start.elapsed().as_secs() / 3600, hours);
        assert_eq!(tasks.store().payload(&id).await, Ok(None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_comes_during_an_outage_is_stored_after_it() {
    let mut rig = Rig::new();
    let submit = Submit::begin(&rig, spec("a"), None).await;
    rig.cut_off(true);
    submit.accept().await.unwrap();
    rig.expect_silence(seconds(600)).await;
    rig.cut_off(false);
    let poll = rig.next().await;
    assert_eq!((poll.kind, &*poll.task.remote_id), (Kind::Poll, "job"));
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_task_was_given_up_meanwhile_is_cancelled() {
    let mut rig = Rig::new();
    let submit = Submit::begin(&rig, spec("a"), None).await;
    rig.tasks.abandon(&submit.spec.id).await.unwrap();
    let cancel = async { rig.expect(Kind::Cancel, 0).await.say(Snapshot::cancelled()) };
    let task = tokio::join!(submit.accept(), cancel).0.unwrap();
    assert_eq!(task.state.status(), Status::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_submit_that_starts_nothing_leaves_a_task_only_if_a_repeat_has_its_id() {
    let rig = Rig::new();
    let first = Submit::begin(&rig, keyed(1), None).await;
    first.end(Err(NoJob::Failed(down()))).await.unwrap_err();
    assert_eq!(rig.tasks.store().count(&Filter::default()).await, Ok(0));

    let second = Submit::begin(&rig, keyed(1), None).await;
    let repeat = Submit::begin(&rig, keyed(1), None)
        .await
        .caller
        .await
        .unwrap();
    let id = repeat.unwrap().spec.id;
    assert_eq!(id, second.spec.id);
    let other = Submit::begin(&rig, keyed(2), None)
        .await
        .caller
        .await
        .unwrap();
    assert!(matches!(other, Err(SubmitError::KeyReused)));
    second.end(Err(NoJob::Failed(down()))).await.unwrap_err();
    let error = rig.settled(&id).await.summary.error;
    assert_eq!(
        error.unwrap(),
        "The job was not started: its first caller was told why"
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_cancels_the_job_unless_it_can_ask_again() {
    for (spec, is_cancelled) in [(spec("a"), true), (keyed(1), false)] {
        let rig = Rig::new();
        let Submit {
            spec,
            server,
            caller,
        } = Submit::begin(&rig, spec, None).await;
        caller.abort();
        let _ = caller.await;
        let job = Submission::new(with_job(&spec), Snapshot::submitted());
        assert!(server.send(Ok(job)).is_ok());
        assert_eq!(
            rig.settled(&spec.id).await.summary.cancel_requested,
            is_cancelled
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_withheld_result_is_unseen_and_outlasts_a_crash_and_a_cancel() {
    let (mut rig, reply) = (Rig::new(), object(r#"{"secret":1}"#));
    let id = rig.submit().await;
    let _ = rig
        .next()
        .await
        .reply
        .send(Err(DriverError::withheld(reply.clone())));
    rig.expect(Kind::Judge(reply.clone()), 0).await.fail("down");
    let task = rig.settled(&id).await;
    assert_eq!((task.summary.status, task.result), (Status::Working, None));
    rig.crash();

    let mut heir = rig.peer();
    heir.tasks.cancel(&id).await.unwrap();
    let judged = Snapshot::completed().with_result("judged".into());
    heir.expect(Kind::Judge(reply), 0).await.say(judged);
    assert_eq!(heir.settled(&id).await.result, Some("judged".into()));
    assert_eq!(heir.tasks.store().payload(&id).await, Ok(None));
}
