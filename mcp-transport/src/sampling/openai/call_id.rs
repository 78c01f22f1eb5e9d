//! A tool call's id, with the reasoning state that the model wants back in the next round.
//!
//! The state travels inside the id of the `tool_use` block, because every server must send that
//! back, while its SDK may drop `_meta` and unknown members. So the gateway keeps no table: a round
//! may go to any replica, and no conversation can evict or receive another's state.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::sampling::SamplingError;
use crate::wire::{Json, Object};

/// Starts an id whose rest is a JSON object in Base64.
const PREFIX: &str = "gateway_state_";
/// Gemini's thought signature.
const CALL_MEMBERS: [&str; 1] = ["extra_content"];
/// Those of Gemini, DeepSeek and OpenRouter.
const MESSAGE_MEMBERS: [&str; 3] = ["extra_content", "reasoning_content", "reasoning_details"];

pub(super) struct CallId {
    /// The id that the model knows.
    pub(super) id: String,
    call: Object,
    message: Object,
}

impl CallId {
    /// Takes the state out of `call`, and out of `message` if this call is to carry that too.
    pub(super) fn new(id: &str, call: &Object, message: Option<&Object>) -> Self {
        let state = |message| copy(&MESSAGE_MEMBERS, message, Object::new());
        Self {
            id: id.to_owned(),
            call: copy(&CALL_MEMBERS, call, Object::new()),
            message: message.map(state).unwrap_or_default(),
        }
    }

    /// The id that the server is given, which is the model's own when there is no state.
    pub(super) fn encode(self) -> String {
        if self.call.is_empty() && self.message.is_empty() && !self.id.starts_with(PREFIX) {
            return self.id;
        }
        let state = Object::new().with("id", self.id.as_str());
        let state = state.with("call", self.call).with("message", self.message);
        format!(
            "{PREFIX}{}",
            BASE64_URL_SAFE_NO_PAD.encode(state.to_json().as_str())
        )
    }

    pub(super) fn decode(id: &str) -> Result<Self, SamplingError> {
        let Some(encoded) = id.strip_prefix(PREFIX) else {
            return Ok(Self::new(id, &Object::new(), None));
        };
        Self::from_base64(encoded).ok_or_else(|| {
            SamplingError::invalid(
                "a tool use's id holds the model's reasoning state and was changed; \
                 send it back whole",
            )
        })
    }

    fn from_base64(encoded: &str) -> Option<Self> {
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?;
        let state = Json::parse(text).ok()?.object().ok()?;
        // The server could have written this, so only the listed members are taken.
        let message = state.object("message")?;
        Some(Self::new(
            &state.text("id")?,
            &state.object("call")?,
            Some(&message),
        ))
    }

    /// `call` with its id and its state.
    pub(super) fn restore_call(&self, call: Object) -> Object {
        copy(&CALL_MEMBERS, &self.call, call.with("id", self.id.as_str()))
    }

    /// `message` with whatever state this call carried for it.
    pub(super) fn restore_message(&self, message: Object) -> Object {
        copy(&MESSAGE_MEMBERS, &self.message, message)
    }
}

fn copy(names: &[&str], from: &Object, mut to: Object) -> Object {
    for name in names {
        if let Some(value) = from.get(name).filter(|value| !value.is_null()) {
            to.set(name, value.clone());
        }
    }
    to
}
