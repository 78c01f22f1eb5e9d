//! Large results: what is kept, what stands in for it, and each way of reading it.

use std::sync::Arc;

use mcp_tasks::kept::{Keeper, KeptError, MemoryResultStore, Page, Query, Source, Terms};
use mcp_tasks::{Json, Object};
use proptest::prelude::*;
use serde_json::{Value, json};

const MAX: usize = 1000;

/// A result that has been kept, and what its client got.
struct Kept {
    keeper: Keeper,
    max_chars: usize,
    shown: Value,
}

fn object(text: &str) -> Object {
    Json::parse(text).unwrap().object().unwrap()
}

fn texts(texts: &[&str]) -> Value {
    json!({"content": Vec::from_iter(texts.iter().map(|it| json!({"type": "text", "text": it})))})
}

/// The text in a tool result, as JavaScript measures it.
fn width(result: &Value) -> usize {
    let blocks = result["content"].as_array().unwrap().iter();
    let texts = blocks.filter_map(|block| block["text"].as_str());
    texts.map(|text| text.encode_utf16().count()).sum()
}

async fn keep(result: impl ToString, max_chars: usize) -> Option<Kept> {
    let keeper = Keeper::new(Arc::new(MemoryResultStore::default()));
    let (mut result, terms) = (object(&result.to_string()), Terms::new("ada", max_chars));
    let stand_in = keeper.keep(&terms, &Source::default(), &result).await;
    stand_in.unwrap()?.replace_in(&mut result);
    let shown = result.decode().unwrap();
    assert!(width(&shown) <= max_chars, "{shown}");
    Some(Kept {
        keeper,
        max_chars,
        shown,
    })
}

async fn keep_text(text: &str) -> Kept {
    keep(texts(&[text]), MAX).await.unwrap()
}

impl Kept {
    fn meta(&self, key: &str) -> &str {
        self.shown["_meta"]["mcp-gateway/result"][key]
            .as_str()
            .unwrap()
    }

    async fn read_from(&self, handle: &str, query: &Query) -> Result<Page, KeptError> {
        let terms = Terms::new("ada", self.max_chars);
        let page = self.keeper.read(&terms, handle, query, |_| true).await?;
        assert!(width(&page.clone().into_result().decode().unwrap()) <= self.max_chars);
        Ok(page)
    }

    /// Every page of `query`, joined.
    async fn all_from(&self, handle: &str, mut query: Query) -> Result<String, KeptError> {
        let mut whole = String::new();
        loop {
            let page = self.read_from(handle, &query).await?;
            whole += &page.text;
            let Some(next) = page.next_offset else {
                return Ok(whole);
            };
            assert!(next > query.offset);
            query.offset = next;
        }
    }

    async fn all(&self, query: Query) -> Result<String, KeptError> {
        self.all_from(self.meta("handle"), query).await
    }
}

fn at(pointer: &str) -> Query {
    Query {
        pointer: Some(pointer.into()),
        ..Query::default()
    }
}

fn matching(pattern: &str) -> Query {
    Query {
        pattern: Some(pattern.into()),
        ..Query::default()
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    /// The text crosses the borders of the parts, and of the pieces in which it is unescaped.
    #[test]
    fn the_pages_are_the_text_however_it_was_escaped(
        units in prop::collection::vec(prop::sample::select(
            &["a", "é", "😀", r"\n", r"\\", r"\\u0041", r#"\""#, r"\u0000", r"\u00e9", r"\ud83d\ude00"][..]
        ), 1..12),
        max_chars in 20_000..70_000usize,
    ) {
        let string = format!("\"{}\"", units.concat().repeat(140_000 / units.len()));
        let result = format!(r#"{{"content": [{{"type": "text", "text": {string}}}]}}"#);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let read = runtime.block_on(async {
            keep(result, max_chars).await.unwrap().all(Query::default()).await.unwrap()
        });
        prop_assert!(read == serde_json::from_str::<String>(&string).unwrap());
    }
}

#[tokio::test]
async fn only_text_past_the_limit_is_kept_and_other_blocks_stay_in_place() {
    let image = json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(9 * MAX)});
    let result = |second: usize| {
        let mut result = texts(&[&"é".repeat(MAX / 2), &"\n".repeat(second)]);
        result["content"]
            .as_array_mut()
            .unwrap()
            .insert(0, image.clone());
        (result["isError"], result["_meta"]) = (json!(true), json!({"theirs": 1}));
        result
    };
    assert!(keep(result(MAX / 2), MAX).await.is_none());
    let kept = keep(result(MAX / 2 + 1), MAX).await.unwrap();
    let [first, stand_in] = &kept.shown["content"].as_array().unwrap()[..] else {
        panic!("{}", kept.shown)
    };
    assert_eq!(first, &image);
    assert_eq!(
        (&kept.shown["isError"], &kept.shown["_meta"]["theirs"]),
        (&json!(true), &json!(1))
    );
    for words in ["1002 characters", kept.meta("handle"), "It begins:\nééé"] {
        assert!(
            stand_in["text"].as_str().unwrap().contains(words),
            "{stand_in}"
        );
    }
    let whole = "é".repeat(MAX / 2) + &"\n".repeat(MAX / 2 + 2);
    assert_eq!(kept.all(Query::default()).await.unwrap(), whole);
}

#[tokio::test]
async fn a_pointer_gives_the_value_as_it_was_written() {
    let rows = vec![r#"{"id": 1, "tags": ["é"]}"#; 200].join(", ");
    let text = format!(
        r#" {{"rows": [{rows}], "n": 12345678901234567890.10, "huge": 1e999, "a/b": {{"~": [true]}},
            "\u0078": 1, "\ud83d": 2, "twice": 1, "twice": 2, "": null}} "#
    );
    let kept = keep_text(&text).await;
    let shape = r#"{"rows": [200 × {"id": number, "tags": [1 × string]}], "n": number,"#;
    assert!(
        kept.shown["content"][0]["text"]
            .as_str()
            .unwrap()
            .contains(shape),
        "{}",
        kept.shown
    );
    for (pointer, value) in [
        ("/n", "12345678901234567890.10"),
        ("/huge", "1e999"),
        ("/rows/199/tags/0", r#""é""#),
        ("/a~1b/~0/0", "true"),
        ("/x", "1"),
        ("/twice", "2"),
        ("/", "null"),
        ("/rows", &format!("[{rows}]")),
        ("", text.trim()),
    ] {
        assert_eq!(kept.all(at(pointer)).await.unwrap(), value, "{pointer}");
    }
    for (pointer, problem) in [
        (
            "/rows/200",
            "no `200` in the value at `/rows`, which is [200 × ",
        ),
        ("/rows/01", "no `01`"),
        ("/n/digits", "which is number"),
        ("rows", "must begin with a slash"),
    ] {
        let error = kept.all(at(pointer)).await.unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    let within = Query {
        pattern: Some("tru.".into()),
        ..at("/a~1b")
    };
    assert_eq!(
        kept.all(within).await.unwrap(),
        "[offset 7] {\"~\": [true]}\n"
    );
}

#[tokio::test]
async fn nesting_of_any_depth_is_described_and_text_has_no_pointers() {
    let deep = keep_text(&("[".repeat(100_000) + &"]".repeat(100_000))).await;
    assert_eq!(deep.all(at("/0/0")).await.unwrap().len(), 199_996);
    let (open, unparted) = ("[1, ".repeat(MAX), format!("[{}]", "1 ".repeat(MAX)));
    for text in [open, unparted, "[1] A line\n".repeat(MAX)] {
        let error = keep_text(&text).await.all(at("/0")).await.unwrap_err();
        assert!(error.to_string().contains("not JSON"), "{error}");
    }
}

#[tokio::test]
async fn structured_content_is_kept_once_and_never_sent() {
    let structure = json!({"lines": vec!["line"; MAX]});
    let (written, prose) = (structure.to_string(), "word ".repeat(MAX));
    for (text, main, has_two_handles) in [
        (&*written, &written, false),
        ("Found some lines.", &written, false),
        (&*prose, &prose, true),
    ] {
        let mut result = texts(&[text]);
        result["structuredContent"] = structure.clone();
        let kept = keep(result, MAX).await.unwrap();
        assert!(kept.shown.get("structuredContent").is_none());
        assert_eq!(kept.shown["content"][0]["text"] == text, text.len() < MAX);
        assert_eq!(&kept.all(Query::default()).await.unwrap(), main);
        assert_eq!(kept.all(at("/lines/7")).await.unwrap(), r#""line""#);
        assert_eq!(
            kept.shown.to_string().contains("structured_handle"),
            has_two_handles
        );
        if has_two_handles {
            let other = kept.all_from(kept.meta("structured_handle"), Query::default());
            assert_eq!(other.await.unwrap(), written);
        }
    }
}

#[tokio::test]
async fn an_answer_that_fits_stays_and_its_structured_copy_is_not_quoted() {
    let answer = "word ".repeat(MAX / 10);
    let mut result = texts(&[&answer]);
    result["structuredContent"] = json!({"data": "QUJD".repeat(MAX)});
    let shown = keep(result, MAX).await.unwrap().shown;
    assert_eq!(shown["content"][0]["text"], answer);
    let note = shown["content"][1]["text"].as_str().unwrap();
    assert!(note.starts_with("Its structured content has"), "{note}");
    assert!(!note.contains("QUJD"), "{note}");
}

#[tokio::test]
async fn a_pattern_finds_each_match_once_across_every_border() {
    // A window, a part and a stretch end at multiples of 8,192 characters.
    let offsets = Vec::from_iter((1..120).map(|it| it * 8192 - 3));
    let (mut text, mut chars) = (String::new(), 0);
    for offset in &offsets {
        text += &("é".to_owned() + &".".repeat(offset - chars - 1) + "Needle(1)");
        chars = offset + 9;
    }
    let kept = keep_text(&text).await;
    for pattern in [r"needle\(\d\)", "Needle(", r"(?-u)N\w{1,400}"] {
        let found = kept.all(matching(pattern)).await.unwrap();
        let offset = |line: &str| line[8..line.find(']').unwrap()].parse::<usize>().unwrap();
        assert_eq!(
            Vec::from_iter(found.lines().map(offset)),
            offsets,
            "{pattern}"
        );
        assert!(found.lines().all(|line| line.contains("....Needle(1)")));
    }
    // None of these holds at the border of a window, though it may seem to from within.
    for pattern in ["haystack", r"^\.", r"\.$", "x*"] {
        assert_eq!(kept.all(matching(pattern)).await.unwrap(), "", "{pattern}");
    }
    let error = kept.all(matching("(.{999}){999}")).await.unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}

#[tokio::test]
async fn the_least_room_still_has_both_handles_and_gets_through_a_search() {
    let mut result = texts(&[&"😀".repeat(3000)]);
    result["structuredContent"] = json!({"a_long_key": vec![1; 2000]});
    let kept = keep(result, 500).await.unwrap();
    let stand_in = kept.shown["content"][0]["text"].as_str().unwrap();
    assert!(stand_in.contains(kept.meta("structured_handle")) && stand_in.ends_with('😀'));
    assert!(
        kept.all(matching(".+"))
            .await
            .unwrap()
            .starts_with("[offset 0] 😀")
    );
    let past = Query {
        offset: usize::MAX,
        ..Query::default()
    };
    assert!(matches!(kept.all(past).await, Err(KeptError::BadQuery(_))));
}

#[tokio::test]
async fn a_named_result_is_stored_once() {
    let keeper = Keeper::new(Arc::new(MemoryResultStore::default()));
    let source = Source {
        name: Some("task".into()),
        tool: None,
    };
    let handle_of = async |user| {
        let (terms, json) = (Terms::new(user, MAX), Json::from("result"));
        keeper
            .keep_json(&terms, &source, json)
            .await
            .unwrap()
            .handle
    };
    assert_eq!(handle_of("ada").await, handle_of("ada").await);
    assert_ne!(handle_of("ada").await, handle_of("bob").await);
}
