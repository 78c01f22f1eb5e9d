//! JSON text of the kinds that typed models damage.

use bytes::Bytes;
use mcp_transport::wire::{Frame, FrameBuffer, Malformed, Message, WireLimits};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub(crate) const ROOMY: WireLimits = WireLimits::new(1 << 20, 64);

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 256,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(2026),
        ..ProptestConfig::default()
    }
}

/// What stands between the quotes of a string: escapes, lone surrogates and structural characters.
pub(crate) fn string_body() -> impl Strategy<Value = String> {
    r#"([a-z{}\[\]:, é世😀]|\\["\\/nrt]|\\u00[0-9a-f]{2}|\\ud[89c-f][0-9a-f]{2}|\\"id\\":7){0,8}"#
}

pub(crate) fn id() -> impl Strategy<Value = String> {
    prop_oneof![
        "-?[1-9][0-9]{0,25}",
        string_body().prop_map(|body| format!("\"{body}\""))
    ]
}

pub(crate) fn value() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "null|true|false",
        r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?",
        id(),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let space = "[ \t\r\n]{0,2}";
        // Below the opened levels even a repeated key must pass.
        let member =
            ("(id|a|b)", space, inner.clone()).prop_map(|(k, s, v)| format!("\"{k}\":{s}{v}"));
        prop_oneof![
            (prop::collection::vec(inner, 0..4), space)
                .prop_map(|(items, s)| format!("[{}{s}]", items.join(","))),
            prop::collection::vec(member, 0..4)
                .prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

/// An object with distinct keys, in no particular order.
pub(crate) fn object() -> impl Strategy<Value = String> {
    prop::collection::vec((string_body(), value()), 1..5).prop_map(|members| {
        let members = members.iter().enumerate();
        let members: Vec<_> = members
            .map(|(n, (key, value))| format!("\"{key}{n}\":{value}"))
            .collect();
        format!("{{{}}}", members.join(","))
    })
}

pub(crate) fn message() -> impl Strategy<Value = String> {
    (0..4, id(), object()).prop_map(|(kind, id, body)| match kind {
        0 => format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"x/y","params":{body}}}"#),
        1 => format!(r#"{{"jsonrpc":"2.0","method":"x/y","params":{body}}}"#),
        2 => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{body}}}"#),
        _ => format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{{"data":{body},"code":-7,"x":1}}}}"#),
    })
}

pub(crate) fn chunks(bytes: &[u8], sizes: &[usize]) -> Vec<Bytes> {
    let mut rest = Bytes::copy_from_slice(bytes);
    let pieces = sizes
        .iter()
        .cycle()
        .map(|size| rest.split_to(rest.len().min(*size)));
    pieces.take_while(|piece| !piece.is_empty()).collect()
}

pub(crate) fn only_message(frame: &Frame) -> Result<Message, Malformed> {
    let mut messages: Vec<_> = frame.parse().into_messages().collect();
    assert_eq!(messages.len(), 1);
    messages.remove(0)
}

pub(crate) fn frame(bytes: &[u8], limits: WireLimits) -> Frame {
    let mut buffer = FrameBuffer::new(limits);
    buffer.push(Bytes::copy_from_slice(bytes));
    buffer.take()
}

pub(crate) fn parse(text: &str) -> Result<Message, Malformed> {
    only_message(&frame(text.as_bytes(), ROOMY))
}
