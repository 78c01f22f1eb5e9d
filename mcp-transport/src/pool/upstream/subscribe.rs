//! Resource subscriptions that outlive the connection on which they began.

use std::sync::Arc;

use tokio::time::sleep;

use super::Upstream;
use crate::backoff::Backoff;
use crate::pool::slot::Lease;
use crate::wire::RpcError;
use crate::{Error, Partition, Subscription, UpdateSink};

impl Upstream {
    /// Sends updates of `uri` to `sink` until the subscription is dropped or the upstream is retired,
    /// subscribing again on each new connection. The connection does not expire meanwhile.
    pub async fn subscribe(
        self: &Arc<Self>,
        partition: Partition,
        uri: String,
        sink: UpdateSink,
    ) -> Result<Result<Subscription, RpcError>, Error> {
        let upstream = self.clone();
        let mut held = match self.hold(&partition, &uri, &sink).await? {
            Ok(held) => held,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let renew = async move {
            let mut backoff = Backoff::default();
            loop {
                let since = tokio::time::Instant::now();
                held.0.slot.retired.cancelled().await;
                drop(held);
                backoff.reset_if_stable(since.elapsed());
                held = loop {
                    sleep(backoff.next_delay()).await;
                    if let Ok(Ok(held)) = upstream.hold(&partition, &uri, &sink).await {
                        break held;
                    }
                };
            }
        };
        let (subscription, dropped) = Subscription::new();
        self.spawn(async move {
            tokio::select! {
                () = renew => {}
                () = dropped => {}
            }
        });
        Ok(Ok(subscription))
    }

    async fn hold(
        self: &Arc<Self>,
        partition: &Partition,
        uri: &str,
        sink: &UpdateSink,
    ) -> Result<Result<(Lease, Subscription), RpcError>, Error> {
        let lease = self.connect(partition).await?;
        let connection = lease.connection().await?;
        match connection.subscribe(uri, sink.clone()).await? {
            // What we declare comes from the modern connection, which may be alone in having it.
            Err(error) if partition.key.is_legacy && error.code() == RpcError::METHOD_NOT_FOUND => {
                drop(lease);
                Box::pin(self.hold(&partition.clone().in_modern_era(), uri, sink)).await
            }
            subscribed => Ok(subscribed.map(|subscription| (lease, subscription))),
        }
    }
}
