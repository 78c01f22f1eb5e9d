//! Group commit: writes that are waiting at the same time share a transaction, and so one flush to
//! disk. Nothing waits in order to be grouped, and nobody hears of success before the commit.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use crate::DatabaseError;
use crate::database::{BUSY_PAUSE, STATEMENT_LIMIT, Shared, is_busy};
use crate::engine::Engine;
use crate::statement::Statement;

const MAX_QUEUED: usize = 4096;
const MAX_GROUP: usize = 128;
/// Transactions in progress at once, which hide the round trips to the server.
const POSTGRES_LANES: usize = 3;

/// Statements that take effect together or not at all.
#[derive(Default)]
pub(crate) struct Write {
    /// Its rows are the outcome. If it returns none, the rest is not run.
    guard: Option<Statement>,
    then: Vec<Statement>,
    /// The one task whose rows it locks, if it is that small.
    task: Option<String>,
}

/// The writes that wait for a transaction.
pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    room: Arc<Semaphore>,
}

struct Waiting {
    jobs: VecDeque<Job>,
    /// How many more tasks may be working off `jobs`. While there are any, one is.
    idle_lanes: usize,
}

struct Job {
    write: Write,
    reply: oneshot::Sender<Result<Vec<AnyRow>, DatabaseError>>,
    _room: OwnedSemaphorePermit,
}

/// Rolls back by disconnecting, which is sure to work even after a full disk or a timeout.
pub(crate) struct Transaction {
    pub(crate) connection: PoolConnection<Any>,
    is_committed: bool,
}

enum Failure {
    /// The job at this index failed, and nothing was committed.
    Job(usize, DatabaseError),
    /// No transaction could be started.
    Begin(DatabaseError),
    /// The commit may or may not have happened.
    Commit(DatabaseError),
}

impl Write {
    pub(crate) fn new(guard: Statement) -> Self {
        Self {
            guard: Some(guard),
            ..Self::default()
        }
    }

    pub(crate) fn unguarded(statements: impl IntoIterator<Item = Statement>) -> Self {
        Self::default().then(statements)
    }

    /// Adds statements that run only if the guard returned a row.
    pub(crate) fn then(mut self, statements: impl IntoIterator<Item = Statement>) -> Self {
        self.then.extend(statements);
        self
    }

    /// Says that it is brief, and can wait for no lock but those on this task's rows.
    pub(crate) fn confined_to(mut self, task: &str) -> Self {
        self.task = Some(task.into());
        self
    }
}

impl Queue {
    pub(crate) fn new(engine: Engine) -> Self {
        let idle_lanes = match engine {
            Engine::Sqlite => 1,
            Engine::Postgres => POSTGRES_LANES,
        };
        let jobs = VecDeque::new();
        Self {
            waiting: Mutex::new(Waiting { jobs, idle_lanes }),
            room: Arc::new(Semaphore::new(MAX_QUEUED)),
        }
    }

    /// Adds `job`. True if that takes an idle lane, which the caller must then work.
    fn push(&self, job: Job) -> bool {
        let mut waiting = self.waiting.lock();
        waiting.jobs.push_back(job);
        let is_one_idle = waiting.idle_lanes > 0;
        waiting.idle_lanes -= usize::from(is_one_idle);
        is_one_idle
    }

    /// The first job of a lane's next group. With none, the lane is idle.
    fn next(&self) -> Option<Job> {
        let mut waiting = self.waiting.lock();
        let job = waiting.pop();
        waiting.idle_lanes += usize::from(job.is_none());
        job
    }

    /// Fills `group` up to `size`.
    fn fill(&self, group: &mut Vec<Job>, size: usize) {
        let (mut waiting, room) = (self.waiting.lock(), size.saturating_sub(group.len()));
        group.extend(std::iter::from_fn(|| waiting.pop()).take(room));
    }
}

impl Waiting {
    /// The next job whose caller has not gone.
    fn pop(&mut self) -> Option<Job> {
        std::iter::from_fn(|| self.jobs.pop_front()).find(|job| !job.reply.is_closed())
    }
}

impl Shared {
    /// Commits `write`, and gives the rows of its guard. The work is done by a task of its
    /// own, so a caller that gives up disturbs no other.
    pub(crate) async fn commit(
        self: &Arc<Self>,
        write: Write,
    ) -> Result<Vec<AnyRow>, DatabaseError> {
        let failed = |problem: &str| DatabaseError::Failed(problem.into());
        let room = timeout(STATEMENT_LIMIT, self.queue.room.clone().acquire_owned()).await;
        let room = room.ok().and_then(Result::ok);
        let _room = room.ok_or_else(|| failed("too many writes are waiting"))?;
        let (reply, outcome) = oneshot::channel();
        let database = self.clone();
        let job = Job {
            write,
            reply,
            _room,
        };
        // On PostgreSQL a write that may lock anything could deadlock with a group, and has no need
        // of one: the server itself shares a flush among concurrent commits.
        if self.engine == Engine::Postgres && job.write.task.is_none() {
            (self.keepers).spawn(async move { database.settle(vec![job], None).await });
        } else if self.queue.push(job) {
            self.keepers.spawn(async move {
                while let Some(job) = database.queue.next() {
                    database.settle(vec![job], Some(&database.queue)).await;
                }
            });
        }
        let outcome = outcome.await;
        outcome.map_err(|_| failed("the gateway is stopping"))?
    }

    /// Answers every job in `group`, and those that join it from `queue`. One that fails is left
    /// out, and the others are run again.
    async fn settle(&self, mut group: Vec<Job>, queue: Option<&Queue>) {
        while !group.is_empty() {
            let error = match self.attempt(&mut group, queue).await {
                Ok(outcomes) => {
                    for (job, rows) in group.into_iter().zip(outcomes) {
                        let _ = job.reply.send(Ok(rows));
                    }
                    return;
                }
                Err(Failure::Job(index, error)) => {
                    let _ = group.remove(index).reply.send(Err(error));
                    continue;
                }
                Err(Failure::Begin(error)) => {
                    // Else each in turn would wait as long, to learn the same.
                    queue.inspect(|queue| queue.fill(&mut group, usize::MAX));
                    error
                }
                Err(Failure::Commit(error)) => error,
            };
            for job in group.drain(..) {
                let _ = job.reply.send(Err(error.clone()));
            }
        }
    }

    async fn attempt(
        &self,
        group: &mut Vec<Job>,
        queue: Option<&Queue>,
    ) -> Result<Vec<Vec<AnyRow>>, Failure> {
        let connection = self.run(self.pool.acquire()).await;
        let mut transaction = Transaction::on(connection.map_err(Failure::Begin)?);
        let connection = &mut *transaction.connection;
        let begun = self.run(begin(connection, self.engine)).await;
        begun.map_err(Failure::Begin)?;
        queue.inspect(|queue| queue.fill(group, MAX_GROUP));
        if self.engine == Engine::Postgres {
            // Groups that take their row locks in one order cannot deadlock.
            group.sort_by(|a, b| a.write.task.cmp(&b.write.task));
        }
        let mut outcomes = Vec::with_capacity(group.len());
        while let Some(job) = group.get(outcomes.len()) {
            let rows = self.apply(connection, &job.write).await;
            outcomes.push(rows.map_err(|error| Failure::Job(outcomes.len(), error))?);
            // With no row locks to keep in order, latecomers can share this flush too.
            if self.engine == Engine::Sqlite {
                queue.inspect(|queue| queue.fill(group, MAX_GROUP));
            }
        }
        self.run(transaction.commit())
            .await
            .map_err(Failure::Commit)?;
        Ok(outcomes)
    }

    async fn apply(
        &self,
        connection: &mut AnyConnection,
        write: &Write,
    ) -> Result<Vec<AnyRow>, DatabaseError> {
        let mut rows = Vec::new();
        if let Some(guard) = &write.guard {
            rows = self.run(guard.fetch(self, &mut *connection)).await?;
            if rows.is_empty() {
                return Ok(rows);
            }
        }
        for statement in &write.then {
            self.run(statement.fetch(self, &mut *connection)).await?;
        }
        Ok(rows)
    }
}

impl Transaction {
    /// For the transaction that is about to begin on `connection`.
    pub(crate) fn on(connection: PoolConnection<Any>) -> Self {
        Self {
            connection,
            is_committed: false,
        }
    }

    pub(crate) async fn commit(mut self) -> sqlx::Result<()> {
        sqlx::raw_sql("COMMIT")
            .execute(&mut *self.connection)
            .await?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.is_committed {
            self.connection.close_on_drop();
        }
    }
}

async fn begin(connection: &mut AnyConnection, engine: Engine) -> sqlx::Result<()> {
    loop {
        let begin = sqlx::raw_sql(engine.begin_write());
        match begin.execute(&mut *connection).await {
            // Other processes have kept the file busy for as long as SQLite itself will wait.
            Err(error) if engine == Engine::Sqlite && is_busy(&error) => sleep(BUSY_PAUSE).await,
            outcome => return outcome.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::{Database, Key, Location};

    /// A queue that had no room would let in one write for each commit, and so group none.
    #[tokio::test]
    async fn writes_that_never_pause_hold_room_only_while_they_wait() {
        const WRITERS: usize = 2 * MAX_GROUP;
        let directory = tempfile::tempdir().unwrap();
        let location = Location::sqlite(directory.path().join("db"));
        let database = Database::open(&location, &Key::random().unwrap())
            .await
            .unwrap();
        let most_held = AtomicUsize::new(0);
        let writer = |_| async {
            for _ in 0..8 {
                database
                    .0
                    .commit(Write::new(Statement::new("SELECT 1")))
                    .await
                    .unwrap();
                most_held.fetch_max(
                    MAX_QUEUED - database.0.queue.room.available_permits(),
                    Relaxed,
                );
            }
        };
        futures_util::future::join_all((0..WRITERS).map(writer)).await;
        assert!(most_held.into_inner() <= WRITERS);
    }
}
