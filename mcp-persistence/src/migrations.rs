//! The schema, and bringing a database up to it.

use sqlx::{AnyConnection, AssertSqlSafe, Connection, query, query_scalar, raw_sql};

use crate::DatabaseError;
use crate::engine::Engine;

/// Entry N holds the statements that lead from version N to N + 1, on both engines. A released
/// entry never changes: add another.
const MIGRATIONS: &[&[&str]] = &[TOKENS, TASKS];

const TOKENS: &[&str] = &[
    "CREATE TABLE gateway_key (key_id TEXT NOT NULL PRIMARY KEY)",
    "CREATE TABLE oauth_tokens (
        id TEXT NOT NULL PRIMARY KEY,
        sealed TEXT,
        holder TEXT,
        lease_until_ms BIGINT NOT NULL
    )",
];

/// A task has a `due_ms` until it finishes, and an `expires_ms` from then on. Long columns come
/// last, since SQLite reads a row from its start. No lease is indexed, so a claim changes no index.
const TASKS: &[&str] = &[
    "CREATE TABLE tasks (
        id TEXT NOT NULL PRIMARY KEY,
        due_ms BIGINT,
        expires_ms BIGINT,
        lease_until_ms BIGINT NOT NULL DEFAULT 0,
        lease_worker TEXT,
        lease_token TEXT,
        home TEXT,
        revision BIGINT NOT NULL DEFAULT 0,
        claims BIGINT NOT NULL DEFAULT 0,
        created_ms BIGINT NOT NULL,
        updated_ms BIGINT NOT NULL,
        polled_ms BIGINT,
        upstream TEXT NOT NULL,
        user_key TEXT NOT NULL,
        thread_key TEXT NOT NULL,
        server_key TEXT NOT NULL,
        handle_key TEXT NOT NULL,
        spec TEXT NOT NULL,
        state TEXT NOT NULL,
        CHECK ((due_ms IS NULL) <> (expires_ms IS NULL))
    )",
    "CREATE INDEX tasks_due ON tasks (upstream, due_ms) WHERE due_ms IS NOT NULL",
    // These two cover the same rows as that one. Their condition is spelt differently so that
    // PostgreSQL, with statistics from an idle hour, cannot take them for as good a way to claim.
    "CREATE UNIQUE INDEX tasks_handles ON tasks (handle_key, user_key) WHERE expires_ms IS NULL",
    "CREATE INDEX tasks_unfinished ON tasks (user_key, created_ms) WHERE expires_ms IS NULL",
    "CREATE INDEX tasks_pinned ON tasks (home) WHERE home IS NOT NULL",
    "CREATE INDEX tasks_expiring ON tasks (expires_ms) WHERE expires_ms IS NOT NULL",
    "CREATE INDEX tasks_by_age ON tasks (created_ms)",
    "CREATE INDEX tasks_by_user ON tasks (user_key, created_ms)",
    "CREATE INDEX tasks_by_thread ON tasks (user_key, thread_key, created_ms)",
    "CREATE TABLE task_results (
        task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
        part BIGINT NOT NULL,
        content TEXT NOT NULL,
        PRIMARY KEY (task_id, part)
    )",
    "CREATE TABLE task_events (
        task_id TEXT NOT NULL PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
        version BIGINT NOT NULL,
        occurred_ms BIGINT NOT NULL,
        due_ms BIGINT,
        lease_until_ms BIGINT NOT NULL DEFAULT 0,
        lease_worker TEXT,
        lease_token TEXT,
        lease_version BIGINT,
        upstream TEXT NOT NULL,
        audience TEXT NOT NULL,
        status TEXT NOT NULL,
        failures BIGINT NOT NULL DEFAULT 0,
        error TEXT,
        data TEXT NOT NULL
    )",
    "CREATE INDEX task_events_due ON task_events (due_ms) WHERE due_ms IS NOT NULL",
    "CREATE INDEX task_events_dead ON task_events (task_id) WHERE status = 'dead_letter'",
    "CREATE TABLE task_workers (
        id TEXT NOT NULL PRIMARY KEY,
        alive_until_ms BIGINT NOT NULL,
        steady_from_ms BIGINT NOT NULL,
        steady_until_ms BIGINT NOT NULL,
        serves TEXT NOT NULL
    )",
];

/// Migrates, then checks the key or, in a new database, records it. It is all one transaction that
/// other starts wait for, so a database that is refused (the inner error) stays as it was. No statement
/// is prepared under a name, since a pooler may share the session.
pub(crate) async fn run(
    connection: &mut AnyConnection,
    engine: Engine,
    key_id: &str,
) -> sqlx::Result<Result<(), DatabaseError>> {
    let mut transaction = connection.begin_with(engine.begin_migration()).await?;
    if let Some(statement) = engine.exclude_migrations() {
        raw_sql(statement).execute(&mut *transaction).await?;
    }
    let mut verdict = migrate(&mut transaction).await?;
    if verdict.is_ok() {
        verdict = check_key(&mut transaction, engine, key_id).await?;
    }
    match verdict {
        Ok(()) => transaction.commit().await?,
        Err(_) => transaction.rollback().await?,
    }
    Ok(verdict)
}

async fn migrate(connection: &mut AnyConnection) -> sqlx::Result<Result<(), DatabaseError>> {
    raw_sql("CREATE TABLE IF NOT EXISTS gateway_schema (version BIGINT NOT NULL PRIMARY KEY)")
        .execute(&mut *connection)
        .await?;
    let found: i64 = query_scalar("SELECT COALESCE(MAX(version), 0) FROM gateway_schema")
        .persistent(false)
        .fetch_one(&mut *connection)
        .await?;
    let known = MIGRATIONS.len() as i64;
    if found > known {
        return Ok(Err(DatabaseError::NewerSchema { found, known }));
    }
    for version in found.max(0)..known {
        for statement in MIGRATIONS[version as usize] {
            raw_sql(*statement).execute(&mut *connection).await?;
        }
        query("INSERT INTO gateway_schema (version) VALUES ($1)")
            .persistent(false)
            .bind(version + 1)
            .execute(&mut *connection)
            .await?;
    }
    Ok(Ok(()))
}

/// Our key takes the place of another that has sealed nothing, unless a gateway is using that.
async fn check_key(
    connection: &mut AnyConnection,
    engine: Engine,
    ours: &str,
) -> sqlx::Result<Result<(), DatabaseError>> {
    match first_text(connection, "SELECT key_id FROM gateway_key".into()).await? {
        Some(found) if found == ours => return Ok(Ok(())),
        Some(found) => {
            let sealed = "SELECT id FROM oauth_tokens WHERE sealed IS NOT NULL LIMIT 1";
            if first_text(connection, sealed.into()).await?.is_some() {
                let ours = ours.to_owned();
                return Ok(Err(DatabaseError::WrongKey { found, ours }));
            }
            let alive = format!(
                "SELECT id FROM task_workers WHERE alive_until_ms > {}",
                engine.now_ms()
            );
            if first_text(connection, alive).await?.is_some() {
                let problem = "a gateway with another secret key is using it; give them all the same MCP_GATEWAY_SECRET_KEY";
                return Ok(Err(DatabaseError::Failed(problem.into())));
            }
            raw_sql("DELETE FROM gateway_key")
                .execute(&mut *connection)
                .await?;
        }
        None => {}
    }
    let insert = query("INSERT INTO gateway_key (key_id) VALUES ($1)").persistent(false);
    insert.bind(ours).execute(connection).await?;
    Ok(Ok(()))
}

async fn first_text(
    connection: &mut AnyConnection,
    select: String,
) -> sqlx::Result<Option<String>> {
    let select = query_scalar(AssertSqlSafe(select)).persistent(false);
    Ok(select.fetch_all(connection).await?.pop())
}
