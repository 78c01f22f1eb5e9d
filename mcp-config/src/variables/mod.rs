//! Expanding variables in the strings of a config.
//!
//! What a variable expands to is never expanded again, so a secret may hold any character.

mod supplied;

use std::cell::Cell;
use std::collections::HashMap;

use self::supplied::Supplies;
use crate::redact::suspects::may_be_secret;
use crate::{Environment, Secret};

/// The most text that variables may add to one file.
const MAX_ADDED_BYTES: usize = 16 * 1024 * 1024;
/// The deepest nesting of defaults, as in `${A:-${B:-x}}`.
const MAX_DEFAULT_DEPTH: usize = 8;
/// Only an editor can fill these in.
const EDITOR_KINDS: [&str; 3] = ["command", "config", "workspaceFolder"];

/// The variables that one file can see.
pub(crate) struct Variables<'a> {
    environment: &'a Environment,
    /// These beat the environment.
    defined: Definitions,
    /// The environment beats these.
    fallbacks: Definitions,
    pub(crate) supplies: Supplies,
    added_bytes: Cell<usize>,
}

pub(crate) type Definitions = HashMap<String, Expansion>;

#[derive(Clone, Default)]
pub(crate) struct Expansion {
    pub(crate) text: String,
    /// For each placeholder that was left empty: what is wrong, and what to do.
    pub(crate) gaps: Vec<String>,
    /// The values used whose variables are named like credentials.
    pub(crate) credentials: Vec<Secret>,
}

/// The message for a string that went past one of the limits above.
type Overflow = String;

#[derive(Clone, Copy)]
enum Spelling {
    /// `$NAME` as the whole value.
    Whole,
    /// `${NAME}`.
    Braced,
}

impl<'a> Variables<'a> {
    pub(crate) fn new(environment: &'a Environment) -> Self {
        Self {
            environment,
            defined: Definitions::new(),
            fallbacks: Definitions::new(),
            supplies: Supplies::default(),
            added_bytes: Cell::new(0),
        }
    }

    pub(crate) fn define(&mut self, name: &str, text: impl Into<String>) {
        self.defined.insert(name.to_owned(), Expansion::of(text));
    }

    /// Gives `name` a value for when it is not set. A bare `$NAME` inside text does not take it,
    /// since that may be a script's own variable.
    pub(crate) fn define_fallback(&mut self, name: &str, text: &str) {
        self.fallbacks.insert(name.to_owned(), Expansion::of(text));
    }

    /// Defines a variable of a `.env` file, where only `${...}` refers to another.
    pub(crate) fn assign(&mut self, name: &str, template: &str) -> Result<(), Overflow> {
        let none = Definitions::new();
        let mut expander = Expander::new(self, &none);
        expander.bare_names = false;
        expander.text(template, 0)?;
        let value = expander.output;
        self.defined.insert(name.to_owned(), value);
        Ok(())
    }

    /// Expands `template`, looking in `own` first.
    pub(crate) fn expand(&self, template: &str, own: &Definitions) -> Result<Expansion, Overflow> {
        let mut expander = Expander::new(self, own);
        match template.strip_prefix('$').filter(|name| is_name(name)) {
            Some(name) => expander.required(name, Spelling::Whole)?,
            None => expander.text(template, 0)?,
        }
        Ok(expander.output)
    }

    pub(crate) fn get(&self, name: &str) -> Option<Expansion> {
        self.get_if_set(name)
            .or_else(|| self.fallbacks.get(name).cloned())
    }

    fn get_if_set(&self, name: &str) -> Option<Expansion> {
        if let Some(defined) = self.defined.get(name) {
            return Some(defined.clone());
        }
        Some(match self.environment.variable(name)?.to_str() {
            Some(text) => Expansion::of(text),
            None => Expansion::gap(format!("the variable {name} is not Unicode; set it again")),
        })
    }

    fn charge(&self, bytes: usize) -> Result<(), Overflow> {
        self.added_bytes
            .set(self.added_bytes.get().saturating_add(bytes));
        if self.added_bytes.get() <= MAX_ADDED_BYTES {
            return Ok(());
        }
        let limit = MAX_ADDED_BYTES >> 20;
        Err(format!(
            "variables add more than {limit} MiB to the file; give a server a large value's path"
        ))
    }
}

impl Expansion {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    fn gap(message: String) -> Self {
        Self {
            gaps: vec![message],
            ..Self::default()
        }
    }

    fn size(&self) -> usize {
        let gaps = self.gaps.iter().map(String::len);
        let credentials = self.credentials.iter().map(|value| value.expose().len());
        self.text.len() + gaps.chain(credentials).sum::<usize>()
    }
}

struct Expander<'a> {
    variables: &'a Variables<'a>,
    own: &'a Definitions,
    bare_names: bool,
    output: Expansion,
}

impl<'a> Expander<'a> {
    fn new(variables: &'a Variables<'a>, own: &'a Definitions) -> Self {
        Self {
            variables,
            own,
            bare_names: true,
            output: Expansion::default(),
        }
    }

    fn text(&mut self, mut template: &str, depth: usize) -> Result<(), Overflow> {
        while let Some(start) = template.find(['$', '{']) {
            let (literal, rest) = (&template[..start], &template[start + 1..]);
            self.output.text.push_str(literal);
            template = if template[start..].starts_with('{') {
                self.without_dollar(rest)?
            } else if let Some(rest) = rest.strip_prefix("${") {
                self.output.text.push_str("${");
                rest
            } else if let Some(rest) = rest.strip_prefix('{') {
                self.braced(rest, depth)?
            } else {
                self.bare(rest)?
            };
        }
        self.output.text.push_str(template);
        Ok(())
    }

    /// Takes what follows `$` and returns what is left. An unset name may be a price or a pattern.
    fn bare<'t>(&mut self, text: &'t str) -> Result<&'t str, Overflow> {
        let rest = text.trim_start_matches(is_name_character);
        let name = &text[..text.len() - rest.len()];
        if self.bare_names
            && is_name(name)
            && let Some(value) = self.get_if_set(name)
        {
            self.push(name, value)?;
            return Ok(rest);
        }
        self.output.text.push('$');
        Ok(text)
    }

    /// Takes what follows `{` and returns what is left. OpenCode writes `{env:NAME}`.
    fn without_dollar<'t>(&mut self, text: &'t str) -> Result<&'t str, Overflow> {
        let (body, rest) = text.split_at(text.find(['{', '}', '$']).unwrap_or(text.len()));
        let rest = rest.strip_prefix('}').filter(|_| self.bare_names);
        match rest.zip(body.split_once(':')) {
            Some((rest, ("env", name))) if is_name(name) => {
                self.required(name, Spelling::Braced)?;
                Ok(rest)
            }
            Some((rest, ("file", path))) if self.variables.supplies.has_bare_files => {
                self.push_supplied(self.variables.file(path)?)?;
                Ok(rest)
            }
            _ => {
                self.output.text.push('{');
                Ok(text)
            }
        }
    }

    /// Takes what follows `${` and returns what is left.
    fn braced<'t>(&mut self, text: &'t str, depth: usize) -> Result<&'t str, Overflow> {
        let Some((body, rest)) = split_at_closing_brace(text) else {
            let message = "a ${ is never closed; add the }, or write $${ for a literal ${";
            self.push("", Expansion::gap(message.to_owned()))?;
            return Ok("");
        };
        let (name, default) = match body.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (body, None),
        };
        let name = name.strip_prefix("env:").unwrap_or(name);
        match (self.get(name), default) {
            (Some(value), None) => self.push(name, value)?,
            (Some(value), _) if !value.text.is_empty() => self.push(name, value)?,
            (_, Some(_)) if depth == MAX_DEFAULT_DEPTH => {
                return Err(format!(
                    "defaults are nested more than {MAX_DEFAULT_DEPTH} deep; use fewer"
                ));
            }
            (_, Some(default)) if is_name(name) => self.text(default, depth + 1)?,
            _ if is_name(name) => self.required(name, Spelling::Braced)?,
            _ => match body.split_once(':') {
                Some(("file", path)) => self.push_supplied(self.variables.file(path)?)?,
                Some(("input", id)) => self.push_supplied(self.variables.input(id))?,
                Some((kind, _)) if EDITOR_KINDS.contains(&kind) => {
                    let message = format!(
                        "only an editor can fill in ${{{kind}:...}}; write ${{NAME}} and set NAME"
                    );
                    self.push("", Expansion::gap(message))?;
                }
                // Such as `${1}` or `${file%.txt}`, which a shell in `args` will expand.
                _ => self.output.text.extend(["${", body, "}"]),
            },
        }
        Ok(rest)
    }

    fn required(&mut self, name: &str, spelling: Spelling) -> Result<(), Overflow> {
        let value = self.get(name);
        let value = value.unwrap_or_else(|| Expansion::gap(unset(name, spelling)));
        self.push(name, value)
    }

    fn get(&self, name: &str) -> Option<Expansion> {
        let own = self.own.get(name).cloned();
        own.or_else(|| self.variables.get(name))
    }

    fn get_if_set(&self, name: &str) -> Option<Expansion> {
        let own = self.own.get(name).cloned();
        own.or_else(|| self.variables.get_if_set(name))
    }

    /// A value is kept in a file or prompted for because it is a secret, whatever it is called.
    fn push_supplied(&mut self, value: Expansion) -> Result<(), Overflow> {
        self.push("secret", value)
    }

    fn push(&mut self, name: &str, mut value: Expansion) -> Result<(), Overflow> {
        self.variables.charge(value.size())?;
        self.output.text.push_str(&value.text);
        self.output.gaps.append(&mut value.gaps);
        self.output.credentials.append(&mut value.credentials);
        if may_be_secret(name, &value.text) {
            self.output.credentials.push(value.text.into());
        }
        Ok(())
    }
}

fn unset(name: &str, spelling: Spelling) -> String {
    let has = |class: fn(&u8) -> bool| name.as_bytes().iter().any(class);
    match spelling {
        // `$uperS3cret` is likelier a password than a variable, and must not reach the log.
        Spelling::Whole if has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit) => {
            "this value starts with $, so it names a variable, which is not set; \
             set it, or put the value in a variable and name that"
                .to_owned()
        }
        _ => format!("the variable {name} is not set; set it, or write ${{{name}:-default}}"),
    }
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut open = 1_usize;
    let (end, _) = text.match_indices(['{', '}']).find(|(_, brace)| {
        open = if *brace == "{" { open + 1 } else { open - 1 };
        open == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
