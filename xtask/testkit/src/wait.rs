//! Waits that end in a named failure instead of a hang.

use std::time::Duration;

/// The bound on every wait. It is generous because only a failing test reaches it.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// Awaits `future`, and panics naming `what` if that takes longer than [`PATIENCE`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    match tokio::time::timeout(PATIENCE, future).await {
        Ok(value) => value,
        Err(_) => panic!("gave up waiting for {what}"),
    }
}

/// Asks `check` until it has an answer. For a plain condition, end it with `.then_some(())`.
pub async fn eventually<T, Check>(what: &str, mut check: impl FnMut() -> Check) -> T
where
    Check: Future<Output = Option<T>>,
{
    within(what, async {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(value) = check().await {
                return value;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(25));
        }
    })
    .await
}
