//! A free-form question as an elicitation, and the way back.

use mcp_transport::wire::names::method;
use mcp_transport::wire::{Json, Object};

const FIELD: &str = "input";

pub(super) fn elicitation(question: &Json) -> Object {
    let members = question.object().unwrap_or_default();
    let worded = ["message", "prompt", "question"].map(|key| members.lossy_text(key));
    let worded = worded.into_iter().flatten().next();
    let schema = own_schema(question);
    // Whatever else the question holds, such as choices, is needed to answer it.
    let understood = 1 + usize::from(schema.is_some());
    let message = match worded {
        Some(words) if members.iter().count() == understood => words.into_owned(),
        Some(words) => format!("{words}\n\n{question}"),
        None => question.to_string(),
    };
    let params = Object::new()
        .with("mode", "form")
        .with("message", message.as_str())
        .with("requestedSchema", schema.unwrap_or_else(one_text_field));
    Object::new()
        .with("method", method::ELICIT)
        .with("params", params)
}

/// What the job is sent for the `response` to its elicitation. A refusal is passed on as it is.
pub(super) fn input(question: &Json, response: &Json) -> Json {
    let members = response.object().unwrap_or_default();
    let is_accepted = members.text("action").as_deref() == Some("accept");
    match members.object("content").filter(|_| is_accepted) {
        Some(content) => match content.get(FIELD) {
            Some(text) if own_schema(question).is_none() => text.clone(),
            _ => content.into(),
        },
        None => response.clone(),
    }
}

fn own_schema(question: &Json) -> Option<Object> {
    let members = question.object().ok()?;
    let mut schemas = ["requestedSchema", "schema"]
        .into_iter()
        .filter_map(|key| members.object(key));
    schemas
        .find(|s| s.text("type").as_deref() == Some("object") && s.object("properties").is_some())
}

fn one_text_field() -> Object {
    let text = Object::new().with("type", "string");
    Object::new()
        .with("type", "object")
        .with("properties", Object::new().with(FIELD, text))
        .with("required", Json::from_iter([FIELD]))
}
