//! An entry as a client is shown it.

use super::fields;
use super::place::Place;
use super::tree::{Members, Tree};
use crate::Entry;
use crate::redact::written::{self, MASK};

/// `stored` with its secrets masked and its defaults filled in.
pub(super) fn shown(stored: &Tree, entry: &Entry) -> Members {
    let stored = stored.members().cloned().unwrap_or_default();
    let mut shown = mask_members(&stored, Place::Entry);
    fields::complete(&mut shown, entry);
    shown
}

fn mask_members(members: &Members, place: Place) -> Members {
    let members = members.iter();
    let masked = members.map(|(key, value)| (key.clone(), mask(value, place.of_member(key), "")));
    masked.collect()
}

fn mask(value: &Tree, place: Place, previous: &str) -> Tree {
    match (value, place) {
        (Tree::Null, _) | (_, Place::NullSecret) => Tree::Null,
        (_, Place::Clear) => value.clone(),
        (_, Place::Secret) => MASK.into(),
        (Tree::Map(members), _) => Tree::Map(mask_members(members, place)),
        (Tree::List(items), _) => {
            let masked = items.iter().enumerate().map(|(index, item)| {
                let previous = index.checked_sub(1).and_then(|index| items[index].text());
                mask(item, place.of_item(index), previous.unwrap_or_default())
            });
            Tree::List(masked.collect())
        }
        (_, Place::Secrets) => MASK.into(),
        _ => {
            let text = value.text().unwrap_or_default();
            let masked = match place {
                Place::Arguments => written::argument(previous, text),
                _ => written::text(text),
            };
            if masked == text {
                value.clone()
            } else {
                Tree::Text(masked.into_owned())
            }
        }
    }
}
