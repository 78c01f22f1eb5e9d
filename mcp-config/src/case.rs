//! Keys that differ only in case. Some servers match keys without case, even `ſ` to `s`, and could
//! be made to run what was not checked.

use std::borrow::Cow;

/// `key` in the one form that it shares with all its other cases.
pub fn folded(key: &str) -> Cow<'_, str> {
    if !key
        .bytes()
        .any(|it| it.is_ascii_uppercase() || !it.is_ascii())
    {
        return key.into();
    }
    // Only `İ` has a longer lower case, and Java takes it for the `i` with which that begins.
    let lower = |letter: char| letter.to_lowercase().next();
    let letters = key.chars().filter_map(lower).flat_map(char::to_uppercase);
    letters.filter_map(lower).collect()
}

/// Whether `one` is `other` in another case.
pub fn is_variant(one: &str, other: &str) -> bool {
    // Every call compares a few keys, and most pairs differ from the start.
    if let ([first, ..], [other_first, ..]) = (one.as_bytes(), other.as_bytes())
        && (first | other_first).is_ascii()
        && !first.eq_ignore_ascii_case(other_first)
    {
        return false;
    }
    one != other && folded(one) == folded(other)
}
