//! Rewrites what a model API refuses in an `inputSchema` to a form that accepts the same arguments.

use std::collections::HashSet;

use mcp_transport::wire::Json;

use super::keywords::{Dialect, Shape, has_type, is_annotation, walk};
use super::references::definition_name;
use super::tree::{Map, Node, Tree};
use super::{Repaired, flatten, model_apis};

const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";
/// Keywords whose meaning depends on where other parts of the schema are.
const POSITIONAL: &[&str] = &[
    "$anchor",
    "$dynamicRef",
    "$recursiveRef",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that an older draft reads otherwise than 2020-12 does, or not at all.
const CHANGED_IN_2020: &[&str] = &[
    "$ref",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "disallow",
    "divisibleBy",
    "extends",
    "maxContains",
    "minContains",
    "prefixItems",
];

/// The repaired `schema` if it needs a repair, and what model APIs still object to.
pub(super) fn repair(schema: &Json) -> Result<(Option<Repaired>, Vec<String>), String> {
    let mut tree = Tree::parse(schema)?;
    let root = tree.root.map_mut().ok_or("it is not an object")?;
    let mut repairer = Repairer {
        reason: tree.replaced.map(Into::into),
        ..Repairer::default()
    };
    repairer.repair_root(root);
    let objections = model_apis::objections(root);
    let Some(reason) = repairer.reason else {
        return Ok((None, objections));
    };
    let schema = tree.root.to_json()?;
    Ok((Some(Repaired { schema, reason }), objections))
}

/// Replaces `true` or `false` with the object schema that means the same. Returns whether it did.
pub(super) fn spell_out(schema: &mut Node) -> bool {
    *schema = match schema {
        Node::Bool(true) => Node::empty(),
        Node::Bool(false) => Node::with("not", Node::empty()),
        _ => return false,
    };
    true
}

#[derive(Default)]
struct Repairer {
    /// The first thing that was repaired.
    reason: Option<String>,
    /// Whether subschemas can move: no reference or other keyword depends on where they are.
    can_move: bool,
    /// Whether the schema means the same when it is declared as 2020-12.
    can_upgrade: bool,
    /// Whether a repair used a form that the declared dialect lacks.
    needs_upgrade: bool,
    /// Whether `$schema` names none of the known dialects, as for draft 4.
    is_other_dialect: bool,
    has_unevaluated_items: bool,
}

impl Repairer {
    fn note(&mut self, reason: impl FnOnce() -> String) {
        self.reason.get_or_insert_with(reason);
    }

    fn repair_root(&mut self, root: &mut Map) {
        if root.get("$schema").is_some_and(|it| !it.is_text()) {
            root.shift_remove("$schema");
            self.note(|| "`$schema` was not a string".into());
        }
        self.repair_values(root);
        self.survey(root);
        self.repair_forms(root);
        if self.needs_upgrade && Dialect::of(root) != Some(Dialect::Draft2020) {
            root.insert("$schema".into(), Node::Text(DRAFT_2020.into()));
        }
        if self.can_move
            && let Some(flat) = flatten::flatten(root)
        {
            *root = flat;
            self.note(|| "the branches at its root were merged".into());
        }
    }

    /// Finds out which rewrites are safe anywhere in `root`.
    fn survey(&mut self, root: &Map) {
        let (mut can_move, mut depends_on_dialect) = (true, false);
        walk(root, |schema, depth| {
            let has_any =
                |keywords: &[&str]| schema.keys().any(|it| keywords.contains(&it.as_str()));
            let target = schema.get("$ref").and_then(Node::text);
            can_move &= !has_any(POSITIONAL)
                && (depth == 1 || !schema.contains_key("$id"))
                && target.is_none_or(|it| it == "#" || definition_name(it).is_some());
            depends_on_dialect |= has_any(CHANGED_IN_2020);
            self.has_unevaluated_items |= schema.contains_key("unevaluatedItems");
        });
        let dialect = Dialect::of(root);
        self.can_move = can_move;
        self.can_upgrade = dialect == Some(Dialect::Draft2020) || (can_move && !depends_on_dialect);
        self.is_other_dialect = dialect.is_none();
    }

    /// Repairs values of the wrong kind, at any depth.
    fn repair_values(&mut self, schema: &mut Map) {
        schema.retain(|keyword, value| {
            let Some(shape) = Shape::in_any_dialect(keyword) else {
                return true;
            };
            if *value == Node::Null {
                self.note(|| format!("`{keyword}` was null"));
                return false;
            }
            if !shape.fits(value)
                && let Some(meant) = value_meant(keyword, shape, value)
            {
                self.note(|| format!("`{keyword}` was malformed"));
                *value = meant;
            }
            for inside in shape.subschemas_mut(value) {
                self.repair_values(inside);
            }
            true
        });
    }

    /// Rewrites forms that some dialect allows and some API does not, at any depth.
    fn repair_forms(&mut self, schema: &mut Map) {
        self.repair_bound(schema, "exclusiveMinimum", "minimum");
        self.repair_bound(schema, "exclusiveMaximum", "maximum");
        self.repair_tuple(schema);
        // `items` would count every element as evaluated.
        if has_type(schema, "array") && !schema.contains_key("items") && !self.has_unevaluated_items
        {
            schema.insert("items".into(), Node::empty());
            self.note(|| "an array had no `items`".into());
        }
        if schema.get_mut("items").is_some_and(spell_out) {
            self.note(|| "`items` was a boolean".into());
        }
        let properties = schema.get_mut("properties").and_then(Node::map_mut);
        for property in properties.into_iter().flat_map(Map::values_mut) {
            if spell_out(property) {
                self.note(|| "a property was a boolean".into());
            }
        }
        for (keyword, value) in schema {
            let inside = Shape::in_any_dialect(keyword).map(|shape| shape.subschemas_mut(value));
            inside
                .into_iter()
                .flatten()
                .for_each(|it| self.repair_forms(it));
        }
    }

    /// Draft 4 made a `bound` exclusive with a flag. Later drafts put the number in place of the flag.
    fn repair_bound(&mut self, schema: &mut Map, exclusive: &str, bound: &str) {
        let Some(&Node::Bool(is_exclusive)) = schema.get(exclusive) else {
            return;
        };
        if self.is_other_dialect && !self.can_upgrade {
            return;
        }
        self.needs_upgrade |= self.is_other_dialect;
        match is_exclusive.then(|| schema.shift_remove(bound)).flatten() {
            Some(number) => schema.insert(exclusive.into(), number),
            None => schema.shift_remove(exclusive),
        };
        self.note(|| format!("`{exclusive}` was a boolean"));
    }

    /// Before 2020-12 a tuple was a list in `items`, and `additionalItems` was for the rest.
    fn repair_tuple(&mut self, schema: &mut Map) {
        let is_tuple = matches!(schema.get("items"), Some(Node::List(_)));
        if !is_tuple || !self.can_move || !self.can_upgrade || schema.contains_key("prefixItems") {
            return;
        }
        let rest = schema
            .shift_remove("additionalItems")
            .unwrap_or_else(Node::empty);
        let first = schema.insert("items".into(), rest);
        if let Some(first) = first.filter(|it| !it.one_or_many().is_empty()) {
            schema.insert("prefixItems".into(), first);
            self.needs_upgrade = true;
        }
        self.note(|| "`items` was a list".into());
    }
}

/// What a `value` that lacks its keyword's `shape` can only have meant.
fn value_meant(keyword: &str, shape: Shape, value: &Node) -> Option<Node> {
    let meant = match (shape, value) {
        (Shape::Text, _) if is_annotation(keyword) => Node::Text(value.to_string()),
        (Shape::List, _) if is_annotation(keyword) => Node::List(vec![value.clone()]),
        (Shape::Flag | Shape::Number | Shape::Positive | Shape::Count, Node::Text(text)) => {
            Tree::parse(&Json::parse(text).ok()?).ok()?.root
        }
        (Shape::Names | Shape::Types, Node::List(names)) => {
            let mut seen = HashSet::new();
            let distinct = names.iter().filter(|it| seen.insert(it.text()));
            Node::List(distinct.cloned().collect())
        }
        // Some languages cannot tell an empty map from an empty list.
        (_, Node::List(items))
            if items.is_empty()
                && (shape == Shape::SchemaMap || keyword == "additionalProperties") =>
        {
            Node::empty()
        }
        _ => return None,
    };
    shape.fits(&meant).then_some(meant)
}
