//! Takes each message from a transport to its handler.

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::peer::Outlet;
use super::{Call, OnProbe, Peer, Received, State, defaults, rules};
use crate::{Era, meta};

impl State {
    /// Handles one message. Whatever answers it goes to `outlet`.
    pub(super) fn dispatch(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        request: Arc<Received>,
        outlet: Outlet,
    ) {
        let call = Call {
            request,
            peer: peer.clone(),
            state: self.clone(),
            outlet,
            cancellation: CancellationToken::new(),
        };
        if self.turns_away_other_era(&call) {
            return;
        }
        if let Err((code, rule)) = rules::check(self, peer, &call.request) {
            self.violation(rule, &call.request);
            if call.request.is_request() {
                call.fail(json!({"code": code, "message": rule}));
            }
        } else if call.request.is_request() {
            self.run(call);
        } else {
            take_note(peer, &call.request);
        }
    }

    pub(super) fn violation(&self, rule: &str, received: &Received) {
        self.violations.lock().push(format!("{rule}: {received:?}"));
    }

    /// Trying the other era first is how a client finds ours, so it breaks no rule.
    fn turns_away_other_era(&self, call: &Call) -> bool {
        let (version, on_probe) = {
            let script = self.script.lock();
            (script.version, script.on_probe)
        };
        match (self.upstream.era, call.request.method()) {
            (Era::Legacy, "server/discover") => match on_probe {
                OnProbe::Refuse => defaults::not_found(call),
                OnProbe::Ignore => {}
                OnProbe::Exit => call.crash(1),
            },
            (Era::Modern, method) => {
                let requested = match method {
                    "initialize" => call.request["params"].get("protocolVersion"),
                    _ => call.request.meta().get(meta::VERSION),
                };
                let Some(requested) = requested.filter(|it| **it != version) else {
                    return false;
                };
                let data = json!({"supported": [version], "requested": requested});
                call.fail(json!({"code": -32022, "message": "wrong revision", "data": data}));
            }
            _ => return false,
        }
        true
    }

    fn run(&self, call: Call) {
        let id = call.request["id"].to_string();
        call.peer
            .session
            .lock()
            .running
            .insert(id, call.cancellation.clone());
        let handler = {
            let script = self.script.lock();
            let method = call.request.method();
            let tool = call.request["params"]["name"].as_str();
            let tool = tool.filter(|_| method == "tools/call");
            let for_tool = tool.and_then(|tool| script.tool_handlers.get(tool));
            script.method_handlers.get(method).or(for_tool).cloned()
        };
        match handler {
            Some(handler) => drop(tokio::spawn(handler(call))),
            None => call.answer_as_usual(),
        }
    }
}

fn take_note(peer: &Peer, received: &Received) {
    let mut session = peer.session.lock();
    match received.kind() {
        "notifications/initialized" => session.initialized = true,
        "notifications/cancelled" => {
            let id = received["params"]["requestId"].to_string();
            if let Some(running) = session.running.remove(&id) {
                running.cancel();
            }
        }
        "response" => {
            if let Some(question) = session.questions.remove(&received["id"].to_string()) {
                let _ = question.send(received.message.clone());
            }
        }
        _ => {}
    }
}
