//! The HTTP+SSE transport of 2024-11-05: one long GET brings every reply.

use std::sync::Arc;

use super::error_response::{ErrorResponse, session_lost};
use super::events::Events;
use super::http::{CLEANUP_TIMEOUT, Endpoint};
use crate::session::{Intake, PendingCall, Router};
use crate::wire::Message;
use crate::{Delivery, Error, ErrorKind};

pub(crate) struct SseLink {
    /// Where the server asked for messages to be posted.
    messages: Endpoint,
    router: Arc<Router>,
}

impl SseLink {
    /// Opens the stream, which lives until `router` is closed.
    pub(crate) async fn open(endpoint: Endpoint, router: Arc<Router>) -> Result<Arc<Self>, Error> {
        let rejected = |problem| Error::not_sent(ErrorKind::Rejected, problem);
        let response = endpoint.get_events(&|_| {}).await?;
        if !response.status().is_success() {
            let refused = ErrorResponse::read(response, &router.target).await;
            return Err(refused.into_error(&router.target));
        }
        if !response.is_event_stream() {
            return Err(rejected("the URL does not serve an event stream"));
        }
        let base = response.url().clone();
        let mut events = Events::shared(response, router.target.wire_limits());
        let address = loop {
            match events.next().await? {
                Some(event) if event.name == "endpoint" => break event.data.excerpt(),
                Some(_) => {}
                None => {
                    return Err(rejected(
                        "the event stream ended before it named an endpoint",
                    ));
                }
            }
        };
        let url = base.join(&address);
        let url = url.map_err(|_| rejected("the server named an endpoint that is no URL"))?;
        let (theirs, ours) = (url.origin(), base.origin());
        let messages = endpoint.moved_to(url).ok_or_else(|| {
            let [theirs, ours] = [theirs, ours].map(|origin| origin.ascii_serialization());
            let problem = format!(
                "the server named an endpoint on another origin, {theirs:.100}, than {ours}; \
                 use that origin in `url`, or have the server name a relative endpoint"
            );
            Error::not_sent(ErrorKind::Rejected, router.target.quote(&problem))
        })?;

        router.spawn(read_events(events, router.clone()));
        Ok(Arc::new(Self { messages, router }))
    }

    /// The reply often overtakes the POST's own 202. Dropping the POST then would close its
    /// connection, so it runs in a task and gets a moment more.
    pub(super) fn request(self: &Arc<Self>, message: Message, pending: &Arc<PendingCall>) {
        let (link, pending) = (self.clone(), pending.clone());
        self.router.spawn(async move {
            if !pending.begin_sending() {
                return;
            }
            let abandoned = async {
                pending.ended().await;
                tokio::time::sleep(CLEANUP_TIMEOUT).await;
            };
            tokio::select! {
                posted = link.send(&message, Some(&pending)) => {
                    if let Err(error) = posted {
                        pending.finish(Err(error));
                    }
                }
                () = abandoned => {}
            }
        });
    }

    pub(super) async fn send(
        &self,
        message: &Message,
        pending: Option<&PendingCall>,
    ) -> Result<(), Error> {
        let target = &self.router.target;
        let response = self.messages.post(message, &|_| {}).await;
        let response = response.inspect_err(|error| self.router.end_if_unreachable(error))?;
        if response.status().is_success() {
            // Read only so that the connection can be used again.
            let _ = response.read_body(target.wire_limits()).await;
            return Ok(());
        }
        let refused = ErrorResponse::read(response, target).await;
        if refused.means_session_lost() {
            return Err(self.router.end(session_lost()));
        }
        match pending.zip(refused.rpc_error(target)) {
            Some((pending, error)) => pending.finish(Ok(Err(error))),
            None => return Err(refused.into_error(target)),
        }
        Ok(())
    }
}

async fn read_events(mut events: Events, router: Arc<Router>) {
    let reason = loop {
        let intake = &mut Intake::shared(&router);
        match events.next_within(intake).await {
            Ok(Some(event)) if event.name == "message" => router.receive(event.data, intake).await,
            Ok(Some(_)) => {}
            Ok(None) => break Error::not_sent(ErrorKind::Closed, "the event stream ended"),
            Err(error) => break error.with_delivery(Delivery::NotSent),
        }
    };
    router.close(reason);
}
