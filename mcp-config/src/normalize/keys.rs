//! Keys: repeated ones, misspelt ones, and showing them safely.

use std::collections::HashMap;

use super::field::Field;
use crate::dialect::is_annotation;
use crate::redact::suspects::is_token_like;

const MAX_SHOWN_CHARACTERS: usize = 64;

/// Keeps the last of each repeated key, as the programs that share these files do, and says so.
pub(super) fn latest(fields: Vec<Field<'_>>) -> Vec<Field<'_>> {
    let mut places: HashMap<&str, usize> = HashMap::new();
    let mut kept: Vec<Field<'_>> = Vec::new();
    for field in fields {
        let place = *places.entry(field.key).or_insert(kept.len());
        let Some(earlier) = kept.get_mut(place) else {
            kept.push(field);
            continue;
        };
        if !is_comment(&field) {
            field.at_key().complain(format_args!(
                "duplicate key, which hides the one on line {}; remove or rename one of them",
                earlier.line()
            ));
        }
        *earlier = field;
    }
    kept
}

/// Whether this is the `"//": "note"` or `"_comment": "note"` of a format that has no comments.
pub(super) fn is_comment(field: &Field<'_>) -> bool {
    is_annotation(field.key) && field.value.members().is_empty()
}

/// The candidate that `key` is within a slip of, ignoring case, spaces and punctuation.
pub(super) fn closest(key: &str, candidates: &[&'static str]) -> Option<&'static str> {
    let letters = |key: &str| -> String {
        let letters = key.chars().filter(|c| c.is_alphanumeric());
        let letters = letters.take(MAX_SHOWN_CHARACTERS);
        letters.flat_map(char::to_lowercase).collect()
    };
    let key = letters(key);
    let scored = candidates.iter().filter_map(|&candidate| {
        let wanted = letters(candidate);
        let slips = strsim::osa_distance(&key, &wanted);
        // A missing unit, as in `idle_timeout`, is one slip however long the unit is.
        let unit = wanted.strip_prefix(&key);
        let slips = if matches!(unit, Some("seconds" | "bytes")) {
            1
        } else {
            slips
        };
        (slips <= 1 + wanted.len() / 8).then_some((slips, candidate))
    });
    scored.min().map(|(_, candidate)| candidate)
}

/// `parent.key`, or `parent["key"]` where the plain form would hide a space or a dot.
pub(super) fn path(parent: &str, key: &str) -> String {
    let key = shown(key);
    let is_plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
    if key.is_empty() || !key.chars().all(is_plain) {
        format!("{parent}[{key:?}]")
    } else if parent.is_empty() {
        key
    } else {
        format!("{parent}.{key}")
    }
}

/// A misplaced quote turns `NAME=secret` or a bare token into a key, so keys are not all printable.
fn shown(key: &str) -> String {
    let label = key.split_inclusive(['=', ':']).next().unwrap_or_default();
    let mut shown: String = label.chars().take(MAX_SHOWN_CHARACTERS).collect();
    if is_token_like(&shown) {
        shown.clear();
    }
    if shown.len() < key.len() {
        shown.push_str("...");
    }
    shown
}
