//! The pool against scripted servers on loopback. Time passes only through [`pass`].

mod http1;
mod http2;
mod proxies;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use mcp_config::http_client::{TlsOptions, tls_config};
use mcp_config::{Tls, Verification};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::Response;
use super::dial::Dialer;
use super::pool::ConnectionPool;
use super::request::{Action, Address, Outgoing};
use crate::Error;
use crate::wire::WireLimits;

const LIMITS: WireLimits = WireLimits::new(1 << 20, 8);

/// A listener that counts its connections.
struct Server {
    address: SocketAddr,
    counts: watch::Receiver<Counts>,
}

#[derive(Default)]
struct Counts {
    opened: usize,
    closed: usize,
}

impl Server {
    /// Runs `serve` for each connection, with its number from 1.
    async fn start<F>(serve: impl Fn(TcpStream, usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Option<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (counter, counts) = watch::channel(Counts::default());
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                counter.send_modify(|counts| counts.opened += 1);
                let (serving, counter) = (serve(stream, counter.borrow().opened), counter.clone());
                tokio::spawn(async move {
                    serving.await;
                    counter.send_modify(|counts| counts.closed += 1);
                });
            }
        });
        Self { address, counts }
    }

    fn opened(&self) -> usize {
        self.counts.borrow().opened
    }

    async fn until_closed(&mut self, count: usize) {
        let closed = self.counts.wait_for(|counts| counts.closed >= count);
        soon(closed).await.unwrap();
        // Lets the runtime poll its sockets, and so learn of the close on our side too.
        tokio::task::yield_now().await;
    }

    async fn client(&self, scheme: &str) -> Client {
        Client::new(&format!("{scheme}://{}/mcp", self.address), "").await
    }
}

struct Client {
    pool: Arc<ConnectionPool>,
    address: Arc<Address>,
}

impl Client {
    /// A client that trusts any certificate. An empty `proxy` is none.
    async fn new(url: &str, proxy: &str) -> Self {
        let address = Arc::new(Address::new(url.parse().unwrap()).unwrap());
        let mut tls = Tls::default();
        tls.verification = Verification::Off;
        let any_https = "https://127.0.0.1".parse().unwrap();
        let tls = tls_config(&any_https, TlsOptions::new(tls)).await.unwrap();
        let proxy = Matcher::builder()
            .all(proxy)
            .build()
            .intercept(address.uri());
        let pool = ConnectionPool::new(Dialer::new(&address, tls, proxy));
        Self { pool, address }
    }

    async fn send(&self, action: Action<'_>) -> Result<Response, Error> {
        let outgoing = Outgoing {
            action,
            add_headers: &|_| {},
            credentials: None,
            cookies: &Default::default(),
            entry_headers: &[],
        };
        soon(self.pool.send(&outgoing, self.address.clone())).await
    }

    /// Makes a request that has no body, and reads its whole response.
    async fn call(&self) -> Result<(), Error> {
        let response = self.send(Action::Delete).await?;
        soon(response.read_body(LIMITS)).await.map(drop)
    }
}

/// Fails the test, rather than hang it, if `future` waits for something that never comes.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    let limit = Duration::from_secs(20);
    tokio::time::timeout(limit, future).await.expect("no wait")
}

/// Moves the clock on. It runs otherwise, since a paused one would jump while a socket is awaited.
async fn pass(time: Duration) {
    tokio::task::yield_now().await;
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?.into());
    }
    Some(head)
}

/// The server's side of TLS, which prefers HTTP/2.
fn acceptor() -> TlsAcceptor {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key.into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config).into()
}
