//! Requests and replies over one link, before and after the handshake.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::StreamExt;
use mcp_config::Isolation;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::flight::{Patience, Reply};
use super::{Flight, Router};
use crate::link::Link;
use crate::wire::names::{META, meta, method};
use crate::wire::{Json, Message, Notification, Object, Request, Version};
use crate::{Call, Delivery, Error, Target};

const STRAY_LIFE: Duration = Duration::from_secs(10);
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
    call: Call<'a>,
    version: Version,
    pub(super) flight: Arc<Flight>,
    reply: oneshot::Receiver<Reply>,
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
        patience: Patience,
    ) -> Reply {
        self.begin(call, version)?.run(patience).await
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
        let meta = call.request.params.object(META).unwrap_or_default();
        let token = meta.get(meta::PROGRESS_TOKEN).filter(|t| !t.is_null());
        let (mut flight, reply) = Flight::new(id, call.client.cloned(), token.cloned());
        if call.request.method() == method::TASK_RESULT {
            flight.awaited_task = call.request.params.text("taskId").map(Into::into);
        }
        let exchange = Exchange {
            channel: self,
            call,
            version,
            flight: Arc::new(flight),
            reply,
        };
        // In this order, a connection that closes now either finds the flight or is found closed.
        self.router.flights.lock().insert(exchange.flight.clone());
        match self.router.end_reason() {
            Some(reason) => Err(reason.clone()),
            None => Ok(exchange),
        }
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
    pub(super) async fn run(mut self, patience: Patience) -> Reply {
        let message = Message::Request(self.flight.id.into(), self.for_this_hop());
        let mirrored = self.version.is_modern().then_some(self.call.param_headers);
        let sent = self.channel.link.request(message, &self.flight, mirrored);
        tokio::select! {
            biased;
            Err(error) = sent => {
                if error.delivery() == Delivery::NotSent {
                    self.flight.was_refused();
                }
                Err(error)
            }
            reply = &mut self.reply => reply.unwrap_or_else(|_| Err(Error::stopped())),
            error = self.flight.timed_out(patience) => {
                if self.call.client.is_some() {
                    let router = &self.channel.router;
                    router.heard_at_timeout.store(router.heard.load(Ordering::Relaxed), Ordering::Relaxed);
                }
                Err(error)
            }
        }
    }

    /// The request with our own progress token and, in the modern era, this hop's `_meta`.
    fn for_this_hop(&self) -> Request {
        let mut request = self.call.request.clone();
        let client = self.call.client;
        request.params.edit(META, |meta| {
            if self.flight.progress_token.is_some() {
                meta.set(meta::PROGRESS_TOKEN, self.flight.id);
            }
            if !self.version.is_modern() {
                return;
            }
            let info = client.and_then(|client| client.info.clone());
            let capabilities = self.channel.target().request_capabilities(&self.call);
            meta.set(meta::VERSION, self.version.as_str());
            meta.set(meta::CLIENT_INFO, info.unwrap_or_else(our_info));
            meta.set(meta::CLIENT_CAPABILITIES, capabilities);
            if let Some(level) = client.and_then(|client| client.log_level) {
                meta.set(meta::LOG_LEVEL, level.as_str());
            }
        });
        request
    }

    fn cancel_upstream(&self) {
        let router = &self.channel.router;
        let server = &router.target.server;
        // A server may go on with a cancelled call, and ask its question of whoever calls next.
        // Most stop soon, and the wait is long only where that could be another user.
        if let Some(client) = self
            .call
            .client
            .filter(|_| self.flight.awaited_task.is_none())
        {
            let is_shared = server.isolation == Isolation::Shared;
            let until = Instant::now()
                + if is_shared {
                    server.call_timeout
                } else {
                    STRAY_LIFE
                };
            router
                .flights
                .lock()
                .note_stray(self.flight.id, client.id.clone(), until);
        }
        // On modern HTTP, closing the response was the cancellation.
        let is_implied =
            self.version.is_modern() && matches!(*self.channel.link, Link::Streamable(_));
        // A handshake may not be cancelled, and a server that ignores a probe has nothing to stop.
        let is_probe = matches!(
            self.call.request.method(),
            method::INITIALIZE | method::DISCOVER | method::PING
        );
        if !is_implied && !is_probe {
            let params = Object::new().with("requestId", self.flight.id);
            let cancelled = Notification::new(method::CANCELLED, params);
            router.send_later(Message::Notification(cancelled));
        }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if !self.flight.is_finished() && self.flight.withdraw() == Delivery::MaybeSent {
            self.cancel_upstream();
        }
        self.channel.router.flights.lock().remove(self.flight.id);
        self.flight.landed.cancel();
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
