//! A request that any era of client can send.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// A request. The client adds an id, and the `_meta` and headers of its era, unless they are set.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) method: String,
    pub(super) id: Option<Value>,
    pub(super) params: Value,
    pub(super) raw_params: BTreeMap<String, String>,
    pub(super) headers: Vec<(String, Option<String>)>,
}

impl Request {
    /// Any request. `params` is an object.
    pub fn new(method: &str, params: Value) -> Self {
        Self {
            method: method.into(),
            id: None,
            params,
            raw_params: BTreeMap::new(),
            headers: Vec::new(),
        }
    }

    /// A `tools/call`.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::new("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Uses this id.
    pub fn id(mut self, id: impl Into<Value>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets a member of the params.
    pub fn param(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.params[key] = value.into();
        self
    }

    /// Sets a member of the params to exactly this text.
    pub fn raw_param(mut self, key: &str, text: &str) -> Self {
        self.raw_params.insert(key.into(), text.into());
        self
    }

    /// Sets a member of `_meta`.
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.params["_meta"][key] = value.into();
        self
    }

    /// Asks for progress under this token.
    pub fn progress(self, token: impl Into<Value>) -> Self {
        self.meta("progressToken", token)
    }

    /// Sets an HTTP header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    /// Leaves out an HTTP header that the client would send.
    pub fn without_header(mut self, name: &str) -> Self {
        self.headers.push((name.into(), None));
        self
    }

    /// The text on the wire.
    pub(super) fn text(&self) -> String {
        let mut members = self.raw_params.clone();
        for (key, value) in self.params.as_object().into_iter().flatten() {
            (members.entry(key.clone())).or_insert_with(|| value.to_string());
        }
        let member = |(key, text)| format!("{}:{text}", json!(key));
        let params: Vec<String> = members.into_iter().map(member).collect();
        let (method, params) = (json!(self.method), params.join(","));
        let id = self.id.as_ref().map(|id| format!(r#""id":{id},"#));
        let id = id.unwrap_or_default();
        format!(r#"{{"jsonrpc":"2.0",{id}"method":{method},"params":{{{params}}}}}"#)
    }
}
