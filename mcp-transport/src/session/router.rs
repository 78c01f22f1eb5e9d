//! Sends each message from a server to whoever waits for it, whatever the transport.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::audience::Audience;
use super::inputs::Questions;
use super::pending_calls::{PendingCalls, our_id};
use super::subscriptions::Watchers;
use super::{Intake, PendingCall};
use crate::link::LinkRequest;
use crate::wire::names::{META, meta, method};
use crate::wire::{Frame, Json, ListKinds, Malformed, Message, Notification, Outcome, Packet};
use crate::{Delivery, Error, ErrorKind, Reservation, Target};

/// Cancellations and answers that wait for a server which is not reading.
const MAX_OUTGOING: usize = 4096;
const LOGGED_NOISE_LINES: u64 = 5;

pub(crate) struct Router {
    pub(crate) target: Target,
    pub(super) pending_calls: Mutex<PendingCalls>,
    pub(super) questions: Questions,
    pub(super) watchers: Watchers,
    pub(super) audience: Mutex<Audience>,
    /// Counts messages, so that a health check can tell whether the server has spoken.
    pub(crate) messages_received: AtomicU64,
    /// What `messages_received` was when a request last timed out.
    pub(super) received_at_timeout: AtomicU64,
    /// Signalled when a call has long had no word from the server, or has timed out.
    pub(super) quiet_call: Notify,
    /// Whether the reader of the shared stream waits for memory.
    pub(super) is_paused: AtomicBool,
    noise_lines: AtomicU64,
    outgoing: mpsc::Sender<Message>,
    reason: OnceLock<Error>,
    ended: CancellationToken,
    closed: CancellationToken,
}

impl Router {
    /// Also returns the messages that must be sent although no caller waits to send them.
    pub(super) fn new(target: Target) -> (Arc<Self>, mpsc::Receiver<Message>) {
        let (outgoing, queue) = mpsc::channel(MAX_OUTGOING);
        let router = Self {
            target,
            pending_calls: Mutex::default(),
            questions: Questions::default(),
            watchers: Watchers::default(),
            audience: Mutex::default(),
            messages_received: AtomicU64::new(0),
            received_at_timeout: AtomicU64::new(u64::MAX),
            quiet_call: Notify::new(),
            is_paused: AtomicBool::new(false),
            noise_lines: AtomicU64::new(0),
            outgoing,
            reason: OnceLock::new(),
            ended: CancellationToken::new(),
            closed: CancellationToken::new(),
        };
        (Arc::new(router), queue)
    }

    /// Takes no more calls, and lets those in flight find their own fate. Returns `reason`.
    pub(crate) fn end(&self, reason: Error) -> Error {
        let _ = self
            .reason
            .set(reason.clone().with_delivery(Delivery::NotSent));
        self.ended.cancel();
        reason
    }

    pub(crate) fn end_if_unreachable(&self, error: &Error) {
        if error.kind() == ErrorKind::Unreachable {
            self.end(error.clone());
        }
    }

    /// Ends the connection, fails what is in flight and stops every task of it.
    pub(crate) fn close(&self, reason: Error) {
        let reason = self.end(reason);
        for pending in self.pending_calls.lock().all() {
            pending.finish(Err(reason.clone().with_delivery(pending.withdraw())));
        }
        self.closed.cancel();
    }

    pub(super) fn end_reason(&self) -> Option<&Error> {
        self.reason.get()
    }

    pub(crate) async fn ended(&self) -> Error {
        self.ended.cancelled().await;
        self.end_reason().cloned().unwrap_or_else(Error::stopped)
    }

    pub(crate) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Runs `task` until it finishes or the connection closes.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    pub(super) fn send_later(&self, message: Message) {
        if self.outgoing.try_send(message).is_err() {
            tracing::debug!(server = self.server(), "dropped a message for the server");
        }
    }

    pub(super) fn server(&self) -> &str {
        &self.target.server.name
    }

    /// Routes a frame from a stream that all calls share.
    pub(crate) async fn receive(self: &Arc<Self>, frame: Frame, intake: &mut Intake<'_>) {
        let frame = &self.target.without_secrets(frame);
        self.route(frame.parse(), frame, intake.take(), None).await;
    }

    /// Routes a frame from the response to `request`, whose own future must be the one that calls.
    pub(crate) async fn receive_for(
        self: &Arc<Self>,
        frame: Frame,
        intake: &mut Intake<'_>,
        request: &LinkRequest<'_>,
    ) {
        let (frame, mut reserved) = (&self.target.without_secrets(frame), intake.take());
        let owner = &request.pending;
        let routing = match frame.parse() {
            // The usual case needs neither the table nor the client.
            Packet::Single(Ok(Message::Response(id, outcome))) if our_id(&id) == Some(owner.id) => {
                self.messages_received.fetch_add(1, Ordering::Relaxed);
                owner.count_reply(frame, &mut reserved);
                return owner.finish_inline(Ok(outcome));
            }
            packet => Box::pin(self.route(packet, frame, reserved, Some(owner))),
        };
        owner.attach(request.client);
        routing.await;
    }

    /// `owner` is the request whose own response brought the frame.
    async fn route(
        self: &Arc<Self>,
        packet: Packet,
        frame: &Frame,
        mut reserved: Option<Reservation>,
        owner: Option<&Arc<PendingCall>>,
    ) {
        for message in packet.into_messages() {
            self.messages_received
                .fetch_add(u64::from(message.is_ok()), Ordering::Relaxed);
            match message {
                Ok(Message::Response(id, outcome)) => {
                    if let Some(pending) = self.answered_by(&id, &outcome, owner) {
                        pending.count_reply(frame, &mut reserved);
                        pending.finish(Ok(outcome));
                    }
                }
                Ok(Message::Request(id, request)) => self.on_request(id, request, owner),
                Ok(Message::Notification(notification)) => {
                    self.on_notification(notification, owner);
                    // In a flood, lets the task that empties the client's queue have its turn.
                    tokio::task::consume_budget().await;
                }
                Err(malformed) => self.on_malformed(malformed, frame, owner),
            }
        }
    }

    /// The request that a response answers.
    fn answered_by(
        &self,
        id: &Json,
        outcome: &Outcome,
        owner: Option<&Arc<PendingCall>>,
    ) -> Option<Arc<PendingCall>> {
        let mut pending_calls = self.pending_calls.lock();
        let pending = pending_calls.get(id);
        if is_anothers(pending.as_ref(), owner) {
            return None;
        }
        // A server that could not read our id can still refuse the request on its own response.
        let pending = pending.or(owner.filter(|_| outcome.is_err()).cloned());
        // So can one on a shared stream, if there is only one request that it can have meant.
        let pending = pending.or_else(|| {
            let mut waiting = pending_calls.all().filter(|pending| {
                id.is_null() && outcome.is_err() && !self.watchers.is_listen(pending.id)
            });
            waiting.next().filter(|_| waiting.next().is_none()).cloned()
        });
        if pending.is_none() {
            pending_calls.note_late_reply(id);
        }
        pending
    }

    fn on_malformed(&self, malformed: Malformed, frame: &Frame, owner: Option<&Arc<PendingCall>>) {
        let is_oversized = frame.bytes().is_none();
        let pending = match owner {
            _ if malformed.is_request => None,
            Some(owner) if malformed.is_response || is_oversized => Some(owner.clone()),
            None if malformed.is_response => self.pending_calls.lock().get(&malformed.id),
            _ => None,
        };
        let problem = self.target.quote(&malformed.error.message());
        if let Some(pending) = pending {
            let message = format!("its reply was refused. {problem}");
            pending.finish(Err(Error::maybe_sent(ErrorKind::BadReply, message)));
        } else if malformed.is_request && !malformed.id.is_null() {
            self.send_later(Message::Response(malformed.id, Err(malformed.error)));
        } else if self.noise_lines.fetch_add(1, Ordering::Relaxed) < LOGGED_NOISE_LINES {
            let text = self.target.quote(&frame.excerpt());
            tracing::warn!(
                server = self.server(),
                text,
                problem,
                "skipped output that is not JSON-RPC"
            );
        }
    }

    fn on_notification(&self, mut notification: Notification, owner: Option<&Arc<PendingCall>>) {
        let listen_id = notification
            .params
            .edit(META, |meta| meta.remove(meta::SUBSCRIPTION_ID));
        let changed = ListKinds::changed_by(notification.method());
        match notification.method() {
            _ if !changed.is_empty() => self.target.lists_changed(changed),
            method::ELICITATION_COMPLETE
                if let Some(tell) = self.audience.lock().take_url_elicitation(&notification) =>
            {
                tell(notification)
            }
            method::PROGRESS => self.on_progress(notification, owner),
            method::RESOURCE_UPDATED => self.watchers.deliver(&notification),
            method::LISTENING => {
                let id = listen_id.or(owner.map(|pending| pending.id.into()));
                let pending = id.and_then(|id| self.pending_calls.lock().get(&id));
                pending.inspect(|pending| self.watchers.acknowledge(pending.id));
            }
            method::CANCELLED => {
                let Some(id) = notification.params.get("requestId") else {
                    return;
                };
                self.questions.withdraw(id);
                let pending = self.pending_calls.lock().get(id);
                if let Some(listen) = pending.filter(|pending| self.watchers.is_listen(pending.id))
                {
                    listen.finish(Ok(Ok(Default::default())));
                }
            }
            _ => self.pass_on(notification, owner),
        }
    }

    fn on_progress(&self, mut notification: Notification, owner: Option<&Arc<PendingCall>>) {
        let token = notification.params.get(meta::PROGRESS_TOKEN);
        let pending = token.and_then(|token| self.pending_calls.lock().get(token));
        let Some(pending) = pending.filter(|it| !is_anothers(Some(it), owner)) else {
            return;
        };
        pending.renew();
        let channel = pending.client().and_then(|c| c.channel.as_ref());
        if let (Some(channel), Some(token)) = (channel, &pending.progress_token) {
            notification.params.set(meta::PROGRESS_TOKEN, token.clone());
            channel.notify(notification);
        }
    }

    /// The calls that a message on this stream can be about, if they are one client's.
    pub(super) fn calls_behind(&self, owner: Option<&Arc<PendingCall>>) -> Vec<Arc<PendingCall>> {
        match owner {
            Some(pending) => vec![pending.clone()],
            None => self.pending_calls.lock().of_sole_client(),
        }
    }

    /// Passes a log message, or a notification that we do not know, to the client that it is for.
    fn pass_on(&self, notification: Notification, owner: Option<&Arc<PendingCall>>) {
        let calls = self.calls_behind(owner);
        let client = calls.first().and_then(|pending| pending.client());
        // To a legacy client a notification belongs to the session; to a modern one, to one call.
        let client = client.filter(|client| calls.len() == 1 || !client.version.is_modern());
        let Some(client) = client else {
            if let Some(tell) = self.audience.lock().sink_for(&notification) {
                return tell(notification);
            }

            let quoted = || self.target.quote(notification.params.to_json().as_str());
            tracing::debug!(
                server = self.server(),
                params = quoted(),
                "notification for no call"
            );
            return;
        };
        let is_wanted = match notification.method() {
            method::LOG => client.wants_log(&notification.params),
            method::ELICITATION_COMPLETE => !client.version.is_modern(),
            _ => true,
        };
        if let Some(channel) = client.channel.as_ref().filter(|_| is_wanted) {
            channel.notify(notification);
        }
    }
}

/// Whether a message on the response to `owner` names `pending`, which is another request.
fn is_anothers(pending: Option<&Arc<PendingCall>>, owner: Option<&Arc<PendingCall>>) -> bool {
    pending
        .zip(owner)
        .is_some_and(|(pending, owner)| pending.id != owner.id)
}
