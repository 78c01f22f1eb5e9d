//! No text makes the loader panic or contradict itself.

use mcp_config::{Config, Diagnostic, Redactor};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

const FIXTURES: [&str; 5] = [
    include_str!("fixtures/config.toml"),
    include_str!("fixtures/opencode.json"),
    include_str!("fixtures/plain.json"),
    include_str!("fixtures/extensions_config.json"),
    include_str!("fixtures/config.yaml"),
];

/// Pieces that mean something to one of the parsers, between bars.
const PIECES: &str = "{|}|[|]|\"|'|:|: |,|\n|\r|\t|  |- |? |#|//|/*|\\|\\u|\\ud800|$|${|:-|~|&a |*a|\
    <<: |!!|%|---\n|...|>|é|\u{FEFF}|\u{85}|null|-1|1e999|.5|://|@|=|gateway|tools|\
    [[|]]|'''|\"\"\"|a.|0x|_|1979-05-27T|{env:|{file:|${input:|mcp|servers|command|mcp-gateway ";

fn piece() -> impl Strategy<Value = &'static str> {
    select(PIECES.split('|').collect::<Vec<_>>())
}

fn soup() -> impl Strategy<Value = String> {
    prop::collection::vec(piece(), 0..12).prop_map(|pieces| pieces.concat())
}

/// A good file with a few slips of the hand, which gets much further than random text does.
fn damaged_fixture() -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), 0..6_usize, piece()), 1..4);
    (select(&FIXTURES[..]), edits).prop_map(|(fixture, edits)| {
        let mut text = fixture.to_owned();
        for (place, removed, piece) in edits {
            let start = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + removed), piece);
        }
        text
    })
}

fn odd_values() -> impl Strategy<Value = String> {
    soup().prop_map(|value| {
        let value = format!("'{}'", value.replace('\'', "''").replace(['\n', '\r'], " "));
        format!(
            "mcp_servers: {{a: {{command: {value}, args: [{value}], env: {{KEY: {value}}}}}, \
             b: {{command: x, args: {value}, cwd: {value}}}, c: {{command: x, timeout: {value}}}, \
             d: {{url: 'http://h', headers: {{A: {value}}}, {value}: 1}}}}"
        )
    })
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![any::<String>(), soup(), damaged_fixture(), odd_values()]
}

/// Text in each encoding, with or without a mark, and with some bytes overwritten or cut off.
fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    let damage = prop::collection::vec((any::<Index>(), any::<u8>()), 0..3);
    let parts = (
        any_text(),
        select(&["", "\u{FEFF}"][..]),
        0..4,
        damage,
        0..2_usize,
    );
    parts.prop_map(|(text, mark, encoding, damage, cut)| {
        let text = format!("{mark}{text} ");
        let mut bytes: Vec<u8> = match encoding {
            0 => text.into(),
            1 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            2 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text
                .chars()
                .flat_map(|c| u32::from(c).to_le_bytes())
                .collect(),
        };
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(bytes.len() - cut);
        bytes
    })
}

const NAMES: [&str; 4] = ["c.json", "c.yaml", "c.toml", "c.conf"];

fn assert_consistent(outcome: Result<Config, Diagnostic>, name: &str, text: &str) {
    let config = match outcome {
        Ok(config) => config,
        Err(error) => return assert_says(&error, name),
    };
    for diagnostic in config.errors.iter().chain(&config.warnings) {
        assert_says(diagnostic, name);
    }
    for entry in &config.entries {
        let outcomes = usize::from(entry.server.is_some()) + usize::from(entry.problem.is_some());
        assert_eq!(outcomes, usize::from(entry.enabled));
    }
    for server in config.servers() {
        let leak = format!("{text} sk-hush");
        assert!(!Redactor::for_server(server).redact(&leak).contains(MARKER));
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_text_loads_or_is_refused(text in any_text()) {
        for name in NAMES {
            assert_consistent(parse(name, &text), name, &text);
        }
    }

    #[test]
    fn any_bytes_load_or_are_refused(bytes in any_bytes(), name in select(&NAMES[..])) {
        assert_consistent(Files::new().with(name, bytes).load(name), name, "");
    }
}
