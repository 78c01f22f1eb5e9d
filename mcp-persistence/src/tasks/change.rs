//! Storing, changing and deleting a task.

use mcp_tasks::{Change, DeliveryStatus, Guard, Handle, Next, StoreError, Task, TaskSpec};
use sqlx::any::AnyRow;

use super::columns::{self, MAX_KEY_BYTES, handle_key, key, millis, number};
use super::{events, failed, results};
use crate::commit::Write;
use crate::engine::Engine;
use crate::statement::Statement;

/// Returns the task's row, unless an unfinished task has its handle.
pub(super) fn insert(
    engine: Engine,
    spec: &TaskSpec,
    home: Option<&str>,
    first: &Change,
) -> Result<Write, StoreError> {
    // These two are read back from their columns.
    if key(&spec.id) != spec.id || key(&spec.upstream) != spec.upstream {
        return Err(failed(format_args!(
            "a task's id and upstream must be plain text of at most {MAX_KEY_BYTES} bytes"
        )));
    }
    let (now, returned) = (engine.now_ms(), columns::of_task(engine));
    // A task that arrives finished is not in the unique index, and has to look for itself.
    let sql = format!(
        "INSERT INTO tasks (id, state, due_ms, expires_ms, polled_ms, created_ms, updated_ms,
                            home, upstream, user_key, thread_key, server_key, handle_key, spec)
         SELECT $1, $2, {now} + $3, {now} + $4, {now} + $5, {now}, {now},
                CASE WHEN $4 IS NULL THEN $6 END, $7, $8, $9, $10, $11, $12
         WHERE $4 IS NULL OR NOT EXISTS (
             SELECT 1 FROM tasks WHERE handle_key = $11 AND user_key = $8 AND expires_ms IS NULL)
         ON CONFLICT (handle_key, user_key) WHERE expires_ms IS NULL DO NOTHING
         RETURNING {returned}"
    );
    let insert = changing(sql, &spec.id, first)
        .bind(home.map(key))
        .bind(key(&spec.upstream))
        .bind(key(&spec.user))
        .bind(key(&spec.thread))
        .bind(key(&spec.server))
        .bind(handle_key(&Handle::of(spec)))
        .bind(spec.encode());
    Ok(Write::new(insert).then(attachments(&spec.id, first)))
}

/// The task that [`insert`] returned, which was before its event was written.
pub(super) fn inserted(row: &AnyRow, first: &Change) -> Result<Task, StoreError> {
    let mut task = columns::task(row)?;
    if first.event.is_some() {
        task.delivery.status = DeliveryStatus::Pending;
    }
    Ok(task)
}

/// Returns a row if `guard` held.
pub(super) fn write(engine: Engine, id: &str, guard: Guard<'_>, change: &Change) -> Write {
    let now = engine.now_ms();
    // A finished task has no lease, so neither half of the guard admits one.
    let sql = format!(
        "UPDATE tasks
         SET state = $2, due_ms = {now} + $3, expires_ms = {now} + $4,
             polled_ms = COALESCE({now} + $5, polled_ms), updated_ms = {now},
             home = CASE WHEN $4 IS NULL THEN home END, revision = revision + 1,
             claims = 0, lease_until_ms = 0, lease_worker = NULL, lease_token = NULL
         WHERE id = $1 AND (lease_token = $6 AND lease_until_ms > {now}
                            OR revision = $7 AND expires_ms IS NULL)
         RETURNING revision"
    );
    let (token, revision) = match guard {
        Guard::Lease(token) => (Some(key(token)), None),
        Guard::Revision(revision) => (None, Some(number(revision))),
    };
    let update = changing(sql, id, change).bind(token).bind(revision);
    let write = Write::new(update).then(attachments(id, change));
    match &change.result {
        Some(result) if results::is_large(result) => write,
        _ => write.confined_to(id),
    }
}

/// Returns a row for each task that it deletes. Their results and events go with them.
pub(super) fn purge(engine: Engine, limit: usize) -> Write {
    let (now, skip_locked) = (engine.now_ms(), engine.skip_locked());
    let expired = engine.among(&format!(
        "SELECT id FROM tasks WHERE expires_ms <= {now} ORDER BY expires_ms LIMIT $1 {skip_locked}"
    ));
    let sql = format!("DELETE FROM tasks WHERE id {expired} RETURNING revision");
    Write::new(Statement::new(sql).bind(number(limit)))
}

/// Binds the id, the state, and how long from now the task is due, expires and was polled. Each of
/// those three may be null, and so is the sum with it.
fn changing(sql: String, id: &str, change: &Change) -> Statement {
    let (due, expires) = match change.next {
        Next::Due(wait) => (Some(millis(wait)), None),
        Next::Expire(wait) => (None, Some(millis(wait))),
    };
    Statement::new(sql)
        .bind(key(id))
        .bind(change.state.encode())
        .bind(due)
        .bind(expires)
        .bind(change.is_poll.then_some(0))
}

fn attachments(id: &str, change: &Change) -> impl Iterator<Item = Statement> {
    let result = change.result.iter().flat_map(|r| results::replace(id, r));
    result.chain(change.event.iter().map(|event| events::replace(id, event)))
}
