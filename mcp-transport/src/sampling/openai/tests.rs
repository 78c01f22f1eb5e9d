use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

fn object(value: Value) -> Object {
    Json::from(value).object().unwrap()
}

fn body(params: Value) -> Result<Value, SamplingError> {
    let body = request::body(&SamplingRequest::new("notes", 9, object(params)))?;
    Ok(body.to_json().decode().unwrap())
}

fn result(message: Value, finish: &str) -> Result<Value, SamplingError> {
    let completion = json!({"choices": [{"message": message, "finish_reason": finish}]});
    let result = reply::result(&object(completion), Some("asked-for"))?;
    Ok(result.to_json().decode().unwrap())
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image() -> (Value, Value) {
    (
        json!({"type": "image", "mimeType": "image/png", "data": "AAAA"}),
        json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
    )
}

fn answered_with(results: &[Value]) -> Value {
    let call = |it: &Value| json!({"type": "tool_use", "id": it["toolUseId"], "name": "look"});
    let calls: Vec<Value> = results.iter().map(call).collect();
    json!({"messages": [
        {"role": "assistant", "content": calls},
        {"role": "user", "content": results},
    ]})
}

#[test]
fn text_images_and_settings_are_converted() {
    let (image, image_part) = image();
    let params = json!({
        "systemPrompt": "Be brief.",
        "temperature": 0.5,
        "stopSequences": ["1", "2", "3", "4", "5"],
        "tools": [],
        "toolChoice": {"mode": "auto"},
        "metadata": {"n": 100},
        "messages": [
            {"role": "user", "content": [text("One."), text("Two.")]},
            {"role": "assistant", "content": text("Three.")},
            {"role": "user", "content": [text("This?"), image]},
        ],
    });
    let expected = json!({
        "max_tokens": 9,
        "temperature": 0.5,
        "stop": ["1", "2", "3", "4"],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "One.\nTwo."},
            {"role": "assistant", "content": "Three."},
            {"role": "user", "content": [text("This?"), image_part]},
        ],
    });
    assert_eq!(body(params).unwrap(), expected);
}

#[test]
fn every_tool_result_is_a_message_and_their_images_follow() {
    let (image, image_part) = image();
    let link = json!({"type": "resource_link", "uri": "note://1", "name": "1"});
    let embedded = json!({"type": "resource", "resource": {"uri": "note://2", "text": "Two."}});
    let params = answered_with(&[
        json!({"type": "tool_result", "toolUseId": "a", "content": [image, link, embedded]}),
        json!({"type": "tool_result", "toolUseId": "b", "content": [text("No.")], "isError": true}),
        json!({"type": "tool_result", "toolUseId": "c", "structuredContent": {"n": 1}}),
    ]);
    let expected = [
        json!({"role": "tool", "tool_call_id": "a", "content": "(An image follows.)\nnote://1\nTwo."}),
        json!({"role": "tool", "tool_call_id": "b", "content": "Error: No."}),
        json!({"role": "tool", "tool_call_id": "c", "content": r#"{"n":1}"#}),
        json!({"role": "user", "content": [text("Image from the tool call a:"), image_part]}),
    ];
    let body = body(params).unwrap();
    assert_eq!(body["messages"].as_array().unwrap()[1..], expected);
}

#[test]
fn schemas_and_arguments_keep_their_bytes_both_ways() {
    let raw = r#"{"z": 123456789012345678901234567890, "a": 1.10}"#;
    let params = format!(
        r#"{{"tools": [{{"name": "look", "inputSchema": {raw}}}], "messages": [
            {{"role": "assistant", "content": {{"type": "tool_use", "id": "1", "name": "look", "input": {raw}}}}},
            {{"role": "user", "content": {{"type": "tool_result", "toolUseId": "1", "content": []}}}}
        ]}}"#
    );
    let params = Json::parse(params).unwrap().object().unwrap();
    let body = request::body(&SamplingRequest::new("notes", 9, params));
    let body = body.unwrap().to_json();
    assert!(body.mentions(&format!(r#""parameters":{raw}"#)), "{body}");
    assert!(body.mentions(&format!(r#""arguments":{}"#, json!(raw))));

    let call = json!({"id": "1", "function": {"name": "look", "arguments": raw}});
    let completion = object(json!({"choices": [{"message": {"tool_calls": [call]}}]}));
    let result = reply::result(&completion, None).unwrap().to_json();
    assert!(result.mentions(&format!(r#""input":{raw}"#)), "{result}");
}

#[test]
fn unsupported_content_is_named() {
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": "AAAA"});
    let blob = json!({"type": "resource", "resource": {"uri": "note://1", "blob": "AAAA"}});
    let says = |role, content| json!({"messages": [{"role": role, "content": content}]});
    let returns_blob = json!({"type": "tool_result", "toolUseId": "a", "content": [blob]});
    let cases = [
        (says("user", audio), "audio content"),
        (says("assistant", image().0), "image content"),
        (says("user", json!({"type": "text"})), "`text` must be"),
        (answered_with(&[returns_blob]), "binary resource content"),
    ];
    for (params, words) in cases {
        let error = body(params).unwrap_err();
        assert!(matches!(error, SamplingError::InvalidRequest(_)));
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn text_replies_are_one_block_with_a_stop_reason() {
    let parts = json!({"content": [{"type": "thinking"}, text("Hi"), text(".")]});
    let cases = [
        (json!({"content": "Hi."}), "stop", "Hi.", "endTurn"),
        (parts, "stop", "Hi.", "endTurn"),
        (json!({"refusal": "No."}), "stop", "No.", "endTurn"),
        (json!({"content": null}), "length", "", "maxTokens"),
        (json!({}), "content_filter", "", "content_filter"),
    ];
    for (message, finish, words, reason) in cases {
        let expected = json!({
            "role": "assistant", "content": text(words), "model": "asked-for", "stopReason": reason,
        });
        assert_eq!(result(message, finish).unwrap(), expected);
    }
}

#[test]
fn loosely_written_tool_calls_are_read_and_broken_ones_refused() {
    let calling = |arguments| {
        let call = json!({"function": {"name": "look", "arguments": arguments}});
        json!({"content": "Wait.", "tool_calls": [call]})
    };
    for (arguments, input) in [(json!(""), json!({})), (json!({"n": 1}), json!({"n": 1}))] {
        let result = result(calling(arguments), "stop").unwrap();
        let call = json!({"type": "tool_use", "id": "call_0", "name": "look", "input": input});
        assert_eq!(result["content"], json!([text("Wait."), call]));
        assert_eq!(result["stopReason"], "toolUse");
    }
    let cases = [("[1]", "stop", "JSON object"), ("{", "length", "limit")];
    for (arguments, finish, words) in cases {
        let error = result(calling(json!(arguments)), finish).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

fn call(id: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}})
}

/// The request after the model's `message`, from a server that keeps only the required members.
fn next_round(message: &Value) -> Value {
    let result = result(message.clone(), "tool_calls").unwrap();
    let uses = result["content"].as_array().unwrap().iter();
    let answer = |it: &Value| json!({"type": "tool_result", "toolUseId": it["id"]});
    body(answered_with(&Vec::from_iter(uses.map(answer)))).unwrap()["messages"].take()
}

#[test]
fn a_models_reasoning_state_comes_back_where_it_was() {
    let mut signed = call("a");
    signed["extra_content"] = json!({"google": {"thought_signature": "Cp+/é=="}});
    let details = json!([{"type": "reasoning.encrypted", "data": "AAAA", "id": "a"}]);
    let cases = [
        json!({"tool_calls": [signed, call("b")]}),
        json!({"tool_calls": [call("b"), signed]}),
        json!({"tool_calls": [call("a"), call("b")], "reasoning_content": "Hm."}),
        json!({"tool_calls": [call("a")], "reasoning_content": ""}),
        json!({"tool_calls": [signed], "reasoning_details": details, "extra_content": {"n": 1}}),
        json!({"tool_calls": [call("gateway_state_of_the_models_own")]}),
    ];
    for mut message in cases {
        (message["role"], message["content"]) = ("assistant".into(), Value::Null);
        let sent = next_round(&message);
        assert_eq!(sent[0], message);
        for (index, call) in message["tool_calls"].as_array().unwrap().iter().enumerate() {
            assert_eq!(sent[index + 1]["tool_call_id"], call["id"]);
        }
    }
}

#[test]
fn other_members_of_a_reply_are_not_sent_back() {
    let message = json!({"tool_calls": [call("a")], "reasoning": "Hm.", "reasoning_content": null});
    let result = result(message.clone(), "tool_calls").unwrap();
    assert_eq!(result["content"][0]["id"], "a");
    let expected = json!({"role": "assistant", "content": null, "tool_calls": [call("a")]});
    assert_eq!(next_round(&message)[0], expected);
}

#[test]
fn an_id_that_was_cut_short_is_named() {
    let message = json!({"tool_calls": [call("a")], "reasoning_content": "Hm. ".repeat(50)});
    let result = result(message, "tool_calls").unwrap();
    let id = format!("{:.64}", result["content"][0]["id"].as_str().unwrap());
    let answer = json!({"type": "tool_result", "toolUseId": id});
    let error = body(answered_with(&[answer])).unwrap_err();
    assert!(error.to_string().contains("send it back whole"), "{error}");
}

#[tokio::test]
async fn the_endpoints_key_is_masked_in_text_unless_it_is_a_placeholder() {
    for (key, expected) in [("the-models-own-key", "[REDACTED]"), ("ollama", "ollama")] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut llm = Llm::default();
        llm.base_url = format!("http://{}/v1", listener.local_addr().unwrap()).into();
        llm.api_key = Some(key.into());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            let body = json!({"choices": [{"message": {"content": key}}]}).to_string();
            let length = body.len();
            let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}");
            stream.write_all(reply.as_bytes()).await.unwrap();
            stream.read_to_end(&mut Vec::new()).await
        });
        let params = object(json!({"messages": [{"role": "user", "content": text("Key?")}]}));
        let request = SamplingRequest::new("notes", 9, params);
        let result = openai(&llm).sample(request).await.unwrap();
        let content = result.get("content").and_then(Json::decode::<Value>);
        assert_eq!(content, Some(text(expected)));
    }
}
