//! What is done to the database, of which plain calls must feel nothing.

use std::time::Duration;

use fastrand::Rng;
use testkit::{Gateway, Method, Postgres, Signal, eventually};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::verdict::Verdict;

const SLOWEST_FAILURE: Duration = Duration::from_secs(2);
/// Needs the database.
const ROUTE: &str = "/api/mcp/tasks";

#[derive(Default)]
pub(crate) struct Outages {
    count: usize,
    slowest_failure: Duration,
    /// The outages that the route or the probe did not report.
    unreported: Vec<String>,
}

/// Crashes and freezes `postgres` in turn until `done`, and leaves it down, as it found it.
pub(crate) async fn inflict(
    postgres: &mut Postgres,
    gateway: &Gateway,
    mut random: Rng,
    done: &CancellationToken,
) -> anyhow::Result<Outages> {
    let status = async |path| {
        Some(
            gateway
                .admin(Method::GET, path)
                .send()
                .await
                .ok()?
                .status()
                .as_u16(),
        )
    };
    let is_back =
        async || ([status(ROUTE).await, status("/readyz").await] == [Some(200); 2]).then_some(());
    let mut outages = Outages::default();
    postgres.recover().await;
    while outages.count < 2 || !done.is_cancelled() {
        eventually("the database to be used again", is_back).await;
        sleep(Duration::from_millis(random.u64(500..4000))).await;
        let is_frozen = outages.count % 2 == 1;
        if is_frozen {
            postgres.signal_all(Signal::STOP);
        } else {
            postgres.crash();
        }
        let since = Instant::now();
        let failure = status(ROUTE).await;
        outages.slowest_failure = outages.slowest_failure.max(since.elapsed());
        // The probe's last answer stands for a second.
        sleep(Duration::from_secs(1)).await;
        let seen = [failure, status("/readyz").await];
        outages
            .unreported
            .extend((seen != [Some(503); 2]).then(|| format!("{seen:?}")));
        outages.count += 1;
        if is_frozen {
            postgres.signal_all(Signal::CONT);
        } else {
            postgres.recover().await;
        }
    }
    eventually("the database to be used again", is_back).await;
    postgres.crash();
    Ok(outages)
}

impl Outages {
    pub(crate) fn judge(&self, verdict: &mut Verdict) {
        let (count, slowest) = (self.count, self.slowest_failure);
        verdict.none(
            &format!("of {count} outages of the database did not show"),
            &self.unreported,
        );
        let text =
            format!("what needs it failed within {slowest:.2?} (at most {SLOWEST_FAILURE:?})");
        verdict.check(slowest <= SLOWEST_FAILURE, text);
    }
}
