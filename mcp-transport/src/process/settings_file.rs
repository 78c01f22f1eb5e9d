//! Other programs' settings and manifests, read as leniently as those programs read them.

use std::io::ErrorKind::{
    InvalidFilename, IsADirectory, NotADirectory, NotFound, PermissionDenied,
};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

/// The settings of pip and uv that say where packages come from.
const INDEX_KEYS: [&str; 3] = ["extra-index-url", "find-links", "index-url"];

/// The text of `file`, or none if its own program would find none. Any other failure is an error: with
/// no `.npmrc`, a private package would be sought in the public registry.
pub(super) fn read(file: &Path) -> Result<Option<String>, String> {
    match std::fs::read(file) {
        Ok(bytes) => Ok(Some(text(&bytes))),
        Err(error) => match error.kind() {
            NotFound | NotADirectory | IsADirectory | InvalidFilename | PermissionDenied => {
                Ok(None)
            }
            _ => Err(format!("cannot read {}: {error}", file.display())),
        },
    }
}

/// The texts of those of `files` that have one.
pub(super) fn read_all(files: impl Iterator<Item = PathBuf>) -> Result<Vec<String>, String> {
    files.filter_map(|it| read(&it).transpose()).collect()
}

pub(super) fn text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode_with_bom_removal(bytes).0.into()
}

/// The keys and values in an `.npmrc`.
pub(super) fn npm_settings(text: &str) -> impl Iterator<Item = (String, String)> {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let pairs = pairs.map(|(key, value)| (npm_word(key.trim()), npm_word(value.trim())));
    pairs.filter(|(key, _)| !key.is_empty())
}

/// A key or a value without its quotes, or else without its comment.
fn npm_word(written: &str) -> String {
    let inside = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(quoted) = inside('"').or(inside('\'')) {
        return quoted.into();
    }
    let mut marks = written.match_indices([';', '#']).map(|it| &written[..it.0]);
    let word = marks.find(|it| !it.ends_with('\\')).unwrap_or(written);
    word.trim_end().replace(r"\;", ";").replace(r"\#", "#")
}

/// The indexes in a `pip.conf`, where a value goes on in lines that are indented further than its key.
pub(super) fn pip_indexes(text: &str) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_text = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']);
    let (mut lines, mut found) = (text.lines().filter(is_text).peekable(), Vec::new());
    while let Some(line) = lines.next() {
        let Some((key, first)) = line.split_once(['=', ':']) else {
            continue;
        };
        let mut values = vec![first];
        values.extend(std::iter::from_fn(|| {
            lines.next_if(|it| indent(it) > indent(line))
        }));
        if INDEX_KEYS.contains(&&*key.trim().to_lowercase().replace('_', "-")) {
            found.extend(values.into_iter().map(String::from));
        }
    }
    found
}

/// The indexes in a `uv.toml`. uv does not run with one that is not valid.
pub(super) fn uv_indexes(text: &str) -> Vec<String> {
    fn places(value: &DeValue<'_>) -> Vec<String> {
        match (value.as_array(), value.get("url")) {
            (Some(items), _) => items.iter().flat_map(|it| places(it.get_ref())).collect(),
            (_, Some(url)) => places(url.get_ref()),
            _ => Vec::from_iter(value.as_str().map(String::from)),
        }
    }
    let settings = DeTable::parse(text)
        .map(|it| it.into_inner())
        .unwrap_or_default();
    let keys = INDEX_KEYS.into_iter().chain(["index"]);
    let values = keys.filter_map(|key| settings.get(key));
    values.flat_map(|it| places(it.get_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_npm_value_ends_at_a_comment_unless_that_is_quoted_or_escaped() {
        let text = "; a=1\n#b=2\nc = 3 ; three\nd=\"4;#\"\ne=5\\;\\#6#7\r\nf=YQ==";
        let settings = Vec::from_iter(npm_settings(text).map(|(key, it)| format!("{key} {it}")));
        assert_eq!(settings, ["c 3", "d 4;#", "e 5;#6", "f YQ=="]);
    }
}
