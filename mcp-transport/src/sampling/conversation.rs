//! The `messages` of a sampling request, opened as far as their content blocks.

use std::collections::BTreeSet;

use super::SamplingError;
use crate::wire::{Json, Object};

/// An opened block costs far more than its text, so their number is bounded.
const MAX_BLOCKS: usize = 10_000;

pub(super) struct Turn {
    pub(super) is_assistant: bool,
    pub(super) blocks: Vec<Object>,
}

impl Turn {
    /// The ids under `key` of the blocks of one type.
    fn ids(&self, kind: &str, key: &str) -> Result<BTreeSet<String>, SamplingError> {
        let missing = || SamplingError::invalid(format!("a {kind} block needs a string `{key}`"));
        let blocks = self.blocks.iter().filter(|block| is(block, kind));
        let ids = blocks.map(|block| block.text(key).map(Into::into).ok_or_else(missing));
        ids.collect()
    }
}

/// Reads the messages, and checks that tool uses and tool results pair up.
pub(super) fn read(params: &Object) -> Result<Vec<Turn>, SamplingError> {
    let messages = params.get("messages").and_then(Json::array);
    let messages = messages.filter(|messages| !messages.is_empty());
    let messages =
        messages.ok_or_else(|| SamplingError::invalid("`messages` must be a list of messages"))?;
    let mut turns = Vec::new();
    let mut size = 0;
    for message in &messages {
        let turn = read_turn(message)?;
        size += turn.blocks.len().max(1);
        if size > MAX_BLOCKS {
            return Err(too_many_blocks());
        }
        turns.push(turn);
    }
    check_pairs(&turns)?;
    Ok(turns)
}

fn read_turn(message: &Json) -> Result<Turn, SamplingError> {
    let message = open("a message", message)?;
    let is_assistant = match message.text("role").as_deref() {
        Some("assistant") => true,
        Some("user") => false,
        _ => return Err(SamplingError::invalid("a role must be user or assistant")),
    };
    Ok(Turn {
        is_assistant,
        blocks: blocks_of(&message)?,
    })
}

fn check_pairs(turns: &[Turn]) -> Result<(), SamplingError> {
    let unpaired = || {
        SamplingError::invalid(
            "an assistant's tool uses must be followed by a user's message \
             that holds their results and nothing else",
        )
    };
    let mut awaited = BTreeSet::new();
    for turn in turns {
        let uses = turn.ids("tool_use", "id")?;
        let results = turn.ids("tool_result", "toolUseId")?;
        let is_mixed = !results.is_empty() && results.len() != turn.blocks.len();
        let of_the_other_role = if turn.is_assistant { &results } else { &uses };
        if results != awaited || is_mixed || !of_the_other_role.is_empty() {
            return Err(unpaired());
        }
        awaited = uses;
    }
    awaited.is_empty().then_some(()).ok_or_else(unpaired)
}

/// How many of the model's latest replies, in a row, used tools.
pub(super) fn tool_rounds(turns: &[Turn]) -> usize {
    let replies = turns.iter().rev().filter(|turn| turn.is_assistant);
    replies.take_while(|turn| uses_tools(&turn.blocks)).count()
}

pub(super) fn uses_tools(blocks: &[Object]) -> bool {
    blocks.iter().any(|block| is(block, "tool_use"))
}

/// The `content` of a message or result, which is one block or a list of them.
pub(super) fn blocks_of(holder: &Object) -> Result<Vec<Object>, SamplingError> {
    let content = holder.get("content").cloned().unwrap_or(Json::NULL);
    let blocks = content.array().unwrap_or_else(|| vec![content]);
    if blocks.len() > MAX_BLOCKS {
        return Err(too_many_blocks());
    }
    let blocks = blocks.iter();
    blocks.map(|block| open("a content block", block)).collect()
}

pub(super) fn is(block: &Object, kind: &str) -> bool {
    block.text("type").as_deref() == Some(kind)
}

pub(super) fn open(what: &str, json: &Json) -> Result<Object, SamplingError> {
    let opened = json.object();
    opened.map_err(|problem| SamplingError::invalid(format!("{what} {problem}")))
}

fn too_many_blocks() -> SamplingError {
    SamplingError::invalid(format!("there are more than {MAX_BLOCKS} content blocks"))
}
