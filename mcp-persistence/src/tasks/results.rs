//! A result is kept in parts, apart from its task. So a preview reads little of it, and neither an
//! engine's limit on a value nor a connection's buffer bounds its size.

use mcp_transport::wire::Json;

use super::columns::key;
use crate::statement::{Statement, Value, number};

/// A stored format: [`parts`] counts on it.
pub(super) const PART_BYTES: usize = 256 * 1024;
/// The fewest characters in a part that is not the last.
const PART_CHARS: usize = PART_BYTES / 4;

pub(super) fn is_large(result: &Json) -> bool {
    result.as_str().len() > PART_BYTES
}

pub(super) fn replace(id: &str, result: &Json) -> Vec<Statement> {
    let delete = Statement::new("DELETE FROM task_results WHERE task_id = $1");
    let insert =
        Statement::new("INSERT INTO task_results (task_id, part, content) VALUES ($1, $2, $3)");
    let (mut statements, insert) = (vec![delete.bind(key(id))], insert.bind(key(id)));
    let (text, mut start, mut part) = (result.as_str(), 0, 0);
    while start < text.len() {
        let end = text.floor_char_boundary(start + PART_BYTES);
        statements.push(
            insert
                .clone()
                .bind(part)
                .bind(Value::Part(result.clone(), start..end)),
        );
        (start, part) = (end, part + 1);
    }
    statements
}

/// Selects, in order, enough parts to hold `max_chars`.
pub(super) fn parts(id: &str, max_chars: Option<usize>) -> Statement {
    let last = max_chars.unwrap_or(usize::MAX) / PART_CHARS;
    Statement::new(
        "SELECT content FROM task_results WHERE task_id = $1 AND part <= $2 ORDER BY part",
    )
    .bind(key(id))
    .bind(number(last))
}

pub(super) fn join(parts: &[String], max_chars: Option<usize>) -> Option<String> {
    let mut text = (!parts.is_empty()).then(|| parts.concat())?;
    if let Some((end, _)) = max_chars.and_then(|max| text.char_indices().nth(max)) {
        text.truncate(end);
    }
    Some(text)
}
