//! The benchmark's floor: a hyper server that forwards each request through hyper-util's pooled
//! client, and reads neither body.

use std::net::SocketAddr;

use anyhow::ensure;
use http::{Request, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The loopback address and port of the upstream, whose `/mcp` gets every request.
    #[arg(long)]
    upstream: SocketAddr,
}

pub(crate) async fn serve(Options { upstream }: Options) -> anyhow::Result<()> {
    ensure!(
        upstream.ip().is_loopback(),
        "load goes to loopback only, not to {upstream}"
    );
    let upstream: Uri = format!("http://{upstream}/mcp").parse()?;
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("Listening on http://{}/mcp", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await?;
        let _ = stream.set_nodelay(true);
        let (client, upstream) = (client.clone(), upstream.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            *request.uri_mut() = upstream.clone();
            client.request(request)
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
