//! A pretend release: it builds for a while, asks for a channel, and is then published.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) struct Release {
    version: String,
    started: Instant,
    build_time: Duration,
    end: Option<End>,
}

enum End {
    Published { channel: Channel },
    Cancelled,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Channel {
    Beta,
    Stable,
}

impl Release {
    pub(crate) fn start(version: String, build_time: Duration) -> Self {
        Self {
            version,
            started: Instant::now(),
            build_time,
            end: None,
        }
    }

    /// A repeat changes nothing, since a gateway that crashed may send an answer again.
    pub(crate) fn publish(&mut self, channel: Channel) {
        if self.is_built() {
            self.end.get_or_insert(End::Published { channel });
        }
    }

    /// A release that is published stays so, and its report tells the gateway that.
    pub(crate) fn cancel(&mut self) {
        self.end.get_or_insert(End::Cancelled);
    }

    /// Where it stands, in the fields that the gateway reads.
    pub(crate) fn report(&self) -> Value {
        match &self.end {
            Some(End::Published { channel }) => json!({
                "status": "completed",
                "result": {"version": self.version, "channel": channel},
            }),
            Some(End::Cancelled) => json!({"status": "cancelled"}),
            None if self.is_built() => json!({
                "status": "input_required",
                "input_required": {
                    "message": format!("{} is built. Which channel gets it?", self.version),
                    // With a schema, a client of the tasks extension can show a form.
                    "schema": {
                        "type": "object",
                        "properties": {"channel": {"type": "string", "enum": ["beta", "stable"]}},
                        "required": ["channel"],
                    },
                },
            }),
            None => json!({"status": "running"}),
        }
    }

    fn is_built(&self) -> bool {
        self.started.elapsed() >= self.build_time
    }
}
