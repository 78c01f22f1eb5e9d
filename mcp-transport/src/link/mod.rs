//! The three transports. A link sends what it is given and hands what arrives to the [`Router`].

mod events;
mod http;
mod refusal;
mod sse;
mod stdio;
mod streamable;
mod tls;
mod userinfo;

use std::sync::Arc;

pub(crate) use http::Endpoint;
pub(crate) use sse::SseLink;
pub(crate) use stdio::StdioLink;
pub(crate) use streamable::StreamableLink;
pub(crate) use tls::HttpClients;

use crate::Error;
use crate::session::Flight;
#[cfg(doc)]
use crate::session::Router;
use crate::wire::Message;
use crate::wire::headers::ParamHeaders;

pub(crate) enum Link {
    Stdio(StdioLink),
    Streamable(Arc<StreamableLink>),
    Sse(Arc<SseLink>),
}

impl Link {
    /// Sends a request, whose reply reaches `flight` through the router. A modern request comes
    /// with `mirrored`.
    pub(crate) async fn request(
        &self,
        message: Message,
        flight: &Arc<Flight>,
        mirrored: Option<&ParamHeaders>,
    ) -> Result<(), Error> {
        match self {
            Self::Stdio(link) => link.send(&message, Some(flight)).await,
            Self::Streamable(link) => link.request(message, flight, mirrored).await,
            Self::Sse(link) => {
                link.request(message, flight);
                Ok(())
            }
        }
    }

    /// Sends a notification or a response.
    pub(crate) async fn send(&self, message: &Message) -> Result<(), Error> {
        match self {
            Self::Stdio(link) => link.send(message, None).await,
            Self::Streamable(link) => link.send(message).await,
            Self::Sse(link) => link.send(message, None).await,
        }
    }

    /// Returns when the process or session is gone. The router has been closed.
    pub(crate) async fn closed(&self) {
        match self {
            Self::Stdio(link) => link.exited().await,
            Self::Streamable(link) => link.end_session().await,
            Self::Sse(_) => {}
        }
    }
}
