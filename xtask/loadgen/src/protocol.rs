//! The few messages that the load client sends, and the check of every reply.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{"form":{},"url":{}}},"clientInfo":{"name":"loadgen","version":"1"}}}"#;
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

const MODERN_META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{"form":{},"url":{}}},"io.modelcontextprotocol/clientInfo":{"name":"loadgen","version":"1"}}"#;

/// A call's text begins with its id in this many digits.
const ID_DIGITS: usize = 20;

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

/// What a client asks for, again and again.
pub(crate) enum Work {
    Call(Call),
    List { tools: usize },
}

#[derive(clap::Args)]
pub(crate) struct CallOptions {
    /// The name under which `echo` is offered.
    #[arg(long, default_value = "bench_echo")]
    tool: String,
    /// The size of the text that is sent and echoed.
    #[arg(long, default_value_t = 100)]
    bytes: usize,
    /// Have the upstream add this much text to its answer.
    #[arg(long)]
    padding: Option<usize>,
    /// Have the upstream wait before it answers. On stdio it reads nothing meanwhile.
    #[arg(long)]
    delay_ms: Option<usize>,
}

/// A call whose text begins with its own id, so that a reply given to the wrong call is noticed.
pub(crate) struct Call {
    pub(crate) tool: String,
    filler: String,
    /// What the upstream is to add to the text.
    padding: String,
    /// Further arguments, each with a comma before it.
    more: String,
}

impl Call {
    pub(crate) fn new(options: &CallOptions) -> Self {
        let more = [("padding", options.padding), ("delay_ms", options.delay_ms)];
        let argument = |(name, value): (_, Option<_>)| Some(format!(r#","{name}":{}"#, value?));
        Self {
            tool: options.tool.clone(),
            filler: filler(options.bytes.saturating_sub(ID_DIGITS)),
            padding: filler(options.padding.unwrap_or_default()),
            more: more.into_iter().filter_map(argument).collect(),
        }
    }

    fn is_echoed(&self, id: u64, text: &RawValue) -> bool {
        let rest = text.get().strip_prefix(&format!("\"{id:0ID_DIGITS$}"));
        let rest = rest.and_then(|rest| rest.strip_prefix(&self.filler));
        rest.and_then(|rest| rest.strip_prefix(&self.padding)) == Some("\"")
    }
}

/// That many bytes of the inside of a JSON string: lines of prose, each with an escaped line feed.
pub(crate) fn filler(bytes: usize) -> String {
    const LINE: &str = r"A gateway stands on the path of every tool call, so whatever it spends on one message is spent again on each of those after it\n";
    LINE.repeat(bytes / LINE.len()) + LINE[..bytes % LINE.len()].replace('\\', ".").as_str()
}

impl Work {
    pub(crate) fn method(&self) -> &'static str {
        match self {
            Self::Call(_) => "tools/call",
            Self::List { .. } => "tools/list",
        }
    }

    pub(crate) fn request(&self, era: Era, id: u64) -> String {
        let (comma, meta) = match era {
            Era::Legacy => ("", ""),
            Era::Modern => (",", MODERN_META),
        };
        match self {
            Self::Call(Call {
                tool, filler, more, ..
            }) => format!(
                r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{{"text":"{id:0ID_DIGITS$}{filler}"{more}}}{comma}{meta}}}}}"#
            ),
            Self::List { .. } => {
                format!(
                    r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list","params":{{{meta}}}}}"#
                )
            }
        }
    }

    /// Fails unless `body`, plain JSON or a stream of events, answers request `id` correctly.
    pub(crate) fn check(&self, id: u64, body: &[u8]) -> anyhow::Result<()> {
        let wrong = || format!("wrong reply to request {id}: {}", excerpt(body));
        let message = last_message(str::from_utf8(body)?);
        let reply: Reply = serde_json::from_str(message).with_context(wrong)?;
        let is_right = match (self, &reply.result.content[..]) {
            (Self::Call(call), [Text { text }]) => call.is_echoed(id, text),
            (Self::List { tools }, []) => reply.result.tools.len() == *tools,
            _ => false,
        };
        ensure!(
            reply.id == id && !reply.result.is_error && is_right,
            wrong()
        );
        Ok(())
    }
}

fn last_message(body: &str) -> &str {
    if body.starts_with('{') {
        return body;
    }
    let mut lines = body.lines().rev();
    let data = lines.find_map(|line| line.strip_prefix("data:"));
    data.unwrap_or_default()
}

pub(crate) fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[..body.len().min(400)]).into_owned()
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: u64,
    #[serde(borrow)]
    result: Answer<'a>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow, default)]
    content: Vec<Text<'a>>,
    #[serde(borrow, default)]
    tools: Vec<&'a RawValue>,
    #[serde(default, rename = "isError")]
    is_error: bool,
}

#[derive(Deserialize)]
struct Text<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_echo_of_a_calls_own_text_counts() {
        let work = Work::Call(Call::new(&CallOptions {
            tool: "echo".into(),
            bytes: ID_DIGITS + 1,
            padding: None,
            delay_ms: None,
        }));
        let passes = |reply: &str| work.check(7, reply.as_bytes()).is_ok();
        let right = r#"{"id":7,"result":{"content":[{"text":"00000000000000000007A"}]}}"#;
        assert!(passes(right));
        assert!(passes(&format!("event: message\r\ndata: {right}\r\n\r\n")));
        for (from, to) in [
            (r#""id":7"#, r#""id":8"#),
            ("7A", "8A"),
            ("7A", "7"),
            ("7A", "7AA"),
            ("]}", r#"],"isError":true}"#),
            ("result", "error"),
        ] {
            assert!(!passes(&right.replace(from, to)), "{to}");
        }
    }

    #[test]
    fn a_list_must_be_whole() {
        let reply = br#"{"id":1,"result":{"tools":[{},{}]}}"#;
        assert!(Work::List { tools: 2 }.check(1, reply).is_ok());
        assert!(Work::List { tools: 3 }.check(1, reply).is_err());
    }

    #[test]
    fn filler_of_any_size_is_valid_in_a_json_string() {
        for bytes in 0..300 {
            let text = filler(bytes);
            assert_eq!(text.len(), bytes);
            serde_json::from_str::<String>(&format!("\"{text}\"")).unwrap();
        }
    }
}
