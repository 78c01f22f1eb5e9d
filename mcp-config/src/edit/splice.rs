//! Making JSON text say something else, by touching only what differs.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};

use super::EditError;
use super::tree::{Members, Number, Tree};

pub(super) const UNFAITHFUL: &str = "this change cannot be made without disturbing the rest of it";

/// `text`, which reads as `old`, changed to read as `new`.
pub(super) fn rewrite(text: &str, old: &Tree, new: &Tree) -> Result<String, EditError> {
    // Decoding drops one byte order mark, and a careless tool may have written two.
    let body = text.trim_start_matches('\u{FEFF}');
    let root = CstRootNode::parse(body, &ParseOptions::default()).ok();
    let root = root.filter(|root| root.value().is_some_and(|node| patch(&node, old, new)));
    let root = root.ok_or(EditError::ReadOnly(UNFAITHFUL))?;
    Ok(root.to_string())
}

/// False if the node has to be replaced as a whole.
fn patch(node: &CstNode, old: &Tree, new: &Tree) -> bool {
    match (old, new, node.as_object(), node.as_array()) {
        _ if old == new => {}
        (Tree::Map(old), Tree::Map(new), Some(object), _) => patch_object(&object, old, new),
        (Tree::List(old), Tree::List(new), _, Some(array)) => patch_array(&array, old, new),
        _ => return false,
    }
    true
}

fn patch_object(object: &CstObject, old: &Members, new: &Members) {
    let mut kept = indexmap::IndexMap::<String, CstObjectProp>::new();
    for property in object.properties() {
        match property.decoded_name() {
            // Of a repeated key, the last is the one that is read.
            Some(key) if new.contains_key(&key) => drop(kept.insert(key, property)),
            _ => property.remove(),
        }
    }
    for (key, value) in new {
        match kept.get(key).zip(old.get(key)) {
            Some((property, old)) => {
                if !property
                    .value()
                    .is_some_and(|node| patch(&node, old, value))
                {
                    property.set_value(input(value));
                }
            }
            None => drop(object.append(key, input(value))),
        }
    }
}

/// The items that stay at either end keep their comments.
fn patch_array(array: &CstArray, old: &[Tree], new: &[Tree]) {
    let is_same = |(old, new): &(&Tree, &Tree)| old == new;
    let head = old.iter().zip(new).take_while(is_same).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old
        .iter()
        .rev()
        .zip(new.iter().rev())
        .take_while(is_same)
        .count();
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);

    let nodes = array.elements().into_iter().skip(head);
    for (index, (node, old)) in nodes.zip(old).enumerate() {
        match new.get(index) {
            Some(new) if patch(&node, old, new) => {}
            Some(new) => replace(node, input(new)),
            None => node.remove(),
        }
    }
    for (index, item) in new.iter().enumerate().skip(old.len()) {
        array.insert(head + index, input(item));
    }
}

fn replace(node: CstNode, value: CstInputValue) {
    use jsonc_parser::cst::{CstContainerNode as Container, CstLeafNode as Leaf};

    match node {
        CstNode::Container(Container::Array(node)) => node.replace_with(value),
        CstNode::Container(Container::Object(node)) => node.replace_with(value),
        CstNode::Leaf(Leaf::BooleanLit(node)) => node.replace_with(value),
        CstNode::Leaf(Leaf::NullKeyword(node)) => node.replace_with(value),
        CstNode::Leaf(Leaf::NumberLit(node)) => node.replace_with(value),
        CstNode::Leaf(Leaf::StringLit(node)) => node.replace_with(value),
        _ => None,
    };
}

fn input(tree: &Tree) -> CstInputValue {
    match tree {
        Tree::Null => CstInputValue::Null,
        Tree::Bool(flag) => CstInputValue::Bool(*flag),
        Tree::Number(Number(text)) => CstInputValue::Number(text.clone()),
        Tree::Text(text) => CstInputValue::String(text.clone()),
        Tree::List(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Tree::Map(members) => {
            let members = members
                .iter()
                .map(|(key, value)| (key.clone(), input(value)));
            CstInputValue::Object(members.collect())
        }
    }
}
