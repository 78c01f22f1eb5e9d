use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::{File, replace, replace_all};
use crate::support::seeded;

/// Keys that masking and merging treat each in their own way, and some that they do not know.
const KEYS: &str = "enabled disabled type command args env url headers oauth client_secret \
    refresh_token extra_token_params user_auth users headers_from_context routing mode tools \
    session_init_timeout client_cert apiKey auth vendor env_vars env_http_headers httpUrl";
const TEXTS: [&str; 12] = [
    "",
    "***",
    "npx",
    "oauth",
    "--token",
    "--key=abcdefgh",
    "$TOKEN",
    "${UNSET:-abcdefgh}",
    "Bearer abcdefgh",
    "https://ada:abcdefgh@a.example/?key=***",
    "a1b2c3d4e5f6g7h8i9",
    "\"\\\n\u{1F5FA}",
];

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let key = select(KEYS.split_whitespace().collect::<Vec<_>>());
    prop::collection::vec((key, values), 0..6).prop_map(Value::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        5 => select(&TEXTS[..]).prop_map(Value::from),
        1 => ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 5, |inner| {
        let list = prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from);
        prop_oneof![list, object(inner)]
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn masking_then_merging_is_the_identity(entry in object(value())) {
        let file = File::with(&entry);
        let text = file.text();
        file.round_trip(|_| {}).unwrap();
        file.apply(replace(file.shown()["s"].take())).unwrap();
        prop_assert_eq!(file.text(), text);
    }

    /// An entry that differs from what was shown goes through the merge key by key.
    #[test]
    fn merging_one_change_leaves_every_other_value_as_it_was(mut entry in object(value())) {
        // A remote entry that is off may hold anything.
        for (key, value) in [("type", json!("http")), ("enabled", json!(false))] {
            entry[key] = value;
        }
        let file = File::with(&entry);
        file.round_trip(|servers| {
            for block in servers["s"].as_object_mut().unwrap().values_mut() {
                if let Some(block) = block.as_object_mut().filter(|block| !block.is_empty()) {
                    block.insert("note".into(), json!("new"));
                }
            }
        })
        .unwrap();
        let mut stored = file.stored();
        for (key, block) in stored.as_object_mut().unwrap() {
            block.as_object_mut().map(|block| block.remove("note"));
            let is_made = *block == json!({}) && entry[key.as_str()].is_null();
            prop_assert!(is_made || *block == entry[key.as_str()], "{key}: {block}");
        }
        prop_assert!(entry.as_object().unwrap().keys().all(|key| stored.get(key).is_some()));
    }

    #[test]
    fn any_change_is_made_or_refused_and_the_file_still_loads(
        old in object(value()),
        new in object(value()),
    ) {
        let file = File::with(&old);
        let mut new = new;
        (new["type"], new["enabled"]) = (json!("http"), json!(false));
        match file.apply(replace_all(json!({"s": new}))) {
            Ok(()) => prop_assert_eq!(&file.shown()["s"]["enabled"], false),
            Err(error) => prop_assert!(error.to_string().starts_with("server \"s\": "), "{error}"),
        }
    }
}
