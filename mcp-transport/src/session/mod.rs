//! The protocol over one link: the handshake, calls in either era, and what a server sends back.

mod audience;
mod bridge;
mod channel;
mod connector;
mod handshake;
mod health;
mod inputs;
mod intake;
mod legacy;
mod modern;
mod pending;
mod pending_calls;
mod router;
mod stall;
mod subscriptions;

use std::sync::Arc;

use async_trait::async_trait;

use channel::Channel;
pub(crate) use connector::Dialect;
pub use connector::StandardConnector;
pub(crate) use handshake::initialize_request;
pub(crate) use intake::Intake;
pub(crate) use pending::PendingCall;
use pending::{Deadline, Reply};
pub(crate) use router::Router;

use crate::link::Link;
use crate::wire::{ListKind, Message, Notification, Object, Peer, Request, RpcError};
use crate::{Call, Connection, Error, Subscription, UpdateSink};

/// A link whose handshake is done. Its background tasks share it.
struct Session {
    channel: Channel,
    peer: Peer,
    log_level: legacy::SessionLogLevel,
}

/// The one owner of a session, so that dropping the connection stops those tasks.
struct OwnedSession(Arc<Session>);

impl Session {
    async fn start(channel: Channel, peer: Peer) -> Arc<dyn Connection> {
        let owned = OwnedSession(Arc::new(Self {
            channel,
            peer,
            log_level: legacy::SessionLogLevel::default(),
        }));
        let session = &owned.0;
        session.router().spawn(session.clone().check_health());
        session.router().spawn(session.clone().watch_for_stalls());
        if session.peer.version.is_modern() {
            session.listen().await;
        } else if let Link::Streamable(link) = &*session.channel.link {
            link.listen().await;
        }
        session.await_roots().await;
        Arc::new(owned)
    }

    fn router(&self) -> &Arc<Router> {
        &self.channel.router
    }

    /// A request of our own.
    async fn ask(&self, method: &str, params: Object, deadline: Deadline) -> Reply {
        let request = Request::new(method, params);
        let version = self.peer.version;
        (self.channel.request(Call::new(&request), version, deadline)).await
    }

    fn start_deadline(&self) -> Deadline {
        let limit = self.channel.target().server.start_timeout;
        limit.map_or(Deadline::Unlimited, |l| {
            Deadline::Fixed(l, "connect_timeout")
        })
    }

    fn deadline(&self, call: &Call<'_>) -> Deadline {
        if ListKind::read_by(call.request.method()).is_some() {
            return self.start_deadline();
        }
        let target = self.channel.target();
        let quiet = target.server.call_timeout;
        let cap = target.limits.max_call.max(quiet);
        if call.is_patient {
            return Deadline::Fixed(cap, "limits.max_call_seconds");
        }
        Deadline::Renewed { quiet, cap }
    }
}

#[async_trait]
impl Connection for OwnedSession {
    fn peer(&self) -> &Peer {
        &self.0.peer
    }

    async fn call(&self, call: Call<'_>) -> Reply {
        let version = self.0.peer.version;
        let outcome = if version.is_modern() {
            self.0.call_modern(call).await?
        } else {
            self.0.call_legacy(call).await?
        };
        let outcome = self.0.channel.target().secrets.scrub(outcome);
        Ok(match call.client {
            Some(client) => bridge::translate(outcome, call.request, version, client),
            None => outcome,
        })
    }

    fn notify(&self, notification: Notification) {
        self.0
            .router()
            .send_later(Message::Notification(notification));
    }

    async fn subscribe(
        &self,
        uri: &str,
        sink: UpdateSink,
    ) -> Result<Result<Subscription, RpcError>, Error> {
        self.0.subscribe(uri, sink).await
    }

    fn end_reason(&self) -> Option<Error> {
        self.0.router().end_reason().cloned()
    }

    async fn ended(&self) -> Error {
        self.0.router().ended().await
    }

    async fn close(&self) {
        self.0.channel.close().await;
    }
}

impl Drop for OwnedSession {
    fn drop(&mut self) {
        self.0.router().close(Error::stopped());
    }
}
