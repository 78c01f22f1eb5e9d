//! Knowing a call again when its client repeats it.

use mcp_transport::wire::Json;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::compact;

/// Deeper values are compared as they are written, which bounds the passes over them.
const MAX_SORTED_DEPTH: usize = 16;

/// A client's key for one call, and what that call was. Both are hashes, and a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Idempotency {
    /// The same for every use of one key by one user. No two tasks have the same.
    pub key: String,
    /// Covers the key too, so that without it no guess at the arguments can be tested.
    pub(crate) call: String,
}

impl Idempotency {
    /// For `user`'s `call` under `key`. Spacing, escapes and the order of members do not count.
    pub fn new(user: &str, key: &str, call: &Json) -> Self {
        let named = Sha256::new_with_prefix(Json::from_iter([user, key]).as_str());
        let mut whole = named.clone();
        absorb(&mut whole, call, MAX_SORTED_DEPTH);
        Self {
            key: hex::encode(named.finalize()),
            call: hex::encode(whole.finalize()),
        }
    }
}

fn absorb(hash: &mut Sha256, value: &Json, depth: usize) {
    if let Some(text) = value.text() {
        hash.update(Json::from(&*text).as_str());
    } else if let Some(Ok(object)) = (depth > 0).then(|| value.object()) {
        let mut members = Vec::from_iter(object.iter());
        members.sort_by_key(|(name, _)| *name);
        hash.update("{");
        for (name, member) in members {
            hash.update(Json::from(name).as_str());
            absorb(hash, member, depth - 1);
        }
    } else if let Some(Some(items)) = (depth > 0).then(|| value.array()) {
        hash.update("[");
        items.iter().for_each(|item| absorb(hash, item, depth - 1));
    } else {
        hash.update(compact(value).as_str());
    }
    hash.update(";");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(user: &str, key: &str, call: &str) -> Idempotency {
        Idempotency::new(user, key, &Json::parse(call).unwrap())
    }

    #[test]
    fn only_the_meaning_of_a_call_counts() {
        let first = of(
            "ada",
            "k",
            r#"{"a":[1,{"x":"é","y":null}],"b":9007199254740993}"#,
        );
        let respelt = r#"{ "b": 9007199254740993, "a": [1, {"y": null, "x": "\u00e9"}] }"#;
        assert_eq!(of("ada", "k", respelt), first);
        for other in [
            r#"{"a":[1,{"x":"é","y":null}],"b":9007199254740992}"#,
            r#"{"a":[{"x":"é","y":null},1],"b":9007199254740993}"#,
            r#"{"a":[1,{"x":"é","y":null,"b":9007199254740993}]}"#,
        ] {
            let other = of("ada", "k", other);
            assert!(other.key == first.key && other.call != first.call);
        }
        assert_ne!(of("ad", "ak", "1").key, first.key);
    }

    #[test]
    fn the_stored_hashes_never_change() {
        let hash = |text: &str| hex::encode(Sha256::digest(text));
        let stored = of("ada", "k", r#"{"b":[1],"a":"x"}"#);
        assert_eq!(stored.key, hash(r#"["ada","k"]"#));
        assert_eq!(stored.call, hash(r#"["ada","k"]{"a""x";"b"[1;;;"#));
    }
}
