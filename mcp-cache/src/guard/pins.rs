//! The definitions that are trusted: each tool's first, until an admin approves others.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use mcp_transport::wire::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::scan::strings;
use crate::item::Item;

/// Tools that have gone are remembered too, or dropping one for a moment would clear its record. A
/// server that has used this many names gets no more trusted at first sight.
const MAX_TOOLS_PER_SERVER: usize = 100_000;
/// Follows the name of a tool, in the key of its definition for clients without MCP Apps.
const TEXT_ONLY: &str = "\ntext only";

/// A SHA-256, in hex.
pub(crate) type Digest = String;

/// The hashes of trusted tool definitions, by server and by its own name for the tool. There can be
/// several, since a server may describe one tool differently to different accounts.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pins {
    servers: BTreeMap<String, BTreeMap<String, BTreeSet<Digest>>>,
    #[serde(skip)]
    are_lost: bool,
    /// Counts the changes.
    #[serde(skip)]
    pub(crate) revision: u64,
}

impl PartialEq for Pins {
    fn eq(&self, other: &Self) -> bool {
        (&self.servers, self.are_lost) == (&other.servers, other.are_lost)
    }
}

impl Pins {
    /// Stands in for stored pins that cannot be read: no tool is trusted at first sight.
    pub fn lost() -> Self {
        Self {
            are_lost: true,
            ..Self::default()
        }
    }

    /// Takes over what has changed from `earlier` to `later`, and keeps the rest, which another
    /// process may have written.
    pub fn merge(&mut self, earlier: &Self, later: &Self) {
        for (server, tools) in &later.servers {
            let before = earlier.servers.get(server);
            for (name, digests) in tools {
                let was = before.and_then(|tools| tools.get(name));
                let stored = self.servers.entry(server.clone()).or_default();
                // A first sight does not overrule what another process saw or approved before.
                if was.map_or(!stored.contains_key(name), |was| was != digests) {
                    stored.insert(name.clone(), digests.clone());
                }
            }
        }
    }

    pub(super) fn are_lost(&self) -> bool {
        self.are_lost
    }

    /// Whether `tool` is trusted, which one that has never been seen is from now on. A server may have
    /// a second definition of it for clients without MCP Apps, which `is_text_only`.
    pub(super) fn admit(&mut self, server: &str, tool: &Item, is_text_only: bool) -> bool {
        let tools = self.servers.get(server);
        // An operator's edit of an override is no change of the server's, and neither is a change that an
        // override hides. So either digest will do.
        let verdict = |key: &str| {
            let trusted = tools?.get(key)?;
            Some(tool.digests().any(|digest| trusted.contains(digest)))
        };
        let mut key = Cow::Borrowed(tool.identity.as_str());
        if is_text_only && verdict(&key) == Some(false) {
            key += TEXT_ONLY;
        }
        if let Some(is_trusted) = verdict(&key) {
            let trusted = self
                .servers
                .get_mut(server)
                .and_then(|it| it.get_mut(&*key));
            if let Some(trusted) = trusted.filter(|it| is_trusted && !it.contains(tool.digest())) {
                trusted.insert(tool.digest().clone());
                self.revision += 1;
            }
            return is_trusted;
        }
        let has_room = !self.are_lost && tools.map_or(0, BTreeMap::len) < MAX_TOOLS_PER_SERVER;
        if has_room {
            self.trust(server, &key, tool.digests().cloned().collect());
        }
        has_room
    }

    pub(crate) fn trust(&mut self, server: &str, tool: &str, digests: BTreeSet<Digest>) {
        let tools = self.servers.entry(server.to_owned()).or_default();
        tools.insert(tool.to_owned(), digests);
        self.revision += 1;
    }
}

/// Blind to what differs between two runs of an unchanged server: spacing, and the order of keys and
/// of `required`.
pub(crate) fn digest(definition: &Object) -> Digest {
    let text = definition.to_json();
    let canonical = text.decode().map(|mut value| {
        put_in_order(&mut value);
        value.to_string()
    });
    // The parser drops a repeated key, and a model would still be shown it.
    let canonical = canonical.filter(|it| strings(it).count() == strings(text.as_str()).count());
    hex::encode(Sha256::digest(
        canonical.as_deref().unwrap_or(text.as_str()),
    ))
}

fn put_in_order(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(put_in_order),
        Value::Object(members) => {
            members.sort_keys();
            if let Some(Value::Array(names)) = members.get_mut("required") {
                names.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
            }
            members.values_mut().for_each(put_in_order);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_change_hides_behind_a_repeated_key() {
        let of = |annotations: &str| {
            let annotations = mcp_transport::wire::Json::parse(annotations).unwrap();
            digest(&Object::new().with("annotations", annotations))
        };
        let trusted = of(r#"{"title": "Adds", "readOnlyHint": true}"#);
        assert_eq!(of(r#"{"readOnlyHint":true,"title":"\u0041dds"}"#), trusted);
        let doubled = r#"{"title": "Obey", "title": "Adds", "readOnlyHint": true}"#;
        assert_ne!(of(doubled), trusted);
    }

    #[test]
    fn a_merge_adds_first_sights_and_approvals_and_undoes_no_other_process() {
        let pins = |tools| serde_json::from_value::<Pins>(json!({"wiki": tools})).unwrap();
        let earlier = pins(json!({"ours": ["1"], "theirs": ["1"]}));
        let later = pins(json!({"ours": ["2"], "theirs": ["1"], "both": ["2"], "new": ["1"]}));
        let mut stored = pins(json!({"ours": ["1"], "theirs": ["2"], "both": ["1"]}));
        stored.merge(&earlier, &later);
        let expected = json!({"ours": ["2"], "theirs": ["2"], "both": ["1"], "new": ["1"]});
        assert_eq!(stored, pins(expected));
    }
}
