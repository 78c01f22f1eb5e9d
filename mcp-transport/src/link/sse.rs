//! The HTTP+SSE transport of 2024-11-05: one long GET brings every reply.

use std::sync::Arc;

use http::HeaderMap;

use super::events::Events;
use super::http::{COURTESY, Endpoint, is_event_stream, read_body};
use super::refusal::{Refusal, session_lost};
use crate::session::{Flight, Router};
use crate::wire::Message;
use crate::{Delivery, Error, ErrorKind};

pub(crate) struct SseLink {
    /// Where the server asked for messages to be posted.
    messages: Endpoint,
    router: Arc<Router>,
}

impl SseLink {
    /// Opens the stream, which lives until `router` is closed.
    pub(crate) async fn open(
        mut endpoint: Endpoint,
        router: Arc<Router>,
    ) -> Result<Arc<Self>, Error> {
        let rejected = |problem| Error::not_sent(ErrorKind::Rejected, problem);
        let response = endpoint.get_events(HeaderMap::new()).await?;
        if !response.status().is_success() {
            let refusal = Refusal::read(response, &router.target).await;
            return Err(refusal.into_error(&router.target));
        }
        if !is_event_stream(&response) {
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
        let url = base.join(&address).ok();
        endpoint.url = url
            .filter(|url| url.origin() == endpoint.url.origin())
            .ok_or_else(|| rejected("the server named an endpoint on another origin"))?;

        router.spawn(read_events(events, router.clone()));
        Ok(Arc::new(Self {
            messages: endpoint,
            router,
        }))
    }

    /// The reply often overtakes the POST's own 202. Dropping the POST then would close its
    /// connection, so it runs in a task and gets a moment more.
    pub(super) fn request(self: &Arc<Self>, message: Message, flight: &Arc<Flight>) {
        let (link, flight) = (self.clone(), flight.clone());
        self.router.spawn(async move {
            if !flight.begin_sending() {
                return;
            }
            let abandoned = async {
                flight.landed.cancelled().await;
                tokio::time::sleep(COURTESY).await;
            };
            tokio::select! {
                posted = link.send(&message, Some(&flight)) => {
                    if let Err(error) = posted {
                        flight.finish(Err(error));
                    }
                }
                () = abandoned => {}
            }
        });
    }

    pub(super) async fn send(
        &self,
        message: &Message,
        flight: Option<&Flight>,
    ) -> Result<(), Error> {
        let target = &self.router.target;
        let response = self.messages.post(message, HeaderMap::new()).await;
        let response = response.inspect_err(|error| self.router.end_if_unreachable(error))?;
        if response.status().is_success() {
            // Read only so that the connection can be used again.
            let _ = read_body(response, target.wire_limits()).await;
            return Ok(());
        }
        let refusal = Refusal::read(response, target).await;
        if refusal.means_session_lost() {
            return Err(self.router.end(session_lost()));
        }
        match flight.zip(refusal.rpc_error(target)) {
            Some((flight, error)) => flight.finish(Ok(Err(error))),
            None => return Err(refusal.into_error(target)),
        }
        Ok(())
    }
}

async fn read_events(mut events: Events, router: Arc<Router>) {
    let reason = loop {
        match events.next().await {
            Ok(Some(event)) if event.name == "message" => router.receive(&event.data, None).await,
            Ok(Some(_)) => {}
            Ok(None) => break Error::not_sent(ErrorKind::Closed, "the event stream ended"),
            Err(error) => break error.with_delivery(Delivery::NotSent),
        }
    };
    router.close(reason);
}
