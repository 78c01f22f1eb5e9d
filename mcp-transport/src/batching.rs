//! Lets requests that are in progress together write in a row.

use std::sync::Arc;

/// With fewer requests in progress, stepping aside only adds to the latency.
const LEAST_BATCH: usize = 4;

/// Counts the requests that are in progress in one place.
///
/// Under load it is cheaper to prepare every request that is ready and then write them all, than to
/// alternate: each half runs from warm caches, and the peer is woken once.
#[derive(Debug, Default)]
pub struct WriteBatch(Arc<()>);

/// One request of a [`WriteBatch`], until this is dropped.
#[derive(Debug)]
pub struct BatchMember(Arc<()>);

impl WriteBatch {
    /// Counts one more request.
    pub fn join(&self) -> BatchMember {
        BatchMember(self.0.clone())
    }
}

impl BatchMember {
    /// Await this just before a write. If there are several members, the tasks that are ready run first.
    pub async fn before_write(&self) {
        if Arc::strong_count(&self.0) > LEAST_BATCH {
            tokio::task::yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_request_steps_aside_only_among_several() {
        let batch = WriteBatch::default();
        let mut members = Vec::from_iter((1..LEAST_BATCH).map(|_| batch.join()));
        assert!(members[0].before_write().now_or_never().is_some());
        members.push(batch.join());
        assert!(members[0].before_write().now_or_never().is_none());
    }
}
