//! From `sampling/createMessage` to the body of a chat completions request.

use super::call_id::CallId;
use crate::sampling::conversation::{self, Turn, is, open};
use crate::sampling::{SamplingError, SamplingRequest};
use crate::wire::{Json, Object};

type Converted<T> = Result<T, SamplingError>;

/// The most that the API takes.
const MAX_STOP_SEQUENCES: usize = 4;

pub(super) fn body(request: &SamplingRequest) -> Converted<Object> {
    let params = &request.params;
    let mut body = Object::new();
    if let Some(model) = &request.model {
        body.set("model", model.as_str());
    }
    body.set("messages", Json::from_iter(messages(params)?));
    body.set("max_tokens", request.max_tokens);
    if let Some(temperature) = params.get("temperature").filter(|it| it.is_number()) {
        body.set("temperature", temperature.clone());
    }
    let mut stops = list(params, "stopSequences")?;
    stops.truncate(MAX_STOP_SEQUENCES);
    if !stops.is_empty() {
        body.set("stop", Json::from_iter(stops));
    }
    // The API refuses an empty list of tools, and a choice without tools.
    let tools = list(params, "tools")?;
    if !tools.is_empty() {
        body.set(
            "tools",
            tools.iter().map(tool).collect::<Converted<Json>>()?,
        );
        let choice = params.object("toolChoice").unwrap_or_default();
        match choice.text("mode").as_deref() {
            None => {}
            Some(mode @ ("auto" | "required" | "none")) => body.set("tool_choice", mode),
            Some(_) => {
                let problem = "`toolChoice.mode` must be auto, required or none";
                return Err(SamplingError::invalid(problem));
            }
        }
    }
    Ok(body)
}

fn tool(definition: &Json) -> Converted<Object> {
    let definition = open("a tool", definition)?;
    let mut function = Object::new().with("name", string(&definition, "name")?.as_str());
    for (from, to) in [
        ("description", "description"),
        ("inputSchema", "parameters"),
    ] {
        if let Some(value) = definition.get(from).filter(|value| !value.is_null()) {
            function.set(to, value.clone());
        }
    }
    Ok(typed("function", function))
}

fn messages(params: &Object) -> Converted<Vec<Object>> {
    let mut messages = Vec::new();
    if let Some(prompt) = params.text("systemPrompt").filter(|it| !it.is_empty()) {
        messages.push(message("system", &*prompt));
    }
    for turn in conversation::read(params)? {
        if turn.is_assistant {
            messages.push(assistant_message(&turn)?);
        } else if turn.blocks.iter().any(|block| is(block, "tool_result")) {
            add_tool_messages(&turn, &mut messages)?;
        } else {
            messages.push(user_message(&turn.blocks)?);
        }
    }
    Ok(messages)
}

/// Text alone goes as one string, which servers without vision also take.
fn user_message(blocks: &[Object]) -> Converted<Object> {
    if blocks.iter().all(|block| is(block, "text")) {
        let texts = blocks.iter().map(|block| string(block, "text"));
        let text = texts.collect::<Converted<Vec<_>>>()?.join("\n");
        return Ok(message("user", text.as_str()));
    }
    let parts = blocks.iter().map(|block| match kind(block).as_str() {
        "text" => Ok(typed("text", string(block, "text")?.as_str())),
        "image" => image_part(block),
        other => Err(unsupported(other, "a user's message")),
    });
    Ok(message("user", parts.collect::<Converted<Json>>()?))
}

fn image_part(block: &Object) -> Converted<Object> {
    let (media_type, data) = (string(block, "mimeType")?, string(block, "data")?);
    let url = format!("data:{media_type};base64,{data}");
    Ok(typed("image_url", Object::new().with("url", url.as_str())))
}

fn assistant_message(turn: &Turn) -> Converted<Object> {
    let (mut texts, mut calls) = (Vec::new(), Vec::new());
    let mut message = Object::new().with("role", "assistant");
    for block in &turn.blocks {
        match kind(block).as_str() {
            "text" => texts.push(string(block, "text")?),
            "tool_use" => {
                let id = CallId::decode(&string(block, "id")?)?;
                calls.push(id.restore_call(tool_call(block)?));
                message = id.restore_message(message);
            }
            other => return Err(unsupported(other, "an assistant's message")),
        }
    }
    message.set("content", texts.join("\n").as_str());
    if !calls.is_empty() {
        if texts.is_empty() {
            message.set("content", Json::NULL);
        }
        message.set("tool_calls", Json::from_iter(calls));
    }
    Ok(message)
}

fn tool_call(block: &Object) -> Converted<Object> {
    let input = block.get("input").filter(|input| !input.is_null());
    let function = Object::new()
        .with("name", string(block, "name")?.as_str())
        .with("arguments", input.map_or("{}", Json::as_str));
    Ok(typed("function", function))
}

/// A tool's message holds only text, so images follow all of them in a message from the user.
fn add_tool_messages(turn: &Turn, messages: &mut Vec<Object>) -> Converted<()> {
    let mut attachments = Vec::new();
    for result in &turn.blocks {
        let id = CallId::decode(&string(result, "toolUseId")?)?.id;
        let mut lines = Vec::new();
        let blocks = result
            .has("content")
            .then(|| conversation::blocks_of(result));
        for block in blocks.transpose()?.unwrap_or_default() {
            let resource = block.object("resource").unwrap_or_default();
            lines.push(match kind(&block).as_str() {
                "text" => string(&block, "text")?,
                "resource" if resource.has("text") => string(&resource, "text")?,
                "resource" => return Err(unsupported("binary resource", "a tool result")),
                "resource_link" => string(&block, "uri")?,
                "image" => {
                    let caption = format!("Image from the tool call {id}:");
                    attachments.extend([typed("text", caption.as_str()), image_part(&block)?]);
                    "(An image follows.)".into()
                }
                other => return Err(unsupported(other, "a tool result")),
            });
        }
        if lines.is_empty() {
            let structured = result.get("structuredContent").filter(|it| !it.is_null());
            lines.extend(structured.map(ToString::to_string));
        }
        let mut text = lines.join("\n");
        if result.get("isError").is_some_and(Json::is_true) {
            text.insert_str(0, "Error: ");
        }
        messages.push(message("tool", text.as_str()).with("tool_call_id", id.as_str()));
    }
    if !attachments.is_empty() {
        messages.push(message("user", Json::from_iter(attachments)));
    }
    Ok(())
}

fn message(role: &str, content: impl Into<Json>) -> Object {
    Object::new().with("role", role).with("content", content)
}

/// The API's shape for a union: `{"type": KIND, KIND: value}`.
fn typed(kind: &str, value: impl Into<Json>) -> Object {
    Object::new().with("type", kind).with(kind, value)
}

fn kind(block: &Object) -> String {
    block.text("type").unwrap_or("untyped".into()).into()
}

fn string(holder: &Object, key: &str) -> Converted<String> {
    let text = holder.text(key).map(Into::into);
    text.ok_or_else(|| SamplingError::invalid(format!("`{key}` must be a string")))
}

fn list(holder: &Object, key: &str) -> Converted<Vec<Json>> {
    let value = holder.get(key).filter(|value| !value.is_null());
    let items = value.map_or(Some(Vec::new()), Json::array);
    items.ok_or_else(|| SamplingError::invalid(format!("`{key}` must be a list")))
}

fn unsupported(kind: &str, place: &str) -> SamplingError {
    SamplingError::invalid(format!("{kind:.64} content is not supported in {place}"))
}
