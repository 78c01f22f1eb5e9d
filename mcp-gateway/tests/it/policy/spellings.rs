//! No spelling of arguments passes the rules and reaches the server as something that they deny.
//!
//! The judge here shares no code with the gateway. It reads the bytes that the server got as the most
//! lenient of servers might: any of a repeated key, keys in any case, and values converted or rounded.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::*;

const CASES: usize = 3000;
const FORBIDDEN: [&str; 5] = [
    "has(args.force) && args.force == true",
    "has(args.path) && (!args.path.startsWith('/out/') || '..' in args.path.split('/'))",
    "has(args.size) && args.size > 100",
    "args.?id.orValue(0) in [7, 9007199254740992]",
    "has(args.jobs) && args.jobs.exists(job, has(job.task) && job.task == 'drop')",
];

/// [`FORBIDDEN`] in Rust, for any reading of `arguments`.
fn is_forbidden(arguments: &str) -> bool {
    let any = |object: &str, key, test: &dyn Fn(&str) -> bool| {
        readings(object, key).iter().any(|it| test(it))
    };
    let number = |text: &str| text.trim().parse().unwrap_or(f64::NAN);
    // A server with decimals sees the digits that a double drops.
    let is_over =
        |size: &str| number(size) > 100.0 || (number(size) == 100.0 && size.ends_with("01"));
    let drops = |jobs: &str| {
        let jobs: Vec<&RawValue> = serde_json::from_str(jobs).unwrap_or_default();
        jobs.iter()
            .any(|job| any(job.get(), "task", &|task| task == "drop"))
    };
    any(arguments, "force", &|force| {
        force == "true" || number(force) == 1.0
    }) || any(arguments, "path", &|path| {
        !path.starts_with("/out/") || path.contains("/../")
    }) || any(arguments, "size", &is_over)
        || any(arguments, "id", &|id| {
            [7.0, 9007199254740992.0].contains(&number(id))
        })
        || any(arguments, "jobs", &drops)
}

/// Each value that `object` has under `key` in any case, and without its quotes if it is a string.
fn readings(object: &str, key: &'static str) -> Vec<String> {
    struct Under(&'static str);
    impl<'a> Visitor<'a> for Under {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<Vec<String>, Map::Error> {
            let mut values = Vec::new();
            while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
                if key.to_uppercase().to_lowercase() == self.0 {
                    values
                        .push(serde_json::from_str(value.get()).unwrap_or(value.get().to_owned()));
                }
            }
            Ok(values)
        }
    }
    serde_json::Deserializer::from_str(object)
        .deserialize_map(Under(key))
        .unwrap()
}

/// `text` as a JSON string, with some letters escaped and, if it is a key, some in another case.
fn spelt(text: &'static str, is_key: bool) -> impl Strategy<Value = String> {
    prop::collection::vec(0..30_u8, text.len()).prop_map(move |choices| {
        let spell = |(letter, choice): (char, u8)| match (choice, letter) {
            (0, _) if is_key => letter.to_ascii_uppercase().into(),
            (1 | 2, 's') if is_key => "ſ".into(),
            (1 | 2, 'k') if is_key => r"\u212a".into(),
            (1 | 2, 'i') if is_key => "ı".into(),
            (3..=6, _) => format!(r"\u{:04x}", u32::from(letter)),
            _ => String::from(letter),
        };
        format!(
            "\"{}\"",
            String::from_iter(text.chars().zip(choices).map(spell))
        )
    })
}

fn member(
    key: &'static str,
    value: impl Strategy<Value = String> + 'static,
) -> BoxedStrategy<String> {
    let parts = (spelt(key, true), select(&[":", " : ", ":\t"][..]), value);
    parts
        .prop_map(|(key, colon, value)| key + colon + &value)
        .boxed()
}

fn object(member: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop::collection::vec(member, 1..=3).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn arguments() -> impl Strategy<Value = String> {
    let raw = |values: &str| select(Vec::from_iter(values.split(' ').map(String::from)));
    let text =
        |values: &'static [&'static str]| select(values).prop_flat_map(|it| spelt(it, false));
    let job = object(prop_oneof![
        member("task", text(&["drop", "list", "copy"])),
        member("note", raw("1 null"))
    ]);
    let jobs = prop::collection::vec(job, 0..3).prop_map(|jobs| format!("[{}]", jobs.join(",")));
    let jobs = (jobs, 0..8).prop_map(|(jobs, choice)| {
        if choice == 0 {
            json!(jobs).to_string()
        } else {
            jobs
        }
    });
    object(prop_oneof![
        member("force", raw(r#"false false false null true "true" 1 1.0"#)),
        member(
            "path",
            text(&[
                "/out/a",
                "/out/b",
                "/out/a..",
                "/out/../etc",
                "/etc",
                "/output"
            ])
        ),
        member(
            "size",
            raw(
                r#"1 100 1e2 100.0 -0 99.5 101 1.01E2 "101" 100.000000000000000001 1e400 18446744073709551616"#
            )
        ),
        member(
            "id",
            raw(r#"6 8 9007199254740991 7 7.0 70e-1 "7" 7.0000000000000000001 9007199254740993"#)
        ),
        member("jobs", jobs),
    ])
}

#[tokio::test]
async fn no_spelling_passes_the_rules_and_reaches_the_server_as_something_that_they_deny() {
    let mock = Mock::start("mock", Upstream::LEGACY_HTTP);
    mock.script()
        .tool("work", async |call| call.reply_text("done"));
    let rules = FORBIDDEN.map(|when| json!({"tools": ["mock"], "when": when, "action": "deny"}));
    let search = json!({"tool_search": {"enabled": true, "always_listed": ["*"]}});
    let client = any_client(ruled(&mock, json!(rules)).settings(search)).await;
    let (mut runner, strategy, mut forbidden) = (TestRunner::deterministic(), arguments(), 0);
    for case in 0..CASES {
        let arguments = strategy.new_tree(&mut runner).unwrap().current();
        forbidden += usize::from(is_forbidden(&arguments));
        let wrapped = |inner: &str| format!(r#"{{"name": "mock_work", "arguments": {inner}}}"#);
        let (tool, arguments) = match case % 3 {
            0 => ("mock_work", arguments),
            1 => ("tool_call", wrapped(&arguments)),
            _ => ("tool_call", wrapped(&json!(arguments).to_string())),
        };
        client
            .send(Request::call(tool, json!({})).raw_param("arguments", &arguments))
            .await;
    }
    let arrived = mock.received("tools/call");
    for call in &arrived {
        assert!(
            !is_forbidden(raw_at(&call.raw, &["params", "arguments"]).unwrap()),
            "{}",
            call.raw
        );
    }
    assert!(
        arrived.len().min(forbidden) > CASES / 10,
        "{} arrived; {forbidden} were forbidden",
        arrived.len()
    );
}
