//! Queries that are regular expressions.

use std::time::{Duration, Instant};

use regex::bytes::{Regex, RegexBuilder};

use super::index::SearchIndex;
use super::{Found, MAX_RESULTS};

const MAX_PATTERN_BYTES: usize = 512;
const MAX_COMPILED_BYTES: usize = 128 * 1024;
/// Matching is linear, but thousands of descriptions times a large pattern is still long.
const PATIENCE: Duration = Duration::from_millis(250);
const BYTES_BETWEEN_CLOCK_READS: usize = 4096;
/// An alternative with more words than this is a sentence that happens to hold a sign.
const MAX_WORDS: usize = 3;

/// Whether `query` has syntax that prose and names do not.
pub(super) fn is_clearly_one(query: &str) -> bool {
    const SIGNS: [&str; 12] = [
        ".*", ".+", ".?", "(?", ")?", "]*", "]+", "|", r"\b", r"\d", r"\s", r"\w",
    ];
    let is_one_word = !query.contains(char::is_whitespace);
    let has_class = query
        .split_once('[')
        .is_some_and(|(_, rest)| rest.find(']').is_some_and(|length| length > 0));
    let has_sign = SIGNS.iter().any(|sign| query.contains(sign))
        || query.starts_with('^')
        || (is_one_word && (query.ends_with('$') || has_class));
    let is_terse = |branch: &str| branch.split_whitespace().count() <= MAX_WORDS;
    // A Windows path, or a bar between spaces, is punctuation.
    let is_punctuated = query.contains(r":\") || query.contains(" | ");
    has_sign && !is_punctuated && query.len() <= MAX_PATTERN_BYTES && query.split('|').all(is_terse)
}

/// A pattern that is invalid, or too large, is taken literally.
fn compile(pattern: &str) -> Option<Regex> {
    let build = |pattern: &str| {
        RegexBuilder::new(pattern)
            .case_insensitive(true)
            // A Unicode `\w` alone would take most of the room.
            .unicode(!pattern.is_ascii())
            .size_limit(MAX_COMPILED_BYTES)
            .build()
    };
    let regex = build(pattern).or_else(|_| build(&regex::escape(pattern)));
    regex.ok()
}

impl SearchIndex {
    /// Matches in names, and then in name and description together, each in the order of the index.
    pub(super) fn scan(&self, pattern: &str, admits: impl Fn(usize) -> bool) -> Found<usize> {
        let mut found = Found::all(Vec::new());
        let Some(regex) = compile(pattern) else {
            return found;
        };
        let (deadline, mut unclocked) = (Instant::now() + PATIENCE, 0);
        let mut text = String::new();
        for with_description in [false, true] {
            for (place, tool) in self.tools.iter().enumerate() {
                text.clear();
                text.push_str(&tool.name);
                if with_description {
                    text.extend([" ", &tool.description]);
                }
                if regex.is_match(text.as_bytes()) && !found.tools.contains(&place) && admits(place)
                {
                    found.tools.push(place);
                }
                unclocked += text.len();
                if unclocked >= BYTES_BETWEEN_CLOCK_READS {
                    (found.is_cut_short, unclocked) = (Instant::now() > deadline, 0);
                }
                if found.tools.len() == MAX_RESULTS || found.is_cut_short {
                    return found;
                }
            }
        }
        found
    }
}
