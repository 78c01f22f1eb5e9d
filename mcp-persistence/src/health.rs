//! Noticing that the database is away or cannot be written, and that it is back.
//!
//! A statement may wait long for a server that is busy. So a connection of its own asks whether the
//! server answers at all, and while it does not, every statement soon fails.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use mcp_auth::random_id;
use sqlx::any::AnyConnectOptions;
use sqlx::{AnyConnection, ConnectOptions, raw_sql};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::commit::Write;
use crate::database::Shared;
use crate::engine::Engine;
use crate::statement::Statement;
use crate::{DatabaseError, pooler};

/// With [`PATIENCE`], under the two seconds in which an outage is to be noticed.
const PING_INTERVAL: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_millis(1300);
/// What a statement that begins in an outage is given, since that may just have ended.
const GRACE: Duration = Duration::from_millis(400);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);
/// How long after the last failed write the database is tried with one of [`TRIAL_BYTES`].
const TRIAL_DELAY: Duration = Duration::from_secs(3);
/// A small write can fit into the pages that a full disk already has.
const TRIAL_BYTES: usize = 256 * 1024;
const TOO_MANY_CONNECTIONS: &str = "53300";

#[derive(Default)]
pub(crate) struct Health {
    outage: watch::Sender<Option<DatabaseError>>,
    /// Set while the disk is full, or the database is read-only.
    pub(crate) write_failure: watch::Sender<Option<DatabaseError>>,
    /// Counts the statements that have been answered.
    pub(crate) answers: AtomicU64,
}

impl Health {
    /// Waits until the server is away.
    pub(crate) async fn outage(&self) -> DatabaseError {
        let mut outages = self.outage.subscribe();
        if outages.borrow().is_some() {
            sleep(GRACE).await;
        }
        loop {
            if let Some(error) = outages.borrow_and_update().clone() {
                return error;
            }
            let _ = outages.changed().await;
        }
    }
}

impl Shared {
    /// Pings PostgreSQL for ever, at first on `connection`.
    pub(crate) async fn watch_server(
        self: Arc<Self>,
        connection: AnyConnection,
        options: AnyConnectOptions,
    ) {
        let mut connection = Some(connection);
        loop {
            let answers = self.health.answers.load(Relaxed);
            let pinged = self.ping(connection.take(), &options);
            let mut pinged = pin!(timeout(self.connect_limit, pinged));
            let outcome = match timeout(PATIENCE, &mut pinged).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    if self.health.answers.load(Relaxed) == answers {
                        self.note_outage(DatabaseError::no_answer(PATIENCE));
                    }
                    pinged.await
                }
            };
            match outcome {
                Ok(Ok(working)) => connection = Some(working),
                Ok(Err(error)) if code_of(&error).as_deref() == Some(TOO_MANY_CONNECTIONS) => {}
                Ok(Err(error)) => {
                    self.note_outage(self.explain(&error));
                    sleep(RECONNECT_INTERVAL).await;
                    continue;
                }
                Err(_) => continue,
            }
            self.health
                .outage
                .send_if_modified(|it| it.take().is_some());
            sleep(PING_INTERVAL).await;
        }
    }

    /// A connection that has just answered.
    async fn ping(
        &self,
        kept: Option<AnyConnection>,
        options: &AnyConnectOptions,
    ) -> sqlx::Result<AnyConnection> {
        if let Some(mut kept) = kept
            && raw_sql("SELECT 1").execute(&mut kept).await.is_ok()
        {
            return Ok(kept);
        }
        self.drop_idle_connections();
        let mut connection = options.connect().await?;
        let is_pooled = pooler::shares_sessions(&mut connection, options).await?;
        self.is_pooled.fetch_or(is_pooled, Relaxed);
        Ok(connection)
    }

    fn note_outage(&self, error: DatabaseError) {
        self.health.outage.send_replace(Some(error));
        self.drop_idle_connections();
    }

    /// They are dead, and the pool would take long to find that out.
    fn drop_idle_connections(&self) {
        std::iter::from_fn(|| self.pool.try_acquire()).for_each(|it| drop(it.detach()));
    }

    /// Clears each failure to write once a trial succeeds, for ever.
    pub(crate) async fn watch_writes(self: Arc<Self>) {
        let mut failures = self.health.write_failure.subscribe();
        loop {
            let _ = failures.wait_for(Option::is_some).await;
            while timeout(TRIAL_DELAY, failures.changed()).await.is_ok() {}
            if self.try_to_write().await.is_some() {
                self.health.write_failure.send_replace(None);
            }
        }
    }

    /// Enrols a worker that is long dead, and takes it off the roll again.
    async fn try_to_write(self: &Arc<Self>) -> Option<()> {
        let (id, mut serves) = (random_id().ok()?, Vec::new());
        // PostgreSQL would compress anything less random.
        while serves.len() * id.len() < TRIAL_BYTES {
            serves.push(random_id().ok()?);
        }
        let insert = Statement::new(
            "INSERT INTO task_workers (id, serves, alive_until_ms, steady_from_ms, steady_until_ms)
             VALUES ($1, $2, 0, 0, 0)",
        );
        let insert = insert
            .bind(id.clone())
            .bind(serde_json::to_string(&serves).ok()?);
        self.commit(Write::new(insert)).await.ok()?;
        let delete = Statement::new("DELETE FROM task_workers WHERE id = $1").bind(id);
        self.commit(Write::new(delete)).await.ok().map(drop)
    }
}

/// Whether `error` says that the disk is full or failing, or that the database is read-only.
pub(crate) fn is_write_failure(engine: Engine, error: &sqlx::Error) -> bool {
    code_of(error).is_some_and(|code| match engine {
        Engine::Sqlite => code
            .parse::<u32>()
            .is_ok_and(|code| matches!(code & 0xff, 8 | 10 | 13)),
        Engine::Postgres => matches!(&*code, "25006" | "53100" | "58030"),
    })
}

fn code_of(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}
