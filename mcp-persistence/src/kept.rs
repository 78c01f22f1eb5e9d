//! Kept tool results: a row for each, and its text in encrypted parts.
//!
//! The row comes first and reserves the quota. The parts follow in short transactions, so that a large
//! result holds up no other write, and the last step makes the row visible.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use mcp_tasks::kept::{KeptError, Lookup, NewResult, ResultStore, Stored};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::commit::Write;
use crate::database::Handle;
use crate::statement::{Statement, millis, number};

const RESULTS: &str = "kept_results";
const PARTS: &str = "kept_result_parts";
const PARTS_PER_WRITE: usize = 16;
/// The most rows that one statement deletes.
const PURGE_BATCH: usize = 128;
/// How long a result that was never completed holds its quota.
const RESERVATION_MS: i64 = 120_000;

pub(crate) struct SqlResultStore(pub(crate) Arc<Handle>);

#[async_trait]
impl ResultStore for SqlResultStore {
    async fn insert(&self, new: &NewResult<'_>) -> Result<Stored, KeptError> {
        self.reserve(new).await?;
        let mut numbered = new.parts.each().enumerate().peekable();
        while numbered.peek().is_some() {
            let batch = numbered.by_ref().take(PARTS_PER_WRITE);
            let inserts = batch.map(|(part, text)| self.insert_part(new.id, part, &text));
            self.write_sealed(inserts.collect::<Result<_, _>>()?)
                .await?;
        }
        let now = self.0.engine.now_ms();
        let complete = Statement::new(format!(
            "UPDATE {RESULTS} SET is_complete = 1, expires_ms = {now} + $2
             WHERE id = $1 AND expires_ms > {now} RETURNING {}",
            self.columns()
        ));
        let complete = complete.bind(new.id.to_owned()).bind(millis(new.lifetime));
        let rows = (self.0.commit(Write::new(complete)).await).map_err(KeptError::store)?;
        let lapsed = || KeptError::store("the result took too long to write");
        self.stored_in(rows.first().ok_or_else(lapsed)?)
    }

    async fn find(&self, owner: &str, lookup: Lookup<'_>) -> Result<Option<Stored>, KeptError> {
        let (column, value) = match lookup {
            Lookup::Id(id) => ("id", id.to_owned()),
            Lookup::Name(name) => ("name_key", self.name_key(owner, name)),
        };
        let select = Statement::new(format!(
            "SELECT {} FROM {RESULTS} WHERE {column} = $1 AND user_key = $2 AND is_complete = 1
             ORDER BY expires_ms DESC LIMIT 1",
            self.columns()
        ));
        let rows = (self.read(select.bind(value).bind(self.user_key(owner)))).await?;
        rows.first().map(|row| self.stored_in(row)).transpose()
    }

    async fn parts(&self, id: &str, numbers: Range<usize>) -> Result<Vec<String>, KeptError> {
        let select = Statement::new(format!(
            "SELECT sealed FROM {PARTS} WHERE result_id = $1 AND part >= $2 AND part < $3 ORDER BY part"
        ));
        let select = select.bind(id.to_owned()).bind(number(numbers.start));
        let rows = self.read(select.bind(number(numbers.end))).await?;
        let open = |(row, part)| self.open(PARTS, &part_name(id, part), row);
        rows.iter().zip(numbers).map(open).collect()
    }

    async fn purge(&self) -> Result<(), KeptError> {
        let parts = Statement::new(format!(
            "SELECT id FROM {PARTS} WHERE result_id IN
             (SELECT id FROM {RESULTS} WHERE expires_ms <= {}) LIMIT {PURGE_BATCH}",
            self.0.engine.now_ms()
        ));
        self.0
            .delete_all(PARTS, parts, PURGE_BATCH)
            .await
            .map_err(KeptError::store)?;
        self.0
            .purge(RESULTS, PURGE_BATCH)
            .await
            .map_err(KeptError::store)
    }
}

impl SqlResultStore {
    /// Adds the row of `new`, while nobody else adds one for its owner, so that their sum holds.
    async fn reserve(&self, new: &NewResult<'_>) -> Result<(), KeptError> {
        let (engine, user) = (self.0.engine, self.user_key(new.owner));
        let now = engine.now_ms();
        let insert = Statement::new(format!(
            "INSERT INTO {RESULTS} (id, user_key, name_key, bytes, expires_ms, sealed)
             SELECT $1, $2, $3, $4, {now} + {RESERVATION_MS}, $6
             WHERE $4 + (SELECT COALESCE(SUM(bytes), 0) FROM {RESULTS}
                         WHERE user_key = $2 AND expires_ms > {now}) <= $5"
        ));
        let insert = (insert.bind(new.id.to_owned()).bind(user.clone()))
            .bind(new.name.map(|name| self.name_key(new.owner, name)))
            .bind(number(new.cost()))
            .bind(number(new.quota_bytes))
            .bind(self.seal(RESULTS, new.id, new.record)?);
        let turn = engine.take_turn().map(|sql| Statement::new(sql).bind(user));
        self.write_sealed(turn.into_iter().chain([insert]).collect())
            .await?;
        let select = Statement::new(format!("SELECT id FROM {RESULTS} WHERE id = $1"));
        let rows = self.read(select.bind(new.id.to_owned())).await?;
        rows.first().map(drop).ok_or(KeptError::OverQuota)
    }

    fn insert_part(&self, id: &str, part: usize, text: &str) -> Result<Statement, KeptError> {
        let insert = Statement::new(format!(
            "INSERT INTO {PARTS} (result_id, part, id, sealed) VALUES ($1, $2, $3, $4)"
        ));
        let name = part_name(id, part);
        let sealed = self.seal(PARTS, &name, text)?;
        let insert = insert.bind(id.to_owned()).bind(number(part));
        Ok(insert.bind(name).bind(sealed))
    }

    /// What [`SqlResultStore::stored_in`] reads.
    fn columns(&self) -> String {
        let now = self.0.engine.now_ms();
        format!("id, expires_ms, {now} AS now_ms, sealed")
    }

    fn stored_in(&self, row: &AnyRow) -> Result<Stored, KeptError> {
        let id: String = row.try_get("id").map_err(KeptError::store)?;
        let time = |column| row.try_get::<i64, _>(column).map_err(KeptError::store);
        let expires_ms = time("expires_ms")?;
        Ok(Stored {
            record: self.open(RESULTS, &id, row)?,
            expires_at: UNIX_EPOCH + Duration::from_millis(expires_ms.unsigned_abs()),
            is_expired: expires_ms <= time("now_ms")?,
            id,
        })
    }

    fn seal(&self, table: &str, name: &str, text: &str) -> Result<String, KeptError> {
        let sealed = self.0.cipher.seal(table, name, text.into());
        sealed.map_err(|_| KeptError::store("cannot encrypt"))
    }

    fn open(&self, table: &str, name: &str, row: &AnyRow) -> Result<String, KeptError> {
        let sealed = row.try_get("sealed").map_err(KeptError::store)?;
        let bytes = self.0.cipher.open(table, name, sealed);
        let text = bytes.and_then(|it| String::from_utf8(it).map_err(|_| "is not text"));
        text.map_err(|problem| KeptError::store(format_args!("the result {problem}")))
    }

    fn user_key(&self, user: &str) -> String {
        (self.0.cipher).row_name(format!("results of {user}").as_bytes())
    }

    fn name_key(&self, user: &str, name: &str) -> String {
        (self.0.cipher).row_name(format!("result {name} of {user}").as_bytes())
    }

    async fn read(&self, select: Statement) -> Result<Vec<AnyRow>, KeptError> {
        self.0.read(&select).await.map_err(KeptError::store)
    }

    async fn write_sealed(&self, inserts: Vec<Statement>) -> Result<(), KeptError> {
        (self.0.commit_sealed(inserts).await).map_err(KeptError::store)
    }
}

/// Binds a part to its result and its place.
fn part_name(id: &str, part: usize) -> String {
    format!("{id}/{part}")
}
