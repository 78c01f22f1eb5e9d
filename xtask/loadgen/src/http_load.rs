//! Load over Streamable HTTP: each worker is one client, with its own connection and session.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::protocol::{self, Era};
use crate::samples::Window;

pub(crate) async fn run(
    url: &Uri,
    era: Era,
    concurrency: u8,
    window: Window,
) -> anyhow::Result<Vec<Duration>> {
    let workers =
        (1..=concurrency).map(|number| tokio::spawn(work(url.clone(), era, number, window)));
    let outcomes = try_join_all(workers).await?;
    Ok(outcomes
        .into_iter()
        .collect::<anyhow::Result<Vec<_>>>()?
        .concat())
}

async fn work(url: Uri, era: Era, number: u8, window: Window) -> anyhow::Result<Vec<Duration>> {
    let mut client = Client::connect(&url, era).await?;
    let mut latencies = Vec::new();
    // No two workers share an id, so a reply that crosses between clients is caught.
    for id in (u64::from(number) << 32).. {
        let started = Instant::now();
        let reply = client.post(protocol::call(era, id)).await?;
        let answered = protocol::answered_call(reply.body())?;
        ensure!(answered == id, "call {id} got the reply to call {answered}");
        if !window.record(started, &mut latencies) {
            break;
        }
    }
    Ok(latencies)
}

struct Client {
    sender: http1::SendRequest<Full<Bytes>>,
    path: Uri,
    headers: HeaderMap,
}

impl Client {
    async fn connect(url: &Uri, era: Era) -> anyhow::Result<Self> {
        let authority = url.authority().context("the URL has no host")?.as_str();
        let address: SocketAddr = authority
            .parse()
            .context("the URL needs an IP address and a port")?;
        ensure!(
            address.ip().is_loopback(),
            "load goes to loopback only, not to {address}"
        );
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);

        let headers = HeaderMap::from_iter([
            (HOST, authority.parse()?),
            (
                ACCEPT,
                HeaderValue::from_static("application/json, text/event-stream"),
            ),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        let mut client = Self {
            sender,
            path: url.path().parse()?,
            headers,
        };
        match era {
            Era::Legacy => {
                let greeting = client.post(protocol::INITIALIZE.into()).await?;
                if let Some(session) = greeting.headers().get("mcp-session-id") {
                    client.headers.insert("mcp-session-id", session.clone());
                }
                client.set("mcp-protocol-version", era.version());
                client.post(protocol::INITIALIZED.into()).await?;
            }
            Era::Modern => {
                client.set("mcp-protocol-version", era.version());
                client.set("mcp-method", "tools/call");
                client.set("mcp-name", "echo");
            }
        }
        Ok(client)
    }

    fn set(&mut self, name: &'static str, value: &'static str) {
        self.headers.insert(name, HeaderValue::from_static(value));
    }

    async fn post(&mut self, message: String) -> anyhow::Result<Response<Bytes>> {
        let mut request = Request::post(self.path.clone()).body(Full::from(message))?;
        *request.headers_mut() = self.headers.clone();
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(
            head.status.is_success(),
            "HTTP {}: {}",
            head.status,
            String::from_utf8_lossy(&body)
        );
        Ok(Response::from_parts(head, body))
    }
}
