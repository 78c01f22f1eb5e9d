//! The `$id`s of the output schemas in one list.
//!
//! A TypeScript client keeps them all in one Ajv instance. It checks a tool's results against an earlier
//! tool's schema if their roots have the same `$id`, and version 1 refuses the list if a root's `$id`
//! is also inside another schema.

use std::collections::{HashMap, HashSet};

use mcp_transport::wire::Json;

use super::keywords::Dialect;
use super::references::References;
use super::tree::Tree;

/// The `$id`s of one schema, resolved.
#[derive(Debug, Default)]
pub(crate) struct SchemaIds {
    /// That of the root, and the schema.
    root: Option<(String, Json)>,
    inside: Vec<String>,
}

impl SchemaIds {
    pub(crate) fn of(schema: &Json) -> Option<Box<Self>> {
        let tree = Tree::parse(schema).ok()?;
        let root = tree.root.map()?;
        let (root, inside) = References::of(root, Dialect::of(root)?).ok()?.into_ids();
        let root = root.map(|id| (id, schema.clone()));
        (root.is_some() || !inside.is_empty()).then(|| Box::new(Self { root, inside }))
    }
}

/// The `$id`s that a list has so far.
#[derive(Default)]
pub(crate) struct TakenIds {
    roots: HashMap<String, Json>,
    inside: HashSet<String>,
}

impl TakenIds {
    /// Adds `ids` unless one of them clashes. Returns whether it did.
    pub(crate) fn admit(&mut self, ids: &SchemaIds) -> bool {
        let root_clashes = ids.root.as_ref().is_some_and(|(id, schema)| {
            self.inside.contains(id) || self.roots.get(id).is_some_and(|it| it != schema)
        });
        if root_clashes || ids.inside.iter().any(|id| self.roots.contains_key(id)) {
            return false;
        }
        self.roots.extend(ids.root.clone());
        self.inside.extend(ids.inside.iter().cloned());
        true
    }
}
