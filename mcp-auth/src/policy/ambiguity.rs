//! Refusing arguments that two readers could take differently.

use std::borrow::Cow;
use std::fmt;

use mcp_config::case;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::Doubt;

const MAX_KEYS: usize = 65_536;

/// An object's members in their order.
pub(crate) type Members<'a, Value = &'a RawValue> = Vec<(Cow<'a, str>, Value)>;

/// Checks that `arguments` is the JSON text of an object that every server reads in the same way.
///
/// # Errors
///
/// At some depth a key is repeated, in the same case or another; or a key is not valid Unicode; or an
/// object has over 65,536 keys; or the nesting is deeper than 128.
pub fn check_arguments(arguments: &str) -> Result<(), Doubt> {
    checked_members(arguments).map(drop)
}

/// The members of `arguments`, once [`check_arguments`] has passed.
pub(crate) fn checked_members(arguments: &str) -> Result<Members<'_>, Doubt> {
    if !arguments.trim_start().starts_with('{') {
        return Err(Doubt("the arguments are not an object".into()));
    }
    let members = members(arguments)?;
    for (_, value) in members
        .iter()
        .filter(|(_, it)| it.get().starts_with(['{', '[']))
    {
        parse::<Checked>(value.get())?;
    }
    Ok(members)
}

/// Opens one level of the `object`.
pub(super) fn members(object: &str) -> Result<Members<'_>, Doubt> {
    parse::<Opened<'_>>(object).map(|it| it.0)
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Doubt> {
    serde_json::from_str(text).map_err(|error| {
        let text = error.to_string();
        let problem = text
            .rsplit_once(" at line ")
            .map_or(&*text, |(problem, _)| problem);
        Doubt(match error.classify() {
            Category::Data => problem.into(),
            _ => format!("the arguments cannot be read: {problem}"),
        })
    })
}

/// A string, borrowed unless it has an escape.
#[derive(serde::Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

fn distinct_members<'a, Value: Deserialize<'a>, Map: MapAccess<'a>>(
    mut map: Map,
) -> Result<Members<'a, Value>, Map::Error> {
    let mut members = Vec::new();
    while let Some((Text(key), value)) = map.next_entry()? {
        if members.len() == MAX_KEYS {
            return Err(Error::custom(format_args!(
                "an object has more than {MAX_KEYS} keys"
            )));
        }
        members.push((key, value));
    }
    if members.len() > 1 {
        let mut keys = Vec::from_iter(members.iter().map(|(key, _)| case::folded(key)));
        keys.sort_unstable();
        if let Some([key, _]) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            let key = format!("{key:.64}");
            return Err(Error::custom(format_args!(
                "the key {key:?} is given twice, in the same case or another"
            )));
        }
    }
    Ok(members)
}

struct Opened<'a>(Members<'a>);

impl<'a> Deserialize<'a> for Opened<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Opened<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'a>>(self, map: Map) -> Result<Self, Map::Error> {
        distinct_members(map).map(Self)
    }
}

/// Any value in which no object has a key twice. Nothing of it is kept.
struct Checked;

impl<'a> Deserialize<'a> for Checked {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'a> Visitor<'a> for Checked {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<Items: SeqAccess<'a>>(self, mut items: Items) -> Result<Self, Items::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<Map: MapAccess<'a>>(self, map: Map) -> Result<Self, Map::Error> {
        distinct_members::<Self, _>(map).map(|_| self)
    }
}
