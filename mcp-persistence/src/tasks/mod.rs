//! Tasks, their results and events, and the roll of workers.
//!
//! Each change is one guarded statement, which the modules here build. What goes with it, such as
//! an event, follows in the same transaction if the guard held.

mod change;
mod claim;
mod columns;
mod events;
mod find;
mod payloads;
mod results;
mod scope;
mod workers;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_tasks::{
    Backlog, Change, Claim, Event, Filter, Guard, Settlement, StoreError, Task, TaskSpec, TaskStore,
};
use mcp_transport::wire::Json;
use sqlx::Row;
use sqlx::any::AnyRow;

use self::claim::Claiming;
pub(crate) use self::scope::Scope;
use crate::commit::Write;
use crate::database::Handle;
use crate::engine::Engine;
use crate::statement::Statement;

pub(crate) struct SqlTaskStore(pub(crate) Arc<Handle>, pub(crate) Scope);

#[async_trait]
impl TaskStore for SqlTaskStore {
    async fn insert(
        &self,
        spec: &TaskSpec,
        home: Option<&str>,
        first: &Change,
    ) -> Result<Option<Task>, StoreError> {
        let insert = change::insert(self, spec, home, first)?;
        let rows = self.commit(insert).await?;
        let task = rows.first().map(|row| change::inserted(row, first));
        task.transpose()
    }

    async fn write(&self, id: &str, guard: Guard<'_>, change: &Change) -> Result<bool, StoreError> {
        let write = change::write(self, id, guard, change)?;
        Ok(!self.commit(write).await?.is_empty())
    }

    async fn remove(&self, id: &str, revision: u64) -> Result<bool, StoreError> {
        Ok(!self.commit(change::remove(id, revision)).await?.is_empty())
    }

    async fn payload(&self, id: &str) -> Result<Option<Json>, StoreError> {
        payloads::open(&self.0.cipher, id, self.read(&payloads::parts(id)).await?)
    }

    async fn find(&self, filter: &Filter, limit: usize) -> Result<Vec<Task>, StoreError> {
        let is_lookup = filter.ids.as_ref().is_some_and(|ids| ids.len() == 1);
        let (mut filter, mut tasks) = (filter.clone(), Vec::new());
        // A short page would pass for the last one, so unreadable rows are made up for.
        loop {
            let wanted = limit - tasks.len();
            let select = find::newest(self.0.engine, &self.1, &filter, wanted);
            let rows = self.read(&select).await?;
            if is_lookup {
                return rows.iter().map(columns::task).collect();
            }
            tasks.extend(readable(&rows, columns::task));
            match rows.last() {
                Some(last) if rows.len() == wanted && tasks.len() < limit => {
                    filter.after = Some(columns::position(last).map_err(failed)?);
                }
                _ => return Ok(tasks),
            }
        }
    }

    fn write_failure(&self) -> Option<StoreError> {
        self.0.health.write_failure.borrow().as_ref().map(failed)
    }

    async fn count(&self, filter: &Filter) -> Result<u64, StoreError> {
        let rows = self
            .read(&find::count(self.0.engine, &self.1, filter))
            .await?;
        let count = rows.first().map_or(Ok(0), |row| row.try_get::<i64, _>(0));
        Ok(count.map_err(failed)?.unsigned_abs())
    }

    async fn result(
        &self,
        id: &str,
        max_chars: Option<usize>,
    ) -> Result<Option<String>, StoreError> {
        let parts = self.texts(&results::parts(id, max_chars)).await?;
        Ok(results::join(&parts, max_chars))
    }

    async fn claim(&self, claim: &Claim) -> Result<Vec<Task>, StoreError> {
        let rows = self
            .lease(claim::tasks(self.0.engine, &self.1, claim))
            .await?;
        Ok(readable(&rows, columns::task).collect())
    }

    async fn claim_events(&self, claim: &Claim) -> Result<Vec<Event>, StoreError> {
        let rows = self
            .lease(claim::events(self.0.engine, &self.1, claim))
            .await?;
        Ok(readable(&rows, columns::event).collect())
    }

    async fn settle_event(
        &self,
        event: &Event,
        token: &str,
        settlement: &Settlement,
    ) -> Result<bool, StoreError> {
        let settle = events::settle(self.0.engine, event, token, settlement);
        Ok(!self.commit(settle).await?.is_empty())
    }

    async fn redeliver(&self, id: &str, audience: &str) -> Result<bool, StoreError> {
        let redeliver = events::redeliver(self.0.engine, id, audience);
        Ok(!self.commit(redeliver).await?.is_empty())
    }

    async fn heartbeat(
        &self,
        worker: &str,
        serves: &[String],
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let heartbeat = workers::heartbeat(self.0.engine, &self.1, worker, serves, lifetime);
        self.commit(heartbeat).await.map(drop)
    }

    async fn leave(&self, worker: &str) -> Result<(), StoreError> {
        self.commit(workers::leave(worker)).await.map(drop)
    }

    async fn is_served(&self, upstream: &str) -> Result<bool, StoreError> {
        let serving = workers::serving(self.0.engine, &self.1, upstream);
        Ok(!self.read(&serving).await?.is_empty())
    }

    async fn pinned_to(&self, worker: &str) -> Result<Vec<String>, StoreError> {
        self.texts(&find::pinned_to(worker)).await
    }

    async fn busy_upstreams(&self) -> Result<Vec<String>, StoreError> {
        self.texts(&find::busy_upstreams(&self.1)).await
    }

    async fn backlog(&self) -> Result<Backlog, StoreError> {
        let rows = self.read(&find::backlog(self.0.engine, &self.1)).await?;
        rows.first()
            .map_or(Ok(Backlog::default()), columns::backlog)
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        self.commit(workers::forget_dead(self.0.engine)).await?;
        let purge = change::purge(self.0.engine, limit);
        Ok(self.commit(purge).await?.len())
    }
}

impl SqlTaskStore {
    async fn commit(&self, write: Write) -> Result<Vec<AnyRow>, StoreError> {
        self.0.commit(write).await.map_err(failed)
    }

    async fn read(&self, statement: &Statement) -> Result<Vec<AnyRow>, StoreError> {
        self.0.read(statement).await.map_err(failed)
    }

    /// The first column of each row.
    async fn texts(&self, statement: &Statement) -> Result<Vec<String>, StoreError> {
        let rows = self.read(statement).await?.into_iter();
        rows.map(|row| row.try_get(0).map_err(failed)).collect()
    }

    /// The rows that were leased, longest due first.
    async fn lease(&self, claiming: Claiming) -> Result<Vec<AnyRow>, StoreError> {
        // On SQLite even an update of nothing takes the lock that every process needs to write.
        if self.0.engine == Engine::Sqlite && self.read(&claiming.probe).await?.is_empty() {
            return Ok(Vec::new());
        }
        let mut rows = self.commit(Write::new(claiming.update)).await?;
        rows.sort_by_cached_key(|row| row.try_get::<i64, _>("due_ms").ok());
        Ok(rows)
    }
}

/// One bad row must not hide the others. Each has the task's id as its first column.
fn readable<T>(
    rows: &[AnyRow],
    read: fn(&AnyRow) -> Result<T, StoreError>,
) -> impl Iterator<Item = T> {
    rows.iter().filter_map(move |row| {
        let report = |error: &StoreError| {
            let task = row.try_get::<&str, _>(0).unwrap_or_default();
            tracing::warn!(task, %error, "passing over an unreadable row");
        };
        read(row).inspect_err(report).ok()
    })
}

fn failed(problem: impl Display) -> StoreError {
    StoreError::new(problem.to_string())
}
