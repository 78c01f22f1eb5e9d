//! Replaces strings inside JSON text and leaves every other byte alone.

use crate::wire::Json;

/// Replacements within one value, made in the order of its text.
pub(super) struct Edits<'a> {
    source: &'a str,
    edited: String,
    /// How much of `source` is already in `edited`.
    done: usize,
}

impl<'a> Edits<'a> {
    pub(super) fn new(source: &'a Json) -> Self {
        Self {
            source: source.as_str(),
            edited: String::new(),
            done: 0,
        }
    }

    /// `literal` must be a slice of the source that follows the earlier ones.
    pub(super) fn replace(&mut self, literal: &str, text: &str) {
        let start = literal.as_ptr().addr() - self.source.as_ptr().addr();
        self.edited.push_str(&self.source[self.done..start]);
        self.edited.push_str(Json::from(text).as_str());
        self.done = start + literal.len();
    }

    /// `None` if nothing was replaced.
    pub(super) fn finish(self) -> Option<Json> {
        (self.done > 0).then(|| Json::parse(self.edited + &self.source[self.done..]).ok())?
    }
}

/// Offers `rewrite` each string that is not a key and whose JSON spelling holds `needle`.
pub(super) fn rewrite_values(
    json: &Json,
    needle: &str,
    mut rewrite: impl FnMut(&str) -> Option<String>,
) -> Option<Json> {
    let mut edits = Edits::new(json);
    let mut rest = json.as_str();
    while let Some((literal, after)) = next_literal(rest) {
        rest = after;
        if literal.contains(needle)
            && !after.trim_start().starts_with(':')
            && let Ok(text) = serde_json::from_str::<String>(literal)
            && let Some(rewritten) = rewrite(&text)
        {
            edits.replace(literal, &rewritten);
        }
    }
    edits.finish()
}

/// The next string with its quotes, and what follows it.
fn next_literal(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let start = memchr::memchr(b'"', bytes)?;
    let mut end = start + 1;
    loop {
        end += memchr::memchr2(b'"', b'\\', bytes.get(end..)?)?;
        if bytes[end] == b'"' {
            return Some((&text[start..=end], &text[end + 1..]));
        }
        end += 2;
    }
}
