//! Finds what a `$ref` names inside its own schema, as Ajv does. No SDK fetches another document.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use url::Url;

use super::keywords::{Dialect, is_anchor};
use super::quoted;
use super::tree::{Map, Node};

/// Stands for the address of a schema with no `$id`, so that relative ones can be resolved.
const DEFAULT_BASE: &str = "schema://tool/";
/// Each relative URI is resolved against one of these, so their length is a factor of the cost.
const MAX_ID_BYTES: usize = 1024;
/// The only outside document that every SDK has built in, for a schema of that dialect.
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema";

/// A subschema's place in memory, which tells it from an equal one elsewhere.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Address(*const Map);

impl Address {
    pub(super) fn of(schema: &Map) -> Self {
        Self(schema)
    }
}

/// The root, or the nearest schema with an `$id`: what a `#` refers to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Scope(usize);

impl Scope {
    pub(super) const ROOT: Self = Self(0);
}

pub(super) enum Target<'a> {
    Schema(&'a Map, Scope),
    /// `true`, `false` or the meta-schema, which need no check.
    Valid,
}

/// The `$id`s and anchors of one schema.
pub(super) struct References<'a> {
    dialect: Dialect,
    /// The URI and the schema of each scope.
    scopes: Vec<(String, &'a Map)>,
    by_uri: HashMap<String, Scope>,
    by_address: HashMap<Address, Scope>,
    anchors: HashMap<(Scope, &'a str), &'a Map>,
}

impl<'a> References<'a> {
    pub(super) fn of(root: &'a Map, dialect: Dialect) -> Result<Self, String> {
        let mut references = Self {
            dialect,
            scopes: Vec::new(),
            by_uri: HashMap::new(),
            by_address: HashMap::new(),
            anchors: HashMap::new(),
        };
        let id = root.get("$id").and_then(Node::text).unwrap_or_default();
        references.add_scope(join(DEFAULT_BASE, split(id).0), root)?;
        // Ajv does not record the root's own anchors.
        references.add_inside(root, Scope::ROOT)?;
        Ok(references)
    }

    /// The root's `$id` if it has one, and the others.
    pub(super) fn into_ids(self) -> (Option<String>, Vec<String>) {
        let mut uris = self.scopes.into_iter().map(|(uri, _)| uri);
        (uris.next().filter(|it| it != DEFAULT_BASE), uris.collect())
    }

    /// The scope inside `schema`, which stands in `outer`.
    pub(super) fn scope_in(&self, schema: &Map, outer: Scope) -> Scope {
        *self.by_address.get(&Address::of(schema)).unwrap_or(&outer)
    }

    pub(super) fn resolve(&self, target: &str, mut scope: Scope) -> Option<Target<'a>> {
        let (uri, fragment) = split(target);
        if !uri.is_empty() {
            if uri == DRAFT_7 && fragment.is_empty() && self.dialect == Dialect::Draft7 {
                return Some(Target::Valid);
            }
            scope = *self.by_uri.get(&join(&self.scopes[scope.0].0, uri))?;
        }
        let start = self.scopes[scope.0].1;
        if matches!(fragment, "" | "/") {
            return Some(Target::Schema(start, scope));
        }
        let Some(pointer) = fragment.strip_prefix('/') else {
            return Some(Target::Schema(self.anchors.get(&(scope, fragment))?, scope));
        };
        let mut steps = pointer.split('/').map(unescape);
        let mut node = start.get(&steps.next()??)?;
        for step in steps {
            let step = step?;
            node = match node {
                Node::Map(members) => {
                    scope = self.scope_in(members, scope);
                    members.get(&step)?
                }
                _ => {
                    let index = step
                        .parse()
                        .ok()
                        .filter(|it: &usize| it.to_string() == step);
                    node.list()?.get(index?)?
                }
            };
        }
        match node {
            Node::Map(schema) => Some(Target::Schema(schema, scope)),
            _ => node.is_bool().then_some(Target::Valid),
        }
    }

    /// Records the names below `schema`. Ajv also looks for them under keywords that it does not know.
    fn add_inside(&mut self, schema: &'a Map, scope: Scope) -> Result<(), String> {
        for (keyword, value) in schema {
            let inside = match (keyword.as_str(), value) {
                ("const" | "default", _) => continue,
                ("allOf" | "anyOf" | "items" | "oneOf", Node::List(items)) => Vec::from_iter(items),
                (
                    "$defs" | "definitions" | "dependencies" | "patternProperties" | "properties",
                    Node::Map(members),
                ) => members.values().collect(),
                (_, Node::Map(_)) => vec![value],
                _ => continue,
            };
            for schema in inside.into_iter().filter_map(Node::map) {
                let scope = self.add_names(schema, scope)?;
                self.add_inside(schema, scope)?;
            }
        }
        Ok(())
    }

    fn add_names(&mut self, schema: &'a Map, mut scope: Scope) -> Result<Scope, String> {
        if let Some(id) = schema.get("$id").and_then(Node::text) {
            let (uri, fragment) = split(id);
            if uri.contains("//json-schema.org/") {
                return Err(taken(id));
            }
            if !uri.is_empty() {
                let uri = join(&self.scopes[scope.0].0, uri);
                if fragment.is_empty() || !self.by_uri.contains_key(&uri) {
                    scope = self.add_scope(uri, schema)?;
                }
            }
            if !fragment.is_empty() {
                self.add_anchor(scope, fragment, schema)?;
            }
        }
        for keyword in ["$anchor", "$dynamicAnchor"] {
            match schema.get(keyword).and_then(Node::text) {
                Some(name) if is_anchor(name) => self.add_anchor(scope, name, schema)?,
                Some(_) => return Err(format!("`{keyword}` is malformed")),
                None => {}
            }
        }
        Ok(scope)
    }

    fn add_scope(&mut self, uri: String, schema: &'a Map) -> Result<Scope, String> {
        let lacks_namespace = uri.strip_prefix("urn:").is_some_and(|it| !it.contains(':'));
        if lacks_namespace || uri.len() > MAX_ID_BYTES {
            return Err("`$id` is malformed".into());
        }
        let scope = Scope(self.scopes.len());
        if self.by_uri.insert(uri.clone(), scope).is_some() {
            return Err(taken(uri.trim_start_matches(DEFAULT_BASE)));
        }
        self.by_address.insert(Address::of(schema), scope);
        self.scopes.push((uri, schema));
        Ok(scope)
    }

    fn add_anchor(&mut self, scope: Scope, name: &'a str, schema: &'a Map) -> Result<(), String> {
        let earlier = self.anchors.insert((scope, name), schema);
        earlier.map_or(Ok(()), |_| Err(taken(name)))
    }
}

/// For a `target` such as `#/$defs/Name`, the root's keyword and the name under it.
pub(super) fn definition_name(target: &str) -> Option<(&str, String)> {
    let (place, name) = target.strip_prefix("#/")?.split_once('/')?;
    let is_definition = matches!(place, "$defs" | "definitions") && !name.contains('/');
    is_definition.then_some(place).zip(unescape(name))
}

/// A URI and its fragment.
fn split(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
}

/// `uri` relative to `base`. Ajv allows one that is no URL, which then stands for itself.
fn join(base: &str, uri: &str) -> String {
    let joined = Url::parse(base).and_then(|base| base.join(uri));
    joined.map_or_else(|_| uri.to_owned(), String::from)
}

/// The key that one step of a JSON pointer in a URI names.
fn unescape(step: &str) -> Option<String> {
    let is_hex = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let key = percent_decode_str(step).decode_utf8().ok()?;
    let is_well_formed = step.split('%').skip(1).all(is_hex);
    is_well_formed.then(|| key.replace("~1", "/").replace("~0", "~"))
}

fn taken(name: &str) -> String {
    format!("{} names more than one schema", quoted(name))
}
