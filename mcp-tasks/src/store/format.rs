//! The text in which a store keeps a [`TaskSpec`].

use serde::{Deserialize, Serialize};

use crate::{Idempotency, StoreError, TaskSpec};

/// A stored format: a field may be added, with `#[serde(default)]`, but never renamed.
#[derive(Serialize, Deserialize)]
#[serde(remote = "TaskSpec")]
struct Stored {
    id: String,
    name: String,
    user: String,
    thread: String,
    server: String,
    tool: String,
    upstream: String,
    remote_id: String,
    scope: String,
    driver: String,
    driver_data: String,
    is_pinned: bool,
    takes_input: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    idempotency: Option<Idempotency>,
}

impl TaskSpec {
    /// The spec as JSON, for a store.
    pub fn encode(&self) -> String {
        let text = Stored::serialize(self, serde_json::value::Serializer);
        // It has only strings and booleans, so this cannot fail.
        text.unwrap_or_default().to_string()
    }

    /// Reads what [`TaskSpec::encode`] wrote.
    pub fn decode(text: &str) -> Result<Self, StoreError> {
        Stored::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(|_| StoreError::new("a stored task is unreadable"))
    }
}
