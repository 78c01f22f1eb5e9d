//! No text makes the loader panic or contradict itself.

use mcp_config::Redactor;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

const FIXTURES: [&str; 3] = [
    include_str!("fixtures/plain.json"),
    include_str!("fixtures/extensions_config.json"),
    include_str!("fixtures/config.yaml"),
];

/// Pieces that mean something to one of the parsers, between bars.
const PIECES: &str = "{|}|[|]|\"|'|:|: |,|\n|\r|\t|  |- |? |#|//|/*|\\|\\u|\\ud800|$|${|:-|~|&a |*a|\
    <<: |!!|%|---\n|...|>|é|\u{FEFF}|\u{85}|null|-1|1e999|.5|://|@|=|gateway|tools";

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

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_loads_or_is_refused(
        text in prop_oneof![any::<String>(), soup(), damaged_fixture(), odd_values()],
    ) {
        for name in ["c.json", "c.yaml"] {
            let config = match parse(name, &text) {
                Ok(config) => config,
                Err(error) => {
                    assert_says(&error, name);
                    continue;
                }
            };
            for diagnostic in config.errors.iter().chain(&config.warnings) {
                assert_says(diagnostic, name);
            }
            for entry in &config.entries {
                let outcomes = usize::from(entry.server.is_some()) + usize::from(entry.problem.is_some());
                prop_assert_eq!(outcomes, usize::from(entry.enabled));
            }
            for server in config.servers() {
                let redacted = Redactor::for_server(server).redact(&format!("{text} sk-hush")).into_owned();
                prop_assert!(!redacted.contains(MARKER));
            }
        }
    }
}
