//! Noticing that a server leaves calls waiting and answers nothing at all, so that its state says so.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;

use super::Session;
use super::pending::Deadline;
use crate::ErrorKind;
use crate::wire::Object;

/// How long a ping may take, and the pause before the next.
const PING_WAIT: Duration = Duration::from_secs(2);

impl Session {
    /// Pings the server whenever a call has long been quiet. While that goes unanswered too, the
    /// connection counts as stalled. Nothing is cancelled, since the server may only be busy.
    pub(super) async fn watch_for_stalls(self: Arc<Self>) {
        loop {
            self.router().quiet_call.notified().await;
            // Boxed, since an idle session should hold little.
            Box::pin(self.follow_silence()).await;
        }
    }

    async fn follow_silence(&self) {
        let router = self.router();
        let heard = || router.messages_received.load(Ordering::Relaxed);
        let (heard_before, mut stall) = (heard(), None);
        let is_awaited =
            || self.has_calls() || router.received_at_timeout.load(Ordering::Relaxed) == heard();
        while heard() == heard_before && is_awaited() {
            let deadline = Deadline::Fixed(PING_WAIT, "ping");
            let reply = self.ask(self.ping_method(), Object::new(), deadline).await;
            if heard() != heard_before || !reply.is_err_and(|it| it.kind() == ErrorKind::Timeout) {
                return;
            }
            stall.get_or_insert_with(|| {
                tracing::warn!(
                    server = router.server(),
                    "stalled: it answers no call or ping"
                );
                router.target.stalls.begin()
            });
            sleep(PING_WAIT).await;
        }
    }
}
