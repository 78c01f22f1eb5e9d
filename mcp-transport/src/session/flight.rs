//! One request between being sent and being answered.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::wire::{Json, Outcome};
use crate::{Client, Delivery, Error, ErrorKind};

pub(super) type Reply = Result<Outcome, Error>;

const QUEUED: u8 = 0;
const SENT: u8 = 1;
const WITHDRAWN: u8 = 2;

pub(crate) struct Flight {
    /// The request's id upstream, and its progress token there too.
    pub(super) id: u64,
    pub(super) client: Option<Client>,
    /// The client's own progress token.
    pub(super) progress_token: Option<Json>,
    /// For a legacy `tasks/result`, the task. The server's questions name it, so they need no guess.
    pub(super) awaited_task: Option<String>,
    /// Cancelled when nobody waits for the reply any more.
    pub(crate) landed: CancellationToken,
    delivery: AtomicU8,
    reply: Mutex<Option<oneshot::Sender<Reply>>>,
    activity: Mutex<Activity>,
}

struct Activity {
    latest: Instant,
    open_questions: usize,
}

/// How long to wait for a reply.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    Unlimited,
    /// `setting` names the config key behind the duration.
    Fixed(Duration, &'static str),
    /// Progress renews `quiet`, up to `cap` in all.
    Renewed {
        quiet: Duration,
        cap: Duration,
    },
}

impl Flight {
    pub(super) fn new(
        id: u64,
        client: Option<Client>,
        progress_token: Option<Json>,
    ) -> (Self, oneshot::Receiver<Reply>) {
        let (sender, receiver) = oneshot::channel();
        let flight = Self {
            id,
            client,
            progress_token,
            awaited_task: None,
            landed: CancellationToken::new(),
            delivery: AtomicU8::new(QUEUED),
            reply: Mutex::new(Some(sender)),
            activity: Mutex::new(Activity {
                latest: Instant::now(),
                open_questions: 0,
            }),
        };
        (flight, receiver)
    }

    /// Claims the right to send. It is refused once the caller has been told "not sent".
    pub(crate) fn begin_sending(&self) -> bool {
        self.leave_queue(SENT) == QUEUED
    }

    /// Stops the request if it is still queued, and says whether it got out.
    pub(super) fn withdraw(&self) -> Delivery {
        match self.leave_queue(WITHDRAWN) {
            SENT => Delivery::MaybeSent,
            _ => Delivery::NotSent,
        }
    }

    fn leave_queue(&self, to: u8) -> u8 {
        let order = Ordering::SeqCst;
        let (Ok(before) | Err(before)) = self.delivery.compare_exchange(QUEUED, to, order, order);
        before
    }

    /// The link has proof that the request did not arrive whole.
    pub(crate) fn was_refused(&self) {
        self.delivery.store(WITHDRAWN, Ordering::SeqCst);
    }

    /// The first reply wins.
    pub(crate) fn finish(&self, reply: Reply) {
        if let Some(sender) = self.reply.lock().take() {
            let _ = sender.send(reply);
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.reply.lock().is_none()
    }

    pub(super) fn renew(&self) {
        self.activity.lock().latest = Instant::now();
    }

    /// While the server waits for the client, its silence is not its fault.
    pub(super) fn question_opened(&self) {
        self.activity.lock().open_questions += 1;
    }

    pub(super) fn question_closed(&self) {
        self.activity.lock().open_questions -= 1;
        self.renew();
    }

    pub(super) async fn timed_out(&self, patience: Patience) -> Error {
        let problem = match patience {
            Patience::Unlimited => std::future::pending().await,
            Patience::Fixed(limit, setting) => {
                tokio::time::sleep(limit).await;
                format!("timed out: no reply within {limit:?} (`{setting}`)")
            }
            Patience::Renewed { quiet, cap } => self.fell_silent(quiet, cap).await,
        };
        Error::not_sent(ErrorKind::Timeout, problem).with_delivery(self.withdraw())
    }

    async fn fell_silent(&self, quiet: Duration, cap: Duration) -> String {
        let last_moment = Instant::now() + cap;
        loop {
            let now = Instant::now();
            let deadline = match &*self.activity.lock() {
                activity if activity.open_questions > 0 => now + quiet,
                activity => activity.latest + quiet,
            };
            if deadline <= now {
                return format!(
                    "timed out: no reply or progress for {quiet:?} (`tool_call_timeout`)"
                );
            }
            if last_moment <= now {
                return format!(
                    "timed out: still running after {cap:?} (`limits.max_call_seconds`)"
                );
            }
            sleep_until(deadline.min(last_moment)).await;
        }
    }
}
