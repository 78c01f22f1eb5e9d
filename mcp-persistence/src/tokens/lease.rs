//! The lock on one row: a lease that is renewed while it is held, and runs out if its holder dies.

use std::sync::Arc;
use std::time::Duration;

use mcp_auth::{LOCK_WAIT, StoreError, random_id};
use tokio::sync::oneshot::{self, Receiver, Sender};
use tokio::time::{Instant, sleep, timeout};

use super::failed;
use crate::commit::Write;
use crate::database::Shared;
use crate::statement::Statement;

/// Shorter than [`LOCK_WAIT`], so that a waiter outlasts a holder that has died.
const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Lease {
    claim: Arc<Claim>,
    /// Dropping this tells the keeper to release the row.
    _held: Receiver<()>,
}

/// One attempt to hold one row.
pub(super) struct Claim {
    pub(super) database: Arc<Shared>,
    pub(super) id: String,
    /// Random and never reused, which is what fences off an earlier holder.
    holder: String,
}

impl Lease {
    pub(super) async fn acquire(database: Arc<Shared>, id: String) -> Result<Self, StoreError> {
        let claim = Arc::new(Claim {
            database,
            id,
            holder: random_id().map_err(failed)?,
        });
        // A task of its own takes the row too, so that a caller who gives up in mid-statement
        // leaves no lease behind.
        let (report, outcome) = oneshot::channel();
        let (holding, held) = oneshot::channel();
        let keeper = claim.clone().keep(report, holding);
        claim.database.keepers.spawn(keeper);
        outcome
            .await
            .map_err(|_| failed("the gateway is stopping"))??;
        Ok(Self { claim, _held: held })
    }

    pub(super) fn claim(&self) -> &Claim {
        &self.claim
    }
}

impl Claim {
    /// Whether `statement`, whose last two parameters are the id and the holder, returned the row.
    pub(super) async fn execute(&self, statement: Statement) -> Result<bool, StoreError> {
        let statement = statement.bind(self.id.clone()).bind(self.holder.clone());
        let rows = self.database.commit(Write::new(statement)).await;
        Ok(!rows.map_err(failed)?.is_empty())
    }

    async fn keep(
        self: Arc<Self>,
        report: Sender<Result<(), StoreError>>,
        mut holding: Sender<()>,
    ) {
        let outcome = self.take(&holding).await;
        let is_taken = outcome.is_ok();
        // Nobody may be waiting any more, and then `holding` is closed too.
        let _ = report.send(outcome);
        if !is_taken {
            return;
        }
        while timeout(RENEW_EVERY, holding.closed()).await.is_err() {
            // A failure is tried again at the next turn; the holder learns of a loss when it saves.
            if let Ok(false) = self.renew().await {
                return;
            }
        }
        // If this fails, the lease runs out by itself.
        let _ = self.release().await;
    }

    async fn take(&self, holding: &Sender<()>) -> Result<(), StoreError> {
        let (now, expiry) = (self.database.engine.now_ms(), self.expiry());
        let statement = format!(
            "INSERT INTO oauth_tokens (id, holder, lease_until_ms) VALUES ($1, $2, {expiry})
             ON CONFLICT (id) DO UPDATE SET holder = $2, lease_until_ms = {expiry}
             WHERE oauth_tokens.lease_until_ms <= {now} RETURNING id"
        );
        let deadline = Instant::now() + LOCK_WAIT;
        let mut pause = FIRST_PAUSE;
        while !holding.is_closed() && Instant::now() < deadline {
            if self.execute(Statement::new(&*statement)).await? {
                return Ok(());
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(StoreError::busy())
    }

    async fn renew(&self) -> Result<bool, StoreError> {
        let statement = format!(
            "UPDATE oauth_tokens SET lease_until_ms = {} WHERE id = $1 AND holder = $2 RETURNING id",
            self.expiry()
        );
        self.execute(Statement::new(statement)).await
    }

    async fn release(&self) -> Result<bool, StoreError> {
        let remove = "DELETE FROM oauth_tokens WHERE id = $1 AND holder = $2 AND sealed IS NULL
                      RETURNING id";
        let free = "UPDATE oauth_tokens SET holder = NULL, lease_until_ms = 0
                    WHERE id = $1 AND holder = $2 RETURNING id";
        Ok(self.execute(Statement::new(remove)).await?
            || self.execute(Statement::new(free)).await?)
    }

    /// An expression for the end of a lease that starts now.
    fn expiry(&self) -> String {
        format!("{} + {}", self.database.engine.now_ms(), LEASE.as_millis())
    }
}
