//! An empty database for each part of the run.

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use testkit::Postgres;

/// Returns its URL.
pub(super) async fn create(postgres: &Postgres, name: &str) -> anyhow::Result<String> {
    let mut connection = PgConnection::connect(&postgres.url()).await?;
    let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
    create.execute(&mut connection).await?;
    Ok(postgres.url_of(name))
}
