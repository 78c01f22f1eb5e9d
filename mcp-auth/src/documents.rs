//! Reading the JSON that an issuer sends.

use serde_json::Value;

/// The whole body, or `None` as soon as it is over `limit` bytes.
pub async fn read_at_most(
    response: &mut reqwest::Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// A name may hold dots, as a URL does, or else be a path, as `realm_access.roles` is.
pub(crate) fn field<'a>(document: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || {
        name.split('.')
            .try_fold(document, |value, key| value.get(key))
    };
    document.get(name).or_else(nested)
}
