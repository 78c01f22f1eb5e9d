//! The end of a gateway's background work.

use tokio_util::sync::CancellationToken;

/// A signal that the gateway is stopping. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Shutdown(pub(crate) CancellationToken);

impl Shutdown {
    /// Runs `task` until it finishes or the gateway shuts down.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
