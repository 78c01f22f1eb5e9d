//! What goes in comes out.

use http::HeaderMap;
use mcp_transport::wire::headers::{self, ParamHeaders};
use mcp_transport::wire::{Json, Message, Object, Request, RpcError, WireLimits};
use proptest::prelude::*;

use crate::generate::{self, ROOMY, frame, parse, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_message_is_relayed_byte_for_byte(text in generate::message()) {
        prop_assert_eq!(parse(&text).unwrap().to_bytes(), text);
    }

    #[test]
    fn framing_changes_nothing_but_line_breaks(text in generate::message()) {
        let (message, flat) = (parse(&text).unwrap(), text.replace(['\r', '\n'], " "));
        prop_assert_eq!(message.to_line(), format!("{flat}\n"));
        prop_assert_eq!(message.to_event(), format!("event: message\ndata: {flat}\n\n"));
    }

    #[test]
    fn renaming_a_member_leaves_its_neighbours_alone(before in generate::value(), after in generate::value()) {
        let text = |name| format!(r#"{{"z":{before},"name":"{name}","a":{after}}}"#);
        let renamed = Json::parse(text("old")).unwrap().object().unwrap().with("name", "new");
        prop_assert_eq!(renamed.to_json().to_string(), text("new"));
    }

    #[test]
    fn a_damaged_message_is_refused_or_relayed_as_valid_json(
        text in generate::message(),
        place in any::<prop::sample::Index>(),
        byte in any::<u8>(),
    ) {
        let mut bytes = text.into_bytes();
        *place.get_mut(&mut bytes) = byte;
        for message in frame(&bytes, ROOMY).parse().into_messages() {
            match message {
                Ok(message) => prop_assert!(Json::parse(str::from_utf8(&message.to_line()).unwrap()).is_ok()),
                Err(bad) => prop_assert!([RpcError::PARSE_ERROR, RpcError::INVALID_REQUEST].contains(&bad.error.code())),
            }
        }
    }

    #[test]
    fn a_value_is_accepted_exactly_when_serde_json_accepts_it(
        value in generate::value(),
        padding in 0..200usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[{}\[\]:,"\\ .eE+0-9uatn\x00-\x1f\x7f-]?"#), 0..3),
    ) {
        let mut value: Vec<String> = format!("[\"{}\",{value}]", "é".repeat(padding)).chars().map(Into::into).collect();
        for (place, text) in edits {
            *place.get_mut(&mut value) = text;
        }
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"v":[{}]}}}}"#, value.concat());
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(parse(&text).is_ok(), is_json, "{}", text);
    }

    #[test]
    fn pieces_are_the_body_and_share_its_large_values(before in generate::value(), size in 0..20_000usize) {
        let large = format!("\"{}\"", "x".repeat(size));
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"a":{before},"b":{large}}}}}"#);
        let pieces = parse(&text).unwrap().to_pieces();
        prop_assert_eq!(pieces.concat(), text.as_bytes());
        prop_assert_eq!(pieces.iter().any(|piece| *piece == large), large.len() >= 8192);
    }

    #[test]
    fn mirrored_headers_verify_against_their_own_body_and_no_other(name in ".{0,12}", value in r"(?s).{0,12}|=\?base64\?a\?=") {
        let call = |value: &str| {
            let params = Object::new().with("name", name.as_str());
            Request::new("tools/call", params.with("arguments", Object::new().with("region", value)))
        };
        let (mut params, mut sent) = (ParamHeaders::default(), HeaderMap::new());
        params.add("Region", vec!["region".into()]).unwrap();
        headers::mirror(&call(&value), &params, &mut sent);
        prop_assert!(headers::verify(&call(&value), &params, &sent).is_ok());
        let other = call(&format!("{value} "));
        prop_assert_eq!(headers::verify(&other, &params, &sent).unwrap_err().code(), RpcError::HEADER_MISMATCH);
    }
}

#[test]
fn a_key_that_is_repeated_at_an_opened_level_is_refused_however_it_is_spelt() {
    for rest in [
        r#""method":"a","method":"b""#,
        r#""method":"a","params":{},"params":{}"#,
        r#""method":"a","params":{},"p\u0061rams":{}"#,
        r#""method":"a","params":{"name":"x","n\u0061me":"y"}"#,
        r#""method":"a","p\u0061rams":{"name":"x","name":"y"}"#,
        r#""method":"a","params":{"_meta":{"k":1,"k":2}}"#,
        r#""result":{"isError":true,"isError":false}"#,
    ] {
        let bad = parse(&format!(r#"{{"jsonrpc":"2.0","id":5,{rest}}}"#)).unwrap_err();
        assert_eq!(
            (bad.error.code(), bad.id.as_str()),
            (RpcError::INVALID_REQUEST, "5"),
            "{rest}"
        );
        assert!(bad.error.message().contains("twice"), "{rest}");
    }
}

#[test]
fn nesting_is_limited_by_structure_and_not_by_brackets_in_text() {
    let request = |value: String| {
        parse(&format!(
            r#"{{"jsonrpc":"2.0","method":"a","params":{{"v":{value}}},"id":9}}"#
        ))
    };
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(request(nested(62)).is_ok());
    assert!(request(format!("\"{}\"", "[".repeat(1000))).is_ok());
    for depth in [63, 200_000] {
        let bad = request(nested(depth)).unwrap_err();
        assert!(bad.error.message().contains("max_nesting_depth"));
        assert_eq!(bad.id.as_str(), "9");
    }
}

#[test]
fn every_short_text_is_judged_as_serde_json_judges_it() {
    let alphabet = b"[]{}\":,-01.e\\ ";
    for mut number in 0..alphabet.len().pow(4) {
        let mut next = || {
            let byte = alphabet[number % alphabet.len()];
            number /= alphabet.len();
            char::from(byte)
        };
        let value = String::from_iter([next(), next(), next(), next()]);
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"v":[{value}]}}}}"#);
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        assert_eq!(parse(&text).is_ok(), is_json, "{value}");
    }
}

#[test]
fn brackets_must_match_at_any_depth() {
    let is_object = |level: usize| level.is_multiple_of(3);
    let opening: String = (0..200)
        .map(|n| if is_object(n) { r#"{"k":"# } else { "[" })
        .collect();
    for wrong in [
        None,
        Some(0),
        Some(63),
        Some(64),
        Some(65),
        Some(128),
        Some(199),
    ] {
        let closer = |n| {
            if is_object(n) != (wrong == Some(n)) {
                '}'
            } else {
                ']'
            }
        };
        let closing: String = (0..200).rev().map(closer).collect();
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"v":{opening}0{closing}}}}}"#);
        let frame = frame(text.as_bytes(), WireLimits::new(1 << 20, 256));
        assert_eq!(generate::only_message(&frame).is_ok(), wrong.is_none());
    }
}

#[test]
fn a_refusal_does_not_quote_the_value_that_it_refuses() {
    let bad = parse(r#"{"jsonrpc":"2.0","id":1,"method":"a","params":"hush"}"#).unwrap_err();
    assert!(
        !Message::Response(bad.id, Err(bad.error))
            .to_bytes()
            .escape_ascii()
            .to_string()
            .contains("hush")
    );
}

#[test]
fn a_meta_that_was_opened_with_its_message_follows_each_change() {
    let text = r#"{"jsonrpc":"2.0","method":"a","params":{"_meta": {"k": 1} }}"#;
    let changes: [fn(&mut Object, Object); 3] = [
        |params, meta| params.set("_meta", meta),
        |params, meta| params.edit("_meta", |old| old.set("k", meta.get("k").unwrap().clone())),
        |params, meta| *params.iter_mut().next().unwrap().1 = meta.into(),
    ];
    for change in changes {
        let Ok(Message::Notification(mut request)) = parse(text) else {
            panic!("{text}");
        };
        assert_eq!(request.params.get("_meta").unwrap().as_str(), r#"{"k": 1}"#);
        assert_eq!(
            request.params.object("_meta"),
            Some(Object::new().with("k", 1))
        );
        change(&mut request.params, Object::new().with("k", 2));
        assert_eq!(
            request.params.object("_meta"),
            Some(Object::new().with("k", 2))
        );
    }
}
