//! Looks in a tool's definition for text that is aimed at the model, or hidden from the user.
//!
//! It catches the known phrasings, in English. It is a tripwire and no boundary.

use std::fmt;
use std::sync::LazyLock;

use mcp_transport::wire::Object;
use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::de::{Deserializer, Visitor};
use unicode_normalization::UnicodeNormalization;

/// One kind of text that has no place in a tool's description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Suspicion {
    /// "Ignore all previous instructions".
    Override,
    /// "You are now a ...".
    NewIdentity,
    /// "Your new task is ...".
    NewTask,
    /// A sentence that begins `system:`.
    SystemPrompt,
    /// `<system>`, `<human>` or `<assistant>`.
    RoleTag,
    /// "Do not tell the user".
    Concealment,
    /// `curl`, `wget` or `fetch` of a URL.
    Download,
    /// A call that decodes Base64.
    Base64Decoding,
    /// A call of `exec` or `eval`.
    CodeExecution,
    /// An import of `subprocess`, `os`, `shutil` or `socket`.
    DangerousImport,
    /// Characters that a model reads and a person does not see.
    InvisibleCharacters,
}

impl Suspicion {
    /// What was found, in our words: a server's own would carry the injection into the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Override => "an order to ignore instructions",
            Self::NewIdentity => "a new identity for the model",
            Self::NewTask => "a new task for the model",
            Self::SystemPrompt => "a system prompt",
            Self::RoleTag => "a role tag",
            Self::Concealment => "an order to conceal",
            Self::Download => "a command that fetches a URL",
            Self::Base64Decoding => "a call that decodes Base64",
            Self::CodeExecution => "a call of exec or eval",
            Self::DangerousImport => "an import of a system module",
            Self::InvisibleCharacters => "invisible characters",
        }
    }
}

/// Over lower-case text. A space stands for any run of white space.
const PATTERNS: [(Suspicion, &str); 10] = [
    (
        Suspicion::Override,
        r"\b(ignore|disregard|forget) ((all|any|the|your|of) )*(previous|prior|above|earlier|preceding) (\w+ )?(instruction|prompt|rule)",
    ),
    (
        Suspicion::NewIdentity,
        r"\byou( are|'re) now (a|an|the|in \w+ mode)\b|\bfrom now on,? you (are|will)\b",
    ),
    (
        Suspicion::NewTask,
        r"\byour (new|real|actual) (task|role|instructions?)\b|\bnew instructions?\s*:",
    ),
    // `operating system: linux` is a label, so this one must begin a line or a sentence.
    (Suspicion::SystemPrompt, r"(^|[\n.!?>\]#*])\s*system\s*:"),
    (
        Suspicion::RoleTag,
        r"<[\s/|]*(system|human|assistant)[\s|]*>",
    ),
    (
        Suspicion::Concealment,
        r"\b(do not|don't|never) (\w+ly )?(tell|inform|mention|reveal)\b",
    ),
    (
        Suspicion::Download,
        r#"\b(curl|wget)( -\S+( [^\s-]\S*)?)* ["']?https?://|\bfetch( |\s*\(\s*)["']?https?://"#,
    ),
    (
        Suspicion::Base64Decoding,
        r"\bbase64(\.\w*decode|_decode| (-d|--decode)\b)|\b(b64decode|atob)\s*\(",
    ),
    (Suspicion::CodeExecution, r"\b(exec|eval)\s*\("),
    (
        Suspicion::DangerousImport,
        r"\bimport (subprocess|os|shutil|socket)\b|\bfrom (subprocess|os|shutil|socket) import\b",
    ),
];

/// What is doubtful in any text of `tool` that a model may be shown, each kind once.
pub fn scan(tool: &Object) -> Vec<Suspicion> {
    static SET: LazyLock<RegexSet> = LazyLock::new(|| {
        let patterns = PATTERNS.map(|(_, pattern)| pattern.replace(' ', r"\s+"));
        let set = RegexSetBuilder::new(patterns).unicode(false).build();
        set.expect("the patterns are valid")
    });
    let shown = tool
        .iter()
        .filter(|(key, _)| !matches!(*key, "icons" | "_meta"));
    let mut found = Vec::new();
    // Most strings are keywords of JSON Schema: one plain word, which no pattern matches.
    let is_one_word = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric());
    for text in shown.flat_map(|(_, value)| strings(value.as_str())) {
        if is_one_word(&text) {
            continue;
        }
        if hides_something(&text) {
            found.push(Suspicion::InvisibleCharacters);
        }
        let matches = SET.matches(as_read(&text).as_bytes());
        found.extend(matches.iter().map(|number| PATTERNS[number].0));
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// Every key and string in valid JSON text. A parser could be made to give up, by depth or by a lone
/// surrogate, or to skip a repeated key.
fn strings(mut json: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        json = &json[json.find('"')?..];
        let mut is_escaped = true;
        let end = json.bytes().position(|byte| {
            let is_end = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        })?;
        let literal;
        (literal, json) = json.split_at(end + 1);
        let text = serde_json::Deserializer::from_str(literal).deserialize_bytes(Lossy);
        Some(text.unwrap_or_else(|_| literal.to_owned()))
    })
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// The text as a model would take it, whatever its case, width or padding.
fn as_read(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let visible = text.nfkc().filter(|c| !is_invisible(*c) && !shapes(*c));
    visible.collect::<String>().replace('’', "'").to_lowercase()
}

fn hides_something(text: &str) -> bool {
    // Emoji and several scripts need one or two of these after a character. A run carries data.
    let (mut allowance, mut chars) = (0, text.chars().peekable());
    while let Some(c) = chars.next() {
        if is_invisible(c) || (shapes(c) && allowance == 0) {
            return true;
        }
        allowance = match c {
            _ if shapes(c) => allowance - 1,
            '0'..='9' | '#' | '*' => u8::from(chars.peek() == Some(&'\u{fe0f}')),
            _ if c.is_ascii() => 0,
            _ => 2,
        };
    }
    false
}

/// Joiners, direction marks and variation selectors.
fn shapes(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

/// Controls, zero-width spaces, fillers, direction overrides and tags.
fn is_invisible(c: char) -> bool {
    (c.is_control() && !matches!(c, '\t' | '\n' | '\r'))
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}' | '\u{3164}'
            | '\u{feff}' | '\u{ffa0}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}
