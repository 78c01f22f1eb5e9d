//! The two spellings of a file: a plain path and a `file://` URI.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED_IN_A_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A path under the virtual prefix.
pub(super) struct VirtualPath {
    /// What follows the prefix, without a leading slash.
    pub(super) relative: String,
    pub(super) is_uri: bool,
}

impl VirtualPath {
    /// `None` unless `text` is the prefix or under it. A URL parser would not do: it resolves `..`,
    /// and such a URI would then be taken for some server's.
    pub(super) fn parse(text: &str, prefix: &str) -> Option<Self> {
        let path = match text.strip_prefix("file://") {
            Some(rest) => {
                let rest = rest.strip_prefix("localhost").unwrap_or(rest);
                percent_decode_str(rest.split(['?', '#']).next()?).decode_utf8_lossy()
            }
            None => Cow::Borrowed(text),
        };
        let rest = path.strip_prefix(prefix)?;
        (rest.is_empty() || rest.starts_with('/')).then(|| Self {
            relative: rest.trim_start_matches('/').to_owned(),
            is_uri: is_file_uri(text),
        })
    }

    /// The names in the path, unless one of them could lead elsewhere.
    pub(super) fn names(&self) -> Option<Vec<&str>> {
        let names = self.relative.split('/');
        let names: Vec<_> = names.filter(|name| !matches!(*name, "" | ".")).collect();
        let is_plain = |name: &&str| {
            *name != ".."
                && !name.contains(char::is_control)
                && !(cfg!(windows) && name.contains(['\\', ':']))
        };
        names.iter().all(is_plain).then_some(names)
    }

    pub(super) fn spell(&self, prefix: &str) -> String {
        let path = format!("{prefix}/{}", self.relative);
        if self.is_uri {
            format!("file://{}", utf8_percent_encode(&path, ESCAPED_IN_A_URI))
        } else {
            path
        }
    }
}

pub(super) fn is_file_uri(text: &str) -> bool {
    text.starts_with("file:/")
}
