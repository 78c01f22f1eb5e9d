//! The URIs of skills.
//!
//! A skill is a directory: its URI must end in `SKILL.md`, and clients find its other files by
//! relative paths. So a fragment cannot name its server, as it does for other URIs. A skill that
//! would not read back from its own server moves, whole, below `SCHEME://mcp.server/SERVER/`.

use mcp_transport::wire::{Json, Object};

/// No skill has this name, since a skill's name has no dot.
const AUTHORITY: &str = "mcp.server/";

/// The start that the URIs of all files of the skill at `uri` share.
pub(crate) fn root(uri: &str) -> &str {
    &uri[..uri.rfind('/').map_or(uri.len(), |slash| slash + 1)]
}

/// `uri` below the server with this `tag`.
pub(crate) fn moved(tag: &str, uri: &str) -> String {
    match uri.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{AUTHORITY}{tag}/{rest}"),
        None => uri.into(),
    }
}

/// The tag in a [`moved`] URI, and the URI that it was.
pub(crate) fn unmoved(uri: &str) -> Option<(&str, String)> {
    let (scheme, rest) = uri.split_once("://")?;
    let (tag, rest) = rest.strip_prefix(AUTHORITY)?.split_once('/')?;
    Some((tag, format!("{scheme}://{rest}")))
}

/// Moves the `uri` of `node`, and of each of its `resources`. Digests and sizes are of contents,
/// which do not change.
pub(crate) fn move_within(tag: &str, node: &mut Object) {
    let move_uri = |node: &mut Object| {
        if let Some(uri) = node.text("uri").map(|uri| moved(tag, &uri)) {
            node.set("uri", uri.as_str());
        }
    };
    move_uri(node);
    if let Some(files) = node.get("resources").and_then(Json::array) {
        let files = files.into_iter().map(|file| match file.object() {
            Ok(mut opened) => {
                move_uri(&mut opened);
                opened.into()
            }
            Err(_) => file,
        });
        node.set("resources", files.collect::<Json>());
    }
}
