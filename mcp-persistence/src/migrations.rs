//! The schema, and bringing a database up to it.

use sqlx::{AnyConnection, Connection, query, query_scalar};

use crate::DatabaseError;
use crate::engine::Engine;

/// Entry N holds the statements that lead from version N to N + 1, on both engines. A released
/// entry never changes: add another.
const MIGRATIONS: &[&[&str]] = &[&[
    "CREATE TABLE gateway_key (key_id TEXT NOT NULL PRIMARY KEY)",
    "CREATE TABLE oauth_tokens (
        id TEXT NOT NULL PRIMARY KEY,
        sealed TEXT,
        holder TEXT,
        lease_until_ms BIGINT NOT NULL
    )",
]];

/// Migrates, then checks the key or, in a new database, records it. It is all one transaction that
/// other starts wait for, so a database that is refused (the inner error) stays as it was.
pub(crate) async fn run(
    connection: &mut AnyConnection,
    engine: Engine,
    key_id: &str,
) -> sqlx::Result<Result<(), DatabaseError>> {
    let mut transaction = connection.begin_with(engine.begin_migration()).await?;
    if let Some(statement) = engine.exclude_migrations() {
        query(statement).execute(&mut *transaction).await?;
    }
    let mut verdict = migrate(&mut transaction).await?;
    if verdict.is_ok() {
        verdict = check_key(&mut transaction, key_id).await?;
    }
    match verdict {
        Ok(()) => transaction.commit().await?,
        Err(_) => transaction.rollback().await?,
    }
    Ok(verdict)
}

async fn migrate(connection: &mut AnyConnection) -> sqlx::Result<Result<(), DatabaseError>> {
    query("CREATE TABLE IF NOT EXISTS gateway_schema (version BIGINT NOT NULL PRIMARY KEY)")
        .execute(&mut *connection)
        .await?;
    let found: i64 = query_scalar("SELECT COALESCE(MAX(version), 0) FROM gateway_schema")
        .fetch_one(&mut *connection)
        .await?;
    let known = MIGRATIONS.len() as i64;
    if found > known {
        return Ok(Err(DatabaseError::NewerSchema { found, known }));
    }
    for version in found.max(0)..known {
        for statement in MIGRATIONS[version as usize] {
            query(*statement).execute(&mut *connection).await?;
        }
        query("INSERT INTO gateway_schema (version) VALUES ($1)")
            .bind(version + 1)
            .execute(&mut *connection)
            .await?;
    }
    Ok(Ok(()))
}

async fn check_key(
    connection: &mut AnyConnection,
    ours: &str,
) -> sqlx::Result<Result<(), DatabaseError>> {
    let found: Option<String> = query_scalar("SELECT key_id FROM gateway_key")
        .fetch_optional(&mut *connection)
        .await?;
    match found {
        Some(found) if found == ours => {}
        Some(found) => {
            let ours = ours.to_owned();
            return Ok(Err(DatabaseError::WrongKey { found, ours }));
        }
        None => {
            let insert = query("INSERT INTO gateway_key (key_id) VALUES ($1)");
            insert.bind(ours).execute(connection).await?;
        }
    }
    Ok(Ok(()))
}
