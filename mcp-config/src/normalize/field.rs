//! A cursor over the tree that knows its key path and reports what it finds.
//!
//! A reading method returns `None` both for an absent value and, after reporting it, for a wrong
//! one. So the code that uses it states only keys and defaults, and one pass finds every mistake.

use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::sync::Arc;

use super::keys;
use super::schema::Asked;
use super::source::Source;
use crate::diagnostic::Position;
use crate::document::{Member, Node, Value};
use crate::variables::Definitions;
use crate::{Diagnostic, Secret};

/// A part of the file that stands or falls as one.
pub(super) struct Scope<'a> {
    pub(super) source: &'a Source<'a>,
    part: Part,
    /// A server entry's `env`, which its other keys may use as variables.
    pub(super) own_variables: OnceCell<Definitions>,
    pub(super) findings: RefCell<Findings>,
}

pub(super) enum Part {
    TopLevel,
    Gateway,
    /// Interceptors, and the switches and filters that a client keeps outside the entries.
    Policy,
    Server(Arc<str>),
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) errors: Vec<Diagnostic>,
    pub(super) warnings: Vec<Diagnostic>,
    /// Warnings that the file gets once for each key, with that key.
    pub(super) notices: Vec<(String, Diagnostic)>,
    /// The first warning for which the server must not run.
    pub(super) held_back: Option<Diagnostic>,
    /// Whether the entry is not for this gateway to run, so that its other findings are moot.
    pub(super) skipped: Option<Diagnostic>,
    pub(super) credentials: Vec<Secret>,
}

#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) scope: &'a Scope<'a>,
    /// Empty for the root and for an item of a list.
    pub(super) key: &'a str,
    /// Null for a key that is absent.
    pub(super) value: &'a Value,
    path: String,
    key_position: Position,
    position: Position,
}

impl<'a> Scope<'a> {
    pub(super) fn new(source: &'a Source<'a>, part: Part) -> Self {
        Self {
            source,
            part,
            own_variables: OnceCell::new(),
            findings: RefCell::default(),
        }
    }

    pub(super) fn root(&'a self, node: &'a Node) -> Field<'a> {
        Field {
            scope: self,
            key: "",
            value: &node.value,
            path: String::new(),
            key_position: node.position,
            position: node.position,
        }
    }

    /// The same field, reporting here.
    pub(super) fn adopt(&'a self, field: &Field<'a>) -> Field<'a> {
        Field {
            scope: self,
            ..field.clone()
        }
    }
}

impl<'a> Field<'a> {
    pub(super) fn is_absent(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Absent, or the empty placeholder that tools write for a key they do not use.
    pub(super) fn is_blank(&self) -> bool {
        match self.value {
            Value::Null => true,
            Value::Text(text) => text.trim().is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(members) => members.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        }
    }

    /// This field, unless it is blank.
    pub(super) fn written(&self) -> Option<&Self> {
        (!self.is_blank()).then_some(self)
    }

    /// Tells the schema what is being asked of this field.
    pub(super) fn note(&self, ask: impl FnOnce(&mut Asked)) {
        if let Some(probe) = self
            .scope
            .source
            .probe
            .filter(|probe| probe.path == self.path)
        {
            ask(&mut probe.asked.borrow_mut());
        }
    }

    pub(super) fn items(&self) -> Vec<Field<'a>> {
        self.note(|asked| asked.has_items = true);
        let Value::List(items) = self.value else {
            self.expected("a list", "write [...]");
            return Vec::new();
        };
        let item = |(index, node)| Field {
            path: format!("{}[{index}]", self.path),
            ..self.scope.root(node)
        };
        items.iter().enumerate().map(item).collect()
    }

    /// The members of a map whose keys are the user's own.
    pub(super) fn members(&self) -> Vec<Field<'a>> {
        self.note(|asked| asked.has_members = true);
        self.distinct_members()
    }

    pub(super) fn distinct_members(&self) -> Vec<Field<'a>> {
        if !matches!(self.value, Value::Map(_)) && !self.is_blank() {
            self.expected("an object", r#"write {"key": value}"#);
        }
        let members = self.value.members().iter();
        keys::latest(members.map(|member| self.member(member)).collect())
    }

    pub(super) fn member(&self, member: &'a Member) -> Field<'a> {
        Field {
            scope: self.scope,
            key: &member.key,
            value: &member.node.value,
            path: keys::path(&self.path, &member.key),
            key_position: member.position,
            // A YAML block starts on the line after its key, where it is harder to recognise.
            position: match member.node.value.scalar() {
                Some(_) => member.node.position,
                None => member.position,
            },
        }
    }

    /// Looks into a map that is mostly another program's, without judging the rest of it.
    pub(super) fn find(&self, key: &'a str) -> Field<'a> {
        let member = self.value.member(key);
        member.map_or_else(|| self.absent(key), |member| self.member(member))
    }

    pub(super) fn absent(&self, key: &'a str) -> Field<'a> {
        Field {
            key,
            value: &Value::Null,
            path: keys::path(&self.path, key),
            ..*self
        }
    }

    /// The same field, reporting at its key.
    pub(super) fn at_key(&self) -> Field<'a> {
        Field {
            position: self.key_position,
            ..self.clone()
        }
    }

    /// For a key so malformed that it may hold its own value: reports there, under `parent`'s path.
    pub(super) fn at_unprintable_key(&self, parent: &Field<'a>) -> Field<'a> {
        Field {
            position: self.key_position,
            ..parent.clone()
        }
    }

    pub(super) fn line(&self) -> usize {
        self.key_position.line
    }

    /// Reports a value of the wrong type. An absent one is never wrong.
    pub(super) fn expected(&self, what: &str, advice: &str) {
        if !self.is_absent() {
            let found = self.value.kind();
            self.error(format_args!("expected {what}, found {found}; {advice}"));
        }
    }

    /// Reports that this field, which must be written, is not.
    pub(super) fn require(&self, advice: &str) -> &Self {
        self.note(|asked| asked.is_required = true);
        if self.is_absent() {
            self.error(format_args!("missing; {advice}"));
        }
        self
    }

    /// Reports an error, in place of the value that was being read.
    pub(super) fn reject<T>(&self, message: impl Display) -> Option<T> {
        self.error(message);
        None
    }

    pub(super) fn error(&self, message: impl Display) {
        let error = self.diagnostic(message);
        self.scope.findings.borrow_mut().errors.push(error);
    }

    pub(super) fn warn(&self, message: impl Display) {
        let warning = self.diagnostic(message);
        self.scope.findings.borrow_mut().warnings.push(warning);
    }

    /// A warning that is given once, however many entries have this key.
    pub(super) fn warn_once(&self, message: impl Display) {
        let notice = (self.key.to_owned(), self.diagnostic(message));
        self.scope.findings.borrow_mut().notices.push(notice);
    }

    /// Runs `read` for a setting that a server can do without. Its errors become warnings that
    /// end in `effect`, and cost only its result.
    pub(super) fn unless_faulty<T>(
        &self,
        effect: &str,
        read: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let earlier = self.scope.findings.borrow().errors.len();
        let result = read();
        let mut findings = self.scope.findings.borrow_mut();
        let faults = findings.errors.split_off(earlier);
        let result = result.filter(|_| faults.is_empty());
        findings
            .warnings
            .extend(faults.into_iter().map(|fault| fault.with_note(effect)));
        result
    }

    /// A warning, except in the parts that guard the rest.
    pub(super) fn complain(&self, message: impl Display) {
        match self.scope.part {
            Part::Gateway | Part::Policy => self.error(message),
            Part::TopLevel | Part::Server(_) => self.warn(message),
        }
    }

    /// Keeps a well-formed server from running.
    pub(super) fn hold_back(&self, message: impl Display) {
        let Part::Server(_) = self.scope.part else {
            return self.complain(message);
        };
        let warning = self.diagnostic(format_args!("server held back: {message}"));
        let mut findings = self.scope.findings.borrow_mut();
        findings.held_back.get_or_insert_with(|| warning.clone());
        findings.warnings.push(warning);
    }

    /// Leaves out an entry that is right for its own client.
    pub(super) fn skip(&self, reason: &str) {
        let note = self.diagnostic(format_args!("server skipped: {reason}"));
        self.scope.findings.borrow_mut().skipped.get_or_insert(note);
    }

    pub(super) fn diagnostic(&self, message: impl Display) -> Diagnostic {
        let server = match &self.scope.part {
            Part::Server(name) => Some(name.clone()),
            Part::TopLevel | Part::Gateway | Part::Policy => None,
        };
        Diagnostic::new(self.scope.source.path.clone(), message.to_string())
            .at(self.position)
            .under(&self.path, server)
    }
}
