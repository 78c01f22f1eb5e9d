//! Requests and replies over one link, before and after the handshake.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::StreamExt;
use mcp_config::Isolation;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::pending::{Deadline, Reply};
use super::{PendingCall, Router};
use crate::link::{Link, LinkRequest};
use crate::wire::names::{META, meta, method};
use crate::wire::{Json, Message, Notification, Object, Request, Version};
use crate::{Call, Client, Delivery, Error, Target};

const ABANDONED_CALL_LIFE: Duration = Duration::from_secs(10);
const BACKGROUND_SENDS: usize = 32;
const BACKGROUND_SEND_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it closes the link.
pub(super) struct Channel {
    pub(super) router: Arc<Router>,
    pub(super) link: Arc<Link>,
    next_id: AtomicU64,
}

/// A request that has an id and a place in the router. Dropping it unanswered cancels it upstream.
pub(super) struct Exchange<'a> {
    channel: &'a Channel,
    method: &'a str,
    request: LinkRequest<'a>,
}

impl Channel {
    pub(super) async fn open<F>(
        target: &Target,
        open_link: impl FnOnce(Arc<Router>) -> F,
    ) -> Result<Self, Error>
    where
        F: Future<Output = Result<Link, Error>>,
    {
        let mut target = target.clone();
        target.secrets = target.secrets.for_new_connection();
        let (router, outgoing) = Router::new(target);
        let link = Arc::new(open_link(router.clone()).await?);
        router.spawn(send_in_background(outgoing, link.clone()));
        Ok(Self {
            router,
            link,
            next_id: AtomicU64::new(1),
        })
    }

    pub(super) fn target(&self) -> &Target {
        &self.router.target
    }

    pub(super) async fn request(
        &self,
        call: Call<'_>,
        version: Version,
        deadline: Deadline,
    ) -> Reply {
        let exchange = self.begin(call, version)?;
        exchange.run(deadline).await
    }

    pub(super) async fn notify(&self, method: &str) -> Result<(), Error> {
        let notification = Notification::new(method, Object::new());
        self.link.send(&Message::Notification(notification)).await
    }

    pub(super) fn begin<'a>(
        &'a self,
        call: Call<'a>,
        version: Version,
    ) -> Result<Exchange<'a>, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (request, progress_token) = self.for_this_hop(&call, id, version);
        let awaited_task = match request.method() {
            method::TASK_RESULT => request.params.text("taskId").map(Into::into),
            _ => None,
        };
        // The reply of an earlier round must not keep this one waiting.
        let room = call.room.inspect(|room| room.clear()).cloned();
        let pending = Arc::new(PendingCall::new(id, progress_token, awaited_task, room));
        // Only these let a message about the call arrive elsewhere than on its own response.
        if self.link.has_shared_stream() || pending.progress_token.is_some() {
            pending.attach(call.client);
        }
        // In this order, a connection that closes now either finds the call or is found closed.
        self.router.pending_calls.lock().insert(pending.clone());
        let exchange = Exchange {
            channel: self,
            method: call.request.method(),
            request: LinkRequest {
                message: Message::Request(id.into(), request),
                pending,
                client: call.client,
                mirrored: version.is_modern().then_some(call.param_headers),
            },
        };
        match self.router.end_reason() {
            Some(reason) => Err(reason.clone()),
            None => Ok(exchange),
        }
    }

    /// The request with our own progress token and, in the modern era, this hop's `_meta`. Also
    /// returns the client's progress token.
    fn for_this_hop(&self, call: &Call<'_>, id: u64, version: Version) -> (Request, Option<Json>) {
        static MODERN: LazyLock<Json> = LazyLock::new(|| Version::MODERN.as_str().into());
        let mut request = call.request.clone();
        let progress_token = request.params.edit(META, |meta| {
            let token = meta.get(meta::PROGRESS_TOKEN);
            let token = token.filter(|token| !token.is_null()).cloned();
            if token.is_some() {
                meta.set(meta::PROGRESS_TOKEN, id);
            }
            if version.is_modern() {
                let info = call.client.and_then(|client| client.info.clone());
                meta.set(meta::VERSION, MODERN.clone());
                meta.set(meta::CLIENT_INFO, info.unwrap_or_else(our_info));
                meta.set(
                    meta::CLIENT_CAPABILITIES,
                    self.target().request_capabilities(call),
                );
                if let Some(level) = call.client.and_then(Client::least_log_level) {
                    meta.set(meta::LOG_LEVEL, level.as_str());
                }
            }
            token
        });
        (request, progress_token)
    }

    pub(super) async fn close(&self) {
        self.router.close(Error::stopped());
        self.link.closed().await;
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.router.close(Error::stopped());
    }
}

impl Exchange<'_> {
    pub(super) fn id(&self) -> u64 {
        self.request.pending.id
    }

    pub(super) async fn run(&self, deadline: Deadline) -> Reply {
        let pending = &self.request.pending;
        tokio::select! {
            // The link may store the reply without a wake-up, so it is polled first.
            biased;
            Err(error) = self.channel.link.request(&self.request) => {
                if error.delivery() == Delivery::NotSent {
                    pending.was_refused();
                }
                Err(error)
            }
            reply = pending.reply() => reply,
            error = pending.timed_out(deadline, &self.channel.router) => {
                if self.request.client.is_some() {
                    let router = &self.channel.router;
                    let received = router.messages_received.load(Ordering::Relaxed);
                    router.received_at_timeout.store(received, Ordering::Relaxed);
                    router.quiet_call.notify_one();
                }
                Err(error)
            }
        }
    }

    fn cancel_upstream(&self) {
        let router = &self.channel.router;
        let server = &router.target.server;
        // A server may go on with a cancelled call, and ask its question of whoever calls next.
        // Most stop soon, and the wait is long only where that could be another user.
        if let Some(client) = self.request.client
            && self.request.pending.awaited_task.is_none()
        {
            let life = match server.isolation {
                Isolation::Shared => server.call_timeout,
                _ => ABANDONED_CALL_LIFE,
            };
            let mut calls = router.pending_calls.lock();
            calls.note_abandoned(self.id(), client.id.clone(), Instant::now() + life);
        }
        // On modern HTTP, closing the response was the cancellation.
        let is_modern = self.request.mirrored.is_some();
        let is_implied = is_modern && matches!(*self.channel.link, Link::Streamable(_));
        // A handshake may not be cancelled, and a server that ignores a probe has nothing to stop.
        let is_probe = matches!(
            self.method,
            method::INITIALIZE | method::DISCOVER | method::PING
        );
        if !is_implied && !is_probe {
            let params = Object::new().with("requestId", self.id());
            let cancelled = Notification::new(method::CANCELLED, params);
            router.send_later(Message::Notification(cancelled));
        }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let pending = &self.request.pending;
        if !pending.is_finished() && pending.withdraw() == Delivery::MaybeSent {
            self.cancel_upstream();
        }
        self.channel.router.pending_calls.lock().remove(pending.id);
        pending.end();
    }
}

pub(super) fn our_info() -> Json {
    static INFO: LazyLock<Json> = LazyLock::new(|| {
        let info = Object::new().with("name", "mcp-gateway");
        info.with("version", env!("CARGO_PKG_VERSION")).into()
    });
    INFO.clone()
}

async fn send_in_background(mut outgoing: mpsc::Receiver<Message>, link: Arc<Link>) {
    let messages = futures_util::stream::poll_fn(|context| outgoing.poll_recv(context));
    let link = &link;
    let send = |message| async move {
        if let Ok(Err(error)) = timeout(BACKGROUND_SEND_TIMEOUT, link.send(&message)).await {
            tracing::debug!(%error, "could not send a cancellation or an answer");
        }
    };
    messages.for_each_concurrent(BACKGROUND_SENDS, send).await;
}
