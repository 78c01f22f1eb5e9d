//! An answer is stored first, and reaches the question that it was given for.

use crate::rig::*;

fn yes() -> Answer {
    Answer::Input("yes".into())
}

async fn answered(rig: &mut Rig) -> String {
    let id = rig.submit().await;
    assert_eq!(
        rig.tasks.answer(&id, yes()).await,
        Err(Refusal::NotAsking.into())
    );
    rig.next().await.say(asking("First?"));
    assert_eq!(rig.status(&id).await, Status::InputRequired);
    let task = rig.tasks.answer(&id, yes()).await.unwrap();
    assert_eq!(
        (task.state.status(), task.state.question()),
        (Status::Working, None)
    );
    id
}

#[tokio::test(start_paused = true)]
async fn an_answer_goes_up_at_once_and_is_followed_by_a_poll() {
    let mut rig = Rig::new();
    let id = answered(&mut rig).await;
    rig.expect(Kind::Answer(yes()), 0)
        .await
        .say(Snapshot::working());
    // A server that is slow to act on it is not taken to be asking again.
    rig.expect(Kind::Poll, 0).await.say(asking("First?"));
    assert_eq!(rig.status(&id).await, Status::Working);
    rig.next().await.say(asking("First?"));
    assert_eq!(rig.status(&id).await, Status::InputRequired);
}

#[tokio::test(start_paused = true)]
async fn an_answer_survives_a_crash_and_is_sent_only_if_its_question_still_stands() {
    for (question, is_sent_again) in [("First?", true), ("Second?", false)] {
        let mut rig = Rig::new();
        let id = answered(&mut rig).await;
        let _in_flight = rig.expect(Kind::Answer(yes()), 0).await;
        let mut heir = rig.peer();
        rig.crash();
        heir.expect(Kind::Poll, 120).await.say(asking(question));
        if is_sent_again {
            heir.expect(Kind::Answer(yes()), 0).await;
        } else {
            heir.expect_silence(seconds(50)).await;
            assert!(
                heir.settled(&id)
                    .await
                    .input_required
                    .unwrap()
                    .mentions(question)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_outlasts_an_outage_but_not_three_refusals() {
    let mut rig = Rig::new();
    let id = answered(&mut rig).await;
    rig.next().await.fail("down");
    for _ in 0..10 {
        let poll = rig.next().await;
        let _ = poll
            .reply
            .send(Err(DriverError::refused("the status tool is down")));
    }
    for _ in 0..3 {
        assert_eq!(rig.status(&id).await, Status::Working);
        rig.next().await.say(asking("First?"));
        let answer = rig.next().await;
        assert_eq!(answer.kind, Kind::Answer(yes()));
        let _ = answer.reply.send(Err(DriverError::refused("say a number")));
    }
    let task = rig.settled(&id).await;
    assert_eq!(task.summary.status, Status::InputRequired);
    assert!(task.status_message.unwrap().ends_with("say a number"));
}

#[tokio::test(start_paused = true)]
async fn requests_can_be_answered_one_by_one_and_an_answered_one_never_comes_back() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    let both =
        object(r#"{"a":{"method":"elicitation/create"},"b":{"method":"elicitation/create"}}"#);
    let both = Snapshot::requesting(&both).unwrap();
    rig.next().await.say(both.clone());
    rig.settled(&id).await;
    let unclear = rig
        .tasks
        .answer(&id, Answer::Input(object(r#"{"name":"Ada"}"#).into()))
        .await;
    assert!(matches!(
        unclear,
        Err(TaskError::Refused(Refusal::BadAnswer(_)))
    ));

    let given = Answer::Responses(object(r#"{"a":{"action":"decline"},"never":{}}"#));
    rig.tasks.answer(&id, given).await.unwrap();
    let sent = Answer::Responses(object(r#"{"a":{"action":"decline"}}"#));
    rig.expect(Kind::Answer(sent), 0)
        .await
        .say(Snapshot::working());
    rig.expect(Kind::Poll, 0).await.say(both);
    let open = rig.settled(&id).await.input_required.unwrap();
    assert_eq!(open.as_str(), r#"{"b":{"method":"elicitation/create"}}"#);

    let fields = Answer::Input(object(r#"{"name":"Ada"}"#).into());
    rig.tasks.answer(&id, fields).await.unwrap();
    let sent = object(r#"{"b":{"action":"accept","content":{"name":"Ada"}}}"#);
    rig.expect(Kind::Answer(Answer::Responses(sent)), 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_nudge_while_an_answer_is_sent_does_not_give_it_to_the_next_question() {
    let mut rig = Rig::new();
    let id = rig.submit().await;
    rig.next().await.say(asking("A?"));
    assert_eq!(rig.status(&id).await, Status::InputRequired);
    let answer = Answer::Input("yes".into());
    rig.tasks.answer(&id, answer.clone()).await.unwrap();
    let sending = rig.expect(Kind::Answer(answer), 0).await;
    rig.puppet.nudge.lock().as_ref().unwrap().now();
    rig.settled(&id).await;
    sending.say(Snapshot::working());

    let next = rig.next().await;
    assert_eq!(next.kind, Kind::Poll);
    next.say(asking("B?"));
    assert_eq!(rig.status(&id).await, Status::InputRequired);
}
