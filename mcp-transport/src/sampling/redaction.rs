//! Taking known secrets out of a model's text.

use std::borrow::Cow;

use mcp_config::Redactor;

use super::conversation;
use crate::wire::{Json, Object};

/// `result` without the values that `secrets` knows. Nothing is masked by its shape, since a
/// `token=...` in sampled code is no secret.
pub(super) fn without_secrets(mut result: Object, secrets: &Redactor) -> Object {
    // The responder refuses a result whose blocks cannot be read.
    let mut blocks = conversation::blocks_of(&result).unwrap_or_default();
    let mut has_changed = false;
    for block in &mut blocks {
        let text = block.text("text").unwrap_or_default();
        if let Cow::Owned(masked) = secrets.redact_known(&text) {
            block.set("text", masked.as_str());
            has_changed = true;
        }
    }
    if has_changed {
        let content = if result.get("content").is_some_and(Json::is_object) {
            blocks.remove(0).into()
        } else {
            Json::from_iter(blocks)
        };
        result.set("content", content);
    }
    result
}
