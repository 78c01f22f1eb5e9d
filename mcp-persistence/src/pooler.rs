//! PgBouncer and its like, between us and PostgreSQL.
//!
//! The driver numbers its prepared statements from 1 on each connection. A pooler that lends one
//! server session to several of them would have values bound to another's statement.

use sqlx::any::AnyConnectOptions;
use sqlx::{AnyConnection, ConnectOptions, Connection, Row, raw_sql};

use crate::DatabaseError;

/// A pooler lends the session that was last returned, or each in turn. Either shows in a few rounds.
const ROUNDS: usize = 4;

/// Whether the session behind `connection` may change, or serve others too.
pub(crate) async fn shares_sessions(
    connection: &mut AnyConnection,
    options: &AnyConnectOptions,
) -> sqlx::Result<bool> {
    let mut other = options.connect().await?;
    let mut seen = Vec::new();
    for _ in 0..ROUNDS {
        seen.push([session_of(connection).await?, session_of(&mut other).await?]);
    }
    other.close().await?;
    Ok(seen
        .iter()
        .any(|pair| pair[0] == pair[1] || *pair != seen[0]))
}

async fn session_of(connection: &mut AnyConnection) -> sqlx::Result<String> {
    let row = raw_sql("SELECT CAST(pg_backend_pid() AS TEXT)")
        .fetch_one(connection)
        .await?;
    row.try_get(0)
}

/// What to change, if `error` is PgBouncer's refusal of something that we need. It gives them all
/// one code.
pub(crate) fn remedy(error: &sqlx::Error) -> Option<DatabaseError> {
    let message = error.as_database_error()?.message();
    let remedy = match message.strip_prefix("unsupported startup parameter: ") {
        Some(name) => format!("add `{name:.40}` to `ignore_startup_parameters` in pgbouncer.ini"),
        None if message.contains("statement pooling") => {
            "set `pool_mode` to `transaction` or `session`".into()
        }
        None => return None,
    };
    Some(DatabaseError::Pooler(remedy))
}
