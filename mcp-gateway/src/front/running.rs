//! The requests of one client that it can still cancel.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_transport::wire::{Json, Notification};
use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone, Default)]
pub(super) struct Running(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    next_serial: u64,
    /// Dropping a sender cancels its request. Keyed by serial, since a client may repeat an id.
    requests: HashMap<u64, (Json, oneshot::Sender<()>)>,
}

struct Registration(Running, u64);

impl Running {
    /// Registers `id` now, so that a cancellation which follows at once finds it, and returns `work`
    /// as a future that ends with `None` when it is cancelled.
    pub(super) fn run<F: Future>(
        &self,
        id: &Json,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        let (cancel, cancelled) = oneshot::channel();
        let mut table = self.0.lock();
        table.next_serial += 1;
        let registration = Registration(self.clone(), table.next_serial);
        table.requests.insert(registration.1, (id.clone(), cancel));
        async move {
            let _registration = registration;
            tokio::select! {
                biased;
                _ = cancelled => None,
                output = work => Some(output),
            }
        }
    }

    pub(super) fn cancel(&self, cancellation: &Notification) {
        let cancelled = cancellation.params.get("requestId");
        self.0
            .lock()
            .requests
            .retain(|_, (id, _)| Some(&*id) != cancelled);
    }

    pub(super) fn cancel_all(&self) {
        self.0.lock().requests.clear();
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.0.lock().requests.remove(&self.1);
    }
}
