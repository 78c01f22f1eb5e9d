//! A task's payload, sealed in parts, so that no row is large.

use mcp_tasks::{StoreError, Update};
use mcp_transport::wire::Json;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::columns::key;
use super::failed;
use super::results::PART_BYTES;
use crate::cipher::Cipher;
use crate::statement::{Statement, number};

const TABLE: &str = "task_payloads";

pub(super) fn apply(
    cipher: &Cipher,
    id: &str,
    update: &Update<Json>,
) -> Result<Vec<Statement>, StoreError> {
    let content = match update {
        Update::Keep => return Ok(Vec::new()),
        Update::Clear => "",
        Update::Set(payload) => payload.as_str(),
    };
    let delete = Statement::new("DELETE FROM task_payloads WHERE task_id = $1").bind(key(id));
    // Under a key that is no longer the database's, the null fails the whole write.
    let insert = Statement::new(format!(
        "INSERT INTO task_payloads (task_id, part, id, sealed)
         VALUES ($1, $2, $3, CASE WHEN {} THEN $4 END)",
        cipher.is_current()
    ));
    let parts = content.as_bytes().chunks(PART_BYTES).enumerate();
    let inserts = parts.map(|(part, bytes)| {
        let row = row_name(id, part);
        let sealed = cipher.seal(TABLE, &row, bytes.to_vec());
        let sealed = sealed.map_err(|_| failed("cannot encrypt"))?;
        Ok(insert
            .clone()
            .bind(key(id))
            .bind(number(part))
            .bind(row)
            .bind(sealed))
    });
    std::iter::once(Ok(delete)).chain(inserts).collect()
}

pub(super) fn parts(id: &str) -> Statement {
    Statement::new("SELECT sealed FROM task_payloads WHERE task_id = $1 ORDER BY part")
        .bind(key(id))
}

/// The payload in the rows that [`parts`] selected.
pub(super) fn open(
    cipher: &Cipher,
    id: &str,
    rows: Vec<AnyRow>,
) -> Result<Option<Json>, StoreError> {
    let unreadable = |problem| failed(format_args!("what is stored with the task {problem}"));
    let mut content = Vec::new();
    for (part, row) in rows.into_iter().enumerate() {
        let sealed = row.try_get(0).map_err(failed)?;
        content.extend(
            cipher
                .open(TABLE, &row_name(id, part), sealed)
                .map_err(unreadable)?,
        );
    }
    if content.is_empty() {
        return Ok(None);
    }
    let payload = String::from_utf8(content)
        .ok()
        .and_then(|text| Json::parse(text).ok());
    payload.map(Some).ok_or_else(|| unreadable("lacks a part"))
}

/// Binds a part to its task and its place.
fn row_name(id: &str, part: usize) -> String {
    format!("{}/{part}", key(id))
}
