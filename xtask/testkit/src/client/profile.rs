//! Who a client is and what it can do.

use serde_json::{Value, json};

use crate::Era;

/// A kind of client. A bare [`Era`] converts to one that declares no capabilities.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) era: Era,
    pub(super) version: String,
    pub(super) capabilities: Value,
    pub(super) name: String,
    pub(super) path: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) proxy: Option<(String, reqwest::Client)>,
}

impl From<Era> for Profile {
    fn from(era: Era) -> Self {
        Self {
            era,
            version: era.version().into(),
            capabilities: json!({}),
            name: "tester".into(),
            path: "/mcp".into(),
            headers: Vec::new(),
            proxy: None,
        }
    }
}

impl Profile {
    /// A client that answers elicitation, sampling and roots requests.
    pub fn capable(era: Era) -> Self {
        Self::from(era).capabilities(json!({
            "elicitation": {"form": {}, "url": {}},
            "sampling": {},
            "roots": {"listChanged": true},
        }))
    }

    /// Declares exactly these capabilities.
    pub fn capabilities(mut self, capabilities: Value) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Asks for this revision.
    pub fn version(mut self, version: &str) -> Self {
        self.version = version.into();
        self
    }

    /// Signs its answers with this name.
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Uses this endpoint in place of `/mcp`.
    pub fn path(mut self, path: &str) -> Self {
        self.path = path.into();
        self
    }

    /// Sends every request with `http` to a reverse proxy at `origin`.
    pub fn through(mut self, origin: &str, http: reqwest::Client) -> Self {
        self.proxy = Some((origin.into(), http));
        self
    }

    /// Sends this header with every HTTP request.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}
