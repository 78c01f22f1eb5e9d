//! A call's arguments as values of CEL. Each is converted when a condition first reads it.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString,
};
use cel::common::value::Val;
use mcp_config::case;
use serde_json::value::RawValue;

use super::{Condition, Input};
use crate::policy::Doubt;
use crate::policy::ambiguity::{Text, checked_members, members, parse};

/// The most JSON text that the conditions may read of one call.
const MAX_BYTES: usize = 1024 * 1024;
const MAX_DEPTH: usize = 32;
/// Past this, a server that reads numbers as doubles takes neighbouring integers for one.
const MAX_EXACT_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;

type Boxed<'a> = Box<dyn Val + 'a>;

pub(super) struct Arguments<'a> {
    members: Vec<Member<'a>>,
    whole: Option<Boxed<'a>>,
    bytes_read: usize,
}

struct Member<'a> {
    name: Cow<'a, str>,
    text: &'a str,
    value: Option<Boxed<'a>>,
    /// The keys at every depth of `value`.
    keys: BTreeSet<Cow<'a, str>>,
}

impl<'a> Arguments<'a> {
    pub(super) fn open(text: &'a str) -> Result<Self, Doubt> {
        let unread = |(name, value): (_, &'a RawValue)| Member {
            name,
            text: value.get(),
            value: None,
            keys: BTreeSet::new(),
        };
        Ok(Self {
            members: checked_members(text)?.into_iter().map(unread).collect(),
            whole: None,
            bytes_read: 0,
        })
    }

    /// Converts what `condition` reads, unless a server could find there what the condition would miss.
    pub(super) fn prepare_for(&mut self, condition: &Condition) -> Result<(), Doubt> {
        let reads_all = condition.inputs.contains(&Input::Arguments);
        for member in &mut self.members {
            refuse_variant(&member.name, &condition.outer_keys)?;
            let reads_it = |input: &Input| matches!(input, Input::Argument(name) | Input::OptionalArgument(name) if *name == member.name);
            if !reads_all && !condition.inputs.iter().any(reads_it) {
                continue;
            }
            if member.value.is_none() {
                self.bytes_read += member.name.len() + member.text.len();
                if self.bytes_read > MAX_BYTES {
                    return Err(Doubt(format!(
                        "the arguments that it reads are over {MAX_BYTES} bytes"
                    )));
                }
                member.value = Some(convert(member.text, &mut member.keys, MAX_DEPTH)?);
            }
            (member.keys.iter()).try_for_each(|key| refuse_variant(key, &condition.inner_keys))?;
        }
        if reads_all && self.whole.is_none() {
            let members = self.members.iter();
            let entries =
                members.filter_map(|it| Some((key_of(it.name.clone()), it.value.clone()?)));
            self.whole = Some(Box::new(CelMap::from(HashMap::from_iter(entries))));
        }
        Ok(())
    }

    pub(super) fn whole(&self) -> Option<&(dyn Val + 'a)> {
        self.whole.as_deref()
    }

    pub(super) fn get(&self, name: &str) -> Option<&(dyn Val + 'a)> {
        self.members
            .iter()
            .find(|it| it.name == name)?
            .value
            .as_deref()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.members.iter().any(|it| it.name == name)
    }
}

/// A condition that looks for `force` does not see `Force`, and some servers do.
fn refuse_variant(key: &str, sought: &BTreeSet<String>) -> Result<(), Doubt> {
    match sought.iter().find(|name| case::is_variant(key, name)) {
        Some(name) if !sought.contains(key) => {
            Err(Doubt(format!("the key {name:?} is given in another case")))
        }
        _ => Ok(()),
    }
}

fn convert<'a>(
    text: &'a str,
    keys: &mut BTreeSet<Cow<'a, str>>,
    depth: usize,
) -> Result<Boxed<'a>, Doubt> {
    Ok(match text.as_bytes().first() {
        Some(b'{' | b'[') if depth == 0 => {
            return Err(Doubt(format!(
                "an argument that it reads is nested deeper than {MAX_DEPTH}"
            )));
        }
        Some(b'{') => {
            let mut entries = HashMap::new();
            for (name, value) in members(text)? {
                keys.insert(name.clone());
                entries.insert(key_of(name), convert(value.get(), keys, depth - 1)?);
            }
            Box::new(CelMap::from(entries))
        }
        Some(b'[') => {
            let items = parse::<Vec<&RawValue>>(text)?.into_iter();
            let items = items.map(|item| convert(item.get(), keys, depth - 1));
            Box::new(CelList::from(items.collect::<Result<Vec<_>, _>>()?))
        }
        Some(b'"') => Box::new(CelString::from(parse::<Text<'_>>(text)?.0)),
        Some(b't' | b'f') => Box::new(CelBool::from(text == "true")),
        Some(b'n') => Box::new(CelNull),
        _ => number(text)?,
    })
}

fn key_of(name: Cow<'_, str>) -> CelMapKey<'_> {
    CelMapKey::String(name.into())
}

/// A whole number is an `int` however it is written. A number is refused unless a double, in which
/// many servers keep it, has all its digits: only then do those servers and the others agree on it.
fn number(text: &str) -> Result<Boxed<'static>, Doubt> {
    let is_short_integer = || text.len() < 16 && !text.contains(['.', 'e', 'E']);
    let is_exact = |double: &f64| {
        double.abs() <= MAX_EXACT_INTEGER
            && (is_short_integer()
                || significant_digits(text) == significant_digits(&format!("{double:e}")))
    };
    match text.parse().ok().filter(is_exact) {
        Some(double) if double.fract() == 0.0 => Ok(Box::new(CelInt::from(double as i64))),
        Some(double) => Ok(Box::new(CelDouble::from(double))),
        None => Err(Doubt(
            "a number is too large or too precise to be compared exactly".into(),
        )),
    }
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}
