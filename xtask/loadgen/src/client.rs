//! One client over Streamable HTTP, with its own connection and session.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::protocol::{self, Era, Work};

const START_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, clap::Args)]
pub(crate) struct Endpoint {
    /// An endpoint on loopback. It is given a minute to start listening.
    #[arg(long)]
    pub(crate) url: Uri,
    #[arg(long, default_value = "modern")]
    pub(crate) era: Era,
    /// A bearer token.
    #[arg(long)]
    pub(crate) key: Option<String>,
}

impl Endpoint {
    pub(crate) fn address(&self) -> anyhow::Result<SocketAddr> {
        let authority = self.url.authority().context("the URL has no host")?;
        let address: SocketAddr = authority
            .as_str()
            .parse()
            .context("the URL needs an IP address and a port")?;
        ensure!(
            address.ip().is_loopback(),
            "load goes to loopback only, not to {address}"
        );
        Ok(address)
    }

    /// The headers that do not depend on a session.
    pub(crate) fn headers(&self, work: &Work) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::from_iter([
            (HOST, self.address()?.to_string().parse()?),
            (ACCEPT, "application/json, text/event-stream".parse()?),
            (CONTENT_TYPE, "application/json".parse()?),
        ]);
        headers.insert("mcp-protocol-version", self.era.version().parse()?);
        if let Some(key) = &self.key {
            headers.insert(AUTHORIZATION, format!("Bearer {key}").parse()?);
        }
        if self.era == Era::Modern {
            headers.insert("mcp-method", work.method().parse()?);
            if let Work::Call(call) = work {
                headers.insert("mcp-name", call.tool.parse()?);
            }
        }
        Ok(headers)
    }
}

pub(crate) struct Client {
    endpoint: Endpoint,
    sender: http1::SendRequest<Full<Bytes>>,
    path: Uri,
    headers: HeaderMap,
}

impl Client {
    pub(crate) async fn connect(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let (address, deadline) = (endpoint.address()?, Instant::now() + START_LIMIT);
        let stream = loop {
            match TcpStream::connect(address).await {
                Err(error)
                    if error.kind() == ErrorKind::ConnectionRefused
                        && Instant::now() < deadline =>
                {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                outcome => break outcome.with_context(|| format!("cannot reach {address}"))?,
            }
        };
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self {
            endpoint: endpoint.clone(),
            sender,
            path: endpoint.url.path().parse()?,
            headers: HeaderMap::new(),
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// Gets ready for `work`, which in the legacy era begins a new session.
    pub(crate) async fn greet(&mut self, work: &Work) -> anyhow::Result<()> {
        self.headers = self.endpoint.headers(work)?;
        if self.endpoint.era == Era::Legacy {
            let greeting = successful(self.post(protocol::INITIALIZE.into()).await?)?;
            if let Some(session) = greeting.headers().get("mcp-session-id") {
                self.headers.insert("mcp-session-id", session.clone());
            }
            successful(self.post(protocol::INITIALIZED.into()).await?)?;
        }
        Ok(())
    }

    /// Makes one request, which must get the right answer.
    pub(crate) async fn perform(&mut self, work: &Work, id: u64) -> anyhow::Result<()> {
        let reply = successful(self.post(work.request(self.endpoint.era, id)).await?)?;
        work.check(id, reply.body())
    }

    pub(crate) async fn post(&mut self, message: String) -> anyhow::Result<Response<Bytes>> {
        let mut request = Request::post(self.path.clone()).body(Full::from(message))?;
        *request.headers_mut() = self.headers.clone();
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}

fn successful(reply: Response<Bytes>) -> anyhow::Result<Response<Bytes>> {
    ensure!(
        reply.status().is_success(),
        "HTTP {}: {}",
        reply.status(),
        protocol::excerpt(reply.body())
    );
    Ok(reply)
}
