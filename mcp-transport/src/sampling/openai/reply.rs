//! From a chat completion to the result of `sampling/createMessage`.

use super::call_id::CallId;
use crate::sampling::SamplingError;
use crate::wire::{Json, Object};

pub(super) fn result(completion: &Object, model: Option<&str>) -> Result<Object, SamplingError> {
    let (choice, message) = first_choice(completion)
        .ok_or_else(|| SamplingError::failed("the model's reply is not a chat completion"))?;
    let calls = message.get("tool_calls").and_then(Json::array);
    let calls = calls.unwrap_or_default();
    let finish = choice.text("finish_reason");
    let stop_reason = match finish.as_deref() {
        Some("length") => Some("maxTokens"),
        // Some servers say `stop` after tool calls too.
        _ if !calls.is_empty() => Some("toolUse"),
        Some("stop" | "tool_calls") => Some("endTurn"),
        other => other,
    };

    let text = text_of(&message);
    let mut blocks = Vec::new();
    if !text.is_empty() || calls.is_empty() {
        blocks.push(Object::new().with("type", "text").with("text", &*text));
    }
    for (index, call) in calls.iter().enumerate() {
        blocks.push(tool_use(index, call, &message).ok_or_else(|| {
            SamplingError::failed(match stop_reason {
                Some("maxTokens") => "the token limit cut the model's tool call short",
                _ => "the model's tool call has no name, or its arguments are not a JSON object",
            })
        })?);
    }
    // Servers from before tools in sampling take one block, and no list.
    let content = if calls.is_empty() {
        blocks.remove(0).into()
    } else {
        Json::from_iter(blocks)
    };

    let reported = completion.text("model");
    let mut result = Object::new()
        .with("role", "assistant")
        .with("content", content)
        .with("model", reported.as_deref().or(model).unwrap_or("unknown"));
    if let Some(reason) = stop_reason {
        result.set("stopReason", reason);
    }
    Ok(result)
}

fn first_choice(completion: &Object) -> Option<(Object, Object)> {
    let choice = completion.get("choices")?.array()?.first()?.object().ok()?;
    let message = choice.object("message")?;
    Some((choice, message))
}

/// The API gives a string. Some compatible servers give a list of parts.
fn text_of(message: &Object) -> String {
    if let Some(parts) = message.get("content").and_then(Json::array) {
        let text = |part: &Json| Some(part.object().ok()?.lossy_text("text")?.into_owned());
        return parts.iter().filter_map(text).collect();
    }
    let content = message.text("content").filter(|text| !text.is_empty());
    let text = content.or_else(|| message.text("refusal"));
    text.unwrap_or_default().into()
}

fn tool_use(index: usize, call: &Json, message: &Object) -> Option<Object> {
    let call = call.object().ok()?;
    let function = call.object("function")?;
    let arguments = function.get("arguments").cloned().unwrap_or(Json::NULL);
    let input = match arguments.text() {
        Some(text) if !text.trim().is_empty() => Json::parse(text).ok()?,
        None if !arguments.is_null() => arguments.clone(),
        _ => Object::new().into(),
    };
    let id = call.text("id").filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| format!("call_{index}").into());
    let id = CallId::new(&id, &call, (index == 0).then_some(message)).encode();
    let block = Object::new().with("type", "tool_use").with("id", &*id);
    let block = block.with("name", &*function.text("name")?);
    input.is_object().then(|| block.with("input", input))
}
