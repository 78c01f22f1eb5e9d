//! Reading the JSON that an issuer sends.

use serde_json::Value;

/// A name may hold dots, as a URL does, or else be a path, as `realm_access.roles` is.
pub(crate) fn field<'a>(document: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || {
        name.split('.')
            .try_fold(document, |value, key| value.get(key))
    };
    document.get(name).or_else(nested)
}
