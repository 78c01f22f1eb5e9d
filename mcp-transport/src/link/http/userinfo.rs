//! The `user:password@` of a URL, which HTTP carries in a header.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_config::Secret;
use percent_encoding::percent_decode_str;
use url::Url;

/// Takes it out of `url`, as the value of `Authorization`.
pub(super) fn take(url: &mut Url) -> Option<Secret> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let token = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(format!("Basic {token}").as_str().into())
}
