//! Tests of an input's text against a string in the condition, such as `args.path.startsWith('/srv/')`.
//!
//! Most conditions are made of these. The library would find the function by name, and allocate for its
//! operands and its result, each time.

use cel::common::ast::operators;
use cel::common::types::{CelNull, CelString};
use cel::common::value::Val;
use regex::Regex;

pub(super) enum TextTest {
    Equals(String),
    Differs(String),
    StartsWith(String),
    EndsWith(String),
    Contains(String),
    Matches(Regex),
}

impl TextTest {
    /// The test that `function` makes with `text` as its second operand.
    pub(super) fn of(function: &str, text: &str) -> Option<Self> {
        let test = match function {
            operators::EQUALS => Self::Equals,
            operators::NOT_EQUALS => Self::Differs,
            "startsWith" => Self::StartsWith,
            "endsWith" => Self::EndsWith,
            "contains" => Self::Contains,
            _ => return None,
        };
        Some(test(text.into()))
    }

    /// `None` for a value that cannot be tested so.
    pub(super) fn passes(&self, value: &dyn Val) -> Option<bool> {
        let Some(text) = value.downcast_ref::<CelString<'_>>().map(CelString::inner) else {
            return match (self, value.downcast_ref::<CelNull>()) {
                (Self::Equals(_), Some(_)) => Some(false),
                (Self::Differs(_), Some(_)) => Some(true),
                _ => None,
            };
        };
        Some(match self {
            Self::Equals(other) => text == other,
            Self::Differs(other) => text != other,
            Self::StartsWith(start) => text.starts_with(start.as_str()),
            Self::EndsWith(end) => text.ends_with(end.as_str()),
            Self::Contains(part) => text.contains(part.as_str()),
            Self::Matches(regex) => regex.is_match(text),
        })
    }
}
