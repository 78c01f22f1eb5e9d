//! What the readers ask of one place, in the terms of JSON Schema.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::normalize::scalars::{FALSE_WORDS, TRUE_WORDS};

#[derive(Default)]
pub(in crate::normalize) struct Asked {
    pub(super) scalar: Option<Value>,
    /// The keys that have a fixed meaning.
    pub(in crate::normalize) keys: BTreeSet<&'static str>,
    /// Whether it is read as a map whose keys are the user's own.
    pub(in crate::normalize) has_members: bool,
    pub(in crate::normalize) has_items: bool,
    pub(in crate::normalize) is_required: bool,
    /// Whether it takes any JSON value, however deep.
    pub(in crate::normalize) is_any_value: bool,
}

impl Asked {
    pub(in crate::normalize) fn text(&mut self) {
        self.scalar(json!({"type": ["string", "number", "boolean", "null"]}));
    }

    pub(in crate::normalize) fn string(&mut self) {
        self.scalar(json!({"type": ["string", "null"]}));
    }

    pub(in crate::normalize) fn flag(&mut self) {
        self.scalar(reference("switch"));
    }

    pub(in crate::normalize) fn choice(&mut self, names: &[&str]) {
        self.scalar(json!({"anyOf": [{"enum": names}, reference("defaultOrVariable")]}));
    }

    pub(in crate::normalize) fn number(&mut self) {
        self.numeric(json!({"type": "number"}));
    }

    pub(in crate::normalize) fn number_in(&mut self, range: RangeInclusive<f64>) {
        self.numeric(json!({"type": "number", "minimum": range.start(), "maximum": range.end()}));
    }

    pub(in crate::normalize) fn integer_in(&mut self, range: &RangeInclusive<usize>) {
        self.numeric(json!({"type": "integer", "minimum": range.start(), "maximum": range.end()}));
    }

    fn numeric(&mut self, number: Value) {
        self.scalar(json!({"anyOf": [number, reference("numberAsText")]}));
    }

    /// An exact reader is built on a looser one, and asks before it does.
    fn scalar(&mut self, schema: Value) {
        self.scalar.get_or_insert(schema);
    }
}

pub(super) fn definitions() -> Value {
    json!({
        "defaultOrVariable": {"type": ["string", "null"], "pattern": r"^$|\$|\{env:"},
        "numberAsText": {"anyOf": [
            {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
            reference("defaultOrVariable"),
        ]},
        "switch": {"anyOf": [
            {"enum": [true, false, 1, 0]},
            {"enum": ([TRUE_WORDS, FALSE_WORDS].concat())},
            reference("defaultOrVariable"),
        ]},
    })
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/$defs/{name}")})
}
