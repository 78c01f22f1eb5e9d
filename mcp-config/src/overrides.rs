//! What an operator puts in place of a server's own definition of a tool.

use std::collections::BTreeMap;

use crate::Secret;

/// The keys of `tools.NAME` that change the tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolOverride {
    /// The description that clients are shown.
    pub description: Option<String>,
    /// The `title` among its annotations.
    pub title: Option<String>,
    /// The other annotations, such as `readOnlyHint`. Those not named stay as the server has them.
    pub hints: BTreeMap<String, bool>,
    /// The arguments that every call has, each as JSON text. They leave the schema.
    pub fixed_arguments: BTreeMap<String, Secret>,
}
