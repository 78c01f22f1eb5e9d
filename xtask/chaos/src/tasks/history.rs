//! Every committed write to a task, which triggers record in the throwaway database.
//!
//! The last state cannot show a stale write, since the next poll would cover it up.

use std::collections::HashMap;

use serde_json::Value;
use sqlx::{Connection, PgConnection};

/// The writes to one task hold its row's lock, so their serial numbers are in the order of commits.
const TRIGGERS: &str = "
    CREATE TABLE history (
        serial BIGSERIAL, transaction BIGINT DEFAULT txid_current(),
        task_id TEXT, status TEXT, result TEXT);
    CREATE FUNCTION note_state() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO history (task_id, status) VALUES (NEW.id, NEW.state::json ->> 'status');
        RETURN NULL;
    END $$;
    CREATE FUNCTION note_result() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO history (task_id, result) VALUES (NEW.task_id, NEW.content);
        RETURN NULL;
    END $$;
    CREATE TRIGGER history AFTER INSERT OR UPDATE OF state ON tasks
        FOR EACH ROW EXECUTE FUNCTION note_state();
    CREATE TRIGGER history AFTER INSERT OR UPDATE ON task_results
        FOR EACH ROW EXECUTE FUNCTION note_result();";

/// Each task's writes, oldest first.
pub(super) type History = HashMap<String, Vec<Write>>;

/// A write of a task's state, or of its result.
#[derive(Debug)]
pub(super) struct Write {
    pub(super) transaction: i64,
    pub(super) status: Option<String>,
    pub(super) result: Option<Value>,
}

/// The gateway must have made its tables.
pub(super) async fn record(url: &str) -> anyhow::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::raw_sql(TRIGGERS).execute(&mut connection).await?;
    Ok(())
}

pub(super) async fn read(url: &str) -> anyhow::Result<History> {
    let mut connection = PgConnection::connect(url).await?;
    let select = "SELECT task_id, transaction, status, result FROM history ORDER BY serial";
    let rows: Vec<(String, i64, Option<String>, Option<String>)> =
        sqlx::query_as(select).fetch_all(&mut connection).await?;
    let mut history = History::new();
    for (task, transaction, status, result) in rows {
        history.entry(task).or_default().push(Write {
            transaction,
            status,
            result: result.map(|it| serde_json::from_str(&it)).transpose()?,
        });
    }
    Ok(history)
}

pub(super) fn is_terminal(status: &str) -> bool {
    matches!(status, "completed" | "failed" | "cancelled")
}
