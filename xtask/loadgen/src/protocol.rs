//! The few messages that the load client sends, and the check of every reply.

use anyhow::{Context, ensure};
use serde::Deserialize;

pub(crate) const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"loadgen","version":"1"}}}"#;
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

const MODERN_META: &str = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"loadgen","version":"1"}}"#;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub(crate) fn version(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }
}

/// A call whose text is its own id, so that a reply given to the wrong call is noticed.
pub(crate) fn call(era: Era, id: u64) -> String {
    let meta = if era == Era::Modern { MODERN_META } else { "" };
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"{id}"}}{meta}}}}}"#
    )
}

/// Returns the id of the call that `reply` correctly answers.
pub(crate) fn answered_call(reply: &[u8]) -> anyhow::Result<u64> {
    #[derive(Deserialize)]
    struct Reply<'a> {
        id: u64,
        #[serde(borrow)]
        result: Echo<'a>,
    }
    #[derive(Deserialize)]
    struct Echo<'a> {
        #[serde(borrow)]
        content: [Text<'a>; 1],
        #[serde(default, rename = "isError")]
        is_error: bool,
    }
    #[derive(Deserialize)]
    struct Text<'a> {
        text: &'a str,
    }

    let wrong = || format!("wrong reply: {}", String::from_utf8_lossy(reply));
    let Reply { id, result } = serde_json::from_slice(reply).with_context(wrong)?;
    ensure!(
        !result.is_error && result.content[0].text.parse() == Ok(id),
        wrong()
    );
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_echo_of_a_calls_own_text_counts() {
        let check = |reply: &str| answered_call(reply.as_bytes()).ok();
        assert_eq!(
            check(r#"{"id":7,"result":{"content":[{"text":"7"}]}}"#),
            Some(7)
        );
        assert_eq!(
            check(r#"{"id":7,"result":{"content":[{"text":"8"}]}}"#),
            None
        );
        assert_eq!(
            check(r#"{"id":7,"result":{"content":[{"text":"7"}],"isError":true}}"#),
            None
        );
        assert_eq!(
            check(r#"{"id":7,"error":{"code":-32603,"message":"7"}}"#),
            None
        );
    }
}
