//! One opened level of a JSON object.

use std::borrow::Cow;
use std::collections::HashSet;

use bytestring::ByteString;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Json;

/// An opened member costs far more than its text, so their number is bounded.
const MAX_MEMBERS: usize = 65_536;

/// An object's members in their order, each value still raw. No key occurs twice.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object(Vec<Member>);

#[derive(Clone, PartialEq, Eq)]
struct Member {
    name: ByteString,
    /// The key as written, where that is more than the name in quotes.
    escaped: Option<Json>,
    value: Json,
}

/// Why a value cannot be opened as an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// It is some other kind of value.
    #[error("is not an object")]
    NotAnObject,
    /// Readers disagree on which of the two wins, so a check could see one and a server the other.
    #[error("has the key {0:?} twice")]
    DuplicateKey(String),
    /// It is too large to open.
    #[error("has more than {MAX_MEMBERS} keys")]
    TooManyKeys,
}

impl Object {
    /// An object with no members.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn open(json: &Json) -> Result<Self, ShapeError> {
        let members = json.decode().filter(|_| json.is_object());
        Self::from_raw(json, members.ok_or(ShapeError::NotAnObject)?)
    }

    /// `raw` must have been parsed out of `source`.
    pub(super) fn from_raw(source: &Json, raw: RawMembers<'_>) -> Result<Self, ShapeError> {
        if raw.0.len() > MAX_MEMBERS {
            return Err(ShapeError::TooManyKeys);
        }
        let members = raw.0.into_iter();
        let object = Self(
            members
                .map(|(key, value)| Member::new(source.slice(key), source.slice(value)))
                .collect(),
        );
        match object.repeated_name() {
            Some(name) => Err(ShapeError::DuplicateKey(name.chars().take(64).collect())),
            None => Ok(object),
        }
    }

    fn repeated_name(&self) -> Option<&str> {
        let mut names = self.0.iter().map(|member| &*member.name);
        if self.0.len() > 16 {
            let mut seen = HashSet::with_capacity(self.0.len());
            return names.find(|name| !seen.insert(*name));
        }
        let repeated = names
            .enumerate()
            .find(|(index, name)| self.position(name) != Some(*index));
        repeated.map(|(_, name)| name)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|member| member.name == *name)
    }

    /// A member's value.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.position(name).map(|index| &self.0[index].value)
    }

    /// Whether a member is there and is not `null`.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_null())
    }

    /// A member that is a string.
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.text()
    }

    /// A member that is an object, opened.
    pub fn object(&self, name: &str) -> Option<Object> {
        self.get(name)?.object().ok()
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Into<Json>) {
        match self.position(name) {
            Some(index) => self.0[index].value = value.into(),
            None => self.0.push(Member::new(name.into(), value.into())),
        }
    }

    /// [`Object::set`] for building an object in one expression.
    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.set(name, value);
        self
    }

    /// Takes a member out, keeping the order of the rest.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        self.position(name).map(|index| self.0.remove(index).value)
    }

    /// Edits the object under `name`, which is added when needed and dropped when emptied.
    pub fn edit<T>(&mut self, name: &str, edit: impl FnOnce(&mut Object) -> T) -> T {
        let before = self.object(name).unwrap_or_default();
        let mut after = before.clone();
        let output = edit(&mut after);
        if after != before {
            if after.is_empty() {
                self.remove(name);
            } else {
                self.set(name, after);
            }
        }
        output
    }

    /// The members in their order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|member| (&*member.name, &member.value))
    }

    /// The members in their order, with values that can be replaced.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Json)> {
        let members = self.0.iter_mut();
        members.map(|member| (&*member.name, &mut member.value))
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About how many bytes the object takes as text.
    pub fn size(&self) -> usize {
        let members = self.iter();
        let sizes = members.map(|(name, value)| name.len() + value.as_str().len() + 4);
        sizes.sum::<usize>() + 2
    }

    /// Closes the object again.
    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size());
        self.write(&mut text);
        Json::trusted(text)
    }

    pub(super) fn write(&self, out: &mut String) {
        out.push('{');
        for (index, member) in self.0.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            match &member.escaped {
                Some(key) => out.push_str(key.as_str()),
                None => out.extend(["\"", &member.name, "\""]),
            }
            out.push(':');
            out.push_str(member.value.as_str());
        }
        out.push('}');
    }
}

impl Member {
    fn new(key: Json, value: Json) -> Self {
        // A key with a lone surrogate has no Rust spelling, so its JSON spelling names it.
        let name = key.shared_text().unwrap_or_else(|| key.as_str().into());
        let escaped = key.as_str().contains('\\').then_some(key);
        Self {
            name,
            escaped,
            value,
        }
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_json().fmt(f)
    }
}

/// The keys and values of an object, unparsed. Reading stops keeping them one past the limit.
#[derive(Default)]
pub(super) struct RawMembers<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> RawMembers<'a> {
    pub(super) fn push(&mut self, key: &'a RawValue, value: &'a RawValue) {
        if self.0.len() <= MAX_MEMBERS {
            self.0.push((key, value));
        }
    }
}

impl<'de> Deserialize<'de> for RawMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawMembers::default())
    }
}

impl<'de> Visitor<'de> for RawMembers<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.push(key, value);
        }
        Ok(self)
    }
}
