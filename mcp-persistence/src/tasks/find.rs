//! Listing and counting tasks.

use mcp_tasks::{Filter, Position};

use super::Scope;
use super::columns::{self, epoch_millis, key, keys};
use crate::engine::Engine;
use crate::statement::{Statement, Value, number};

pub(super) fn newest(engine: Engine, scope: &Scope, filter: &Filter, limit: usize) -> Statement {
    let mut search = Search::new(engine, scope, filter);
    let limit = search.parameter(number(limit));
    let order = format!("created_ms DESC, id {} DESC", engine.bytewise());
    let rest = format!("ORDER BY {order} LIMIT {limit}");
    search.select(&columns::of_task(engine), &rest)
}

pub(super) fn count(engine: Engine, scope: &Scope, filter: &Filter) -> Statement {
    Search::new(engine, scope, filter).select("COUNT(*)", "")
}

/// A task loses its `home` when it finishes.
pub(super) fn pinned_to(worker: &str) -> Statement {
    Statement::new("SELECT id FROM tasks WHERE home = $1").bind(key(worker))
}

/// Hops through the index from one upstream to the next, where `DISTINCT` would read every task.
pub(super) fn busy_upstreams(scope: &Scope) -> Statement {
    let first = format!(
        "SELECT upstream FROM tasks WHERE due_ms IS NOT NULL AND {}",
        scope.has_row()
    );
    Statement::new(format!(
        "WITH RECURSIVE busy (name) AS (
             SELECT ({first} ORDER BY upstream LIMIT 1)
             UNION ALL
             SELECT ({first} AND upstream > busy.name ORDER BY upstream LIMIT 1)
             FROM busy WHERE name IS NOT NULL)
         SELECT name FROM busy WHERE name IS NOT NULL"
    ))
}

/// One row, for [`columns::backlog`].
pub(super) fn backlog(engine: Engine, scope: &Scope) -> Statement {
    let (now, ours) = (engine.now_ms(), scope.has_row());
    let [unfinished, waiting, dead] =
        ["tasks_due", "task_events_due", "task_events_dead"].map(|index| engine.indexed_by(index));
    Statement::new(format!(
        "SELECT COUNT(*) AS unfinished,
                COALESCE(MAX(CASE WHEN lease_until_ms <= {now} THEN {now} - due_ms END), 0) AS overdue,
                (SELECT COUNT(*) FROM task_events {waiting}
                 WHERE due_ms IS NOT NULL AND {ours}) AS waiting,
                (SELECT COUNT(*) FROM task_events {dead}
                 WHERE status = 'dead_letter' AND {ours}) AS dead
         FROM tasks {unfinished} WHERE due_ms IS NOT NULL AND {ours}"
    ))
}

/// The clauses that a [`Filter`] comes to.
#[derive(Default)]
struct Search {
    index: String,
    conditions: String,
    values: Vec<Value>,
}

impl Search {
    fn new(engine: Engine, scope: &Scope, filter: &Filter) -> Self {
        let mut search = Self::default();
        search.require(&scope.has_row());
        match filter.ids.as_deref() {
            None => {}
            Some([id]) => search.equal("id", key(id)),
            Some(ids) => {
                let ids = engine.elements(&search.parameter(keys(ids)));
                let listed = engine.among(&format!("SELECT value FROM {ids}"));
                search.require(&format!("id {listed}"));
            }
        }
        for (column, wanted) in [
            ("user_key", filter.user.as_deref().map(key)),
            ("thread_key", filter.thread.as_deref().map(key)),
            ("server_key", filter.server.as_deref().map(key)),
            (
                "handle_key",
                filter.handle.as_ref().map(|it| scope.handle_key(it)),
            ),
            (
                "idempotency_key",
                filter.idempotency_key.as_ref().map(|it| scope.key(it)),
            ),
        ] {
            if let Some(wanted) = wanted {
                search.equal(column, wanted);
            }
        }
        if let Some(Position { created_at, id, .. }) = &filter.after {
            let time = search.parameter(epoch_millis(*created_at));
            let (id, bytewise) = (search.parameter(key(id)), engine.bytewise());
            search.require(&format!(
                "created_ms <= {time} AND (created_ms < {time} OR id {bytewise} < {id})"
            ));
        }
        if filter.is_unfinished {
            search.require("expires_ms IS NULL");
        }
        search.index = match (&filter.ids, filter.is_unfinished, &filter.handle) {
            // SQLite's own name for the index of the primary key.
            (Some(_), ..) => engine.indexed_by("sqlite_autoindex_tasks_1"),
            _ if filter.idempotency_key.is_some() => engine.indexed_by("tasks_idempotent"),
            (None, true, Some(_)) => engine.indexed_by("tasks_handles"),
            (None, true, None) => engine.indexed_by("tasks_unfinished"),
            (None, false, _) => String::new(),
        };
        search
    }

    /// Binds `value`, and gives its placeholder.
    fn parameter(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    fn require(&mut self, condition: &str) {
        self.conditions += &format!(" AND {condition}");
    }

    fn equal(&mut self, column: &str, value: String) {
        let value = self.parameter(value);
        self.require(&format!("{column} = {value}"));
    }

    fn select(self, columns: &str, rest: &str) -> Statement {
        let (index, conditions) = (self.index, self.conditions);
        let sql = format!("SELECT {columns} FROM tasks {index} WHERE TRUE{conditions} {rest}");
        (self.values.into_iter()).fold(Statement::new(sql), Statement::bind)
    }
}
