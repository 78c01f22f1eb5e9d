//! Choosing the transport and the era, and remembering the choice.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_config::launch::{Ecosystem, Package, packages};
use mcp_config::{Endpoint, Era, RemoteTransport};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::channel::Channel;
use super::handshake::{self, Probed};
use super::{Router, Session};
use crate::link::{self, ConnectionPools, Link, SseLink, StdioLink, StreamableLink};
use crate::wire::Peer;
use crate::{Connection, Connector, Delivery, Error, ErrorKind, Target};

/// Connects over stdio, Streamable HTTP and HTTP+SSE, in either era.
#[derive(Clone, Default)]
pub struct StandardConnector {
    http: ConnectionPools,
    children: TaskTracker,
}

/// What earlier connections learnt about a server.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dialect {
    era: Option<Era>,
    /// For a URL of no declared type: whether it turned out to be HTTP+SSE.
    pub(crate) uses_sse: bool,
}

type Opened = Result<(Channel, Peer), Error>;

#[async_trait]
impl Connector for StandardConnector {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, Error> {
        if let Some(check) = &target.malware_check {
            check.admit(&target.server).await?;
        }
        let opening = self.open_any_transport(target);
        let opened = match target.server.start_timeout {
            None => opening.await,
            Some(limit) => timeout(limit, opening).await.unwrap_or_else(|_| {
                // In case it was the probe that hung the server, the next attempt goes without.
                target.dialect.lock().era.get_or_insert(Era::Legacy);
                let problem =
                    format!("timed out: no handshake within {limit:?} (`connect_timeout`)");
                Err(Error::not_sent(ErrorKind::Timeout, problem))
            }),
        };
        let (channel, peer) =
            opened.map_err(|error| with_hint(error, target).with_delivery(Delivery::NotSent))?;
        let is_modern = peer.version.is_modern();
        target.dialect.lock().era = Some(if is_modern { Era::Modern } else { Era::Legacy });
        Ok(Session::start(channel, peer).await)
    }

    async fn finish(&self) {
        self.children.close();
        self.children.wait().await;
    }
}

impl StandardConnector {
    async fn open_any_transport(&self, target: &Target) -> Opened {
        let Endpoint::Remote(remote) = &target.server.endpoint else {
            return self.open_any_era(target, false).await;
        };
        if remote.transport != RemoteTransport::Auto {
            let uses_sse = remote.transport == RemoteTransport::Sse;
            return self.open_any_era(target, uses_sse).await;
        }
        let uses_sse = target.dialect.lock().uses_sse;
        let first_error = match self.open_any_era(target, uses_sse).await {
            Err(error) if is_refusal(&error) => error,
            opened => return opened,
        };
        let opened = self.open_any_era(target, !uses_sse).await;
        let opened = opened.map_err(|error| {
            let other = if uses_sse {
                "Streamable HTTP"
            } else {
                "HTTP+SSE"
            };
            let kind = match error.kind() {
                kind @ (ErrorKind::Unauthorized | ErrorKind::NeedsLogin) => kind,
                _ => first_error.kind(),
            };
            Error::not_sent(kind, format!("{first_error}; as {other}: {error}"))
        })?;
        target.dialect.lock().uses_sse = !uses_sse;
        Ok(opened)
    }

    async fn open_any_era(&self, target: &Target, uses_sse: bool) -> Opened {
        if let Some(pinned) = target.server.protocol {
            return self.open_as(pinned, target, uses_sse).await;
        }
        // HTTP+SSE predates the modern era, and its servers take a probe worst.
        let expected = target
            .dialect
            .lock()
            .era
            .or(uses_sse.then_some(Era::Legacy));
        if let Some(era) = expected {
            match self.open_as(era, target, uses_sse).await {
                Err(error) if is_refusal(&error) => target.dialect.lock().era = None,
                Err(error) if era == Era::Modern && error.kind() == ErrorKind::Closed => {}
                opened => return opened,
            }
        }
        let channel = self.open_channel(target, uses_sse).await?;
        let era = match handshake::probe(&channel).await? {
            Probed::Open(peer) => return Ok((channel, peer)),
            Probed::ReopenAsModern => Era::Modern,
            Probed::ReopenAsLegacy => Era::Legacy,
        };
        channel.close().await;
        self.open_as(era, target, uses_sse).await
    }

    async fn open_as(&self, era: Era, target: &Target, uses_sse: bool) -> Opened {
        let channel = self.open_channel(target, uses_sse).await?;
        let peer = match era {
            Era::Modern => handshake::open_modern(&channel).await?,
            _ => handshake::open_legacy(&channel).await?,
        };
        Ok((channel, peer))
    }

    async fn open_channel(&self, target: &Target, uses_sse: bool) -> Result<Channel, Error> {
        let open_link = |router: Arc<Router>| async move {
            let remote = match &target.server.endpoint {
                Endpoint::Remote(remote) => remote,
                Endpoint::Stdio(entry) => {
                    return StdioLink::open(entry, router, &self.children)
                        .await
                        .map(Link::Stdio);
                }
                _ => return Err(Error::not_sent(ErrorKind::Setup, "unknown transport")),
            };
            let endpoint = link::Endpoint::new(&self.http, remote, &router.target).await?;
            if uses_sse {
                SseLink::open(endpoint, router).await.map(Link::Sse)
            } else {
                Ok(Link::Streamable(StreamableLink::new(endpoint, router)))
            }
        };
        Channel::open(target, open_link).await
    }
}

/// Adds the usual cause of a child that exits before its handshake.
fn with_hint(error: Error, target: &Target) -> Error {
    let (Endpoint::Stdio(entry), ErrorKind::Closed) = (&target.server.endpoint, error.kind())
    else {
        return error;
    };
    let is_npm = |package: &Package| package.ecosystem == Ecosystem::Npm;
    // 127 is a shell's "command not found".
    let hint = if error.exit_code == Some(127) && packages(entry).iter().any(is_npm) {
        "if its download was cut short, delete its folder in ~/.npm/_npx, and raise `connect_timeout`"
    } else if target.workspace.is_some() && entry.cwd.is_none() {
        "it was started in the thread's workspace; if its `args` hold relative paths, set `cwd`"
    } else {
        return error;
    };
    Error::not_sent(error.kind(), format!("{error} ({hint})"))
}

/// Whether the server is there, but not for what we said to it.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Rejected | ErrorKind::BadReply)
}
