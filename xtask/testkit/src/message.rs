//! A JSON-RPC message, both as the text on the wire and as a value.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde_json::Value;
use serde_json::value::RawValue;

/// The `_meta` keys of the modern era.
pub mod meta {
    /// The revision that a request is written in.
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    /// What the client can do for this request.
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    /// The client's name and version.
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    /// The server's name and version.
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    /// The least severe log messages that a request wants.
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    /// The `subscriptions/listen` request that a notification belongs to.
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

/// One message. It indexes like the JSON value that it holds.
#[derive(Clone, Default)]
pub struct Message {
    /// The exact text.
    pub raw: String,
    json: Value,
}

impl Message {
    /// Reads `raw`. The parts that a `Value` cannot hold, such as a lone surrogate, become null.
    pub fn new(raw: impl Into<String>) -> Self {
        let raw = raw.into();
        let json = read_leniently(&raw);
        Self { raw, json }
    }

    /// The method, or nothing for a response.
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or_default()
    }

    /// Whether this has both a method and an id.
    pub fn is_request(&self) -> bool {
        !self.method().is_empty() && self.json.get("id").is_some()
    }

    /// The `_meta` of the params.
    pub fn meta(&self) -> &Value {
        &self.json["params"]["_meta"]
    }
}

impl Deref for Message {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.2000}", self.raw)
    }
}

/// The exact text of the member that `path` leads to.
pub fn raw_at<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter()
        .try_fold(text, |text, key| Some(members(text)?.get(*key)?.get()))
}

/// The capability that a client needs to answer `method`.
pub(crate) fn capability_for(method: &str) -> &str {
    method.split('/').next().unwrap_or_default()
}

/// The member of the params that `Mcp-Name` mirrors.
pub(crate) fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

fn members(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text).ok()
}

fn read_leniently(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| {
        members(text).map_or(Value::Null, |members| {
            let members = members.into_iter();
            (members.map(|(key, value)| (key, read_leniently(value.get())))).collect()
        })
    })
}
