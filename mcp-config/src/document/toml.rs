//! TOML.

use std::panic::resume_unwind;
use std::thread;

use toml::Spanned;
use toml::de::{DeInteger, DeTable, DeValue, Error};

use super::{MAX_DEPTH, Member, NO_BREAK_SPACE, Node, SyntaxError, Value};
use crate::diagnostic::Position;

/// A position is counted on from the nearest of the marks that lie this many bytes apart.
const MARK_SPACING: usize = 256;
/// The parser limits braces and dots to 80 each, which together nest 6,400 deep. Merely dropping
/// such a tree overflows an ordinary stack.
const STACK_BYTES: usize = 64 * 1024 * 1024;

/// Whether the first line that says anything is a `[table]` or a `key = value`.
pub(super) fn opens(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| {
        let after_key =
            line.trim_start_matches(|c: char| c.is_alphanumeric() || "_-. ".contains(c));
        line.starts_with('[') || after_key.starts_with('=')
    })
}

pub(super) fn parse(text: &str) -> Result<Option<Node>, SyntaxError> {
    let parsed = thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let parser = builder.spawn_scoped(scope, || document(text));
        parser.map(|parser| parser.join().unwrap_or_else(|panic| resume_unwind(panic)))
    });
    parsed.map_err(|error| {
        let message = format!("cannot start a thread to read TOML: {error}");
        SyntaxError::new(Position::START, message)
    })?
}

fn document(text: &str) -> Result<Option<Node>, SyntaxError> {
    let converter = Converter::new(text);
    let root = DeTable::parse(text).map_err(|error| converter.explain(&error))?;
    if root.get_ref().is_empty() {
        return Ok(None);
    }
    Ok(Some(Node {
        position: Position::START,
        value: converter.table(root.get_ref(), 1)?,
    }))
}

/// A table's parts may be anywhere in the text, so positions cannot be counted in one pass.
struct Converter<'t> {
    text: &'t str,
    marks: Vec<Position>,
}

impl<'t> Converter<'t> {
    fn new(text: &'t str) -> Self {
        let (mut position, mut start) = (Position::START, 0);
        let marks = (0..=text.len()).step_by(MARK_SPACING).map(|offset| {
            let end = text.floor_char_boundary(offset);
            position = position.after(&text[std::mem::replace(&mut start, end)..end]);
            position
        });
        Self {
            text,
            marks: marks.collect(),
        }
    }

    fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let mark = offset / MARK_SPACING;
        let start = self.text.floor_char_boundary(mark * MARK_SPACING);
        self.marks[mark].after(&self.text[start..offset])
    }

    fn table(&self, table: &DeTable<'_>, depth: usize) -> Result<Value, SyntaxError> {
        let members = table.iter().map(|(key, value)| {
            Ok(Member {
                key: key.get_ref().to_string(),
                position: self.position(key.span().start),
                node: self.node(value, depth + 1)?,
            })
        });
        let mut members = members.collect::<Result<Vec<_>, _>>()?;
        members.sort_by_key(|member| member.position);
        Ok(Value::Map(members))
    }

    fn node(&self, value: &Spanned<DeValue<'_>>, depth: usize) -> Result<Node, SyntaxError> {
        let position = self.position(value.span().start);
        let value = match value.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(integer) => Value::Number(decimal(integer)),
            DeValue::Float(number) => Value::Number(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Value::Bool(flag.to_string()),
            DeValue::Datetime(time) => Value::Text(time.to_string()),
            _ if depth > MAX_DEPTH => return Err(SyntaxError::too_deep(position)),
            DeValue::Array(items) => {
                let items = items.iter().map(|item| self.node(item, depth + 1));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => self.table(table, depth)?,
        };
        Ok(Node { position, value })
    }

    fn explain(&self, error: &Error) -> SyntaxError {
        let offset = error.span().map_or(0, |span| span.start);
        let position = self.position(offset);
        let rest = self.text.get(offset..).unwrap_or_default();
        let line = self.text.lines().nth(position.line - 1).unwrap_or_default();
        let problem = error.message();
        let advice = match problem {
            _ if problem.contains("recurs") => return SyntaxError::too_deep(position),
            _ if rest.starts_with(['“', '”', '„', '‘', '’']) => {
                "replace curly quotes with \""
            }
            _ if problem.contains("escape") || problem.contains("unicode") => {
                "put a value with backslashes in single quotes"
            }
            _ if problem.contains("duplicate") => "remove or rename one of them",
            _ if line.contains(NO_BREAK_SPACE) => "replace the no-break space with a plain space",
            _ => "check the quotes and brackets here",
        };
        SyntaxError::new(position, format!("invalid TOML: {problem}; {advice}"))
    }
}

fn decimal(integer: &DeInteger<'_>) -> String {
    let parsed = i128::from_str_radix(integer.as_str(), integer.radix());
    parsed.map_or_else(|_| integer.to_string(), |number| number.to_string())
}
