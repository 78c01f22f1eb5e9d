//! One opened level of a JSON object.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use bytestring::ByteString;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::Json;
use super::encode::Writer;
use super::names::{META, common_key};
use super::scan::{Scanner, is_plain};

/// An opened member costs far more than its text, so their number is bounded.
const MAX_MEMBERS: usize = 65_536;

/// An object's members in their order, each value still raw. No key occurs twice.
#[derive(Clone, Default, Eq)]
pub struct Object {
    members: Vec<Member>,
    /// Set by [`Object::edit`], and cleared by any change.
    is_untouched: bool,
}

#[derive(Clone, Eq)]
struct Member {
    name: ByteString,
    /// The key as written, where that is more than the name in quotes.
    escaped: Option<Box<Json>>,
    value: Json,
    /// `value` as an object, where it was opened in the same pass that found it.
    opened: Option<Box<Object>>,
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
        Self {
            members: Vec::new(),
            is_untouched: false,
        }
    }

    /// `value` as a JSON object. It fails if that is another kind of value.
    pub fn encode(value: impl Serialize) -> Result<Self, serde_json::Error> {
        let opened = Json::encode(value)?.object();
        opened.map_err(|error| ser::Error::custom(format_args!("the value {error}")))
    }

    /// The object as a `T`, such as a struct of your own or a `serde_json::Value`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.to_json().as_str())
    }

    pub(super) fn open(json: &Json) -> Result<Self, ShapeError> {
        Self::read(json, &mut Scanner::new(json.as_str(), usize::MAX))
    }

    /// Opens the object at which `scanner` stands in `source`.
    pub(super) fn read(source: &Json, scanner: &mut Scanner<'_>) -> Result<Self, ShapeError> {
        Self::read_with(source, scanner, |_, scanner| {
            Some(source.at(scanner.value()?))
        })
    }

    /// Like [`Object::read`], and opens `_meta` on the way if that is an object.
    pub(super) fn read_params(
        source: &Json,
        scanner: &mut Scanner<'_>,
    ) -> Result<Self, ShapeError> {
        let mut meta = None;
        let mut params = Self::read_with(source, scanner, |name, scanner| {
            let mut attempt = scanner.clone();
            if name == META && attempt.peek() == Some(b'{') {
                let start = attempt.place();
                meta = Self::read(source, &mut attempt).ok();
                if meta.is_some() {
                    *scanner = attempt;
                    return Some(source.at(start..scanner.place()));
                }
            }
            Some(source.at(scanner.value()?))
        })?;
        if let Some((index, meta)) = params.position(META).zip(meta) {
            params.members[index].opened = Some(Box::new(meta));
        }
        Ok(params)
    }

    /// Fails if the member `name` is there, is not `null`, and cannot be opened.
    pub(super) fn check_object(&self, name: &str) -> Result<(), ShapeError> {
        match self.position(name).map(|index| &self.members[index]) {
            Some(member) if member.opened.is_none() && !member.value.is_null() => {
                member.value.object().map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Like [`Object::read`], with `read_value` to pass over each member's value.
    pub(super) fn read_with(
        source: &Json,
        scanner: &mut Scanner<'_>,
        mut read_value: impl FnMut(&str, &mut Scanner<'_>) -> Option<Json>,
    ) -> Result<Self, ShapeError> {
        let mut object = Self::new();
        let mut has_next = scanner.open_object();
        while has_next.ok_or(ShapeError::NotAnObject)? {
            if object.members.len() == MAX_MEMBERS {
                return Err(ShapeError::TooManyKeys);
            }
            has_next = scanner.key().and_then(|key| {
                let mut member = Member::keyed(source, key);
                member.value = read_value(&member.name, scanner)?;
                object.members.push(member);
                scanner.has_next_member()
            });
        }
        match object.repeated_name() {
            Some(name) => Err(ShapeError::DuplicateKey(name.chars().take(64).collect())),
            None => Ok(object),
        }
    }

    fn repeated_name(&self) -> Option<&str> {
        let mut names = self.members.iter().map(|member| &*member.name);
        if self.members.len() > 16 {
            let mut seen = HashSet::with_capacity(self.members.len());
            return names.find(|name| !seen.insert(*name));
        }
        let came_before = |(index, name): &(usize, &str)| {
            self.members[..*index].iter().any(|it| it.name == **name)
        };
        names.enumerate().find(came_before).map(|(_, name)| name)
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| member.name == *name)
    }

    /// A member's value.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.position(name).map(|index| &self.members[index].value)
    }

    /// Whether a member is there and is not `null`.
    #[inline]
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_null())
    }

    /// A member that is a string.
    #[inline]
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.text()
    }

    /// A member that is a string, as [`Json::lossy_text`] reads it.
    pub fn lossy_text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.lossy_text()
    }

    /// A member that is an object, opened.
    pub fn object(&self, name: &str) -> Option<Object> {
        let member = &self.members[self.position(name)?];
        (member.opened.as_deref().cloned()).or_else(|| member.value.object().ok())
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Into<Json>) {
        let value = value.into();
        match self.position(name) {
            Some(index) if self.members[index].value == value => return,
            Some(index) => *self.members[index].value_mut() = value,
            None => self.members.push(Member::named(name, value)),
        }
        self.is_untouched = false;
    }

    /// [`Object::set`] for building an object in one expression.
    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.set(name, value);
        self
    }

    /// Takes a member out, keeping the order of the rest.
    #[inline]
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let index = self.position(name)?;
        self.is_untouched = false;
        Some(self.members.remove(index).value)
    }

    /// Takes out the members whose names `keeps` refuses.
    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.is_untouched = false;
        self.members.retain(|member| keeps(&member.name));
    }

    /// Edits the object under `name`, which is added when needed and dropped when emptied.
    pub fn edit<T>(&mut self, name: &str, edit: impl FnOnce(&mut Object) -> T) -> T {
        let opened = self
            .position(name)
            .and_then(|it| self.members[it].opened.take());
        let mut inner = opened.map_or_else(|| self.object(name).unwrap_or_default(), |it| *it);
        inner.is_untouched = true;
        let output = edit(&mut inner);
        if !inner.is_untouched {
            if inner.is_empty() {
                self.remove(name);
            } else {
                self.set(name, inner);
            }
        }
        output
    }

    /// The members in their order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.members
            .iter()
            .map(|member| (&*member.name, &member.value))
    }

    /// The members in their order, with values that can be replaced.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Json)> {
        self.is_untouched = false;
        let members = self.members.iter_mut();
        members.map(|member| {
            member.opened = None;
            (&*member.name, &mut member.value)
        })
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// About how many bytes the object takes as text.
    pub fn size(&self) -> usize {
        let members = self.iter();
        let sizes = members.map(|(name, value)| name.len() + value.as_str().len() + 4);
        sizes.sum::<usize>() + 2
    }

    /// Closes the object again.
    pub fn to_json(&self) -> Json {
        let mut out = Writer::whole(self.size());
        self.write(&mut out);
        Json::trusted(out.into_text())
    }

    pub(super) fn write(&self, out: &mut Writer) {
        out.text("{");
        for (index, member) in self.members.iter().enumerate() {
            if index > 0 {
                out.text(",");
            }
            match &member.escaped {
                Some(key) => out.value(key),
                None => out.quoted(&member.name),
            }
            out.text(":");
            out.value(&member.value);
        }
        out.text("}");
    }
}

impl Member {
    /// A member under the key that stands at `key` in `source`.
    fn keyed(source: &Json, key: Range<usize>) -> Self {
        match common_key(&source.as_str()[key.start + 1..key.end - 1]) {
            Some(name) => Self::plain(ByteString::from_static(name), Json::NULL),
            None => Self::new(source.at(key), Json::NULL),
        }
    }

    fn named(name: &str, value: Json) -> Self {
        match common_key(name) {
            Some(name) => Self::plain(ByteString::from_static(name), value),
            None if is_plain(name) => Self::plain(name.into(), value),
            None => Self::new(name.into(), value),
        }
    }

    fn plain(name: ByteString, value: Json) -> Self {
        Self {
            name,
            escaped: None,
            opened: None,
            value,
        }
    }

    fn new(key: Json, value: Json) -> Self {
        // A key with a lone surrogate has no Rust spelling, so its JSON spelling names it.
        let name = key.shared_text().unwrap_or_else(|| key.as_str().into());
        let escaped = key.as_str().contains('\\').then(|| Box::new(key));
        Self {
            name,
            escaped,
            value,
            opened: None,
        }
    }

    fn value_mut(&mut self) -> &mut Json {
        self.opened = None;
        &mut self.value
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.escaped, &self.value) == (&other.name, &other.escaped, &other.value)
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.members == other.members
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.to_json(), f)
    }
}

/// Like [`Json`], it works with serde_json's own serializers.
impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let opened = Json::deserialize(deserializer)?.object();
        opened.map_err(|error| de::Error::custom(format_args!("the value {error}")))
    }
}
