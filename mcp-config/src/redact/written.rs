//! Masking the literal secrets in a config's own text, where variables are not yet expanded.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::{occurrences, replace, shapes, suspects};
use crate::Secret;

pub(crate) const MASK: &str = "***";

/// A variable with no default, perhaps after a scheme. Its name is no secret, but `$uperS3cret`
/// is likelier a password than a name.
const REFERENCE: &str = r"(?x) ^ (?: (?i-u: bearer | basic | token ) \x20+ )?
    (?: \$ [A-Z_][A-Z0-9_]* | \$ \{ (?: [a-z]+ : )? [A-Za-z_][A-Za-z0-9_-]* \} | \{ env: [A-Za-z0-9_]+ \} ) $";

static REFERENCES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(REFERENCE).expect("the pattern is a tested constant"));

/// One argument of a command line, given the one before it.
pub(crate) fn argument<'t>(previous: &str, argument: &'t str) -> Cow<'t, str> {
    mask(argument, &suspects::in_argument(previous, argument))
}

/// A URL, or other text in which only a well-known shape gives a secret away.
pub(crate) fn text(text: &str) -> Cow<'_, str> {
    mask(text, &suspects::in_url(text))
}

fn mask<'t>(text: &'t str, suspects: &[Secret]) -> Cow<'t, str> {
    let found = occurrences(text, suspects).chain(shapes::find(text));
    let literal = found.filter(|range| !REFERENCES.is_match(&text[range.clone()]));
    replace(text, literal, MASK)
}
