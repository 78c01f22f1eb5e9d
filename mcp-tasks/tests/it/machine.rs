//! What holds after any sequence of transitions.

use std::time::SystemTime;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::*;

fn transitions() -> Vec<Transition> {
    let requests = Snapshot::requesting(&object(r#"{"k":{"method":"roots/list"}}"#)).unwrap();
    vec![
        Transition::Polled(Snapshot::working()),
        Transition::Polled(asking("A?")),
        Transition::Polled(asking("B?")),
        Transition::Polled(requests),
        Transition::Polled(Snapshot::completed().with_result(1.into())),
        Transition::PollFailed("x".repeat(5000)),
        Transition::PollFailed("nul \0".into()),
        Transition::Answered(Answer::Input(1.into())),
        Transition::Answered(Answer::Responses(object(r#"{"k":{"roots":[]}}"#))),
        Transition::AnswerSent,
        Transition::AnswerRefused("no".into()),
        Transition::AnswerFailed("down".into()),
        Transition::Nudged,
        Transition::CancelRequested,
        Transition::CancelSent(None),
        Transition::CancelFailed("down".into()),
        Transition::Abandoned,
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn every_state_is_sound_and_terminal_is_final(
        steps in proptest::collection::vec(proptest::sample::select(transitions()), 1..30),
    ) {
        let (mut rules, spec) = (Rules::default(), spec("a"));
        rules.audience = Some("test".into());
        let first = spec.first_change(Snapshot::submitted(), &rules);
        let (mut task, mut version) = (Task::new(spec, first.state, SystemTime::UNIX_EPOCH), 0);
        for step in steps {
            let outcome = task.after(step, &rules);
            prop_assert_eq!(task.state.status().is_terminal(), outcome == Err(Refusal::Finished));
            let Ok(change) = outcome else { continue };
            let (state, status) = (&change.state, change.state.status());
            prop_assert_eq!(status == Status::InputRequired, state.question().is_some());
            prop_assert!(state.is_cancel_requested() || !task.state.is_cancel_requested());
            match change.next {
                Next::Due(wait) => prop_assert!(!status.is_terminal() && wait <= seconds(300)),
                Next::Expire(_) => prop_assert!(status.is_terminal() && change.event.is_some()),
            }
            if let Some(event) = &change.event {
                version += 1;
                prop_assert_eq!(event.version, version);
            }
            let stored = state.encode();
            prop_assert!(stored.len() < 16_000 && !stored.contains('\0'));
            prop_assert_eq!(&State::decode(&stored).unwrap(), state);
            task.state = change.state;
        }
    }
}
