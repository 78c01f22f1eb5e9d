//! All that differs between the two engines' SQL.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    /// An expression for the database's clock, in milliseconds since the epoch. Leases go by it, so
    /// replicas need not agree on the time. It stands still during a statement, which on PostgreSQL
    /// is also what lets it bound an index scan.
    pub(crate) fn now_ms(self) -> &'static str {
        match self {
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
            Self::Postgres => "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
        }
    }

    /// Starts a transaction that writes.
    pub(crate) fn begin_write(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            // Guards rely on this level's second look at a row that changed while they waited. The
            // timeout frees the rows of a process that freezes before it commits.
            //
            // A queue changes faster than its statistics, by which the planner would read and sort
            // a whole backlog for one claim. Every write has an index to walk, so it is left no
            // other choice, and plans once. JIT would take the penalties for real costs.
            Self::Postgres => {
                "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL idle_in_transaction_session_timeout = '5s';
                 SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
                 SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL jit = off"
            }
        }
    }

    /// Ends a `SELECT` whose rows are about to change, so that rivals pick others and do not wait.
    /// SQLite has one writer at a time, and so no rivals.
    pub(crate) fn skip_locked(self) -> &'static str {
        match self {
            Self::Sqlite => "",
            Self::Postgres => "FOR UPDATE SKIP LOCKED",
        }
    }

    /// A table with a row for each string of a JSON array, in the column `value`. It lets a list
    /// of any length be one parameter.
    pub(crate) fn elements(self, array: &str) -> String {
        match self {
            Self::Sqlite => format!("json_each({array})"),
            Self::Postgres => format!("json_array_elements_text(CAST({array} AS json))"),
        }
    }

    /// Follows a value to test whether `select` yields it.
    pub(crate) fn among(self, select: &str) -> String {
        match self {
            Self::Sqlite => format!("IN ({select})"),
            // `IN` may be planned as a join that runs `select` many times, and so exceeds its limit.
            Self::Postgres => format!("= ANY (ARRAY ({select}))"),
        }
    }

    /// Joins each row so far to those rows of `table` that `clauses` pick for it.
    pub(crate) fn join_each(self, table: &str, clauses: &str) -> String {
        match self {
            // It has no `LATERAL`.
            Self::Sqlite => format!(
                "CROSS JOIN {table} ON {table}.rowid IN (SELECT rowid FROM {table} {clauses})"
            ),
            Self::Postgres => {
                format!("CROSS JOIN LATERAL (SELECT * FROM {table} {clauses}) AS {table}")
            }
        }
    }

    /// Follows a table's name. SQLite keeps no statistics by which to choose the index itself.
    pub(crate) fn indexed_by(self, index: &str) -> String {
        match self {
            Self::Sqlite => format!("INDEXED BY {index}"),
            Self::Postgres => String::new(),
        }
    }

    /// Follows text to compare it by its bytes, whatever the database's locale.
    pub(crate) fn bytewise(self) -> &'static str {
        match self {
            Self::Sqlite => "",
            Self::Postgres => r#"COLLATE "C""#,
        }
    }

    /// Makes the transactions that give the same text as `$1` take turns. SQLite's all do.
    pub(crate) fn take_turn(self) -> Option<&'static str> {
        match self {
            Self::Sqlite => None,
            Self::Postgres => Some("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))"),
        }
    }

    /// Starts the transaction of a migration.
    pub(crate) fn begin_migration(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            // A stricter default would hide what the previous holder of the lock committed.
            Self::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED",
        }
    }

    /// Makes writes to these `tables` wait for a transaction that [`Engine::begin_migration`] started.
    pub(crate) fn exclude_writes(self, tables: &[&str]) -> Option<String> {
        match self {
            Self::Sqlite => None,
            Self::Postgres => Some(format!(
                "LOCK TABLE {} IN EXCLUSIVE MODE",
                tables.join(", ")
            )),
        }
    }

    /// Makes other migrations wait for this one. SQLite's `BEGIN IMMEDIATE` has done so already.
    pub(crate) fn exclude_migrations(self) -> Option<&'static str> {
        match self {
            Self::Sqlite => None,
            // Any number will do, as long as it never changes.
            Self::Postgres => Some("SELECT 1 FROM pg_advisory_xact_lock(7882267301942511)"),
        }
    }
}
