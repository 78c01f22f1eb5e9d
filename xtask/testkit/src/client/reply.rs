//! A response, with all that came before it.

use std::ops::Deref;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Message;

/// The end of an exchange. It indexes like the response.
#[derive(Debug, Default)]
pub struct Reply {
    /// The response, or an HTTP body of any other kind.
    pub message: Message,
    /// The HTTP status. Over stdio there is none.
    pub status: Option<u16>,
    /// The notifications that came first.
    pub notifications: Vec<Message>,
    /// The input requests that the client answered, each with a `method` and `params`.
    pub asked: Vec<Value>,
    pub(super) headers: HeaderMap,
}

impl Reply {
    /// The result, which must be there.
    #[track_caller]
    pub fn result(&self) -> &Value {
        let result = self.message.get("result");
        assert!(result.is_some(), "expected a result: {self:?}");
        &self.message["result"]
    }

    /// The error, which must be there.
    #[track_caller]
    pub fn error(&self) -> &Value {
        let error = self.message.get("error");
        assert!(error.is_some(), "expected an error: {self:?}");
        &self.message["error"]
    }

    /// The first text of a tool's result.
    #[track_caller]
    pub fn text(&self) -> &str {
        let text = self.result()["content"][0]["text"].as_str();
        assert!(text.is_some(), "expected text: {self:?}");
        text.unwrap_or_default()
    }

    /// The structured content of a tool's result.
    #[track_caller]
    pub fn structured(&self) -> &Value {
        &self.result()["structuredContent"]
    }

    /// Expects an error with this code, and this status if it came over HTTP.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: i64) {
        assert_eq!(self.error()["code"], code, "{self:?}");
        assert_eq!(self.status.unwrap_or(status), status, "{self:?}");
    }

    /// Expects an error whose message holds `words`.
    #[track_caller]
    pub fn assert_error_names(&self, words: &str) {
        let message = self.error()["message"].as_str().unwrap_or_default();
        assert!(message.contains(words), "expected {words:?}: {self:?}");
    }

    /// An HTTP header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// One member of the params of each notification of `method`.
    pub fn notified(&self, method: &str, member: &str) -> Vec<Value> {
        let matching = self.notifications.iter().filter(|it| it.method() == method);
        matching.map(|it| it["params"][member].clone()).collect()
    }
}

impl Deref for Reply {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}
