//! Small operations on text and raw JSON.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use mcp_transport::wire::{Json, Object};

pub(crate) fn cut(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}

/// Without the white space between tokens. Numbers and escapes keep their spelling.
pub(crate) fn compact(json: &Json) -> Json {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let kept = json.as_str().chars().filter(|&c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    });
    Json::parse(kept.collect::<String>()).unwrap_or_else(|_| json.clone())
}

/// What a tool's error result says.
pub(crate) fn first_text(result: &Object) -> String {
    let blocks = result.get("content").and_then(Json::array);
    let mut blocks = blocks.iter().flatten();
    let text = blocks.find_map(|block| Some(block.object().ok()?.lossy_text("text")?.into_owned()));
    text.unwrap_or_else(|| "The tool reported an error".into())
}

/// ISO 8601 with `+00:00`, as DeerFlow writes it.
pub(crate) fn timestamp(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Millis, false)
}

pub(crate) fn or_null<T: Into<Json>>(value: Option<T>) -> Json {
    value.map_or(Json::NULL, Into::into)
}

/// 128 random bits, as hex.
pub(crate) fn nonce() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|_| std::io::Error::other("no randomness is available"))?;
    Ok(hex::encode(bytes))
}
