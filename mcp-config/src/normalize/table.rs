//! A map with fixed keys. The keys that are known are exactly those that the code asks for.

use std::cell::RefCell;

use super::field::Field;
use super::keys;
use crate::document::Value;

pub(super) struct Table<'a> {
    pub(super) field: Field<'a>,
    members: Vec<Field<'a>>,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Field<'a> {
    /// Reads this field with `read`, then reports the keys that `read` did not ask for.
    pub(super) fn table<T>(&self, read: impl FnOnce(&Table<'a>) -> T) -> Option<T> {
        let table = Table::of(self);
        if !matches!(self.value, Value::Map(_)) {
            return None;
        }
        let result = read(&table);
        table.report_unknown_keys();
        Some(result)
    }
}

impl<'a> Table<'a> {
    pub(super) fn of(field: &Field<'a>) -> Self {
        Self {
            field: field.clone(),
            members: field.distinct_members(),
            known: RefCell::default(),
        }
    }

    pub(super) fn get(&self, key: &'static str) -> Field<'a> {
        self.accept(&[key]);
        let member = self.members.iter().find(|member| member.key == key);
        member.cloned().unwrap_or_else(|| self.field.absent(key))
    }

    /// The first of several names for one setting that is not blank.
    pub(super) fn first_of(&self, keys: &[&'static str]) -> Field<'a> {
        self.accept(keys);
        let written = keys
            .iter()
            .map(|key| self.get(key))
            .find(|field| !field.is_blank());
        written.unwrap_or_else(|| self.get(keys[0]))
    }

    /// [`first_of`](Self::first_of), with a warning for each other that says something else.
    pub(super) fn one_of(&self, keys: &[&'static str]) -> Field<'a> {
        let chosen = self.first_of(keys);
        for other in keys.iter().map(|key| self.get(key)) {
            if !other.is_blank() && other.value.scalar() != chosen.value.scalar() {
                let message = format!("ignored in favour of `{}`; remove one of them", chosen.key);
                other.at_key().warn(message);
            }
        }
        chosen
    }

    /// If `key` holds a map, reads its `inner_name` as `key`, and its `others` as this table's own.
    pub(super) fn lift(
        &mut self,
        key: &'static str,
        inner_name: &'static str,
        others: &[&'static str],
    ) {
        let nested = self.get(key);
        if !nested.value.is_map() {
            return;
        }
        self.members.retain(|member| member.key != key);
        nested.table(|inner| {
            let mut named = inner.get(inner_name);
            named.key = key;
            let lifted = others.iter().map(|other| inner.get(other)).chain([named]);
            self.members
                .extend(lifted.filter(|member| !member.is_absent()));
        });
        self.members = keys::latest(std::mem::take(&mut self.members));
    }

    /// Makes keys known without reading them.
    pub(super) fn accept(&self, keys: &[&'static str]) {
        self.field.note(|asked| asked.keys.extend(keys));
        self.known.borrow_mut().extend(keys);
    }

    /// The members that nothing has asked for yet, comments aside.
    pub(super) fn unknown(&self) -> Vec<Field<'a>> {
        let known = self.known.borrow();
        let members = self.members.iter();
        members
            .filter(|member| !known.contains(&member.key) && !keys::is_comment(member))
            .map(Field::at_key)
            .collect()
    }

    /// The known key that `key` is probably a misspelling of.
    pub(super) fn meant_by(&self, key: &str) -> Option<&'static str> {
        keys::closest(key, &self.known.borrow())
    }

    pub(super) fn report_unknown_keys(&self) {
        for member in self.unknown() {
            self.report_unknown(&member);
        }
    }

    pub(super) fn report_unknown(&self, member: &Field<'a>) {
        match self.meant_by(member.key) {
            Some(meant) => member.complain(format_args!("unknown key; did you mean `{meant}`?")),
            None => member.complain("unknown key, which has no effect; remove it"),
        }
    }
}

/// Overrides a default with what the file says, if it says anything.
pub(super) fn set<T>(setting: &mut T, written: Option<T>) {
    if let Some(written) = written {
        *setting = written;
    }
}
