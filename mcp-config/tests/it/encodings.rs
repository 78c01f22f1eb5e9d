//! How the bytes of a config, and of the files that it names, become text.

use crate::support::{Files, args, assert_only, assert_says, utf16_be, utf16_le};

const FIXTURES: [(&str, &str); 3] = [
    ("c.json", include_str!("fixtures/extensions_config.json")),
    ("c.yaml", include_str!("fixtures/config.yaml")),
    ("c.toml", include_str!("fixtures/config.toml")),
];
const NO_MARK: &str = "UTF-16 with no byte order mark; save the file as UTF-8";

const USES_DOTENV: &str = "mcp_servers: {s: {command: x, args: ['${WORD}']}}";
const USES_FILE: &str = r#"{"mcpServers": {"s": {"command": "x", "args": ["${file:key}"]}}}"#;
const NEEDS_FILE: &str = r#"{"mcpServers": {"s": {"command": "${file:key}"}}}"#;

/// `text` in every encoding that is read.
fn readable(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{FEFF}{text}");
    [
        text.into(),
        utf16_le(&marked),
        utf16_be(&marked),
        marked.into(),
    ]
}

/// `text`, which is ASCII, in forms that are refused, each with what its error says.
fn unreadable(text: &str) -> [(Vec<u8>, &'static str); 3] {
    [
        (utf16_le(text), NO_MARK),
        (utf16_be(text), NO_MARK),
        (
            [text.as_bytes(), b"\xE9"].concat(),
            "not UTF-8 text; save the file as UTF-8",
        ),
    ]
}

#[test]
fn utf8_and_marked_utf16_read_the_same() {
    for (name, text) in FIXTURES {
        let files = Files::new().with(name, text);
        let expected = files.load(name).unwrap().entries;
        for text in [text, &text.replace('\n', "\r\n")] {
            for bytes in readable(text) {
                std::fs::write(files.path(name), bytes).unwrap();
                assert_eq!(files.load(name).unwrap().entries, expected);
            }
        }
    }
}

#[test]
fn utf16_with_no_mark_is_told_what_to_do() {
    for (name, text) in FIXTURES {
        // Beyond ASCII it is malformed as UTF-8 too, and the missing mark is still the cause.
        for text in [text, &format!("{text}é")] {
            for (bytes, column) in [(utf16_le(text), 2), (utf16_be(text), 1)] {
                let error = Files::new().with(name, bytes).load(name).unwrap_err();
                assert_says(&error, &format!("{name}:1:{column}: a NUL character"));
                assert_says(&error, NO_MARK);
            }
        }
    }
}

#[test]
fn malformed_bytes_are_refused_with_their_place_and_never_replaced() {
    // In a comment, where a replacement character would go unnoticed.
    let start = "\u{FEFF}{\"mcpServers\": {}}\r\n// é";
    let utf32 = start.chars().flat_map(|c| u32::from(c).to_le_bytes());
    for (bytes, expected) in [
        ([start.as_bytes(), b"\xE9 "].concat(), "2:5: not UTF-8 text"),
        (
            [start.as_bytes(), b"\xE2\x82"].concat(),
            "2:5: not UTF-8 text",
        ),
        (
            [utf16_le(start), vec![b' ']].concat(),
            "2:5: not UTF-16LE text",
        ),
        (
            [utf16_be(start), vec![0xDC, 1]].concat(),
            "2:5: not UTF-16BE text",
        ),
        (utf32.collect(), "1:1: a NUL character"),
    ] {
        let error = Files::new()
            .with("c.json", bytes)
            .load("c.json")
            .unwrap_err();
        assert_says(&error, &format!("c.json:{expected}"));
        assert_says(&error, "; save the file as UTF-8");
    }
}

#[test]
fn the_files_that_a_config_names_are_decoded_as_it_is() {
    // A replacement character that was really written is text like any other.
    let word = "é🦀\u{FFFD}";
    for (config, text, named, content) in [
        ("c.yaml", USES_DOTENV, ".env", format!("WORD={word}\r\n")),
        ("c.json", USES_FILE, "key", format!("{word}\r\n")),
    ] {
        for bytes in readable(&content) {
            let files = Files::new().with(config, text).with(named, bytes);
            let config = files.load(config).unwrap();
            assert_eq!(args(config.servers().next().unwrap()), [word]);
        }
    }
}

#[test]
fn an_unreadable_dotenv_is_named() {
    for (bytes, expected) in unreadable("WORD=hush") {
        let files = Files::new().with("c.yaml", USES_DOTENV).with(".env", bytes);
        let error = files.load("c.yaml").unwrap_err();
        assert_says(&error, ".env:1:");
        assert_says(&error, expected);
    }
}

#[test]
fn an_unreadable_secret_file_holds_back_its_server() {
    for (bytes, expected) in unreadable("hush") {
        let files = Files::new().with("c.json", NEEDS_FILE).with("key", bytes);
        let config = files.load("c.json").unwrap();
        assert_eq!(config.servers().count(), 0);
        assert_only(&[config.errors, config.warnings].concat(), expected);
    }
}
