//! One request between being sent and being answered.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Router;
use super::intake::SMALL_BYTES;
use crate::wire::{Frame, Json, Outcome};
use crate::{Client, Delivery, Error, ErrorKind, Reservation, Room};

pub(super) type Reply = Result<Outcome, Error>;

/// After this long, and again at this interval, a waiting call has its server checked for a stall.
const LONG_QUIET: Duration = Duration::from_secs(10);

const QUEUED: u8 = 0;
const SENT: u8 = 1;
const WITHDRAWN: u8 = 2;

/// What the caller, the link and the router share about one request. It is one allocation.
pub(crate) struct PendingCall {
    /// The request's id upstream, and its progress token there too.
    pub(super) id: u64,
    /// The client's own progress token.
    pub(super) progress_token: Option<Json>,
    /// For a legacy `tasks/result`, the task. The server's questions name it, so they need no guess.
    pub(super) awaited_task: Option<String>,
    /// Where a large reply is counted.
    pub(super) room: Option<Room>,
    client: OnceLock<Client>,
    delivery: AtomicU8,
    state: Mutex<State>,
    has_ended: AtomicBool,
    end: Notify,
}

#[derive(Default)]
struct State {
    is_finished: bool,
    /// The reply, until the caller takes it.
    reply: Option<Reply>,
    caller: Option<Waker>,
    last_activity: Option<Instant>,
    excuses: usize,
}

/// How long to wait for a reply.
#[derive(Clone, Copy)]
pub(super) enum Deadline {
    Unlimited,
    /// `setting` names the config key behind the duration.
    Fixed(Duration, &'static str),
    /// Progress renews `quiet`, up to `cap` in all.
    Renewed {
        quiet: Duration,
        cap: Duration,
    },
}

impl PendingCall {
    pub(super) fn new(
        id: u64,
        progress_token: Option<Json>,
        awaited_task: Option<String>,
        room: Option<Room>,
    ) -> Self {
        Self {
            id,
            progress_token,
            awaited_task,
            room,
            client: OnceLock::new(),
            delivery: AtomicU8::new(QUEUED),
            state: Mutex::default(),
            has_ended: AtomicBool::new(false),
            end: Notify::new(),
        }
    }

    /// Keeps a copy of the client, so that the router can pass it the server's questions and
    /// notifications. A call that gets nothing but its reply needs none.
    pub(super) fn attach(&self, client: Option<&Client>) {
        if let Some(client) = client {
            self.client.get_or_init(|| client.clone());
        }
    }

    /// The client that was attached.
    pub(super) fn client(&self) -> Option<&Client> {
        self.client.get()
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

    /// Counts `frame`, which holds the reply, in the call's room and no longer in `reserved`.
    pub(super) fn count_reply(&self, frame: &Frame, reserved: &mut Option<Reservation>) {
        let length = frame
            .bytes()
            .map(<[u8]>::len)
            .filter(|it| *it > SMALL_BYTES);
        if let Some((room, length)) = self.room.as_ref().zip(length) {
            room.take_over(reserved.as_mut(), length);
        }
    }

    /// Gives the caller its reply. The first one wins.
    pub(crate) fn finish(&self, reply: Reply) {
        if let Some(caller) = self.store(reply) {
            caller.wake();
        }
    }

    /// [`Self::finish`] from within the caller's own future, which needs no wake-up.
    pub(super) fn finish_inline(&self, reply: Reply) {
        self.store(reply);
    }

    fn store(&self, reply: Reply) -> Option<Waker> {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_finished, true) {
            state.reply = Some(reply);
        }
        state.caller.take()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.state.lock().is_finished
    }

    /// Waits for the reply, which only one caller may do.
    pub(super) fn reply(&self) -> impl Future<Output = Reply> {
        poll_fn(|context| {
            let mut state = self.state.lock();
            let Some(reply) = state.reply.take() else {
                state.caller = Some(context.waker().clone());
                return Poll::Pending;
            };
            Poll::Ready(reply)
        })
    }

    /// Says that nobody waits for the reply any more.
    pub(super) fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
        self.end.notify_waiters();
    }

    /// Waits for [`Self::end`].
    pub(crate) async fn ended(&self) {
        let ended = self.end.notified();
        if !self.has_ended.load(Ordering::SeqCst) {
            ended.await;
        }
    }

    pub(super) fn renew(&self) {
        self.state.lock().last_activity = Some(Instant::now());
    }

    /// Stops the quiet time: while the server waits for the client or for us, its silence is not its fault.
    pub(super) fn excuse_silence(&self) {
        self.state.lock().excuses += 1;
    }

    pub(super) fn end_excuse(&self) {
        self.renew();
        self.state.lock().excuses -= 1;
    }

    /// Waits out `deadline`, and meanwhile tells `router` whenever the server has long been quiet.
    pub(super) async fn timed_out(&self, deadline: Deadline, router: &Router) -> Error {
        let problem = match deadline {
            Deadline::Unlimited => std::future::pending().await,
            Deadline::Fixed(limit, setting) => {
                tokio::time::sleep(limit).await;
                format!("timed out: no reply within {limit:?} (`{setting}`)")
            }
            Deadline::Renewed { quiet, cap } => self.fell_silent(quiet, cap, router).await,
        };
        Error::not_sent(ErrorKind::Timeout, problem).with_delivery(self.withdraw())
    }

    async fn fell_silent(&self, quiet: Duration, cap: Duration, router: &Router) -> String {
        let started = Instant::now();
        let (mut now, last_moment) = (started, started + cap);
        loop {
            let is_paused = router.is_paused.load(Ordering::Relaxed);
            let deadline = match &*self.state.lock() {
                state if state.excuses > 0 || is_paused => now + quiet,
                state => state.last_activity.unwrap_or(started) + quiet,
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
            if now >= deadline - quiet + LONG_QUIET {
                router.quiet_call.notify_one();
            }
            sleep_until(deadline.min(last_moment).min(now + LONG_QUIET)).await;
            now = Instant::now();
        }
    }
}
