//! An HTTP proxy that leads to one mock, whatever it is asked for.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use crate::Mock;
use crate::port::Port;

/// A forward proxy on loopback, for plain requests and for `CONNECT`.
pub struct Proxy {
    port: Port,
    heads: Arc<Mutex<Vec<String>>>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Starts a proxy in front of `mock`.
    pub fn to(mock: &Mock) -> Self {
        let port = Port::reserve().expect("a loopback port");
        let heads = Arc::new(Mutex::new(Vec::new()));
        let (target, record) = (mock.address(), heads.clone());
        let server = port.serve(move |stream| relay(stream, target, record.clone()));
        Self {
            port,
            heads,
            _server: server.expect("a listener"),
        }
    }

    /// The value for a proxy variable.
    pub fn url(&self) -> String {
        format!("http://{}", self.port.address)
    }

    /// The request line and headers with which each connection began.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().clone()
    }
}

async fn relay(
    client: TcpStream,
    target: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if client.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    heads.lock().push(head.clone());
    let mut server = TcpStream::connect(target).await?;
    if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
