//! Results and tasks as a person at a terminal is shown them.

use mcp_transport::wire::{Json, Object};

use super::output::{count, plain_lines};

/// The text of a tool's result. Blocks of other kinds are only named.
pub(super) fn tool_result(result: &Object) -> String {
    let blocks = result.get("content").and_then(Json::array);
    let mut texts: Vec<_> = blocks.iter().flatten().map(block).collect();
    if texts.is_empty() {
        texts.extend(result.get("structuredContent").map(Json::to_string));
    }
    plain_lines(texts.join("\n").trim_end())
}

fn block(block: &Json) -> String {
    let members = block.object().unwrap_or_default();
    let content = members.object("resource").unwrap_or(members.clone());
    if let Some(text) = content.lossy_text("text") {
        return text.into();
    }
    let base64 = content.text("data").or(content.text("blob"));
    let size = base64.map(|it| count(it.trim_end_matches('=').len() * 3 / 4, "byte").into());
    let facts = [content.text("uri"), content.text("mimeType"), size];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    match members.text("type") {
        Some(kind) if !facts.is_empty() => format!("[{kind}: {}]", facts.join(", ")),
        _ => block.to_string(),
    }
}

/// A row for each member that says something.
pub(super) fn fields(object: &Object) -> impl Iterator<Item = [String; 2]> {
    let is_telling = |value: &Json| !matches!(value.as_str(), "null" | "false" | "0" | "\"none\"");
    let members = object.iter().filter(move |(_, value)| is_telling(value));
    members.map(|(name, value)| [name.replace('_', " "), text_of(value)])
}

/// A string's content, or any other value's JSON.
pub(super) fn text_of(value: &Json) -> String {
    value.text().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_is_its_text_and_a_word_on_each_other_block() {
        let show = |result| tool_result(&Json::from(result).object().unwrap());
        let content = json!([
            {"type": "text", "text": "one\n\ttwo\u{1b}[2J"},
            {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="},
            {"type": "resource", "resource": {"uri": "a:b", "text": "three"}},
            {"type": "resource_link", "uri": "a:c"},
            {"type": "new"},
        ]);
        assert_eq!(
            show(json!({"content": content})),
            "one\n\ttwo [2J\n[image: image/png, 4 bytes]\nthree\n[resource_link: a:c]\n{\"type\":\"new\"}"
        );
        assert_eq!(show(json!({"structuredContent": {"a": 1}})), r#"{"a":1}"#);
    }
}
