//! Finds what may be paths in free text. Whether they are is for the file system to say.

use std::path::is_separator;

/// How many places are tried as the end of an absolute path, whose names may hold spaces.
const MAX_ENDINGS: usize = 8;
const MAX_PATH_BYTES: usize = 4096;

/// How much a piece of text looks like a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// It starts with one of the roots.
    Absolute,
    /// Such as `./shot.png` or `out/page.yml`.
    Relative,
    /// Such as `shot.png`.
    BareName,
}

/// Replaces the pieces that `lookup` knows. `None` if there are none.
pub(super) fn rewrite(
    text: &str,
    roots: &[String],
    mut lookup: impl FnMut(&str, Form) -> Option<String>,
) -> Option<String> {
    let mut rewritten = String::new();
    let (mut done, mut position) = (0, 0);
    while let Some(gap) = text[position..].find(|c| !ends_a_word(c)) {
        position += gap;
        let rest = &text[position..];
        let root = roots.iter().find(|root| rest.starts_with(*root));
        // Seeking the word's end at each root would take quadratic time in a word of many roots.
        let word_length = || rest.find(ends_a_word).unwrap_or(rest.len());
        let mut length = root.map_or_else(word_length, String::len);
        let found = if let Some(root) = root {
            let mut pieces = absolute_pieces(rest, root.len()).into_iter().rev();
            pieces.find_map(|piece| Some((piece, lookup(piece, Form::Absolute)?)))
        } else if rest[length..].starts_with("://") {
            // A URL's query may hold anything, and none of it is a local file.
            length =
                (rest.find(|c: char| c == ' ' || c == ')' || ends_a_path(c))).unwrap_or(rest.len());
            None
        } else {
            let word = without_final_stop(&rest[..length]);
            form_of(word).and_then(|form| Some((word, lookup(word, form)?)))
        };
        if let Some((piece, replacement)) = found {
            rewritten.extend([&text[done..position], &replacement]);
            length = piece.len();
            done = position + length;
        }
        position += length;
    }
    (done > 0).then(|| rewritten + &text[done..])
}

/// Whether a text could hold a path: it has a separator, or a dot inside a word.
pub(super) fn are_possible(text: &str) -> bool {
    let bytes = text.as_bytes();
    let starts_an_extension = |dot: usize| bytes.get(dot + 1).is_some_and(u8::is_ascii_alphabetic);
    text.contains(['/', std::path::MAIN_SEPARATOR])
        || memchr::memchr_iter(b'.', bytes).any(starts_an_extension)
}

/// The starts of `text` that could be the whole path, shortest first.
fn absolute_pieces(text: &str, root_length: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    let characters = text[root_length..].char_indices();
    for (index, character) in characters.chain([(text.len() - root_length, '\n')]) {
        if index > MAX_PATH_BYTES || pieces.len() == MAX_ENDINGS {
            break;
        }
        let piece = || without_final_stop(&text[..root_length + index]);
        if ends_a_word(character) && piece().len() > root_length {
            pieces.push(piece());
        }
        if ends_a_path(character) {
            break;
        }
    }
    pieces
}

fn form_of(word: &str) -> Option<Form> {
    if word.len() > MAX_PATH_BYTES || word.starts_with(is_separator) {
        return None;
    }
    if word.contains(is_separator) {
        return Some(Form::Relative);
    }
    let (stem, extension) = word.rsplit_once('.')?;
    let is_name = !stem.is_empty() && extension.starts_with(|c: char| c.is_ascii_alphabetic());
    is_name.then_some(Form::BareName)
}

fn without_final_stop(piece: &str) -> &str {
    piece.trim_end_matches(['.', '!'])
}

fn ends_a_path(c: char) -> bool {
    c.is_control() || matches!(c, '"' | '`' | '<' | '>' | '|') || (c == '\\' && !is_separator(c))
}

fn ends_a_word(c: char) -> bool {
    ends_a_path(c) || c.is_whitespace() || "'()[]{},;:=*?".contains(c)
}
