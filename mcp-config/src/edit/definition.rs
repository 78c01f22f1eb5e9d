//! Server entries on their way to and from a client.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::fields;
use super::tree::{Members, Tree};
use crate::document::Document;

/// One server's entry as a JSON object, with no variable expanded. Make and read it with
/// `serde_json`, through which it keeps its key order and the spelling of its numbers.
#[derive(Clone, PartialEq)]
pub struct Definition(pub(super) Members);

/// A JSON object of [`Definition`]s by name, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Servers(pub(super) Vec<(String, Definition)>);

impl Definition {
    /// The JSON Schema of the keys that every entry from [`Editor::read`](super::Editor::read) has,
    /// for describing an API that serves them. An entry may have other keys too.
    pub fn json_schema() -> serde_json::Value {
        fields::schema()
    }
}

impl Servers {
    /// Each server's name and entry.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Definition)> {
        self.0.iter().map(|(name, entry)| (name.as_str(), entry))
    }

    /// Hex digits that differ whenever what is shown does. A masked secret has no part in them, and
    /// needs none, since a mask that is sent back keeps whichever secret is stored by then.
    pub fn version(&self) -> String {
        let digest = Sha256::digest(serde_json::to_vec(self).unwrap_or_default());
        hex::encode(&digest[..16])
    }
}

impl FromIterator<(String, Definition)> for Servers {
    fn from_iter<I: IntoIterator<Item = (String, Definition)>>(servers: I) -> Self {
        Self(servers.into_iter().collect())
    }
}

/// Shows only the keys, since one that was sent holds real secrets.
impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = RawValue::from_string(Tree::Map(self.0.clone()).to_string());
        json.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl Serialize for Servers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        object(read(deserializer)?, "a server").map(Self)
    }
}

impl<'de> Deserialize<'de> for Servers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let servers = object::<D::Error>(read(deserializer)?, "the server list")?;
        let define = |(name, entry)| Ok((name, Definition(object(entry, "a server")?)));
        servers.into_iter().map(define).collect()
    }
}

/// The loader's parser bounds size and depth, and its errors quote nothing.
fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tree, D::Error> {
    let json = Box::<RawValue>::deserialize(deserializer)?;
    let document = Document::parse(json.get(), "request.json".as_ref());
    Ok(Tree::from(&document.map_err(de::Error::custom)?.root))
}

fn object<E: de::Error>(tree: Tree, what: &str) -> Result<Members, E> {
    match tree {
        Tree::Map(members) => Ok(members),
        _ => Err(E::custom(format_args!("{what} must be an object"))),
    }
}
