//! Shares a number of places, such as one server's calls, among those who want them.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use mcp_config::fairness::is_within_share;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

const MAX_WAITING: usize = 1024;

pub(super) struct CallQueue {
    capacity: usize,
    /// Whether one claimant may fill it. A server's own small cap is there to be used.
    may_fill: bool,
    state: Mutex<State>,
}

/// No claimant waits who could run.
#[derive(Default)]
struct State {
    running: usize,
    waiting: usize,
    next_serial: u64,
    accounts: HashMap<Box<str>, Account>,
}

#[derive(Default)]
struct Account {
    running: usize,
    waiting: VecDeque<(u64, oneshot::Sender<()>)>,
}

/// A call that runs, or a place in the queue.
pub(super) struct QueuedCall<'a> {
    queue: &'a CallQueue,
    claimant: &'a str,
    serial: Option<u64>,
}

pub(super) enum QueueError {
    QueueFull,
    TimedOut,
}

impl CallQueue {
    pub(super) fn new(capacity: usize, may_fill: bool) -> Self {
        Self {
            capacity,
            may_fill,
            state: Mutex::default(),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether places are held by more than one claimant.
    pub(super) fn is_shared_now(&self) -> bool {
        let state = self.state.lock();
        state.accounts.values().filter(|it| it.running > 0).count() > 1
    }

    pub(super) async fn take<'a>(
        &'a self,
        claimant: &'a str,
        longest_wait: impl FnOnce() -> Duration,
    ) -> Result<QueuedCall<'a>, QueueError> {
        let (serial, called) = self.join(claimant)?.unzip();
        let call = QueuedCall {
            queue: self,
            claimant,
            serial,
        };
        if let Some(called) = called {
            let _ = timeout(longest_wait(), called)
                .await
                .map_err(|_| QueueError::TimedOut)?;
        }
        Ok(call)
    }

    /// `None` if the call may run at once.
    fn join(&self, claimant: &str) -> Result<Option<(u64, oneshot::Receiver<()>)>, QueueError> {
        let state = &mut *self.state.lock();
        let known = state.accounts.get_mut(claimant);
        let (running, waiting) = known
            .as_ref()
            .map_or((0, 0), |it| (it.running, it.waiting.len()));
        let may_run = self.may_run(running, state.running);
        if !may_run && !is_within_share(waiting, MAX_WAITING - state.waiting) {
            return Err(QueueError::QueueFull);
        }
        let account = match known {
            Some(account) => account,
            None => state.accounts.entry(claimant.into()).or_default(),
        };
        if may_run {
            account.running += 1;
            state.running += 1;
            return Ok(None);
        }
        let (call, called) = oneshot::channel();
        state.next_serial += 1;
        state.waiting += 1;
        account.waiting.push_back((state.next_serial, call));
        Ok(Some((state.next_serial, called)))
    }

    fn may_run(&self, held: usize, taken: usize) -> bool {
        let held = if self.may_fill { 0 } else { held };
        is_within_share(held, self.capacity.saturating_sub(taken))
    }

    /// The next place goes to whoever has the fewest, and among those to the longest wait.
    fn call_next(&self, state: &mut State) {
        while state.waiting > 0
            && let Some(account) = (state.accounts.values_mut())
                .filter(|account| !account.waiting.is_empty())
                .min_by_key(|account| (account.running, account.waiting[0].0))
            && self.may_run(account.running, state.running)
            && let Some((_, call)) = account.waiting.pop_front()
        {
            account.running += 1;
            state.running += 1;
            state.waiting -= 1;
            let _ = call.send(());
        }
    }
}

impl Drop for QueuedCall<'_> {
    fn drop(&mut self) {
        let state = &mut *self.queue.state.lock();
        let Some(account) = state.accounts.get_mut(self.claimant) else {
            return;
        };
        let place = self.serial.and_then(|serial| {
            let found = account.waiting.binary_search_by_key(&serial, |it| it.0);
            found.ok()
        });
        if let Some(place) = place {
            account.waiting.remove(place);
            state.waiting -= 1;
        } else {
            account.running -= 1;
            state.running -= 1;
        }
        if account.running == 0 && account.waiting.is_empty() {
            state.accounts.remove(self.claimant);
        }
        self.queue.call_next(state);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn longest_wait() -> Duration {
        Duration::from_secs(5)
    }

    #[tokio::test(start_paused = true)]
    async fn one_claimant_leaves_room_for_another() {
        let queue = CallQueue::new(90, false);
        let at_once = |claimant| queue.take(claimant, longest_wait).now_or_never()?.ok();
        let greedy: Vec<_> = std::iter::from_fn(|| at_once("greedy")).collect();
        assert_eq!(greedy.len(), 80);
        assert!(at_once("modest").is_some());
        drop(greedy);
        assert!(queue.state.lock().accounts.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_newcomer_passes_a_full_queue_of_anothers_calls() {
        let queue = CallQueue::new(2, true);
        let at_once = || queue.take("greedy", longest_wait).now_or_never()?.ok();
        let (first, _second) = (at_once().unwrap(), at_once().unwrap());
        let mut queued = Vec::new();
        let refusal = loop {
            let mut next = Box::pin(queue.take("greedy", longest_wait));
            match (&mut next).now_or_never() {
                Some(refusal) => break refusal,
                None => queued.push(next),
            }
        };
        assert!(matches!(refusal, Err(QueueError::QueueFull)));
        assert_eq!(queued.len(), 911);

        let mut modest = Box::pin(queue.take("modest", longest_wait));
        assert!((&mut modest).now_or_never().is_none());
        drop(first);
        let modest = modest.await;
        assert!(modest.is_ok());
        assert!(matches!(queued.remove(0).await, Err(QueueError::TimedOut)));
        drop(modest);
        assert!(queued.remove(0).await.is_ok());
    }
}
