//! Choosing the transport and the era, and remembering the choice.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_config::launch::{Ecosystem, Package, packages};
use mcp_config::{Endpoint, Era, RemoteTransport};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::channel::Channel;
use super::handshake::{self, PROBE_HEAD_START, Probed};
use super::{Router, Session};
use crate::link::{self, ConnectionPools, Link, SseLink, StdioLink, StreamableLink};
use crate::process::Downloads;
use crate::wire::Peer;
use crate::{Connection, Connector, Delivery, Error, ErrorKind, Target};

/// Connects over stdio, Streamable HTTP and HTTP+SSE, in either era.
#[derive(Clone, Default)]
pub struct StandardConnector {
    http: ConnectionPools,
    children: TaskTracker,
    downloads: Arc<Downloads>,
}

/// What earlier connections learnt about a server.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dialect {
    era: Option<Era>,
    /// Whether `era` rests only on a start that timed out.
    is_guess: bool,
    /// For a URL of no declared type: whether it turned out to be HTTP+SSE.
    pub(crate) uses_sse: bool,
}

type Opened = Result<(Channel, Peer), Error>;

#[async_trait]
impl Connector for StandardConnector {
    async fn prepare(&self, target: &Target) -> Result<(), Error> {
        if let Some(check) = &target.malware_check {
            check.admit(&target.server).await?;
        }
        self.downloads.fetch(target, &self.children).await
    }

    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, Error> {
        self.prepare(target).await?;
        let opened = self.open_and_learn(target).await;
        let opened = opened.inspect_err(|error| target.download.note_failed_start(error));
        let (channel, peer) =
            opened.map_err(|error| with_hint(error, target).with_delivery(Delivery::NotSent))?;
        target.download.note_start();
        Ok(Session::start(channel, peer).await)
    }

    async fn finish(&self) {
        self.children.close();
        self.children.wait().await;
    }
}

impl StandardConnector {
    /// Opens a connection, and remembers its era for the next.
    async fn open_and_learn(&self, target: &Target) -> Opened {
        if target.server.protocol.is_some() {
            return in_time(target, self.open_any_transport(target)).await;
        }
        let (started, was_guess) = (Instant::now(), target.dialect.lock().is_guess);
        let opened = in_time(target, self.open_any_transport(target)).await;
        if opened
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Timeout)
        {
            // In case it was the probe that hung the server, the next attempt goes without.
            let mut dialect = target.dialect.lock();
            if dialect.era.is_none() {
                (dialect.era, dialect.is_guess) = (Some(Era::Legacy), true);
            }
        }
        let (mut channel, mut peer) = opened?;
        if was_guess && !peer.version.is_modern() {
            channel.close().await;
            (channel, peer) = self.open_after_guess(target, started.elapsed()).await?;
        }
        let mut dialect = target.dialect.lock();
        dialect.is_guess = false;
        dialect.era = Some(if peer.version.is_modern() {
            Era::Modern
        } else {
            Era::Legacy
        });
        Ok((channel, peer))
    }

    /// A guess at the legacy era has worked, but the first start may only have been slow. Now that
    /// the `start_time` is known, the probe gets one more chance of about that length.
    async fn open_after_guess(&self, target: &Target, start_time: Duration) -> Opened {
        let uses_sse = match &target.server.endpoint {
            Endpoint::Remote(remote) if remote.transport == RemoteTransport::Sse => true,
            _ => target.dialect.lock().uses_sse,
        };
        let probe = in_time(target, self.open_as(Era::Modern, target, uses_sse));
        if !uses_sse && let Ok(Ok(opened)) = timeout(2 * start_time + PROBE_HEAD_START, probe).await
        {
            return Ok(opened);
        }
        in_time(target, self.open_as(Era::Legacy, target, uses_sse)).await
    }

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
        let is_stateless = matches!(&*channel.link, Link::Streamable(link) if !link.has_session());
        if is_stateless && target.is_known_modern {
            return Err(Error::not_sent(ErrorKind::Rejected, "it is stateless"));
        }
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

/// Bounds `opening` by the server's start timeout.
async fn in_time(target: &Target, opening: impl Future<Output = Opened>) -> Opened {
    let Some(limit) = target.server.start_timeout else {
        return opening.await;
    };
    timeout(limit, opening).await.unwrap_or_else(|_| {
        let problem = format!("timed out: no handshake within {limit:?} (`connect_timeout`)");
        Err(Error::not_sent(ErrorKind::Timeout, problem))
    })
}

/// Adds the usual cause of a child that exits before its handshake.
fn with_hint(error: Error, target: &Target) -> Error {
    let (Endpoint::Stdio(entry), ErrorKind::Closed) = (&target.server.endpoint, error.kind())
    else {
        return error;
    };
    let is_npm = |package: &Package| package.ecosystem == Ecosystem::Npm;
    let failed_download = target.download.failure();
    // 127 is a shell's "command not found". We repair only the folder of an npx that we run ourselves.
    let hint = if error.exit_code == Some(127) && packages(entry).iter().any(is_npm) {
        "if its download is damaged, delete its folder in ~/.npm/_npx"
    } else if let Some(failure) = &failed_download {
        failure
    } else if target.workspace.is_some() && entry.cwd.is_none() {
        "it was started in the thread's workspace; if it must run in the project, set `cwd`"
    } else {
        return error;
    };
    Error::not_sent(error.kind(), format!("{error} ({hint})"))
}

/// Whether the server is there, but not for what we said to it.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Rejected | ErrorKind::BadReply)
}
