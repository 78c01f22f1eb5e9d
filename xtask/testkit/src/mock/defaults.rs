//! What a mock answers when its script says nothing else.

use serde_json::{Value, json};

use super::{Call, Script, events};
use crate::message::capability_for;
use crate::{Era, meta, raw_at};

impl Call {
    /// Answers as the mock would without a handler.
    pub fn answer_as_usual(self) {
        let server = self.state.name.as_str();
        let params = &self.request["params"];
        let text = |key: &str| params[key].as_str().unwrap_or_default().to_owned();
        match self.request.method() {
            "initialize" | "server/discover" => introduce(&self),
            "ping" => self.reply(json!({})),
            "tools/list" => list(&self, "tools", |script| &script.tools),
            "prompts/list" => list(&self, "prompts", |script| &script.prompts),
            "resources/list" => list(&self, "resources", |script| &script.resources),
            "resources/templates/list" => list(&self, "resourceTemplates", |it| &it.templates),
            "tools/call" => echo(&self),
            "prompts/get" => {
                let text = format!("{server} {} {}", text("name"), self.arguments());
                let content = json!({"type": "text", "text": text});
                self.reply(json!({"messages": [{"role": "user", "content": content}]}));
            }
            "resources/read" => {
                let uri = text("uri");
                self.reply(json!({"contents": [{"uri": uri, "text": format!("{server} {uri}")}]}));
            }
            "completion/complete" => {
                let target = params["ref"].get("name").unwrap_or(&params["ref"]["uri"]);
                let values = json!([server, target, params["argument"]["value"]]);
                self.reply(json!({"completion": {"values": values}}));
            }
            "logging/setLevel" => {
                self.peer.session.lock().log_level = Some(text("level"));
                self.reply(json!({}));
            }
            "resources/subscribe" => {
                self.peer.session.lock().subscriptions.insert(text("uri"));
                self.reply(json!({}));
            }
            "resources/unsubscribe" => {
                self.peer.session.lock().subscriptions.remove(&text("uri"));
                self.reply(json!({}));
            }
            "subscriptions/listen" => events::listen(&self),
            _ => not_found(&self),
        }
    }
}

pub(super) fn not_found(call: &Call) {
    call.fail(json!({"code": -32601, "message": "the mock has no such method"}));
}

fn introduce(call: &Call) {
    let (version, capabilities) = {
        let script = call.state.script.lock();
        (script.version, script.capabilities.clone())
    };
    let info = json!({"name": call.state.name, "version": "1.0.0"});
    call.reply(match call.state.upstream.era {
        Era::Legacy => {
            let declared = call.request["params"]["capabilities"].clone();
            call.peer.session.lock().capabilities = Some(declared);
            json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info})
        }
        Era::Modern => json!({
            "supportedVersions": [version],
            "capabilities": capabilities,
            "_meta": {meta::SERVER_INFO: info},
        }),
    });
}

fn list(call: &Call, member: &str, entries: fn(&Script) -> &Vec<String>) {
    let script = call.state.script.lock();
    let entries = entries(&script);
    let mut pages: Vec<&[String]> = vec![entries];
    if let Some(size) = script.page_size.filter(|size| entries.len() > *size) {
        pages = entries.chunks(size).collect();
        pages.insert(1, &[]);
    }
    let cursor = call.request["params"]["cursor"].as_str();
    let number: usize = cursor.and_then(|it| it.parse().ok()).unwrap_or(0);
    let page = pages.get(number).copied().unwrap_or_default().join(",");
    let next = (number + 1 < pages.len()).then(|| format!(r#","nextCursor":"{}""#, number + 1));
    drop(script);
    let next = next.unwrap_or_default();
    call.reply_raw(&format!(r#"{{"{member}":[{page}]{next}}}"#));
}

fn echo(call: &Call) {
    let (server, tool) = (json!(call.state.name), &call.request["params"]["name"]);
    let arguments = raw_at(&call.request.raw, &["params", "arguments"]).unwrap_or("null");
    // A pretty-printed request may arrive with its line breaks, which no framing allows.
    let arguments = arguments.replace(['\r', '\n'], " ");
    let echo = format!(r#"{{"server":{server},"tool":{tool},"arguments":{arguments}}}"#);
    let content = json!([{"type": "text", "text": tool}]);
    call.reply_raw(&format!(
        r#"{{"content":{content},"structuredContent":{echo}}}"#
    ));
}

/// The `ask` tool.
pub(super) async fn ask(call: Call) {
    let params = &call.request["params"];
    let era = call.state.upstream.era;
    // A modern server keeps nothing between rounds, so earlier answers travel in the state.
    let state = params["requestState"].as_str();
    let Ok(mut answers) = serde_json::from_str::<Vec<Value>>(state.unwrap_or("[]")) else {
        return call.fail(json!({"code": -32602, "message": "the state was changed"}));
    };
    answers.extend(params["inputResponses"].get("question").cloned());

    while let Some(request) = call.arguments()["requests"].get(answers.len()) {
        let method = request["method"].as_str().unwrap_or_default();
        let capability = capability_for(method);
        if call.capabilities().get(capability).is_none() && call.arguments()["insist"] != true {
            return call.fail(json!({
                "code": if era == Era::Modern { -32021 } else { -32600 },
                "message": format!("{capability} was not declared"),
                "data": {"requiredCapabilities": {capability: {}}},
            }));
        }
        if era == Era::Modern {
            return call.reply(json!({
                "resultType": "input_required",
                "inputRequests": {"question": request},
                "requestState": json!(answers).to_string(),
            }));
        }
        let Some(response) = call.ask(method, request["params"].clone()).await else {
            return;
        };
        let Some(answer) = response.get("result") else {
            let message = "the input request was refused";
            return call
                .fail(json!({"code": -32603, "message": message, "data": response["error"]}));
        };
        answers.push(answer.clone());
    }
    call.reply(json!({"content": [], "structuredContent": {"answers": answers}}));
}
