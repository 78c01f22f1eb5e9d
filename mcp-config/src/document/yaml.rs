//! YAML, with anchors and merge keys.
//!
//! The tree is built from the parser's events, because a ready-made loader would expand aliases
//! without limit, drop repeated keys and respell numbers.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{MAX_DEPTH, Member, NO_BREAK_SPACE, Node, SyntaxError, Value};
use crate::diagnostic::Position;

/// The most memory that anchors and aliases may copy. Ten lines of aliases can name gigabytes.
const MAX_COPIED_BYTES: usize = 32 * 1024 * 1024;

pub(super) fn parse(text: &str) -> Result<Option<Node>, SyntaxError> {
    documents(text).map_err(|error| {
        // A parser notices the damage on the same line, or on the next.
        let mut lines = (1..=error.position.line)
            .zip(text.lines())
            .skip(error.position.line.saturating_sub(2));
        let pasted = lines.find_map(|(line, text)| {
            let (before, _) = text.split_once(NO_BREAK_SPACE)?;
            Some(Position { line, column: 1 }.after(before))
        });
        pasted.map_or(error, no_break_space)
    })
}

fn documents(text: &str) -> Result<Option<Node>, SyntaxError> {
    let mut builder = Builder {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        copied_bytes: 0,
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, position) => {
                let node = builder.node(event, position, 1)?;
                if !matches!(node.value, Value::Null) && root.replace(node).is_some() {
                    let message = "a second YAML document; remove the --- line above it";
                    return Err(SyntaxError::new(position, message));
                }
            }
        }
    }
}

struct Builder<'t> {
    parser: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Node>,
    copied_bytes: usize,
}

impl<'t> Builder<'t> {
    fn next(&mut self) -> Result<(Event<'t>, Position), SyntaxError> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, position_of(&span.start))),
            Some(Err(error)) => Err(explain(&error)),
            None => Ok((Event::StreamEnd, Position::START)),
        }
    }

    fn node(&mut self, event: Event<'t>, at: Position, depth: usize) -> Result<Node, SyntaxError> {
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(text.into_owned(), style, tag.as_deref()), anchor)
            }
            Event::Alias(anchor) => return self.alias(anchor, at, depth),
            _ if depth > MAX_DEPTH => return Err(SyntaxError::too_deep(at)),
            Event::SequenceStart(anchor, _) => (self.list(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth)?, anchor),
            _ => {
                return Err(SyntaxError::new(
                    at,
                    "invalid YAML: expected a value; add one",
                ));
            }
        };
        let node = Node {
            position: at,
            value,
        };
        // Zero is the parser's "no anchor".
        if anchor != 0 {
            charge(&node, depth, at, &mut self.copied_bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Node, SyntaxError> {
        let node = self.anchors.get(&anchor).ok_or_else(|| {
            SyntaxError::new(at, "an alias inside its own anchor; write the value out")
        })?;
        charge(node, depth, at, &mut self.copied_bytes)?;
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, position) => items.push(self.node(event, position, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let mut members = Vec::new();
        let mut merged = Vec::new();
        loop {
            let (event, position) = self.next()?;
            let is_merge =
                matches!(&event, Event::Scalar(key, ScalarStyle::Plain, ..) if key == "<<");
            let key = match event {
                Event::MappingEnd => return Ok(Value::Map(with_merged(members, merged))),
                // Indenting with them is valid, and silently moves the key to another map.
                Event::Scalar(key, ScalarStyle::Plain, ..) if key.starts_with(NO_BREAK_SPACE) => {
                    return Err(no_break_space(position));
                }
                Event::Scalar(key, _, 0, _) => key.into_owned(),
                other => {
                    let key = self.node(other, position, depth + 1)?.value;
                    key.scalar().map(str::to_owned).ok_or_else(|| {
                        let message = "a key that is not text; quote a value that starts with {";
                        SyntaxError::new(position, message)
                    })?
                }
            };
            let (event, value_position) = self.next()?;
            // Tags are ignored, and a condition would lose its `!` and what is joined to that.
            if key == "when"
                && matches!(&event, Event::Scalar(.., Some(tag)) if tag.suffix != "str")
            {
                let message = "YAML takes a `!` here for a tag; put the condition in quotes";
                return Err(SyntaxError::new(position, message));
            }
            let node = self.node(event, value_position, depth + 1)?;
            if is_merge {
                merged.extend(merge_sources(node, position)?);
            } else {
                members.push(Member {
                    key,
                    position,
                    node,
                });
            }
        }
    }
}

/// The members that `<<` offers, the strongest first.
fn merge_sources(node: Node, at: Position) -> Result<Vec<Member>, SyntaxError> {
    let sources = match node.value {
        Value::List(sources) => sources,
        _ => vec![node],
    };
    let mut offered = Vec::new();
    for source in sources {
        let Value::Map(members) = source.value else {
            let message = "<< merges only mappings; write <<: *anchor or <<: [*first, *second]";
            return Err(SyntaxError::new(at, message));
        };
        // Within one source the last of a repeated key wins, as it does everywhere else.
        let mut seen = HashSet::new();
        let start = offered.len();
        let latest = members.into_iter().rev();
        offered.extend(latest.filter(|member| seen.insert(member.key.clone())));
        offered[start..].reverse();
    }
    Ok(offered)
}

fn with_merged(own: Vec<Member>, mut merged: Vec<Member>) -> Vec<Member> {
    if merged.is_empty() {
        return own;
    }
    let mut taken: HashSet<String> = own.iter().map(|member| member.key.clone()).collect();
    merged.retain(|member| taken.insert(member.key.clone()));
    merged.extend(own);
    merged
}

/// Accounts for a copy of `node` placed at `depth`.
fn charge(node: &Node, depth: usize, at: Position, total: &mut usize) -> Result<(), SyntaxError> {
    *total += size_of::<Member>() + node.value.scalar().map_or(0, str::len);
    if *total > MAX_COPIED_BYTES {
        let limit = MAX_COPIED_BYTES >> 20;
        let message = format!("aliases expand to more than {limit} MiB; use fewer of them");
        return Err(SyntaxError::new(at, message));
    }
    match &node.value {
        Value::List(_) | Value::Map(_) if depth > MAX_DEPTH => Err(SyntaxError::too_deep(at)),
        Value::List(items) => items
            .iter()
            .try_for_each(|item| charge(item, depth + 1, at, total)),
        Value::Map(members) => members.iter().try_for_each(|member| {
            *total += member.key.len();
            charge(&member.node, depth + 1, at, total)
        }),
        _ => Ok(()),
    }
}

fn scalar(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    if style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str") {
        return Value::Text(text);
    }
    match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Value::Bool(text),
        number if number.parse().is_ok_and(f64::is_finite) => Value::Number(text),
        _ => Value::Text(text),
    }
}

fn position_of(marker: &Marker) -> Position {
    Position {
        line: marker.line(),
        column: marker.col() + 1,
    }
}

fn no_break_space(at: Position) -> SyntaxError {
    SyntaxError::new(
        at,
        "invalid YAML: a no-break space; replace it with a plain space",
    )
}

fn explain(error: &ScanError) -> SyntaxError {
    let (problem, advice) = match error.info() {
        // The one message of the parser's that quotes the text.
        info if info.starts_with("unexpected character") => (
            "a value starts with a reserved character",
            "quote values that start with @, % or `",
        ),
        info if info.contains("tab") => (info, "indent with spaces"),
        info if info.contains("escape") => (info, "put a value with backslashes in single quotes"),
        info if info.contains("anchor") => (info, "quote values that start with * or &"),
        info if info.contains("flow") => (info, "close it, and quote any ${NAME} inside [] or {}"),
        info => (info, "check the indentation and the quotes here"),
    };
    let message = format!("invalid YAML: {problem}; {advice}");
    SyntaxError::new(position_of(error.marker()), message)
}
