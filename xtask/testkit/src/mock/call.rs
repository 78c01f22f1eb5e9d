//! One request in a mock's hands.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::peer::{Frame, Outlet};
use super::{Peer, Received, State};
use crate::{Era, Message, meta, raw_at, within};

const LOG_LEVELS: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

/// A request to answer. One that is dropped unanswered hangs.
pub struct Call {
    /// The request.
    pub request: Arc<Received>,
    /// Who sent it.
    pub peer: Arc<Peer>,
    pub(super) state: Arc<State>,
    pub(super) outlet: Outlet,
    pub(super) cancellation: CancellationToken,
}

impl Call {
    /// The handler that leaves a call for [`Mock::next_call`](super::Mock::next_call).
    pub async fn hold(self) {
        let state = self.state.clone();
        state.held.lock().push_back(self);
    }

    /// The tool's or prompt's arguments.
    pub fn arguments(&self) -> &Value {
        &self.request["params"]["arguments"]
    }

    /// The client capabilities that hold for this request.
    pub fn capabilities(&self) -> Value {
        let declared = self.peer.session.lock().capabilities.clone();
        declared.unwrap_or_else(|| self.request.meta()[meta::CAPABILITIES].clone())
    }

    /// Answers with one block of text.
    pub fn reply_text(&self, text: &str) {
        self.reply(json!({"content": [{"type": "text", "text": text}]}));
    }

    /// Answers with `result`.
    pub fn reply(&self, result: Value) {
        self.reply_raw(&result.to_string());
    }

    /// Answers with exactly this object, after any members that the era requires.
    pub fn reply_raw(&self, result: &str) {
        self.respond(200, "result", &self.completed(result));
    }

    /// Answers with a JSON-RPC error.
    pub fn fail(&self, error: Value) {
        let status = match error["code"].as_i64() {
            Some(-32601) => 404,
            Some(-32022..=-32020) => 400,
            _ => 200,
        };
        self.respond(status, "error", &error.to_string());
    }

    /// Reports progress, if the request asked for it.
    pub fn progress(&self, progress: u64, message: &str) {
        if let Some(token) = self.request.meta().get("progressToken") {
            let params = json!({"progressToken": token, "progress": progress, "message": message});
            self.notify("notifications/progress", params);
        }
    }

    /// Logs, if the client's level allows. A modern request that names no level gets nothing.
    pub fn log(&self, level: &str, data: &str) {
        let least = match self.state.upstream.era {
            Era::Legacy => self
                .peer
                .session
                .lock()
                .log_level
                .clone()
                .or(Some("debug".into())),
            Era::Modern => (self.request.meta()[meta::LOG_LEVEL].as_str()).map(String::from),
        };
        let rank = |level: &str| LOG_LEVELS.iter().position(|known| *known == level);
        if least.is_some_and(|least| rank(level) >= rank(&least)) {
            let params = json!({"level": level, "data": data});
            self.notify("notifications/message", params);
        }
    }

    /// Sends any notification on this call's stream.
    pub fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.send(Frame::Message(message.to_string()));
    }

    /// Sends a legacy request and returns the response, or nothing if the peer goes first.
    ///
    /// The request has this call's own id. That is legal, as each side has its own ids, and it
    /// catches a relay that mixes them up.
    pub async fn ask(&self, method: &str, params: Value) -> Option<Message> {
        let id = &self.request["id"];
        let (sender, receiver) = oneshot::channel();
        self.peer
            .session
            .lock()
            .questions
            .insert(id.to_string(), sender);
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send(Frame::Message(message.to_string()));
        receiver.await.ok()
    }

    /// Whether the gateway has cancelled this call, the way the era and transport do.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until it has.
    pub async fn cancelled(&self) {
        within("a call to be cancelled", self.cancellation.cancelled()).await;
    }

    /// Writes to stdout or the event stream with no framing added.
    pub fn write(&self, bytes: &str) {
        self.send(Frame::Bytes(bytes.into()));
    }

    /// Writes to a child's stderr. What follows waits until the pipe has taken all of it.
    pub fn write_stderr(&self, text: &str) {
        self.send(Frame::Stderr(text.into()));
    }

    /// Makes the child exit with `code`, or cuts the connection.
    pub fn crash(&self, code: u8) {
        self.send(Frame::Crash(code));
    }

    /// Ends the response stream, as after a response that was sent with [`Call::write`].
    pub fn end_stream(&self) {
        self.send(Frame::End);
    }

    /// Ends a resumable response stream. What is sent meanwhile waits for `Last-Event-ID`.
    pub fn suspend_stream(&self) {
        self.send(Frame::Suspend);
    }

    fn completed(&self, result: &str) -> String {
        let has_type = || raw_at(result, &["resultType"]).is_some();
        if self.state.upstream.era == Era::Legacy || has_type() {
            return result.into();
        }
        let mut members = String::from(r#""resultType":"complete""#);
        let method = self.request.method();
        if method.ends_with("/list") || matches!(method, "resources/read" | "server/discover") {
            let script = self.state.script.lock();
            let (ttl, scope) = (script.ttl_ms, script.cache_scope);
            members += &format!(r#","ttlMs":{ttl},"cacheScope":"{scope}""#);
        }
        let rest = result.strip_prefix('{').expect("a result is an object");
        let comma = if rest.trim() == "}" { "" } else { "," };
        format!("{{{members}{comma}{rest}")
    }

    pub(super) fn respond(&self, status: u16, member: &str, value: &str) {
        let id = self.request["id"].to_string();
        self.peer.session.lock().running.remove(&id);
        let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":{value}}}"#);
        self.send(Frame::Response(status, text));
    }

    fn send(&self, frame: Frame) {
        // A gateway that has gone is for the test to notice.
        let _ = self.outlet.send(frame);
    }
}
